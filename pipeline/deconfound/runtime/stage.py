"""What the driver and the actors agree on: a stage computes one row per example and method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from deconfound.store.shards import Row, Shards
from deconfound.tasks.example import Example

CRASHED = "crashed"


@dataclass(frozen=True, slots=True)
class Item:
    example: Example
    related: tuple[Example, ...]
    """Other examples that the work on this one looks at."""
    methods: tuple[str, ...]
    """Those that have no row yet."""


class Worker(Protocol):
    async def work(self, item: Item, method: str) -> Row:
        """The row's columns, apart from `id` and `method`."""

    def flush(self) -> None:
        """Store what the rows so far rest on."""


def _only_the_error(example: Example, flag: str) -> Row:
    return {}


@dataclass(frozen=True)
class Stage:
    title: str
    shards: Shards
    methods: tuple[str, ...]
    load: Callable[[], Worker]
    """Called once in each actor, on its event loop."""
    failure: Callable[[Example, str], Row] = _only_the_error
    """The columns of a row that can never be computed, given its flag."""

    def failed_row(self, example: Example, method: str, flag: str, error: str) -> Row:
        return self.failure(example, flag) | {"id": example.id, "method": method, "error": error}
