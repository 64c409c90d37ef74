"""The options of a choice question, kept in one field as lettered lines."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

_OPTION = re.compile(r"\(?([A-Z])[.)] (.*)")


def format_options(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, options, strict=False))


def parse_options(text: str) -> list[str] | None:
    """The options' texts, or None unless every line is an option and the letters run from A."""
    lines = [_OPTION.fullmatch(line) for line in text.split("\n")]
    found = [line for line in lines if line]
    if len(found) < max(len(lines), 2) or not ascii_uppercase.startswith("".join(m[1] for m in found)):
        return None
    return [m[2] for m in found]
