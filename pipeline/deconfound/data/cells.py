"""From whatever a cell holds to text."""

import datetime
import json
import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from string import ascii_uppercase
from uuid import UUID

from deconfound.data.findings import BadValue, quoted
from deconfound.data.limits import MAX_FIELD_CHARACTERS
from deconfound.tasks.options import format_options, parse_options

_SURROGATE = re.compile("[\ud800-\udfff]")
_SEPARATORS = re.compile(r"[\s_-]+")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def name_key(name: str) -> str:
    """What two spellings of a column's name share: "Source ID " and "source_id"."""
    return _SEPARATORS.sub("_", unicodedata.normalize("NFKC", name).strip().strip("\ufeff").casefold())


def tidy(text: str) -> str:
    """Undo only what saving a file does to text: line ends, padding, and accents stored apart."""
    if len(text) > MAX_FIELD_CHARACTERS:
        raise BadValue(f"is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters. Shorten it.")
    if not text.isascii():
        if _SURROGATE.search(text):
            raise BadValue("holds half of a character (a lone surrogate). Remove it, or export again.")
        text = unicodedata.normalize("NFC", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\0").strip()


def as_text(value: object) -> str:
    """One value as a person would have typed it. An empty cell is the empty string."""
    match value:
        case str():
            return tidy(value)
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if math.isnan(value) else repr(value).removesuffix(".0")
        case int() | Decimal() | UUID() | datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
        case bytes():
            try:
                return tidy(value.decode())
            except UnicodeDecodeError:
                raise BadValue("holds binary data, not text. Choose another column.") from None
        case BadValue():
            raise value
        case dict() if value:
            inner = quoted(f"COLUMN.{next(iter(value))}")
            raise BadValue(f"holds an object, not text. Name a part of it under columns, as in {inner}.")
    raise BadValue("holds several values where one is expected. Keep one.")


def as_texts(value: object) -> list[str]:
    return [as_text(item) for item in value] if isinstance(value, list | tuple) else [as_text(value)]


def as_lines(value: object) -> list[str]:
    """A line for each item of a list. An item that is itself a list, such as sentences, is joined."""
    items = value if isinstance(value, list | tuple) else [value]
    return [" ".join(as_lines(item)) if isinstance(item, list | tuple) else as_text(item) for item in items]


def as_list(value: object) -> list[str]:
    """Also from a JSON list in a cell, which is how CSV and xlsx can hold one."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, parse_float=str, parse_int=str)
    return as_texts(value)


def as_field(value: object, *, lettered: bool) -> str:
    """A list becomes lines: lettered ones where they are the options of a choice question."""
    if not isinstance(value, list | tuple):
        return as_text(value)
    items = as_lines(value)
    while items and not items[-1]:
        items.pop()
    if not lettered or not items:
        return tidy("\n".join(items))
    if not 2 <= len(items) <= len(ascii_uppercase) or not all(items):
        raise BadValue("needs 2 to 26 options, with no empty one among them.")
    options = [" ".join(item.split("\n")) for item in items]
    return tidy(format_options(parse_options("\n".join(options)) or options))


def as_flag(value: object) -> bool:
    text = as_text(value)
    if text.casefold() not in _FLAGS:
        raise BadValue(f"is {quoted(text)}. Write true or false.")
    return _FLAGS[text.casefold()]
