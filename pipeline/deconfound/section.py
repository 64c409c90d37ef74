"""The base of every section of the job file."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Name = Annotated[str, Field(min_length=1)]
Url = Annotated[str, Field(pattern=r"^https?://")]
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Lets a single name stand for a list of one."""


class Section(BaseModel):
    """Settings that are checked when built, never change, and refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
