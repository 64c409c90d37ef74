"""The `task` section of the job file."""

from typing import Literal

from deconfound.section import Section

AnswerKind = Literal["label", "choice", "number", "text", "math"]


class Task(Section):
    instruction: str
    fields: tuple[str, ...]
    answer: AnswerKind = "label"
    labels: tuple[str, ...] = ()
    examples: tuple[dict[str, str], ...] = ()
    """Worked examples: the fields, `reasoning` and `label`."""

    @property
    def next_question(self) -> str:
        """How a question starts: a model that writes this has begun to invent the next one."""
        return f"\n{title(self.fields[0])}:"


def title(field: str) -> str:
    """A field's name as prompts show it."""
    return field.replace("_", " ").capitalize()
