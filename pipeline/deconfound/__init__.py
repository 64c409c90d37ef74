"""Robustness evaluation and Causal Prompting for language models, on Ray.

    job = deconfound.load_job("job.yaml", ["data.limit=100"])
    summary = deconfound.run(job, "runs/first")

Only the names in `__all__` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deconfound.errors import DeconfoundError, InputError
from deconfound.version import __version__

if TYPE_CHECKING:
    from deconfound.api import Job, Summary, load_job, run, summarise

__all__ = ["DeconfoundError", "InputError", "Job", "Summary", "__version__", "load_job", "run", "summarise"]


def __getattr__(name: str) -> Any:
    """On first use, so that `--help` and each worker import only what they need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("deconfound.api"), name)
