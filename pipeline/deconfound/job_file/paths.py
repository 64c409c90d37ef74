"""Relative paths start where they were written: at the job file, or for `--set` at the working directory."""

import os
from pathlib import Path
from typing import Any

from deconfound.job_file.overrides import SOURCES
from deconfound.job_file.tree import Node
from deconfound.store.location import is_uri

_PATHS = (*SOURCES, *((*source, "path") for source in SOURCES), ("cache",), ("baseline",))
_MODELS = (("model", "name"), ("comprehension", "model", "name"))
_NAMES_OR_FOLDERS = (*_MODELS, ("encoder", "name"), *((*source, "dataset") for source in SOURCES))


def resolve_paths(values: dict[str, Any], root: Node) -> None:
    """Make the paths among `values` absolute. `root` is the tree that they were typed from."""
    for keys in (*_PATHS, *_NAMES_OR_FOLDERS):
        section, node = _find(values, root, keys)
        if keys in _MODELS and (section.get("base_url") or section.get("engine") == "openai"):
            continue  # the server's name for it, even if that looks like a path
        text = section.get(keys[-1])
        if not isinstance(text, str) or not text or is_uri(text):
            continue
        text = str(node.value)  # as typed: a file system may tell the two forms of an accent apart
        path = node.origin.folder / os.path.expanduser(text)  # noqa: PTH111 - Path's raises for ~unknown
        if keys in _PATHS or text.startswith(("./", "../", "~", "/")) or os.path.isdir(path):  # noqa: PTH112
            section[keys[-1]] = _without_dots(path)


def _find(values: dict[str, Any], node: Node, keys: tuple[str, ...]) -> tuple[dict[str, Any], Node]:
    section: Any = {"": values}
    name = ""
    for key in keys:
        section, name = section.get(name), key
        if not isinstance(section, dict) or not isinstance(node.value, dict) or key not in node.value:
            return {}, node
        node = node.value[key]
    return section, node


def _without_dots(path: Path) -> str:
    """Links are followed only for `..`, so that one such as `ckpt/latest` keeps its name."""
    return str(path.parent.resolve() / path.name if ".." in path.parts[:-1] else path)
