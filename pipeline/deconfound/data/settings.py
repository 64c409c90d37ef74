"""The `data` section of the job file."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from deconfound.section import Section

Name = Annotated[str, Field(min_length=1)]

_ORIGINS = ("path", "benchmark", "dataset")
_BELONGS_TO = {
    "format": ("path",),
    "encoding": ("path",),
    "sheet": ("path",),
    "config": ("dataset",),
    "split": ("dataset",),
}


class Source(Section):
    """Where rows come from. A plain string is a `path`."""

    path: Name | None = None
    """A file, folder, glob or URI."""
    benchmark: Name | None = None
    dataset: Name | None = None
    """A Hugging Face dataset: its name, or a local folder."""
    config: Name | None = None
    split: Name | None = None
    format: Name | None = None
    encoding: Name | None = None
    sheet: Name | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    """The task's name for a column -> the data's."""
    labels: dict[str, str | None] = Field(default_factory=dict)
    """The data's label -> the task's. Rows whose label maps to None are left out."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        given = [key for key in _ORIGINS if getattr(self, key)]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"give one of path, benchmark or dataset{found}")
        for key, origins in _BELONGS_TO.items():
            if getattr(self, key) and given[0] not in origins:
                raise ValueError(f"{key} goes with {origins[0]}, not with {given[0]}. Remove it")
        return self

    def __str__(self) -> str:
        return self.benchmark or self.dataset or str(self.path)

    def local_files(self) -> list[Path]:
        """The files on this machine that the source reads: what a cluster must be sent."""
        from deconfound.data.files import local_files

        return local_files(self)


class DataSettings(Section):
    test: Source
    train: Source | None = None
    limit: PositiveInt | None = None
    """Keep the test originals with the lowest hash of seed and id, each with all its variants."""
    train_limit: PositiveInt | None = None
