"""The stages of a job, in order: variants, demonstrations, alignment, index, answers.

Each but the last is named by a fingerprint of what decides it. All do only what their folder lacks.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain

import pyarrow as pa

from deconfound.errors import InputError
from deconfound.hashing import digest
from deconfound.methods.demonstrations import to_rationalise
from deconfound.methods.library import has_choice
from deconfound.methods.table import METHODS
from deconfound.models.cache_compaction import compact
from deconfound.models.llm import ENGINES
from deconfound.models.settings import FEWEST_PAIRS_TO_ALIGN, EncoderSettings
from deconfound.perturb.arms.settings import REPHRASE
from deconfound.runtime.placement import (
    Placement,
    choose_engine,
    default_gpus,
    place,
    place_model,
    require_gpus,
)
from deconfound.runtime.plan import Plan, content_digest
from deconfound.runtime.recipes import EncoderRecipe, LLMRecipe
from deconfound.runtime.rows import unanswered
from deconfound.runtime.runner import Runner, Todo, missing
from deconfound.runtime.stage import Stage, Worker, Workload
from deconfound.runtime.variants import Variants, rewrites, sibling_finder
from deconfound.runtime.workers import (
    QUESTION,
    Answerer,
    Demonstrator,
    Indexer,
    Rewriter,
)
from deconfound.store.location import Location
from deconfound.store.run_folder import RunFolder
from deconfound.store.shards import Shards
from deconfound.tasks.example import Example, originals
from deconfound.training.align import Alignment, align
from deconfound.training.stored import is_trained

_TEXTS_PER_ENCODER = 64
_FEWEST_FOR_AN_INDEX_POOL = 256
"""Each answering actor embeds fewer demonstrations itself, sooner than a pool could start."""


@dataclass
class Stages:
    plan: Plan
    folder: RunFolder
    cache: Location | None
    runner: Runner
    written: dict[str, str] = field(default_factory=dict)
    """For the manifest's `stages`."""

    def __post_init__(self) -> None:
        self._job = self.plan.job

    def settle_precision(self) -> None:
        if self.plan.dtype is None and self.plan.model:
            self.plan.dtype = self.plan.model.dtype if self._placement().gpus else "float32"

    def examples(self) -> list[Example]:
        """The originals with every adversarial variant that the job asks for."""
        plan = self.plan
        if names := rewrites(self._job):
            workload = Workload.of(originals(plan.test), names, sibling_finder(plan.data))
            self._rewrite("Writing variants", workload, names, plan.variants)
        return plan.variants.merged_with(plan.test)

    def rephrase(self, wanted: Callable[[Example], object]) -> None:
        """Add to the plan's arms the rephrasings of the originals that are `wanted`."""
        settings = self._job.comprehension
        if REPHRASE in settings.strategies:
            shards = Workload.of(originals(self.plan.test), ()).shards
            workload = Workload(shards, lambda example: (REPHRASE,) if wanted(example) else ())
            recipe = (REPHRASE, settings.field, settings.pairs, settings.attempts)
            replace(self, plan=self.plan.rephraser)._rewrite("Rephrasing", workload, recipe, self.plan.arms)

    def _rewrite(self, title: str, workload: Workload, recipe: tuple[object, ...], into: Variants) -> None:
        self.settle_precision()
        shards = self._written("variants", chain.from_iterable(workload.shards), recipe, Rewriter.SCHEMA)
        self._generate(Stage(title, shards, partial(Rewriter, self._job)), workload)
        for row in sorted(shards.rows(), key=lambda row: recipe.index(row["method"])):
            into.add(row["method"], Rewriter.outcome(row))

    def demonstrations(self) -> tuple[list[Example], set[str]]:
        """The demonstrations, and the ids of those that were rationalised."""
        job, candidates = self._job, self.plan.candidates
        chains = self._write("reason", "Writing demonstrations", [e for e in candidates if not e.reasoning])
        candidates = [replace(e, reasoning=e.reasoning or chains.get(e.id)) for e in candidates]
        scarce = to_rationalise(job.task, candidates, job.demonstrations.at_least, job.seed)
        rationales = self._write("rationalise", "Rationalising", scarce)
        candidates = [replace(e, reasoning=e.reasoning or rationales.get(e.id)) for e in candidates]
        return [example for example in candidates if example.reasoning], set(rationales)

    def aligned_encoder(self, demonstrations: Sequence[Example]) -> Location | None:
        recipe = self._job.encoder.align
        if not recipe:
            return None
        enough = len(demonstrations) >= FEWEST_PAIRS_TO_ALIGN
        positives = self._write("paraphrase", "Writing paraphrases", demonstrations if enough else [])
        pairs = [(d.reasoning or "", positives[d.id]) for d in demonstrations if d.id in positives]
        if len(pairs) < FEWEST_PAIRS_TO_ALIGN:
            self.runner.note(
                f"The encoder was not aligned: that takes {FEWEST_PAIRS_TO_ALIGN} demonstrations with a "
                f"paraphrase, and there are {len(pairs if enough else demonstrations)}. "
                "Give data.train more rows."
            )
            return None
        name = digest(
            pairs, self.plan.encoder_identity, recipe.model_dump(exclude={"workers"}), self._job.seed
        )
        out = (self.cache or self.folder.root) / "encoders" / name
        if not is_trained(out):
            if on_gpu := bool(self._encoder_gpus()):
                require_gpus(self.runner.nodes, recipe.workers, Alignment.workers_key)
            with self.runner.progress.stage("Aligning the encoder", recipe.epochs, unit="epoch") as update:
                align(
                    pairs,
                    self._encoder_settings,
                    seed=self._job.seed,
                    out=out,
                    use_gpu=on_gpu,
                    credentials=self.runner.credentials,
                    on_epoch=lambda epoch, loss: update(epoch),
                )
        return out

    def answers(
        self,
        title: str,
        shards: Shards,
        workload: Workload,
        todo: Todo,
        methods: tuple[str, ...],
        demonstrations: Sequence[Example],
        aligned: Location | None,
    ) -> None:
        job = self._job
        searches = has_choice(job.task, job.demonstrations, demonstrations)
        tunings = {METHODS[name].aligned for name in methods if METHODS[name].clusters}
        if searches:
            tunings.add(False)
        encoders = {
            tuned: EncoderRecipe(self._encoder_settings, aligned if tuned else None) for tuned in tunings
        }
        index = self._index(demonstrations, methods, encoders) if searches else {}
        load = partial(Answerer, job, demonstrations=demonstrations, encoders=encoders, index=index)
        stage = Stage(title, shards, load, partial(unanswered, job.task))
        sources = {e.id: (e,) for e in originals(self.plan.test)}
        workload = replace(workload, related=lambda e: () if e.id == e.source_id else sources[e.source_id])
        self._run(
            stage,
            workload,
            todo,
            encodes=bool(encoders),
            many_samples=any(METHODS[m].samples_many for m in methods),
        )

    def _index(
        self,
        demonstrations: Sequence[Example],
        methods: Sequence[str],
        encoders: Mapping[bool, EncoderRecipe],
    ) -> Shards | dict[str, EncoderRecipe]:
        retrieving = [encoders[METHODS[name].aligned] for name in methods if METHODS[name].retrieves]
        parts = {QUESTION: encoders[False]} | {encoder.chains: encoder for encoder in retrieving}
        if len(demonstrations) < _FEWEST_FOR_AN_INDEX_POOL:
            return parts
        name = digest(content_digest(demonstrations), self.plan.encoder_identity, self._job.task.fields)
        shards = self.folder.stage(f"index-{name[:16]}", Indexer.SCHEMA)
        workload = Workload.of(demonstrations, tuple(parts))
        if todo := missing(shards, workload):
            stage = Stage("Indexing", shards, partial(Indexer, self._job.task, parts))
            self.runner.run(
                stage,
                workload,
                todo,
                place(self.runner.nodes, (1, 1), self._encoder_gpus(), _TEXTS_PER_ENCODER),
            )
        return shards

    def _write(self, writer: str, title: str, examples: Sequence[Example]) -> dict[str, str]:
        """What the writer made of each example, where it made something."""
        if not examples:
            return {}
        shards = self._written(writer, examples, (), Demonstrator.SCHEMA)
        self._generate(
            Stage(title, shards, partial(Demonstrator, self._job)), Workload.of(examples, (writer,))
        )
        return {row["id"]: row["text"] for row in shards.rows() if row["text"]}

    def _written(self, kind: str, examples: Iterable[Example], recipe: object, schema: pa.Schema) -> Shards:
        """Where an LLM's writing about these examples goes. What a baseline wrote about them is put there."""
        plan = self.plan
        key = digest(kind, plan.prompts, content_digest(examples), recipe)
        # Stored predictions rest on the stage that the manifest names, whatever precision is settled now.
        shards = self.folder.stage(
            self.written.setdefault(key, f"{kind}-{digest(key, plan.generation)[:16]}"), schema
        )
        if plan.baseline and not plan.baseline.lend(key, to=shards):
            self.runner.note(
                "The baseline has other data or another task, so this model wrote some demonstrations or "
                "variants itself."
            )
        return shards

    def _generate(self, stage: Stage, workload: Workload) -> None:
        if todo := missing(stage.shards, workload):
            self._run(stage, workload, todo)

    def _run(
        self,
        stage: Stage,
        workload: Workload,
        todo: Todo,
        *,
        encodes: bool = False,
        many_samples: bool = False,
    ) -> None:
        """Run a stage whose worker still lacks its `llm`, which depends on the cluster."""
        placement = self._placement(encodes=encodes, many_samples=many_samples)
        llm = self._llm(placement)
        load: Callable[..., Worker] = stage.load
        self.runner.run(replace(stage, load=partial(load, llm=llm)), workload, todo, placement)
        if llm.cache:
            with suppress(OSError):  # only tidying, and it loses nothing
                compact(llm.cache)

    def _placement(self, *, encodes: bool = False, many_samples: bool = False) -> Placement:
        model = self._job.model
        if model.engine == "vllm" and not find_spec("vllm"):
            raise InputError(
                'model.engine: vLLM is not installed. Install the "vllm" extra, or use transformers.'
            )
        return place_model(
            model, self.runner.nodes, computes=encodes or not model.is_endpoint, many_samples=many_samples
        )

    def _llm(self, placement: Placement) -> LLMRecipe:
        model, checkpoint = self._job.model, self.plan.model
        settled = {"revision": checkpoint.revision, "dtype": self.plan.dtype} if checkpoint else {}
        settings = model.model_copy(update={"gpus": placement.gpus, **settled})
        # An endpoint without a revision may be another model tomorrow, so its replies stay with this run.
        home = self.cache if checkpoint or model.revision else self.cache and self.folder.root
        cache = home / "generations" / digest(self.plan.model_identity) if home else None
        return LLMRecipe(ENGINES[choose_engine(model, placement.gpus)], settings, cache, checkpoint)

    def _encoder_gpus(self) -> int:
        return 0 if self._job.model.gpus == 0 else default_gpus(self.runner.nodes)

    @property
    def _encoder_settings(self) -> EncoderSettings:
        return self._job.encoder.model_copy(update={"revision": self.plan.encoder.revision})
