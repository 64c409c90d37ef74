"""Free text and LaTeX, where anything could be the answer and only its edges have to be found."""

import re

from deconfound.tasks.readers.quantities import NumberReader
from deconfound.tasks.statements import LONGEST_ANSWER, sentence_end

_JUSTIFICATION = re.compile(r",? because |, (?:since|as|which|according to|based on) ")
_DECLINES = re.compile(
    r"\W*(?:i (?:do not|don't|cannot|can't)\b(?= (?:know|tell|answer|say|determine|find))"
    r"|(?:it )?cannot be determined|not (?:stated|given|mentioned|provided)\b)",
    re.IGNORECASE,
)
_TEXT_COMMAND = re.compile(r"\\text(?:bf)?\{([^{}]*)\}")
_PAIRS = ("**", "__", "``", '""', "''", "“”", "\u2018\u2019")
_FORMULA = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])+)\$\$?|\\\((.+?)\\\)|\\\[(.+?)\\\]", re.DOTALL)
_LISTED = re.compile(r",? ?(?:and|or)? ?")
_PROSE = re.compile(r"(?<![\\\w{])[A-Za-z]{2,} [A-Za-z]{2,}(?![^{]*\})")


class TextReader:
    def stated(self, text: str) -> str | None:
        answer = _unwrapped(_JUSTIFICATION.split(_TEXT_COMMAND.sub(r"\1", text))[0])
        return answer if any(map(str.isalnum, answer)) and not _DECLINES.match(answer) else None

    def bare(self, line: str) -> str | None:
        """Any line could be a text answer, so none is plainly one."""
        return None

    def concluded(self, text: str) -> str | None:
        """Only a reply of one sentence: in a longer one nothing tells the answer from the reasoning."""
        end = sentence_end(text, names=True)
        if len(text) > LONGEST_ANSWER or (end and text[end.end() :].strip()):
            return None
        return self.stated(text)


class MathReader:
    def stated(self, text: str) -> str | None:
        text = _unwrapped(_JUSTIFICATION.split(text)[0])
        if formulas := _formula_lists(text):
            return formulas[0]
        text = _unwrapped(text.removesuffix("\\]").removesuffix("$$").lstrip("$"))
        if _PROSE.search(text) or text.lower() in ("none", "unknown"):
            return None
        return text if any(map(str.isalnum, text)) else None

    def bare(self, line: str) -> str | None:
        return NumberReader().bare(line)

    def concluded(self, text: str) -> str | None:
        if "\n" not in text and not _PROSE.search(_FORMULA.sub("0", text)) and len(_formula_lists(text)) < 2:
            return self.stated(text)
        last_paragraph = text.rpartition("\n\n")[2]
        if formulas := _formula_lists(last_paragraph):
            return formulas[-1].rpartition("=")[2].strip() or None
        return NumberReader().concluded(last_paragraph)


def _formula_lists(text: str) -> list[str]:
    """The delimited formulas. Neighbours such as "$1$ and $2$" are one answer with two parts."""
    lists: list[str] = []
    end = 0
    for found in _FORMULA.finditer(text):
        if formula := _unwrapped(found[1] or found[2] or found[3]):
            joined = lists and _LISTED.fullmatch(text, end, found.start())
            lists.append(f"{lists.pop()}, {formula}" if joined else formula)
            end = found.end()
    return lists


def _unwrapped(text: str) -> str:
    """Without the emphasis, quotation marks and full stop around it."""
    while True:
        inner = text.strip().removeprefix("**").removesuffix("**")
        if not inner.endswith("\\right."):
            inner = inner.removesuffix(".")
        if len(inner) > 1 and inner[0] + inner[-1] in _PAIRS:
            inner = inner[1:-1]
        if inner == text:
            return text
        text = inner
