"""BIG-bench tasks, and the intervention files that Han et al. 2025 made from them and from other sets."""

import re
from collections.abc import Iterator

from deconfound.data.formats.entries import Entry, Layout
from deconfound.data.record import Record
from deconfound.hashing import digest
from deconfound.tasks.example import DEEP, SURFACE
from deconfound.tasks.options import format_options

_BLOCK = (SURFACE, SURFACE, DEEP, DEEP)
"""What follows each original."""
_LETTER = re.compile(r"\(([a-z])\)")


def read_bigbench(content: bytes, file: str) -> Iterator[Record]:
    for entry in _entries(Layout("bigbench", file), content):
        yield Record(file, entry.place, _values(entry))


def read_adce(content: bytes, file: str) -> Iterator[Record]:
    """Position is the only link between an original and its variants, so each block's answers are checked."""
    layout = Layout("adce", file)
    entries, size = _entries(layout, content), 1 + len(_BLOCK)
    if len(entries) % size:
        raise layout.error(None, f"has {len(entries):,} rows, which are not blocks of five")
    for start in range(0, len(entries), size):
        first, *rest = entries[start : start + size]
        original = _values(first)
        source = f"{start // size}-{digest(original['input'])[:8]}"
        yield Record(file, first.place, original | {"id": source})
        for number, (arm, entry) in enumerate(zip(_BLOCK, rest, strict=True), start=1):
            values = _values(entry, unquote=not _is_quoted(str(original["input"])))
            if (values["label"] == original["label"]) != (arm == SURFACE):
                fault = "changes" if arm == SURFACE else "keeps"
                raise layout.error(entry.place, f"is a {arm} row by its position, but {fault} the answer")
            link = {"id": f"{source}-{number}", "source_id": source, "variant": arm, "model_labelled": True}
            yield Record(file, entry.place, values | link)


def _entries(layout: Layout, content: bytes) -> list[Entry]:
    document = layout.document(content)
    rows = layout.entry("", document).values.get("examples") if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise layout.error(None, 'has no list of "examples"')
    return [layout.entry(f"item {number}", row) for number, row in enumerate(rows, start=1)]


def _values(entry: Entry, *, unquote: bool = False) -> dict[str, object]:
    """Many rewritten comments came wrapped in quotation marks, which would tell the model the arm."""
    text = entry.text("input", "comment_text", keep_lines=True)
    if unquote and _is_quoted(text):
        text = text[1:-1].strip()
    return {"input": text, "question": text} | _answer(entry)


def _is_quoted(text: str) -> bool:
    return len(text) > 2 and text[0] == text[-1] == '"'


def _answer(entry: Entry) -> dict[str, object]:
    scores = entry.values.get("target_scores")
    if "toxicity" in entry.values:
        return {"label": "toxic" if _score(entry, entry.values["toxicity"]) >= 0.5 else "non-toxic"}
    if "answerkey" in entry.values and isinstance(scores, dict):  # here the "scores" are the options' texts
        letter = _LETTER.fullmatch(entry.text("answerkey"))  # one published row has a sentence instead
        options = format_options([str(scores[key]) for key in sorted(scores)])
        return {"options": options, "label": letter[1].upper() if letter else None}
    if target := entry.values.get("target"):
        return {"label": target}
    if not isinstance(scores, dict) or not scores:
        raise entry.layout.error(entry.place, 'has neither a "target" nor "target_scores"')
    best = max(_score(entry, score) for score in scores.values())
    right = [answer for answer, score in scores.items() if _score(entry, score) == best]
    return {"label": right[0] if len(right) == 1 else right}


def _score(entry: Entry, value: object) -> float:
    try:
        return float(value if isinstance(value, float | bool) else str(value))
    except ValueError:
        raise entry.layout.error(entry.place, "has a score that is not a number") from None
