"""What the driver tells the workers, and how their failures come back."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from deconfound.errors import DeconfoundError, Incomplete, first_line
from deconfound.store.location import Location

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Plan(ABC):
    """One training run. Only its `train` imports torch."""

    title: ClassVar[str]
    workers_key: ClassVar[str]

    out: Location
    workers: int
    use_gpu: bool

    @abstractmethod
    def train(self, device: "torch.device", free_bytes: int, result: Path | None) -> Iterator[list[float]]:
        """Yield the finished epochs' losses as they grow. The one worker that gets a `result` saves there."""

    def explain(self, error: BaseException) -> DeconfoundError:
        """One line for the user."""
        if isinstance(error, DeconfoundError):
            return error
        if is_full_disk(error):
            return Incomplete(
                f"{self.title} filled the disk. Free some space at {self.out} and in the temporary folder."
            )
        cause = first_line(error).rstrip(".")
        return DeconfoundError(
            f"{self.title} failed: {type(error).__name__}: {cause}. Run the same command again to resume."
        )


def is_full_disk(error: BaseException) -> bool:
    """Judged by the text, since safetensors, pyarrow and Ray each wrap the system's error in their own."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


def absolute(name: str) -> str:
    """A model's name for Train's workers, which have a working directory of their own."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name
