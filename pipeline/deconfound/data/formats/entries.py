"""The JSON objects of a published file, with an error that names the place when one is not as published."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass

from deconfound.data.cells import as_text, name_key
from deconfound.data.decoding import decode
from deconfound.data.findings import BadValue, quoted
from deconfound.errors import InputError


@dataclass(frozen=True)
class Layout:
    """One file, read as the format called `name`."""

    name: str
    file: str

    def error(self, place: str | None, fault: str) -> InputError:
        where = f"{self.file}, {place}" if place else self.file
        return InputError(
            f"{where}: {fault}, so it does not fit format: {self.name}. "
            "Use the file as published, or remove format to read a plain table."
        )

    def document(self, content: bytes) -> object:
        return self._parsed(self._text(content), None)

    def lines(self, content: bytes) -> Iterator["Entry"]:
        """JSON Lines, or the same objects saved as one JSON list."""
        text = self._text(content)
        if text.lstrip().startswith("[") and isinstance(items := self._parsed(text, None), list):
            yield from (self.entry(f"item {number}", item) for number, item in enumerate(items, start=1))
            return
        for number, line in enumerate(text.split("\n"), start=1):
            if line.strip():
                place = f"line {number}"
                yield self.entry(place, self._parsed(line.removeprefix("\ufeff"), place))

    def entry(self, place: str, value: object) -> "Entry":
        if not isinstance(value, dict):
            raise self.error(place, "is not a JSON object")
        return Entry(self, place, {name_key(key): item for key, item in value.items()})

    def _text(self, content: bytes) -> str:
        return decode(io.BytesIO(content), self.file).whole()

    def _parsed(self, text: str, place: str | None) -> object:
        def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
            found: dict[str, object] = {}
            for key, value in pairs:
                if key in found:
                    raise self.error(place, f"has the key {quoted(key)} twice")
                found[key] = value
            return found

        try:
            return json.loads(text, object_pairs_hook=unique, parse_int=str, strict=False)
        except json.JSONDecodeError as error:
            fault = f"is not valid JSON at column {error.colno} ({error.msg})"
            raise self.error(place or f"line {error.lineno}", fault) from None
        except RecursionError:
            raise self.error(place, "is nested too deeply") from None


@dataclass(frozen=True)
class Entry:
    layout: Layout
    place: str
    values: dict[str, object]

    def text(self, *keys: str, keep_lines: bool = False) -> str:
        """The text under the first of `keys` that is present, by default with its spaces made plain."""
        key = next((key for key in keys if key in self.values), keys[0])
        try:
            text = as_text(self.values.get(key))
        except BadValue:
            raise self.layout.error(self.place, f'its "{key}" is not a text that can be used') from None
        if not text:
            raise self.layout.error(self.place, f'has no "{key}"')
        return text if keep_lines else " ".join(text.split())
