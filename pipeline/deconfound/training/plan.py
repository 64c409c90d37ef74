"""What the driver tells the workers, and how their failures come back."""

import errno
import os
from dataclasses import dataclass

from deconfound.errors import DeconfoundError, Incomplete
from deconfound.models.settings import AlignSettings, EncoderSettings
from deconfound.store.location import Location


@dataclass(frozen=True)
class Plan:
    pairs: list[tuple[str, str]]
    encoder: EncoderSettings
    align: AlignSettings
    seed: int
    out: Location
    use_gpu: bool


def is_full_disk(error: BaseException) -> bool:
    """Judged by the text, since safetensors, pyarrow and Ray each wrap the system's error in their own."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


def explain(error: BaseException, out: Location) -> DeconfoundError:
    """One line for the user."""
    if isinstance(error, DeconfoundError):
        return error
    if is_full_disk(error):
        return Incomplete(
            f"The disk filled up during encoder alignment. Free some space at {out} and in the temporary "
            "folder, then run the same command again."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return DeconfoundError(
        f"Encoder alignment failed: {type(error).__name__}: {cause}. Run the same command again to resume, "
        "or set encoder.align to false."
    )
