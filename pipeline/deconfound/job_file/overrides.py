"""`--set key.path=value`."""

from dataclasses import replace
from pathlib import Path

from deconfound.data.findings import quoted
from deconfound.data.limits import MAX_DEPTH
from deconfound.data.settings import BELONGS_TO, ORIGINS
from deconfound.errors import InputError
from deconfound.job_file.tree import Node, Origin, parse
from deconfound.tasks.builtin import builtin_names, builtin_task

SOURCES = (("data", "test"), ("data", "train"))


def override(root: Node, assignment: str) -> Node:
    """A new tree: the old one's nodes may be shared through aliases."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    path = tuple(key.split("."))
    if not equals or not all(path) or len(path) > MAX_DEPTH:
        raise InputError(f"--set {quoted(assignment)}: write it as key.path=value, as in data.limit=20.")
    origin = Origin("--set", Path.cwd(), has_lines=False)
    value = Node(text, origin.name, origin, is_plain=True)
    if text.startswith(("[", "{", '"', "'")):  # anything else is taken whole, with its colons and hashes
        value = parse(text, replace(origin, name=f"--set {key}")) or value
    return _with(root, (), path, _stamped(value, origin))


def _with(node: Node | None, here: tuple[str, ...], rest: tuple[str, ...], value: Node) -> Node:
    if not rest:
        return value
    node = _opened(node or replace(value, value={}), here)
    key = rest[0]
    if isinstance(node.value, list):
        if not key.isdecimal() or int(key[:9]) >= len(node.value):
            name = ".".join(here)
            raise InputError(
                f"--set: {name} is a list without an item {quoted(key)}. Set it whole: {name}=[a,b]."
            )
        items = list(node.value)
        items[int(key)] = _with(items[int(key)], (*here, key), rest[1:], value)
        return replace(node, value=items)
    children = dict(node.value) if isinstance(node.value, dict) else {}
    if here in SOURCES and key in ORIGINS:
        belongs = {origin: (origin,) for origin in ORIGINS} | BELONGS_TO
        children = {name: child for name, child in children.items() if key in belongs.get(name, ORIGINS)}
    children[key] = _with(children.get(key), (*here, key), rest[1:], value)
    return replace(node, value=children)


def _opened(node: Node, here: tuple[str, ...]) -> Node:
    """The section that a short form stands for, so that one key of it can change."""
    if not isinstance(node.value, str) or not node.value:
        return node
    if here in SOURCES:
        return replace(node, value={"path": node})
    if here == ("task",):
        if node.value not in builtin_names():
            known = ", ".join(builtin_names())
            raise InputError(f"{node.where}: task: {quoted(node.value)} is not built in. Use one of {known}.")
        return _from_values(builtin_task(node.value).model_dump(mode="json", exclude_defaults=True), node)
    return node


def _from_values(value: object, like: Node) -> Node:
    if isinstance(value, dict):
        return replace(like, value={key: _from_values(item, like) for key, item in value.items()})
    if isinstance(value, list):
        return replace(like, value=[_from_values(item, like) for item in value])
    return replace(like, value=str(value), is_plain=False)


def _stamped(node: Node, origin: Origin) -> Node:
    """Messages add the key themselves, so every part is from plain "--set"."""
    value = node.value
    if isinstance(value, dict):
        value = {key: _stamped(child, origin) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_stamped(child, origin) for child in value]
    return Node(value, origin.name, origin, node.is_plain)
