"""The files in `words/`, each read once and only when first needed."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

_ENDINGS = (("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("ied", "y"), ("ly", ""))
_SUFFIXES = tuple((suffix, stem) for suffix in ("ed", "ing", "er", "est") for stem in ("", "e"))


def _read(name: str) -> str:
    return (files(__package__) / "words" / name).read_text(encoding="utf-8")


def _lines(name: str) -> list[str]:
    return [line for line in _read(name).splitlines() if line and not line.startswith("#")]


@cache
def bank(name: str) -> Any:
    return yaml.load(_read(f"{name}.yaml"), Loader=yaml.BaseLoader)


@cache
def antonyms() -> dict[str, str]:
    return dict(line.split() for line in _lines("antonyms.txt"))


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset(_lines("vocabulary.txt"))


def is_everyday_word(word: str) -> bool:
    """Whether it is a common noun, verb, adjective or adverb, regularly inflected and in lower case."""
    return any(
        word.endswith(ending) and word.removesuffix(ending) + stem in _vocabulary()
        for ending, stem in _ENDINGS + _SUFFIXES
    )
