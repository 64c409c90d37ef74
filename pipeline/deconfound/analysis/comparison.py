"""One run against its baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from deconfound.analysis.gate import Candidate, Check, GateSettings, judge
from deconfound.analysis.paired import Pairs, pair, scores
from deconfound.analysis.run import Run
from deconfound.errors import InputError
from deconfound.store.manifest import changed_settings
from deconfound.tasks.example import is_arm

_SHOWN = ["id", "variant", "label", "answer", "correct"]


@dataclass(frozen=True)
class Flip:
    method: str
    id: str
    variant: str
    text: str
    label: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Comparison:
    baseline: Run
    run: Run

    @property
    def is_complete(self) -> bool:
        return self.baseline.is_complete and self.run.is_complete

    @property
    def methods(self) -> dict[str, str]:
        """The run's methods with the baseline's: those of the same name, or else each side's only one."""
        ours, theirs = self.run.manifest.methods, self.baseline.manifest.methods
        return {ours[0]: theirs[0]} if len(ours) == len(theirs) == 1 else {m: m for m in ours if m in theirs}

    @cached_property
    def _figures(self) -> dict[tuple[str, str], Pairs | None]:
        """Each figure of the baseline by method and split, with None where no term of it pairs."""
        found: dict[tuple[str, str], Pairs | None] = {}
        for method, counterpart in self.methods.items():
            before, after = (
                scores(run.rows(name), run.manifest.arms.strategies, run.contents)
                for run, name in ((self.baseline, counterpart), (self.run, method))
            )
            paired = pair(before, after)
            found |= {(method, split): paired.get(split) for split in before}
        return found

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [
            Candidate(Check(method=method, **pairs.difference(split).model_dump()), pairs)
            for (method, split), pairs in self._figures.items()
            if pairs
        ]

    @property
    def unpaired(self) -> list[str]:
        """The baseline's splits that could not be compared."""
        return list(dict.fromkeys(split for (_, split), pairs in self._figures.items() if not pairs))

    @property
    def checks(self) -> list[Check]:
        return [candidate.check for candidate in self.candidates]

    @property
    def changes(self) -> list[str]:
        """The settings and fingerprints that differ."""
        before, now = self.baseline.manifest, self.run.manifest
        pairs = (
            (before.determinants.get(b, {}), now.determinants.get(m, {})) for m, b in self.methods.items()
        )
        versions = changed_settings(before.versions, now.versions)
        changed = [text for sides in pairs for text in changed_settings(*sides)]
        return [*dict.fromkeys(changed), *(f"the version of {text}" for text in versions)]

    def flips(self, *, lost: bool, most: int) -> tuple[int, list[Flip]]:
        """How many rows went from right to wrong, or the other way, and the first few."""
        tables = []
        for method, counterpart in self.methods.items():
            before = (
                self.baseline.rows(counterpart).filter(pc.field("correct") == lost).select(["id", "answer"])
            )
            after = self.run.rows(method).filter(pc.field("correct") != lost).select([*_SHOWN, "method"])
            tables.append(after.join(before.rename_columns(["id", "before"]), "id", join_type="inner"))
        if not tables:
            return 0, []
        old, new = self.baseline.contents, self.run.contents
        flipped = pa.concat_tables(tables).sort_by([("id", "ascending"), ("method", "ascending")])
        rows = [
            row
            for row in flipped.to_pylist()
            if old.get(row["id"]) == new.get(row["id"]) and not is_arm(row["variant"])
        ]
        examples = self.run.folder.examples_by_id({row["id"] for row in rows[:most]})
        return len(rows), [
            Flip(
                r["method"],
                r["id"],
                r["variant"],
                " | ".join(dict(examples[r["id"]]["fields"]).values()),
                r["label"],
                r["before"],
                r["answer"],
            )
            for r in rows[:most]
        ]


def judged_comparisons(baseline: Run, runs: Sequence[Run], settings: GateSettings) -> list[Comparison]:
    """The complete ones are gated together."""
    comparisons = [Comparison(baseline, run) for run in runs]
    complete = [comparison for comparison in comparisons if comparison.is_complete]
    if apart := next((c.run for c in complete if not c.candidates), None):
        raise InputError(
            f"{apart.folder.root} shares no labelled row and method with {baseline.folder.root}. "
            "Compare runs of the same data and methods."
        )
    judge((candidate for comparison in complete for candidate in comparison.candidates), settings)
    return comparisons
