"""A table of figures, apart from the medium that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Unit = Literal["percent", "points", "effect", "chance"]


@dataclass(frozen=True)
class Number:
    """A share is kept between 0 and 1, and shown in its unit."""

    value: float
    low: float | None = None
    high: float | None = None
    unit: Unit = "percent"
    mark: Literal["", "good", "bad"] = ""

    def scaled(self, value: float) -> float:
        return value * 100 if self.unit in ("percent", "points") else value

    def format(self, value: float) -> str:
        if self.unit == "chance":
            return "<0.001" if value < 0.001 else f"{value:.3f}"
        return format(self.scaled(value), {"percent": "z.1f", "points": "+z.1f", "effect": "z.2f"}[self.unit])

    @property
    def interval(self) -> str:
        return (
            ""
            if self.low is None or self.high is None
            else f"[{self.format(self.low)}, {self.format(self.high)}]"
        )

    def __str__(self) -> str:
        return self.format(self.value)


Cell = str | int | Number | None


@dataclass(frozen=True)
class Table:
    name: str
    """For files and links."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.rows)

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)


def shown(cell: Cell) -> str:
    """Without its interval."""
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def maybe(
    value: float | None, low: float | None = None, high: float | None = None, unit: Unit = "percent"
) -> Cell:
    return None if value is None else Number(value, low, high, unit)
