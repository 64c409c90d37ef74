"""Every prompt that a method sends, as chat turns: each demonstration is one exchange."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

from deconfound.tasks.example import Example
from deconfound.tasks.task import Task, title


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


Prompt = tuple[Message, ...]


def chat(system: str, exchanges: Iterable[tuple[str, str]], question: str) -> Prompt:
    turns: list[Message] = [{"role": "system", "content": system}]
    for asked, replied in exchanges:
        turns += [{"role": "user", "content": asked}, {"role": "assistant", "content": replied}]
    return (*turns, {"role": "user", "content": question})
