"""Problems and warnings, gathered so that a user sees them all at once, one line for each cause."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from deconfound.errors import InputError

MAX_LINES = 20
_PLACES_SHOWN = 5
_GIVE_UP_AFTER = 10_000


class BadValue(Exception):
    """One cell cannot be used. Whoever catches this knows the row."""


def quoted(text: str, width: int = 60) -> str:
    """A user's value, fit for one line of a terminal."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:width])
    return f'"{shown}..."' if len(text) > width else f'"{shown}"'


def listed(names: Iterable[str], most: int = 12, width: int = 40) -> str:
    shown = [quoted(name, width)[1:-1] for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


@dataclass
class Places:
    """A count of rows, with the first few by name: "rows 2, 5, 9"."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.first) < _PLACES_SHOWN:
            self.first.append(place)

    def __str__(self) -> str:
        noun = self.first[0].partition(" ")[0]
        text = ", ".join(self.first)
        if self.count > 1 and noun in ("row", "line", "item"):
            text = f"{noun}s " + ", ".join(place.removeprefix(f"{noun} ") for place in self.first)
        return text + (f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else "")


class Notes:
    def __init__(self) -> None:
        self._causes: dict[tuple[str, str], Places] = {}

    def __len__(self) -> int:
        return len(self._causes)

    def add(self, file: str, place: str, cause: str) -> None:
        """With no `place` the cause is the whole file's, and with no `file` it is a finished message."""
        places = self._causes.setdefault((file, cause), Places())
        if place:
            places.add(place)

    def lines(self) -> list[str]:
        lines = [
            f"{file}, {places}: {cause}" if places.count else f"{file}: {cause}" if file else cause
            for (file, cause), places in self._causes.items()
        ]
        if len(lines) > MAX_LINES + 1:
            return [*lines[:MAX_LINES], f"... and {len(lines) - MAX_LINES:,} more."]
        return lines


class TooManyProblems(InputError):
    """Reading on would only take time."""


class Findings:
    def __init__(self) -> None:
        self.problems = Notes()
        self.warnings = Notes()
        self.unlabelled_files: set[str] = set()
        self.unread = 0
        """Rows and files that could not be read at all. What refers to them cannot be checked."""

    def problem(self, file: str, place: str, cause: str) -> None:
        self.problems.add(file, place, cause)
        if len(self.problems) > _GIVE_UP_AFTER:
            raise TooManyProblems("\n".join([*self.problems.lines()[:MAX_LINES], "... and thousands more."]))

    def unreadable(self, file: str, place: str, cause: str) -> None:
        self.unread += 1
        self.problem(file, place, cause)
        if self.unread > _GIVE_UP_AFTER:
            raise TooManyProblems("\n".join(self.problems.lines()))

    def warn(self, file: str, place: str, cause: str) -> None:
        self.warnings.add(file, place, cause)

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems.lines()))
