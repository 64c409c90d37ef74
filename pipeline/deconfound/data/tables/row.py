"""What the table readers take and give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deconfound.data.cells import name_key
from deconfound.data.findings import Findings


class Row(NamedTuple):
    file: str
    place: str
    names: tuple[str, ...]
    """The columns, as the file spells them."""
    cells: Sequence[object]


@dataclass(frozen=True)
class Request:
    """The columns that the caller is after, by `name_key`. They tell a header from a title above it."""

    fields: frozenset[str]
    core: frozenset[str]
    """The fields and the label."""
    optional: frozenset[str]
    findings: Findings
    every_column: bool = False
    """There is no task yet, and the names are only hints."""

    def wants(self, name: str) -> bool:
        key = name_key(name)
        return self.every_column or key in self.core or key in self.optional

    def fits(self, names: Sequence[str]) -> bool:
        return bool(self.fields) and self.fields <= set(map(name_key, names))

    def score(self, names: Sequence[object]) -> int:
        keys = {name_key(name) for name in names if isinstance(name, str) and len(name) < 200}
        return 2 * len(keys & self.core) + len(keys & self.optional)
