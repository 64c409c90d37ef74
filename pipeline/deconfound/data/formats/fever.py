"""Symmetric FEVER (Schuster et al. 2019), versions 0.1 and 0.2."""

import re
from collections.abc import Iterator

from deconfound.data.formats.entries import Layout
from deconfound.data.record import Record

_GENERATED = re.compile(r"(\d+)000000([234])")
_VARIANTS = {"2": "new-evidence", "3": "new-claim", "4": "new-both"}
_TOKENS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "-COLON-": ":"}
_QUOTATION = re.compile(r"`` ?([^`]*?) ?(?:``|'')")
_NEEDLESS_SPACE = re.compile(
    r"(?<=[(\[{$]) | (?=[)\]}%]|[.,;:!?](?!\w)|(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=s) (?=' )"
)


def read_fever_symmetric(content: bytes, file: str) -> Iterator[Record]:
    """The group is the original's id, which both versions share, so that their overlap shows."""
    for entry in Layout("fever-symmetric", file).lines(content):
        key = entry.text("id")
        values: dict[str, object] = {
            "id": key,
            "evidence": detokenise(entry.text("evidence_sentence", "evidence")),
            "claim": detokenise(entry.text("claim")),
            "label": entry.text("label").lower(),
        }
        if generated := _GENERATED.fullmatch(key):
            values |= {"variant": _VARIANTS[generated[2]], "source_id": generated[1]}
        else:
            values["group"] = key
        yield Record(file, entry.place, values)


def detokenise(text: str) -> str:
    """FEVER's Penn Treebank tokens as ordinary prose, which is what a language model was trained on."""
    for token, character in _TOKENS.items():
        text = text.replace(token, character)
    text = _QUOTATION.sub(r'"\1"', text).replace("``", '"').replace("''", '"')
    return _NEEDLESS_SPACE.sub("", text)
