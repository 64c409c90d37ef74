"""When two answers are the same, and when one is right."""

import re
import string
import unicodedata
from collections import Counter

from deconfound.tasks import latex
from deconfound.tasks.example import Example
from deconfound.tasks.numbers import format_number, parse_number
from deconfound.tasks.task import Task, label_key

_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ALL_OR_NOTHING = ("yes", "no", "noanswer")


def canonical(task: Task, answer: str) -> str:
    """The key under which equal answers pool their votes. It is itself an answer, and grades the same."""
    if task.labels:
        return next((label for label in task.labels if label_key(label) == label_key(answer)), answer)
    if task.answer == "text":
        return _normalised(answer)
    if (value := parse_number(answer)) is not None:
        return format_number(value)
    return latex.canonical(answer) if task.answer == "math" else answer.strip()


def is_correct(task: Task, answer: str | None, example: Example) -> bool:
    """Whether the answer is the example's label or one of its aliases. Without a label nothing is."""
    if answer is None:
        return False
    return any(_same(task, answer, gold) for gold in _golds(example))


def f1(answer: str | None, example: Example) -> float:
    """HotpotQA's token F1, against whichever of the label and its aliases fits best."""
    if answer is None:
        return 0.0
    return max((_f1(_normalised(answer), _normalised(gold)) for gold in _golds(example)), default=0.0)


def _golds(example: Example) -> tuple[str, ...]:
    return () if example.label is None else (example.label, *example.aliases)


def _same(task: Task, answer: str, gold: str) -> bool:
    if canonical(task, answer) == canonical(task, gold):
        return True
    if task.answer != "math" or None not in (parse_number(answer), parse_number(gold)):
        return False
    return latex.equivalent(gold, answer)


def _normalised(text: str) -> str:
    """SQuAD's normalisation, except that a number keeps its sign and point, and "The The" its words."""
    text = unicodedata.normalize("NFC", text).lower().strip()
    if re.fullmatch(r"-\d+|-?\d*\.\d+", text):
        return text
    bare = "".join(
        c for c in text if c not in string.punctuation and not unicodedata.category(c).startswith("P")
    )
    return " ".join(_ARTICLE.sub(" ", bare).split() or bare.split() or text.split())


def _f1(answer: str, gold: str) -> float:
    if answer != gold and (answer in _ALL_OR_NOTHING or gold in _ALL_OR_NOTHING):
        return 0.0
    answer_tokens, gold_tokens = answer.split(), gold.split()
    shared = (Counter(answer_tokens) & Counter(gold_tokens)).total()
    return 2 * shared / (len(answer_tokens) + len(gold_tokens)) if shared else 0.0
