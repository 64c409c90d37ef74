"""When a changed hypothesis is sure to contradict its premise.

If the premise entails the hypothesis, and the new hypothesis cannot be true along with the old one, then the
premise contradicts the new one. That needs a hypothesis that plainly asserts something.
"""

import re

from deconfound.perturb.perturbation import Original, Skipped
from deconfound.perturb.shapes import INFERENCE

_HEDGE = re.compile(
    r"\?|^(?:do|does|did|is|are|was|were)\b|\b(?:if|unless|whether|or|either|can|could|may|might|maybe|perhaps|possibly|sometimes|some|several"
    r"|example|instance|wonder\w*|ask\w*)\b",
    re.IGNORECASE,
)


def entailed_pair(original: Original) -> tuple[str, str] | Skipped:
    example = original.example
    if example.label is None:
        return Skipped("no label")
    if example.label.casefold() != "entailment":
        return Skipped("label does not apply")
    premise, hypothesis = INFERENCE.fields(original.task)
    return example.fields[premise], example.fields[hypothesis]


def is_plain_assertion(sentence: str) -> bool:
    """False for questions, conditions, possibilities and "some": some can be old while some are new."""
    return not _HEDGE.search(sentence)
