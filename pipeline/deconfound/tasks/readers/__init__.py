"""What an answer of each kind looks like. Readers are only ever given text of bounded length."""

from functools import lru_cache
from typing import Protocol

from deconfound.tasks.readers.labels import LabelReader
from deconfound.tasks.readers.open_answers import MathReader, TextReader
from deconfound.tasks.readers.quantities import NumberReader
from deconfound.tasks.task import AnswerKind


class Reader(Protocol):
    def stated(self, text: str) -> str | None:
        """The answer that a text begins with, given that it follows a marker."""

    def bare(self, line: str) -> str | None:
        """The answer of a line that is plainly nothing but an answer."""

    def concluded(self, text: str) -> str | None:
        """The answer that prose without a marker arrives at."""


@lru_cache
def reader_for(kind: AnswerKind, labels: tuple[str, ...]) -> Reader:
    if kind in ("label", "choice"):
        return LabelReader(labels)
    if kind == "number":
        return NumberReader()
    return MathReader() if kind == "math" else TextReader()
