"""The folder that keeps a suite's nights, and which of them are the baselines."""

import datetime
import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from deconfound.analysis.accuracy import Accuracy
from deconfound.analysis.gate import Check, GateSettings
from deconfound.analysis.run import Run
from deconfound.errors import REGRESSION, DeconfoundError, Incomplete
from deconfound.report.verdicts import HEADLINES
from deconfound.store.location import Location, below
from deconfound.store.records import read_record
from deconfound.store.run_folder import RunFolder

FORMAT_VERSION = 1
Verdict = Literal["worse", "unreadable", "failed", "incomplete", "passed", "baseline"]
_EXIT_STATUSES = {
    "worse": REGRESSION,
    "unreadable": REGRESSION,
    "failed": DeconfoundError.exit_status,
    "incomplete": Incomplete.exit_status,
    "passed": 0,
    "baseline": 0,
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Outcome(BaseModel):
    """One job on one night. It holds all that the trend page needs, so old run folders may be deleted."""

    name: str
    verdict: Verdict = "incomplete"
    sentences: list[str] = []
    model: str = ""
    baseline: datetime.date | None = None
    """The night whose demonstrations it used."""
    against: datetime.date | None = None
    """The night against which it was gated: the same, unless the job began before it had a baseline."""
    has_report: bool = False
    accuracy: list[Accuracy] = []
    """Of a complete run only."""
    checks: list[Check] = []

    @property
    def is_settled(self) -> bool:
        return self.verdict not in ("failed", "incomplete")

    def record(self, error: Exception) -> None:
        self.verdict = "incomplete" if isinstance(error, Incomplete | OSError) else "failed"
        self.sentences = [str(error).strip() if isinstance(error, DeconfoundError | OSError) else repr(error)]


class Night(BaseModel):
    format: int = FORMAT_VERSION
    date: datetime.date
    gate: GateSettings
    jobs: list[Outcome]
    posted: str | None = None
    """A fingerprint of the last message that the webhook accepted."""

    @property
    def gravest_first(self) -> list[Outcome]:
        return sorted(self.jobs, key=lambda job: list(HEADLINES).index(job.verdict))

    @property
    def verdict(self) -> Verdict:
        return self.gravest_first[0].verdict

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUSES[self.verdict]


class _Baselines(BaseModel):
    format: int = FORMAT_VERSION
    jobs: dict[str, datetime.date] = {}


@dataclass(frozen=True)
class History:
    where: str
    """A path or a URI, as a cluster would be told it."""

    @property
    def root(self) -> Location:
        return Location.of(self.where)

    def run(self, date: datetime.date, name: str) -> str:
        return below(self.where, f"{date}/{name}")

    def folder(self, date: datetime.date, name: str) -> RunFolder:
        return RunFolder(self.root / f"{date}/{name}")

    def open_run(self, date: datetime.date, name: str) -> Run:
        return Run.open(self.folder(date, name))

    def night(self, date: datetime.date) -> Night | None:
        return read_record(self.root / f"{date}/night.json", Night, FORMAT_VERSION)

    def nights(self) -> list[Night]:
        folders = (folder for folder in self.root.children() if _DATE.fullmatch(folder.name))
        return [
            night
            for folder in folders
            if (night := read_record(folder / "night.json", Night, FORMAT_VERSION))
        ]

    def save(self, night: Night) -> None:
        (self.root / f"{night.date}/night.json").write(night.model_dump_json(indent=1).encode())

    def baselines(self) -> dict[str, datetime.date]:
        return (read_record(self.root / "baselines.json", _Baselines, FORMAT_VERSION) or _Baselines()).jobs

    def pin(self, jobs: dict[str, datetime.date]) -> None:
        pinned = _Baselines(jobs=self.baselines() | jobs)
        (self.root / "baselines.json").write(pinned.model_dump_json(indent=1).encode())
