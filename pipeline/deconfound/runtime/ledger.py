"""What outlives a worker: one small actor, beside the driver, that knows who was working on what.

A worker that dies takes many examples with it, and can't say which one killed it. So an example gets a
strike whenever it is begun, and loses them all when it ends. With two it runs alone, and with four it is
given up.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from deconfound.errors import DeconfoundError
from deconfound.store.manifest import Tokens
from deconfound.store.parcel import Parcel

ALONE, GIVEN_UP = 2, 4
_OUTAGE = 32
"""So many examples in a row that could not reach the model stop the run."""


@dataclass
class Status:
    ready: bool = False
    finished: int = 0
    given_up: list[str] = field(default_factory=list)
    given_up_in_a_row: int = 0
    """Since an example last succeeded."""
    unavailable: DeconfoundError | None = None
    halted: DeconfoundError | None = None
    notes: list[str] = field(default_factory=list)
    spent: Tokens = field(default_factory=Tokens)


class Ledger:
    def open(self, assignment: Parcel[Any], allowance: float) -> None:
        """Begin a stage, which may spend `allowance` tokens."""
        self._assignment, self._allowance = assignment, allowance
        self._reserved: Counter[str] = Counter()
        self._status = Status()
        self._strikes: Counter[str] = Counter()
        self._finished: set[str] = set()
        self._unavailable_in_a_row = 0

    def assignment(self) -> Parcel[Any]:
        return self._assignment

    def has_begun(self) -> bool:
        return bool(self._strikes)

    def ready(self, actor: str) -> None:
        self._status.ready = True
        del self._reserved[actor]  # by the process that this one replaces

    def strikes(self, ids: list[str]) -> list[int]:
        given_up = [id for id, strikes in self._strikes.items() if strikes >= GIVEN_UP]
        self._status.given_up_in_a_row += max(0, len(given_up) - len(self._status.given_up))
        self._status.given_up = given_up
        return [self._strikes[id] for id in ids]

    def begin(self, id: str) -> bool:
        """Whether to go ahead."""
        if not self._status.halted:
            self._strikes[id] += 1
        return not self._status.halted

    def end(self, id: str, unavailable: DeconfoundError | None) -> None:
        del self._strikes[id]
        if unavailable is None:
            self._unavailable_in_a_row = self._status.given_up_in_a_row = 0
            self._finished.add(id)
            self._status.finished = len(self._finished)
            return
        self._status.unavailable = unavailable
        self._unavailable_in_a_row += 1
        if self._unavailable_in_a_row >= _OUTAGE:
            self.halt(unavailable)

    def reserve(self, actor: str, tokens: int) -> Literal["granted", "wait", "refused"]:
        """Requests under way seldom use all that they reserved, so a refusal is final only without any."""
        if self._status.spent.total + self._reserved.total() + tokens > self._allowance:
            return "wait" if self._reserved.total() else "refused"
        self._reserved[actor] += tokens
        return "granted"

    def spend(self, actor: str, prompt: int, generated: int, released: int) -> None:
        self._status.spent += Tokens(prompt=prompt, generated=generated)
        self._reserved[actor] -= released

    def note(self, text: str) -> None:
        if text not in self._status.notes:
            self._status.notes.append(text)

    def halt(self, reason: DeconfoundError) -> None:
        self._status.halted = self._status.halted or reason

    def status(self) -> Status:
        return self._status
