"""What the driver and the actors agree on: a stage computes one row per example and method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from deconfound.models.llm import Meter
from deconfound.store.shards import Row, Shards, shard_size
from deconfound.tasks.example import Example

CRASHED = "crashed"
_TITLES = {
    "variants": "Writing variants",
    "rephrasings": "Rephrasing",
    "demonstrations": "Writing demonstrations",
    "rationales": "Rationalising",
    "paraphrases": "Writing paraphrases",
    "index": "Indexing",
    "answers": "Answering",
    "arms": "Answering ADCE's variants",
}


@dataclass(frozen=True, slots=True)
class Item:
    example: Example
    related: tuple[Example, ...]
    """Other examples that the work on this one looks at."""
    methods: tuple[str, ...]
    """Those that have no row yet."""


def _nothing(example: Example) -> tuple[Example, ...]:
    return ()


@dataclass(frozen=True)
class Workload:
    """The rows that a stage is to hold. Which shard holds an example depends on the data alone."""

    shards: Sequence[Sequence[Example]]
    methods: Callable[[Example], tuple[str, ...]]
    related: Callable[[Example], tuple[Example, ...]] = _nothing

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        methods: tuple[str, ...],
        related: Callable[[Example], tuple[Example, ...]] = _nothing,
    ) -> Self:
        size = shard_size(len(examples))
        shards = [examples[start : start + size] for start in range(0, len(examples), size)]
        return cls(shards, lambda example: methods, related)

    def __len__(self) -> int:
        return sum(bool(self.methods(example)) for shard in self.shards for example in shard)


class Worker(Protocol):
    async def work(self, item: Item, method: str) -> Row:
        """The row's columns, apart from `id` and `method`."""

    def load_weights(self) -> None:
        """Now, where they would otherwise wait for the first request that the cache can't answer."""

    def flush(self) -> None:
        """Store what the rows so far rest on."""


def _only_the_error(example: Example, flag: str) -> Row:
    return {}


@dataclass(frozen=True)
class Stage:
    name: str
    """A key of the summary's `spent`."""
    shards: Shards
    load: Callable[[Meter], Worker]
    """Called once in each actor, on its event loop."""
    failure: Callable[[Example, str], Row] = _only_the_error
    """The columns of a row that can never be computed, given its flag."""

    @property
    def title(self) -> str:
        return _TITLES[self.name]

    def failed_row(self, example: Example, method: str, flag: str, error: str) -> Row:
        return self.failure(example, flag) | {"id": example.id, "method": method, "error": error}
