"""What an actor loads for each stage, and the rows that it computes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from random import Random
from typing import TypeVar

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
from deconfound.models.identity import Checkpoint, require_unchanged
from deconfound.models.llm import LLM
from deconfound.models.settings import EncoderSettings, ModelSettings
from deconfound.perturb import Skipped, as_variants, perturb
from deconfound.perturb.arms.rephrase import rephrase
from deconfound.perturb.perturbation import Original
from deconfound.runtime.stage import Item
from deconfound.store.location import Location
from deconfound.store.schemas import EXAMPLES
from deconfound.store.shards import Row, Shards, stage_schema
from deconfound.tasks.example import Example
from deconfound.tasks.grading import canonical, f1, is_correct
from deconfound.tasks.prompts import Prompt, question
from deconfound.tasks.task import Task
from deconfound.tasks.thinking import without_thinking
from deconfound.training.stored import local_copy

QUESTION, CHAIN, REPHRASE = "question", "chain", "rephrase"
K = TypeVar("K")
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

    def load(self) -> LLM:
        llm = LLM.load(self.engine, self.settings, GenerationCache(self.cache) if self.cache else None)
        if self.checkpoint:
            require_unchanged(self.settings.name, self.checkpoint)
        return llm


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
    def __init__(self, llm: LLMRecipe) -> None:
        self._llm = llm.load()

    def flush(self) -> None:
        self._llm.flush()


class Rewriter(_LLMWorker):
    """Makes the variants that need an LLM."""

    SCHEMA = stage_schema(("variants", pa.list_(pa.struct(EXAMPLES))), ("skipped", pa.string()))

    def __init__(self, job: Job, llm: LLMRecipe) -> None:
        super().__init__(llm)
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

    def __init__(self, job: Job, llm: LLMRecipe) -> None:
        super().__init__(llm)
        worked = [example for example in job.task.worked_examples() if example.reasoning]
        library = Library(job.task, job.demonstrations.model_copy(update={"shots": len(worked) or 1}), worked)
        self._resources = Resources(job.task, job.sampling, job.seed, self._llm, library, {})

    async def work(self, item: Item, method: str) -> Row:
        return {"text": await WRITERS[method](item.example, Context(item.example, self._resources))}


class Indexer:
    """Embeds the demonstrations' questions and chains."""

    SCHEMA = stage_schema(("vector", pa.list_(pa.float32())))

    def __init__(self, task: Task, encoders: Mapping[str, EncoderRecipe]) -> None:
        self._task = task
        self._encoders = _load_once(encoders)

    async def work(self, item: Item, method: str) -> Row:
        text = question(self._task, item.example) if method == QUESTION else item.example.reasoning or ""
        return {"vector": (await self._encoders[method]([text]))[0]}

    def flush(self) -> None:
        """It keeps nothing but its rows."""


class Answerer(_LLMWorker):
    """Hosts the LLM, the encoders and the index, and runs the methods."""

    def __init__(
        self,
        job: Job,
        llm: LLMRecipe,
        demonstrations: Sequence[Example],
        encoders: Mapping[bool, EncoderRecipe],
        index: Shards | None,
    ) -> None:
        super().__init__(llm)
        vectors = _read_index(index, demonstrations) if index else {}
        library = Library(
            job.task,
            job.demonstrations,
            demonstrations,
            questions=vectors.get(QUESTION),
            chains={aligned: vectors[e.chains] for aligned, e in encoders.items() if e.chains in vectors},
            seed=job.seed,
        )
        self._resources = Resources(
            job.task, job.sampling, job.seed, self._llm, library, _load_once(encoders)
        )

    async def work(self, item: Item, method: str) -> Row:
        ctx = Context(item.example, self._resources, next(iter(item.related), None))
        prediction = await METHODS[method].answer(item.example, ctx)
        responses = [reply.response for reply in ctx.replies]
        completions = [completion for response in responses for completion in response.completions]
        return (
            asdict(prediction)
            | await ctx.grading(graded, item.example, prediction.answer)
            | {
                "probability": None if prediction.answer is None else prediction.votes[prediction.answer],
                "votes": sorted(prediction.votes.items(), key=lambda vote: -vote[1]),
                "prompt_tokens": sum(response.prompt_tokens for response in responses),
                "generated_tokens": sum(completion.tokens for completion in completions),
                "requests": len(responses),
                "reused_requests": sum(reply.reused for reply in ctx.replies),
                "served_models": sorted({name for response in responses for name in response.served_models}),
                "flags": ["cut-off"] if any(completion.cut_off for completion in completions) else [],
            }
        )


def graded(task: Task, example: Example, answer: str | None) -> Row:
    labelled = example.label is not None
    return {name: getattr(example, name) for name in ("source_id", "variant", "group", "label")} | {
        "answer_key": None if answer is None else canonical(task, answer),
        "correct": is_correct(task, answer, example) if labelled else None,
        "f1": f1(answer, example) if labelled and task.answer == "text" else None,
    }


def unanswered(task: Task, example: Example, flag: str) -> Row:
    return graded(task, example, None) | {"flags": [flag]}


def _load_once(recipes: Mapping[K, EncoderRecipe]) -> dict[K, Embedder]:
    loaded = {chains: recipe.load() for chains, recipe in {r.chains: r for r in recipes.values()}.items()}
    return {key: loaded[recipe.chains] for key, recipe in recipes.items()}


def _read_index(index: Shards, demonstrations: Sequence[Example]) -> dict[str, np.ndarray]:
    positions = {demonstration.id: position for position, demonstration in enumerate(demonstrations)}
    vectors: dict[str, np.ndarray] = {}
    for row in index.rows():
        if row["vector"]:
            if row["method"] not in vectors:
                vectors[row["method"]] = np.zeros((len(positions), len(row["vector"])), np.float32)
            vectors[row["method"]][positions[row["id"]]] = row["vector"]
    return vectors
