"""ARTS (Xing et al. 2020): the enriched test sets, and the train, dev and test files they were made from."""

from collections.abc import Iterator

from deconfound.data.findings import quoted
from deconfound.data.formats.entries import Layout
from deconfound.data.formats.semeval import sentence_group
from deconfound.data.record import Record

_VARIANTS = {"1": "reverse-target", "2": "reverse-non-target", "3": "add-diff"}


def read_arts(content: bytes, file: str) -> Iterator[Record]:
    """The key tells the variant and its original. Offsets go unused, as some published ones are wrong."""
    layout = Layout("arts", file)
    document = layout.document(content)
    if not isinstance(document, dict):
        raise layout.error(None, "is not one JSON object that maps ids to aspects")
    for key, value in document.items():
        entry = layout.entry(f"entry {quoted(key)}", value)
        review = entry.text("sentence")
        values: dict[str, object] = {
            "id": key,
            "review": review,
            "aspect": entry.text("term"),
            "label": entry.text("polarity"),
        }
        source, is_variant, kind = key.partition("_adv")
        if not is_variant:
            values["group"] = sentence_group(review)
        elif kind in _VARIANTS:
            values |= {"variant": _VARIANTS[kind], "source_id": source}
        else:
            raise layout.error(entry.place, "its key ends in none of _adv1, _adv2 and _adv3")
        yield Record(file, entry.place, values)
