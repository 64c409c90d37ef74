"""The `comprehension` section of the job file."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from deconfound.errors import did_you_mean
from deconfound.models.settings import ModelSettings
from deconfound.section import Section
from deconfound.tasks.task import Pattern, Task

Strategy = Literal["mask", "replace", "swap", "rephrase"]


class ComprehensionSettings(Section):
    strategies: tuple[Strategy, ...] = ()
    pairs: PositiveInt = 2
    core: Pattern | None = None
    keep_unchanged: bool = False
    field: str | None = None
    attempts: PositiveInt = 10
    model: ModelSettings | None = None

    @field_validator("strategies", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("strategies")
    @classmethod
    def _each_once(cls, names: tuple[Strategy, ...]) -> tuple[Strategy, ...]:
        return tuple(dict.fromkeys(names))

    @property
    def edits(self) -> list[str]:
        """The strategies that are rules."""
        return [name for name in self.strategies if name != "rephrase"]

    def check(self, task: Task) -> None:
        if self.field and self.field not in task.fields:
            raise ValueError(
                f'field "{self.field}" is not one of the task\'s: {", ".join(task.fields)}.'
                f"{did_you_mean(self.field, task.fields)}"
            )
        if self.model and "rephrase" not in self.strategies:
            raise ValueError("model is used by the rephrase strategy alone. Add that, or remove model")
