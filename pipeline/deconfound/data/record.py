"""What every reader yields: one row as it was found, before it is checked against a task."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Record:
    file: str
    place: str
    """Where in the file, in the words of a message: "row 14"."""
    values: dict[str, object]
    """The task's fields, and any of `RESERVED_COLUMNS`."""
