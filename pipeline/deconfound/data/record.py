"""What every reader yields: one row as it was found, before it is checked against a task."""

from dataclasses import dataclass

from deconfound.tasks.task import RESERVED_COLUMNS

OPTIONAL_COLUMNS = RESERVED_COLUMNS


@dataclass(frozen=True, slots=True)
class Record:
    file: str
    place: str
    """Where in the file, in the words of a message: "row 14"."""
    values: dict[str, object]
    """The task's fields, and any of `OPTIONAL_COLUMNS`."""
