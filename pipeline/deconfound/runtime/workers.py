"""What an actor loads for each stage, and the rows that it computes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pkgutil import resolve_name
from random import Random

import numpy as np
import pyarrow as pa

from deconfound.hashing import derive_seed
from deconfound.job import Job
from deconfound.methods.context import Context, Resources
from deconfound.methods.demonstrations import WRITERS
from deconfound.methods.library import Library
from deconfound.methods.table import METHODS
from deconfound.models.cache import GenerationCache
from deconfound.models.embedder import Embedder
from deconfound.models.engine import Engine
from deconfound.models.identity import Checkpoint, require_unchanged
from deconfound.models.llm import LLM, Meter
from deconfound.models.settings import EncoderSettings, ModelSettings
from deconfound.perturb import Skipped, as_variants, perturb
from deconfound.perturb.arms.rephrase import rephrase
from deconfound.perturb.perturbation import Original
from deconfound.runtime.rows import answered
from deconfound.runtime.stage import Item
from deconfound.store.location import Location
from deconfound.store.schemas import EXAMPLES
from deconfound.store.shards import Row, Shards, stage_schema
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import Prompt, question
from deconfound.tasks.task import Task
from deconfound.tasks.thinking import without_thinking
from deconfound.training.stored import local_copy

QUESTION, CHAIN, REPHRASE = "question", "chain", "rephrase"
_REWRITING_TEMPERATURE = 0.7
"""Whatever the job's own: at 0, each retry would repeat the draft that failed."""
_REWRITING_TOKENS = 256
"""At least: a job's own limit may leave room for no more than an answer."""


@dataclass(frozen=True)
class LLMRecipe:
    engine: str
    settings: ModelSettings
    cache: Location | None
    checkpoint: Checkpoint | None

    def load(self, meter: Meter) -> LLM:
        """Weights wait for the first miss where the cache may hold every reply."""
        template = None
        if not self.settings.is_endpoint:
            from deconfound.models.chat import ChatTemplate

            template = ChatTemplate(self.settings)
        llm = LLM(self._start, template, GenerationCache(self.cache) if self.cache else None, meter)
        if not (self.cache and self.checkpoint and self.cache.children()):
            llm.engine()
        return llm

    def _start(self) -> Engine:
        engine: Engine = resolve_name(self.engine)(self.settings)
        if self.checkpoint:
            require_unchanged(self.settings.name, self.checkpoint)
        return engine


@dataclass(frozen=True)
class EncoderRecipe:
    settings: EncoderSettings
    aligned: Location | None = None

    @property
    def chains(self) -> str:
        """The index's name for chains under this encoder."""
        return f"{CHAIN}:{self.aligned.name}" if self.aligned else CHAIN

    def load(self) -> Embedder:
        from deconfound.models.encoder import Encoder

        name, revision = (
            (local_copy(self.aligned), None) if self.aligned else (self.settings.name, self.settings.revision)
        )
        return Embedder(Encoder(name, revision=revision, max_tokens=self.settings.max_tokens).embed)


class _LLMWorker:
    def __init__(self, llm: LLMRecipe, meter: Meter) -> None:
        self._llm = llm.load(meter)

    def flush(self) -> None:
        self._llm.flush()


class Rewriter(_LLMWorker):
    """Makes the variants that need an LLM."""

    SCHEMA = stage_schema(("variants", pa.list_(pa.struct(EXAMPLES))), ("skipped", pa.string()))

    def __init__(self, job: Job, meter: Meter, llm: LLMRecipe) -> None:
        super().__init__(llm, meter)
        self._job = job

    async def work(self, item: Item, method: str) -> Row:
        example, task, seed = item.example, self._job.task, self._job.seed
        if method == REPHRASE:
            original = Original(example, task, (), Random(derive_seed(seed, example.id, method)))
            edits = await rephrase(original, self._write, self._job.comprehension)
            made = (
                edits if isinstance(edits, Skipped) else as_variants(example, edits, method, rewritten=True)
            )
        else:
            made = await perturb(
                method, example, task=task, siblings=item.related, seed=seed, write=self._write
            )
        return (
            {"skipped": made.reason} if isinstance(made, Skipped) else {"variants": list(map(asdict, made))}
        )

    @staticmethod
    def outcome(row: Row) -> list[Example] | Skipped:
        """What a stored row says."""
        if row["variants"] is None:
            return Skipped(row["skipped"] or "the model failed")
        return [
            Example(**v | {"fields": dict(v["fields"]), "aliases": tuple(v["aliases"])})
            for v in row["variants"]
        ]

    async def _write(self, prompt: Prompt, *, seed: int, greedy: bool = False) -> str | None:
        sampling = self._job.sampling.model_copy(
            update={
                "temperature": 0.0 if greedy else _REWRITING_TEMPERATURE,
                "max_tokens": max(self._job.sampling.max_tokens, _REWRITING_TOKENS),
            }
        )
        (completion,) = (await self._llm.sample(prompt, sampling, n=1, seed=seed)).response.completions
        return None if completion.cut_off else without_thinking(completion.text)


class Demonstrator(_LLMWorker):
    """Writes chains for training examples, and paraphrases of them."""

    SCHEMA = stage_schema(("text", pa.string()))

    def __init__(self, job: Job, meter: Meter, llm: LLMRecipe) -> None:
        super().__init__(llm, meter)
        worked = [example for example in job.task.worked_examples() if example.reasoning]
        library = Library(job.task, job.demonstrations.model_copy(update={"shots": len(worked) or 1}), worked)
        self._resources = Resources(job.task, job.sampling, job.seed, self._llm, library, {})

    async def work(self, item: Item, method: str) -> Row:
        return {"text": await WRITERS[method](item.example, Context(item.example, self._resources))}


class Indexer:
    """Embeds the demonstrations' questions and chains."""

    SCHEMA = stage_schema(("vector", pa.list_(pa.float32())))

    def __init__(self, task: Task, parts: Mapping[str, EncoderRecipe], meter: Meter) -> None:
        loaded = _load_once(parts.values())
        self._task, self._encoders = task, {part: loaded[recipe.chains] for part, recipe in parts.items()}

    async def work(self, item: Item, method: str) -> Row:
        return {"vector": (await self._encoders[method]([_indexed(self._task, item.example, method)]))[0]}

    def flush(self) -> None:
        """It keeps nothing but its rows."""


class Answerer(_LLMWorker):
    """Hosts the LLM, the encoders and the index, and runs the methods."""

    def __init__(
        self,
        job: Job,
        meter: Meter,
        llm: LLMRecipe,
        demonstrations: Sequence[Example],
        encoders: Mapping[bool, EncoderRecipe],
        index: Shards | Mapping[str, EncoderRecipe],
    ) -> None:
        """`index` is the stored one, or the parts of one that is small enough to embed here."""
        super().__init__(llm, meter)
        loaded = _load_once(encoders.values())
        if isinstance(index, Shards):
            vectors = _read_index(index, demonstrations)
        else:
            vectors = {
                part: loaded[recipe.chains].embed([_indexed(job.task, d, part) for d in demonstrations])
                for part, recipe in index.items()
            }
        library = Library(
            job.task,
            job.demonstrations,
            demonstrations,
            questions=vectors.get(QUESTION),
            chains={aligned: vectors[e.chains] for aligned, e in encoders.items() if e.chains in vectors},
            seed=job.seed,
        )
        embedders = {aligned: loaded[recipe.chains] for aligned, recipe in encoders.items()}
        self._resources = Resources(job.task, job.sampling, job.seed, self._llm, library, embedders)

    async def work(self, item: Item, method: str) -> Row:
        ctx = Context(item.example, self._resources, next(iter(item.related), None))
        prediction = await METHODS[method].answer(item.example, ctx)
        return await ctx.grading(answered, item.example, prediction, ctx.replies)


def _indexed(task: Task, demonstration: Example, part: str) -> str:
    return question(task, demonstration) if part == QUESTION else demonstration.reasoning or ""


def _load_once(recipes: Iterable[EncoderRecipe]) -> dict[str, Embedder]:
    return {chains: recipe.load() for chains, recipe in {r.chains: r for r in recipes}.items()}


def _read_index(index: Shards, demonstrations: Sequence[Example]) -> dict[str, np.ndarray]:
    positions = {demonstration.id: position for position, demonstration in enumerate(demonstrations)}
    vectors: dict[str, np.ndarray] = {}
    for row in index.rows():
        if row["vector"]:
            if row["method"] not in vectors:
                vectors[row["method"]] = np.zeros((len(positions), len(row["vector"])), np.float32)
            vectors[row["method"]][positions[row["id"]]] = row["vector"]
    return vectors
