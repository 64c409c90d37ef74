"""Runs stages to their end. Ray starts only when some stage has work left."""

import math
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from deconfound.errors import DeconfoundError, Incomplete
from deconfound.report.progress import Progress
from deconfound.runtime.ledger import Ledger, Status
from deconfound.runtime.placement import Nodes, Placement, survey
from deconfound.runtime.session import ray_session
from deconfound.runtime.stage import CRASHED, Item, Stage, Workload
from deconfound.store.location import Location
from deconfound.store.manifest import Tokens
from deconfound.store.parcel import Parcel
from deconfound.store.shards import Shards
from deconfound.tasks.example import Example

Todo = dict[int, list[tuple[Example, tuple[str, ...]]]]
"""By shard, the examples that lack rows, each with the methods that it lacks."""
_SECONDS_BETWEEN_RECORDS = 10
_KILLERS_OF_A_BROKEN_POOL = 3
_KILLERS_IN_A_ROW = 16
"""Of a pool that broke after it had worked. Fewer may be one large example with its variants."""


class Runner(ExitStack):
    def __init__(self, shared: Sequence[Location], credentials: dict[str, str], budget: int | None) -> None:
        """Workers must be able to see every folder in `shared`; the first takes Ray's log."""
        super().__init__()
        self._shared, self.credentials = shared, credentials
        self.progress = Progress()
        self.notes: list[str] = []
        self._budget = budget
        self.spent: dict[str, Tokens] = {}
        """By stage, on top of what an earlier attempt put here."""
        self.record: Callable[[], None] = lambda: None
        """Called now and then during a stage, so that a killed driver forgets little of `spent`."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.progress.note(text)

    @cached_property
    def nodes(self) -> list[Nodes]:
        """Asking connects to Ray."""
        home = self._shared[0]
        logs = Path(home.path if home.is_local else self.enter_context(tempfile.TemporaryDirectory()))
        logs.mkdir(parents=True, exist_ok=True)
        self.enter_context(ray_session(logs / "ray.log"))
        return survey()

    def run(self, stage: Stage, workload: Workload, todo: Todo, placement: Placement) -> None:
        """Compute `todo`, the workload's missing rows, or raise. `placement` shows that Ray is running."""
        import ray

        from deconfound.runtime.actor import Assignment, pack
        from deconfound.runtime.pool import run_pool

        total, sizes = len(workload), list(map(len, todo.values()))
        done = total - sum(sizes)
        blocks = [
            pack(n, [Item(e, workload.related(e), methods) for e, methods in items])
            for n, items in todo.items()
        ]
        todo.clear()
        assignment = Assignment(stage, placement.concurrency, self._budget, tuple(map(_marker, self._shared)))
        allowance = (self._budget or math.inf) - sum(tokens.total for tokens in self.spent.values())
        ray.get(self._ledger.open.remote(Parcel(assignment, self.credentials), allowance))
        before, recorded = self.spent.get(stage.name, Tokens()), time.monotonic()
        with self.progress.stage(stage.title, total, done) as update:

            def watch(status: Status) -> None:
                nonlocal recorded
                update(done + status.finished if status.ready else None)
                if status.spent.total:
                    self.spent[stage.name] = before + status.spent
                    if time.monotonic() - recorded >= _SECONDS_BETWEEN_RECORDS:
                        recorded = time.monotonic()
                        self.record()
                for note in status.notes:
                    self.note(note)
                if len(status.given_up) >= _KILLERS_OF_A_BROKEN_POOL:
                    _require_live_workers(
                        done + status.finished > 0 and status.given_up_in_a_row < _KILLERS_IN_A_ROW
                    )

            status = run_pool(blocks, sum(sizes) // len(sizes), placement, self._ledger, watch)
        if status.halted:
            raise status.halted
        if status.given_up:
            _require_live_workers(done + status.finished > 0)
            _flag_killers(stage, workload, set(status.given_up))
        if left := sum(map(len, missing(stage.shards, workload).values())):
            raise Incomplete(f"{left:,} of {total:,} examples are still to do. {status.unavailable or ''}")

    @cached_property
    def _ledger(self) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        ledger: Any = ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=beside_driver).remote()
        self.callback(ray.kill, ledger)
        return ledger


def missing(shards: Shards, workload: Workload) -> Todo:
    def lacking(number: int) -> Iterator[tuple[Example, tuple[str, ...]]]:
        saved = shards.saved(number)
        for example in workload.shards[number]:
            methods = workload.methods(example)
            if absent := tuple(method for method in methods if (example.id, method) not in saved):
                yield example, methods if absent == methods else absent

    numbers = range(len(workload.shards))
    with ThreadPoolExecutor(1 if shards.folder.is_local else 16) as pool:
        found = pool.map(lambda number: list(lacking(number)), numbers)
        return {number: items for number, items in zip(numbers, found, strict=True) if items}


def _marker(folder: Location) -> Location:
    """A file whose name no other folder has."""
    markers = folder / ".identity"
    if not markers.children():
        (markers / uuid.uuid4().hex).write(b"")
    return markers.children()[0]


def _require_live_workers(shown: bool) -> None:
    """An example is blamed for killing its worker only where others show that workers can live."""
    if not shown:
        raise DeconfoundError(
            "Workers die on every example, most likely for lack of memory. "
            "Lower model.concurrency or sampling.max_tokens, or use larger nodes."
        )


def _flag_killers(stage: Stage, workload: Workload, killers: set[str]) -> None:
    for number, items in missing(stage.shards, workload).items():
        rows = [
            stage.failed_row(example, method, CRASHED, "It killed its worker each time, also when run alone.")
            for example, methods in items
            if example.id in killers
            for method in methods
        ]
        if rows:
            stage.shards.append(number, rows)
