"""Accuracy by split, and the drop from originals to their variants."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from deconfound.analysis.intervals import estimate
from deconfound.tasks.example import ADVERSARIAL, ORIGINAL, OVERALL, WORST_CASE, is_adversarial

_COLUMNS = ["id", "source_id", "variant", "group", "answer", "correct", "f1", "error"]


class Figure(BaseModel):
    method: str
    split: str
    n: int
    value: float
    low: float
    high: float


class Drop(Figure):
    originals: float
    """The accuracy of these variants' own originals, each counted once for each of its variants."""


class Accuracy(Figure):
    unreadable: int
    failed: int
    f1: float | None = None


@dataclass(frozen=True)
class Outcomes:
    """One method's labelled rows. Unreadable and failed ones are wrong."""

    method: str
    rows: pa.Table
    correct: np.ndarray
    unreadable: np.ndarray
    failed: np.ndarray
    f1: np.ndarray
    group: np.ndarray
    original: np.ndarray
    """Each row's original, as a row number; -1 while that has no prediction."""
    splits: dict[str, np.ndarray]

    @classmethod
    def of(cls, method: str, predictions: pa.Table) -> Self:
        table = predictions.select(_COLUMNS).filter(predictions["correct"].is_valid()).combine_chunks()
        names = sorted(filter(is_adversarial, table["variant"].unique().tolist()))

        def rows_of(*variants: str) -> np.ndarray:
            return np.asarray(pc.is_in(table["variant"], pa.array(variants, pa.string())))

        splits = {
            ORIGINAL: rows_of(ORIGINAL),
            ADVERSARIAL: rows_of(*names),
            OVERALL: rows_of(ORIGINAL, *names),
        }
        failed = np.asarray(table["error"].is_valid())
        return cls(
            method,
            table,
            correct=np.asarray(table["correct"], dtype=float),
            unreadable=np.asarray(table["answer"].is_null()) & ~failed,
            failed=failed,
            f1=np.asarray(table["f1"], dtype=float),
            group=np.asarray(pc.index_in(table["group"], table["group"].unique())),
            original=np.asarray(pc.index_in(table["source_id"], table["id"]).fill_null(-1)),
            splits=splits | {name: rows_of(name) for name in names if name not in splits},
        )

    def accuracy(self) -> list[Accuracy]:
        figures = [
            self._accuracy(name, rows, self.correct) for name, rows in self.splits.items() if rows.any()
        ]
        attacked, worst = self.worst_case()
        if attacked.any():
            figures.append(self._accuracy(WORST_CASE, attacked, worst, attacked | self.linked_variants))
        return figures

    @property
    def linked_variants(self) -> np.ndarray:
        """The adversarial rows whose original has a prediction."""
        return np.asarray(self.splits[ADVERSARIAL] & (self.original >= 0))

    def worst_case(self) -> tuple[np.ndarray, np.ndarray]:
        """The originals that have adversarial variants, and for each the lowest score among them all."""
        variants, worst = self.linked_variants, self.correct.copy()
        np.minimum.at(worst, self.original[variants], self.correct[variants])
        return np.isin(np.arange(len(worst)), self.original[variants]), worst

    def drops(self) -> list[Drop]:
        figures = []
        for name, split in self.splits.items():
            rows = split & (self.original >= 0)
            if name not in (ORIGINAL, OVERALL) and rows.any():
                before = self.correct[self.original[rows]]
                lost = before - self.correct[rows]
                interval = estimate(lost, self.group[rows], lowest=-1.0)._asdict()
                figures.append(
                    Drop(method=self.method, split=name, n=len(lost), originals=before.mean(), **interval)
                )
        return figures

    def _accuracy(
        self, split: str, rows: np.ndarray, scores: np.ndarray, counted: np.ndarray | None = None
    ) -> Accuracy:
        f1 = float(self.f1[rows].mean()) if counted is None else np.nan
        counted = rows if counted is None else counted
        return Accuracy(
            method=self.method,
            split=split,
            n=int(rows.sum()),
            **estimate(scores[rows], self.group[rows])._asdict(),
            unreadable=int(self.unreadable[counted].sum()),
            failed=int(self.failed[counted].sum()),
            f1=None if np.isnan(f1) else f1,
        )
