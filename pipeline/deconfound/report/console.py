"""The terminal, on which users' and models' text stays text."""

import re

from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    return made if made.is_terminal else Console(stderr=stderr, markup=False, emoji=False, width=200)


def printable(text: str) -> str:
    """Control characters, which could move the cursor or retitle the window, are shown as escapes."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(text: str = "", style: str | None = None, *, to: Console | None = None) -> None:
    (to or console()).print(printable(text), style=style, soft_wrap=True, highlight=False)
