"""YAML as a tree of untyped text that remembers its lines.

PyYAML's loaders would turn `no` into False and `007` into 7, keep the last of two equal keys, and expand
aliases without bound. So only its parser is used, and the types come later, from the settings.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from deconfound.data.findings import MAX_LINES, quoted
from deconfound.data.limits import MAX_DEPTH, TOO_DEEP
from deconfound.errors import InputError

MAX_VALUES = 20_000
MAX_CHARACTERS = 10_000_000
NO_BREAK_SPACE = "holds a no-break space. Type an ordinary space in its place."
_NO_BREAK_SPACE = re.compile(r"^ *(-|[\w-]+:)?\xa0", re.MULTILINE)


@dataclass(frozen=True)
class Origin:
    name: str
    """The job file, or "--set"."""
    folder: Path
    """Where relative paths start."""
    has_lines: bool = True

    def at(self, mark: yaml.Mark | None) -> str:
        return f"{self.name}, line {mark.line + 1}" if mark and self.has_lines else self.name


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    where: str
    origin: Origin
    is_plain: bool = False
    """Text without quotes, which may turn out to be a number, a truth value or nothing."""


def parse(text: str, origin: Origin) -> Node | None:
    """The one document in the text, or None if it holds none."""
    composer, documents = _Composer(text, origin), []
    try:
        for event in composer.events:
            if isinstance(event, yaml.NodeEvent):
                documents.append(composer.node(event, 0))
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_error(error, text, origin)) from error
    except yaml.reader.ReaderError as error:
        where = origin.at(_mark(text, error.position))
        raise InputError(f"{where}: holds a control character. Remove it.") from error
    documents = [node for node in documents if node.value != ""]
    if len(documents) > 1:
        raise InputError(
            f"{documents[1].where}: a second document starts here. Remove the --- line above it."
        )
    if composer.problems:
        raise InputError("\n".join(composer.problems[:MAX_LINES]))
    return documents[0] if documents else None


class _Composer:
    def __init__(self, text: str, origin: Origin) -> None:
        self.events: Iterator[yaml.Event] = _events(text)
        self.problems: list[str] = []
        self._origin = origin
        self._anchors: dict[str | None, Node] = {}
        self._values = self._characters = 0

    def node(self, event: yaml.Event, depth: int) -> Node:
        where = self._origin.at(event.start_mark)  # type: ignore[arg-type]
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(
                    f"{where}: *{event.anchor} names no anchor above it. If it is text, quote it."
                )
            self._count_copy(self._anchors[event.anchor], depth, where)
            return self._anchors[event.anchor]
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"{where}: YAML tags (!...) are not supported. Remove it, or quote the text.")
        self._count(getattr(event, "value", ""), depth, where)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(
                _whole_characters(event.value, where),
                where,
                self._origin,
                is_plain=not event.style and not event.tag,
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self._children(depth)), where, self._origin)
        else:
            node = Node(self._mapping(depth), where, self._origin)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        children = self._children(depth)
        for key, value in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                self.problems.append(f"{key.where}: a key must be text. Quote text that starts with {{ or [.")
            elif key.value == "<<" and key.is_plain:
                for part in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(part.value, dict):
                        raise InputError(
                            f"{key.where}: << merges sections only. Name one, as in <<: *shared."
                        )
                    merged = part.value | merged
            elif key.value in own:
                first = own[key.value].where.rpartition(", ")[2]
                self.problems.append(f"{key.where}: {quoted(key.value)} is already set ({first}). Keep one.")
            else:
                own[key.value] = replace(value, where=key.where)
        return merged | own

    def _count_copy(self, node: Node, depth: int, where: str) -> None:
        self._count(node.value if isinstance(node.value, str) else "", depth, where)
        if not isinstance(node.value, str):
            for child in node.value.values() if isinstance(node.value, dict) else node.value:
                self._count_copy(child, depth + 1, where)

    def _count(self, text: str, depth: int, where: str) -> None:
        self._values += 1
        self._characters += len(text)
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: {TOO_DEEP}")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise InputError(
                f"{where}: with aliases written out, the job passes the limit of {MAX_VALUES:,} values or "
                f"{MAX_CHARACTERS:,} characters. Use fewer aliases, and keep long lists in data files."
            )


def _whole_characters(text: str, where: str) -> str:
    """A job written as JSON spells an emoji as two escapes, which PyYAML leaves apart."""
    with suppress(UnicodeError):
        if "\0" not in text:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    raise InputError(
        f"{where}: a backslash escape gives no usable character. Remove it, or use single quotes."
    )


def _events(text: str) -> Iterator[yaml.Event]:
    return iter(yaml.parse(text, Loader=yaml.SafeLoader))


def _mark(text: str, position: int) -> yaml.Mark:
    return yaml.Mark("", position, text.count("\n", 0, position), 0, None, 0)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, origin: Origin) -> str:
    problem, mark = str(error.problem), error.problem_mark
    unclosed = any(part in str(error.context) for part in ("flow", "quoted scalar", "simple key"))
    if unclosed and "escape" not in problem:
        mark = error.context_mark or mark
    if pasted := _NO_BREAK_SPACE.search(text):  # YAML fails only lines later, where the cause is not seen
        return f"{origin.at(_mark(text, pasted.start()))}: {NO_BREAK_SPACE}"
    if "\\t" in problem:
        cause = "holds a tab, which YAML does not allow here. Use spaces."
    elif "escape" in problem:
        cause = "a backslash is an escape inside double quotes. Use single quotes."
    elif "simple key" in str(error.context):
        cause = "is not a setting. Write it as key: value, with a space after the colon."
    elif unclosed:
        cause = "a bracket or quotation mark that opens here is not closed, or a comma is missing. Add it."
    elif "mapping values" in problem:
        cause = 'a colon is out of place. Check the indentation and the line above, and quote text with ": ".'
    else:
        cause = f"is not valid YAML ({problem}). Check the indentation, and quote text with special signs."
    return f"{origin.at(mark)}: {cause}"
