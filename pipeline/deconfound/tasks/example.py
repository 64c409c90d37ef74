"""The one record type that flows through a job."""

from dataclasses import dataclass

ORIGINAL = "original"
_COMPREHENSION_ARMS = ("deep", "surface", "repeat")


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    fields: dict[str, str]
    """The task's fields, and nothing else."""
    label: str | None
    """Spelled as the task spells it. None when the data has no labels."""
    source_id: str
    """The id of the original that this came from; an original's own id."""
    group: str
    """Shared by examples that are not independent. A variant is always in its original's group."""
    variant: str = ORIGINAL
    aliases: tuple[str, ...] = ()
    """Other answers that count as right."""
    reasoning: str | None = None
    """A worked chain of thought, where training data brings its own."""
    model_labelled: bool = False
    """The label rests on a model's rewrite, not on the data's authors or a rule."""


def is_adversarial(variant: str) -> bool:
    return variant != ORIGINAL and variant.partition(":")[0] not in _COMPREHENSION_ARMS
