"""Thinking blocks. One may be unclosed, or have only its closing tag because the prompt opened it."""

import re
from collections.abc import Iterable, Iterator

_TAG = re.compile(r"<think(?:ing)?>|(?P<closing></think(?:ing)?>\s*)")


def until_stop(text: str, stops: Iterable[str]) -> str:
    """The text before the first stop string that lies outside a thinking block."""
    wanted = [stop for stop in stops if stop]
    for start, end in _spoken(text):
        if found := [at for stop in wanted if (at := text.find(stop, start, end)) >= 0]:
            return text[: min(found)]
    return text


def is_thinking(text: str) -> bool:
    """Whether a block is open at the end of the text."""
    tags = list(_TAG.finditer(text))
    return bool(tags) and not tags[-1]["closing"]


def without_thinking(text: str) -> str:
    return "\n".join(text[start:end] for start, end in _spoken(text)).strip()


def without_tags(text: str) -> str:
    return "\n".join(filter(None, (part.strip() for part in _TAG.sub("\0", text).split("\0"))))


def _spoken(text: str) -> Iterator[tuple[int, int]]:
    """The spans outside blocks. The blank lines that templates put around a block belong to it."""
    start: int | None = 0
    for tag in _TAG.finditer(text):
        if tag["closing"]:
            start = tag.end()
        elif start is not None:
            if text[start : tag.start()].strip():
                yield start, tag.start()
            start = None
    if start is not None:
        yield start, len(text)
