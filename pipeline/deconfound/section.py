"""The base of every section of the job file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Settings that are checked when built, never change, and refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
