"""JSON and JSON Lines, told apart by content, since each is often saved under the other's name."""

import json
import re
from collections.abc import Iterator
from contextlib import closing

from deconfound.data.decoding import Text
from deconfound.data.findings import BadValue, listed, quoted
from deconfound.data.limits import MAX_DEPTH, TOO_DEEP, check_rows, too_deep
from deconfound.data.tables.row import Request, Row
from deconfound.errors import InputError

_SPACE = re.compile(r"\s*")
_LINE_AFTER_OBJECT = re.compile(r"\{[^\n]*\}[ \t]*\n\s*\{")
_NOT_A_ROW = 'is not an object. Write each row as {"column": value, ...}.'


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A repeated key spoils its value, which is reported only if that column is used."""
    row = dict(pairs)
    if len(row) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                row[key] = BadValue(f"is given twice, as the key {quoted(key)}. Remove one.")
            seen.add(key)
    return row


# Numbers stay as typed: 1.50 is not 1.5, and a long id keeps its digits.
_DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda name: None if name == "NaN" else name,
    object_pairs_hook=_unique_keys,
    strict=False,
)


def json_rows(text: Text, request: Request, *, named_lines: bool) -> Iterator[Row]:
    head = text.head(2**16).replace("\r", "\n").lstrip()
    one_a_line = not head.startswith("[") and not head.partition("\n")[0].rstrip().endswith(("{", "["))
    by_line = one_a_line and (named_lines or _LINE_AFTER_OBJECT.match(head))
    for place, value in _lines(text, request) if by_line else _document(text, request):
        if isinstance(value, dict):
            yield Row(text.file, place, tuple(value), tuple(value.values()))
        else:
            request.findings.unreadable(text.file, place, _NOT_A_ROW)


def _lines(text: Text, request: Request) -> Iterator[tuple[str, object]]:
    with closing(text.lines()) as lines:
        for number, line in enumerate(lines, start=1):
            check_rows(text.file, number)
            if line.isspace():
                continue
            try:
                value = _DECODER.decode(line.removeprefix("\ufeff"))
            except json.JSONDecodeError as error:
                request.findings.unreadable(text.file, f"line {number}", _cause(error))
            except RecursionError:
                request.findings.unreadable(text.file, f"line {number}", TOO_DEEP)
            else:
                if line.count("[") + line.count("{") > MAX_DEPTH and too_deep(value):
                    request.findings.unreadable(text.file, f"line {number}", TOO_DEEP)
                else:
                    yield f"line {number}", value


def _document(text: Text, request: Request) -> Iterator[tuple[str, object]]:
    content, end, values = text.whole(), 0, []
    try:
        while (start := _next_token(content, end)) < len(content):
            value, end = _DECODER.raw_decode(content, start)
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{text.file}, line {error.lineno}: {_cause(error)}") from error
    except RecursionError as error:
        raise InputError(f"{text.file}: {TOO_DEEP}") from error
    del content
    if any(map(too_deep, values)):
        raise InputError(f"{text.file}: {TOO_DEEP}")
    items = _rows_in(values[0], text.file, request) if len(values) == 1 else values
    check_rows(text.file, len(items))
    for index, item in enumerate(items):
        items[index] = None  # so that the document shrinks as the examples grow
        yield f"item {index + 1}", item


def _next_token(content: str, position: int) -> int:
    space = _SPACE.match(content, position)
    return space.end() if space else position


def _rows_in(document: object, file: str, request: Request) -> list[object]:
    """Besides a list of rows: such a list under one key, rows keyed by id, pandas' layouts, a lone row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    for value in document.values():
        if isinstance(value, BadValue):
            raise InputError(f"{file}: an entry {value}")
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return [dict(zip(map(str, names), r, strict=False)) if isinstance(r, list) else r for r in data]
    parts = list(document.values())
    tables = {k: v for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    tables = {k: v for k, v in tables.items() if request.score(list(v[0]))} or tables
    own = request.score(list(document))
    if any(request.score(list(table[0])) >= own for table in tables.values()):
        if len(tables) > 1:
            raise InputError(f"{file}: holds several tables ({listed(tables)}). Save each in its own file.")
        return next(iter(tables.values()))
    if parts and all(isinstance(part, dict) for part in parts):
        if request.score(list(parts[0])) > own or not all(key.isdigit() for key in parts[0]):
            return [row if "id" in row else {"id": key, **row} for key, row in document.items()]
        keys = dict.fromkeys(key for part in parts for key in part)
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return [document]


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 2]
    if (before == "," and after[:1] in ("]", "}")) or after.strip() == "," or "trailing comma" in error.msg:
        return "JSON allows no comma after the last item. Remove it."
    if after.startswith(("//", "/*", "#")):
        return "JSON allows no comments. Remove it."
    if after.startswith(("'", "\u201c")):
        return 'JSON needs straight double quotes ("). Replace the others.'
    fault = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"is not valid JSON: {fault[0].lower()}{fault[1:]} at column {error.colno}. Correct it."
