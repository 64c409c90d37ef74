"""Finding the table in a grid of cells, which may have a title above it and empty rows within."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from deconfound.data.cells import name_key
from deconfound.data.tables.row import Request, Row

HEAD_ROWS = 50
Cells = Sequence[object]


class Header(NamedTuple):
    score: int
    """How well its names match the request."""
    regularity: float
    """The share of rows that are as wide as it; 0 for a single column."""
    position: int
    names: tuple[str, ...]


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(head: Sequence[Cells], request: Request) -> Header | None:
    """The row with most of the wanted names or, where none has any, the first that spans the table."""
    filled = {i: n for i, row in enumerate(head) if (n := sum(not is_blank(cell) for cell in row))}
    if not filled:
        return None
    usual = max(Counter(filled.values()).items(), key=lambda item: (item[1], item[0]))[0]
    spanning = next(
        i for i, count in filled.items() if count >= usual or _lacks_corner(head[i], count, usual)
    )
    best = max(filled, key=lambda i: (request.score(head[i]), i == spanning, -i))
    if best > spanning and request.score(head[best]) <= 2 and request.every_column:
        best = spanning  # the names were only hints, and one stray word does not make a header
    names = tuple("" if is_blank(cell) else str(cell).strip() for cell in head[best])
    below = [i for i in filled if i >= best]
    regularity = sum(len(head[i]) == len(names) for i in below) / len(filled) if filled[best] > 1 else 0
    return Header(request.score(names), regularity, best, names)


def _lacks_corner(row: Cells, filled: int, usual: int) -> bool:
    """A data frame saved with its index has no name for the first column."""
    return filled == usual - 1 >= 1 and len(row) == usual and is_blank(row[0])


def body(file: str, rows: Iterable[Cells], header: Header, request: Request) -> Iterator[Row]:
    """The rows below the header, numbered as a spreadsheet shows them."""
    named = [(i, name) for i, name in enumerate(header.names) if name]
    for number, cells in enumerate(rows, start=1):
        if number <= header.position + 1 or all(map(is_blank, cells)):
            continue
        place = f"row {number}"
        if len(named) > 1 and len(cells) > named[-1][0] and _repeats(cells, named):
            request.findings.warn(file, place, "left out, as a repeat of the header.")
        else:
            yield Row(file, place, header.names, cells)


def _repeats(cells: Cells, named: list[tuple[int, str]]) -> bool:
    last, name = named[-1]
    return cells[last] == name and all(name_key(str(cells[i])) == name_key(name) for i, name in named)
