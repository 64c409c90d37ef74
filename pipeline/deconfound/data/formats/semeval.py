"""SemEval-2014 Task 4 (Pontiki et al. 2014): sentences with aspect terms, as XML."""

import io
import re
import unicodedata
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from deconfound.data.decoding import decode
from deconfound.data.formats.entries import Layout
from deconfound.data.record import Record
from deconfound.hashing import digest

_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)


def read_semeval(content: bytes, file: str) -> Iterator[Record]:
    """One record an aspect term. Those labelled conflict are left out, as in three-class studies."""
    layout = Layout("semeval", file)
    root, lines = _parse(content, layout)
    if root.find(".//sentence//aspectTerm") is None:
        raise layout.error(None, "has no <sentence> with an <aspectTerm>")
    for sentence in root.iter("sentence"):
        text = sentence.find("text")
        about = {"id": sentence.get("id"), "text": None if text is None else "".join(text.itertext())}
        for index, term in enumerate(sentence.iter("aspectTerm")):
            entry = layout.entry(f"line {lines[term]}", {**term.attrib, **about})
            label = term.get("polarity", "")
            if label.strip().lower() != "conflict":
                values: dict[str, object] = {
                    "id": f"{entry.text('id')}_{index}",
                    "review": entry.text("text"),
                    "aspect": entry.text("term"),
                    "label": label,
                    "group": sentence_group(entry.text("text")),
                }
                yield Record(file, entry.place, values)


def sentence_group(sentence: str) -> str:
    """Named by letters and digits alone, because public copies differ in spacing and punctuation."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", sentence).casefold()))
    return digest(letters or sentence)[:16]


def _parse(content: bytes, layout: Layout) -> tuple[Element, dict[Element, int]]:
    """The tree and each element's line. Entities are refused: they can fill memory or name other files."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    lines: dict[Element, int] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = builder.start(tag.rpartition(":")[2], attributes)
        lines[element] = parser.CurrentLineNumber

    def refuse(*_: object) -> None:
        raise layout.error(f"line {parser.CurrentLineNumber}", "uses an XML entity of its own")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    text = decode(io.BytesIO(content), layout.file, _declared_encoding(content, layout)).whole()
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        fault = f"is not well-formed XML ({expat.ErrorString(error.code)})"
        raise layout.error(f"line {error.lineno}", fault) from None
    return builder.close(), lines


def _declared_encoding(content: bytes, layout: Layout) -> str | None:
    """Unicode shows in the bytes, and an editor that saves a file anew leaves its declaration behind."""
    declared = _DECLARED.match(content)
    if declared is None:
        return None
    try:
        "a".encode(declared[1].decode())
    except (LookupError, ValueError):
        raise layout.error("line 1", "declares an unknown encoding") from None
    return declared[1].decode()
