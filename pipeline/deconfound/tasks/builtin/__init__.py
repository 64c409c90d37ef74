"""The built-in tasks, one YAML file each. Their worked examples are model-written."""

from functools import cache
from importlib.resources import files

import yaml

from deconfound.errors import InputError, did_you_mean
from deconfound.tasks.task import Task


def builtin_names() -> list[str]:
    names = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


@cache
def builtin_task(name: str) -> Task:
    names = builtin_names()
    if name not in names:
        raise InputError(
            f'task "{name}" is not built in. Use one of {", ".join(names)}, or describe your own task in the '
            f"job file.{did_you_mean(name, names)}"
        )
    return Task.model_validate(yaml.safe_load((files(__name__) / f"{name}.yaml").read_bytes()))
