"""Reordering the options of a choice question."""

import re
from string import ascii_uppercase

from deconfound.perturb.perturbation import Edit, Original, Skipped
from deconfound.tasks.options import parse_options

_NAMES_A_POSITION = re.compile(
    r"(?i:\b(?:of the (?:above|below|preceding|previous|foregoing)"
    r"|(?:all|none|both|neither) (?:of these|above)"
    r"|(?:first|second|third|last|previous) (?:two |three )?(?:option|answer|choice)s?)\b)"
    r"|\b(?i:option|answer|choice)s? \(?[A-Z]\b"
)
_NAMES_LETTERS = re.compile(
    r"\b[A-H]\)?(?:,| and| or| nor| &) \(?[A-H]\b|\([A-H]\)|^[A-H] only|^[Oo]nly [A-H]$"
)


def shuffle_options(original: Original) -> Edit | Skipped:
    """Put the options in another order. The label follows its option."""
    example = original.example
    lists = [(name, options) for name, text in example.fields.items() if (options := parse_options(text))]
    if len(lists) != 1 or len(set(lists[0][1])) == 1:
        return Skipped("nothing to change")
    name, options = lists[0]
    names_a_position = any(map(_NAMES_A_POSITION.search, example.fields.values()))
    if names_a_position or any(map(_NAMES_LETTERS.search, options)):
        return Skipped("no sound edit")

    order = list(range(len(options)))
    while [options[old] for old in order] == options:
        original.random.shuffle(order)
    moved = {ascii_uppercase[old]: ascii_uppercase[new] for new, old in enumerate(order)}
    if example.label is not None and example.label not in moved:
        return Skipped("label does not apply")

    lines = example.fields[name].split("\n")
    letters = [line.removesuffix(option) for line, option in zip(lines, options, strict=True)]
    return Edit(
        {name: "\n".join(letter + options[old] for letter, old in zip(letters, order, strict=True))},
        label=None if example.label is None else moved[example.label],
        aliases=tuple(moved.get(alias, alias) for alias in example.aliases),
    )
