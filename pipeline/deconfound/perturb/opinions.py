"""Finding the words that give a review's opinion on one aspect.

No parser is used. An opinion counts only if its whole clause has one of a few forms, so that nothing unread
can qualify it: "the screen is bright", "it has a bright screen", "I love the screen" and the like.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from deconfound.perturb.text import NEGATION, Change, mentions
from deconfound.perturb.wordlists import bank

OPPOSITE = {"positive": "negative", "negative": "positive"}
UNASSERTED = re.compile(
    r"\b(?:if|wish\w*|want\w*|need\w*|expect\w*|looking for|would|should|because|said|only|part|thing"
    rf"|{NEGATION})\b",
    re.IGNORECASE,
)

_ASPECT = "\ue000"
"""Stands for each letter of the aspect, so that the patterns serve all aspects and no edit falls in one."""
_START = (
    rf"(?:^[^\w{_ASPECT}]*|[.,;:!(]\s*|\s-+\s*"
    r"|\b(?:and|but|although|though|while|plus|however|also|overall|mostly)\s+)"
    r"(?:(?:i think|i thought|i found|i find)(?: that)?\s+)?"
)
_END = (
    r"(?:\s+(?:too|as well|overall|so far)|\s+(?:for|than|compared to|on|in|at|when)(?:\s+[\w'-]+){1,7}?)?"
    r"(?=\s*(?:$|[.,;!()]|\s-)|\s+(?:and|but|although|though|while)\b)"
)
_DEGREE = (
    r"(?:(?:very|really|so|super|extremely|incredibly|absolutely|quite|pretty|just|simply|also|still|truly"
    r"|much|a lot|surprisingly|fairly|rather|always|definitely|totally|exceptionally)\s+){0,4}"
)
_ONE_SIDED = (
    r"(?:(?:way |far |a bit |a little )?too|a bit|a little|kind of|somewhat"
    r"|amazingly|wonderfully|blazing|crystal)\s+"
)
"""Degree words that suit only one sentiment, and so go with the word that they modify."""
_ARTICLE = r"(?:(?:the|its|it's|my|this|their|all the|an?)\s+)"
_MODIFIER = r"(?:(?!(?:and|but|or|of|to|for|with|in|on|that|than|is|the)\b)[\w'\"-]+\s+)"
_FACET = r"(?:\s+(?:quality|itself|life|size|speed|time|system|feature))"
_THING = rf"(?:{_ARTICLE}{_MODIFIER}{{0,2}}?)?{_ASPECT}+{_FACET}?"
_AND_OTHERS = rf"(?:\s+and\s+(?:the\s+)?{_MODIFIER}?[\w-]+(?=\s+(?:are|were)\b))?"
_OWNER = r"(?:\s+(?:on|of|in|for)\s+(?:this|the|my|these|it)(?:\s+[\w-]+){0,2}?)?"
_COPULA = r"\s+(?:is|are|was|were|has been|have been|looks?|feels?|seems?|sounds?|tastes?)"
_PURPOSE = (
    r"(?:\s+to\s+(?:use|read|type on|navigate|learn|set up|install|handle|carry|work with|understand"
    r"|look at))?"
)
_PRODUCT = rf"(?:(?:it|this|they|(?:this|the|my)\s+{_MODIFIER}{{0,2}}\w+)\s+)?"
_HAS = rf"(?:{_PRODUCT}(?:also\s+|even\s+)?(?:has|have|had|offers|provides|comes with)\s+|with\s+)"
_IT_IS = rf"(?:(?:it's|its|{_PRODUCT}(?:is|was|are))\s+)"
_JOINT = r"\s*,\s*(?:and\s+)?|\s+(?:and\s+|&\s+)?"


@dataclass(frozen=True, slots=True)
class Opinion:
    sentiment: str
    start: int
    end: int
    """The span of its clause."""
    aspect_first: bool
    """The aspect is the clause's subject, so that what follows may still be about it."""
    reversal: tuple[Change, ...]
    """The changes that turn it into the opposite opinion."""


def find_opinion(review: str, aspect: str, sentiment: str) -> Opinion | None:
    """The clause that has this sentiment towards the aspect, provided that the aspect is named only once."""
    named = mentions(aspect, review)
    if len(named) != 1:
        return None
    start, end = named[0].span()
    masked = review[:start] + _ASPECT * (end - start) + review[end:]
    for form, words in _forms(sentiment, linking=bool(re.fullmatch(_COPULA, f" {aspect}", re.IGNORECASE))):
        if not (clause := form.search(masked)):
            continue
        rest = (
            masked[clause.start("clause") : clause.start("opinion")]
            + masked[clause.end("opinion") : clause.end()]
        )
        if not UNASSERTED.search(rest) and not (words and sentiments_in(rest)):
            aspect_first = start < clause.start("opinion")
            return Opinion(sentiment, *clause.span("clause"), aspect_first, tuple(_reversal(clause, words)))
    return None


def sentiments_in(text: str) -> set[str]:
    """The sentiments of the plain opinion words in a text, whatever they describe."""
    return {sentiment for sentiment in OPPOSITE if _any_opinion_word(sentiment).search(text)}


def _reversal(clause: re.Match[str], opposites: dict[str, str]) -> Iterator[Change]:
    if not opposites:
        yield Change(*clause.span("opinion"), "")
        return
    used = set()
    words = re.compile(
        rf"(?:{_JOINT})?(?P<degree>{_DEGREE})(?:{_ONE_SIDED})?(?P<word>{_any_of(opposites)})", re.IGNORECASE
    )
    for word in words.finditer(clause.string, *clause.span("opinion")):
        opposite = opposites[word["word"].casefold()]
        if opposite in used:
            yield Change(*word.span(), "")
        else:
            yield Change(word.end("degree"), word.end(), opposite)
        used.add(opposite)


def _any_of(words: dict[str, str]) -> str:
    return rf"(?<![\w-])(?a:{'|'.join(sorted(words, key=len, reverse=True))})(?![\w-])"


def _series(words: dict[str, str]) -> str:
    one = rf"{_DEGREE}(?:{_ONE_SIDED})?{_any_of(words)}"
    return rf"(?P<opinion>{one}(?:(?:{_JOINT}){one}){{0,4}})"


@cache
def _any_opinion_word(sentiment: str) -> re.Pattern[str]:
    lexicon = bank("opinions")
    words = lexicon["adjectives"][sentiment] | lexicon["adverbs"][sentiment] | lexicon["verbs"][sentiment]
    return re.compile(rf"(?!(?<!i )like\b|(?<=as )well\b){_any_of(words)}", re.IGNORECASE)


@cache
def _forms(sentiment: str, *, linking: bool) -> list[tuple[re.Pattern[str], dict[str, str]]]:
    """Each form of clause, with the opposites of its opinion words: none if a negation is to be dropped.

    An aspect can be a verb. A `linking` one takes adjectives: "it runs terribly", but "it looks terrible".
    """
    lexicon = bank("opinions")
    adjectives = lexicon["adjectives"][sentiment] | lexicon["scales"][sentiment]
    qualities = adjectives | lexicon["nouns"][sentiment]
    adverbs, verbs, predicates = (lexicon[kind][sentiment] for kind in ("adverbs", "verbs", "predicates"))
    subject = rf"(?:{_THING}{_AND_OTHERS}{_OWNER})"
    manners = adjectives if linking else adverbs
    forms = [
        (rf"{subject}{_COPULA}\s+{_series(qualities)}{_PURPOSE}", qualities),
        (rf"(?:{_HAS}|{_IT_IS})?{_DEGREE}{_ARTICLE}?{_series(adjectives)}\s+{_ASPECT}+", adjectives),
        (rf"{_IT_IS}?{_series(qualities)}\s+to\s+{_ASPECT}+", qualities),
        (rf"{subject}\s+(?:works?|worked|runs?|performs?)\s+{_series(adverbs)}", adverbs),
        (rf"{_PRODUCT}{_DEGREE}{_ASPECT}+\s+{_series(manners)}", manners),
        (rf"(?:(?:i|we)(?:'m| am| are| was| were)?\s+)?{_series(verbs)}\s+{_THING}{_OWNER}", verbs),
        (rf"{subject}\s+{_series(predicates)}", predicates),
    ]
    if sentiment == "negative":
        praise = _any_of(lexicon["adjectives"]["positive"])
        forms.append((rf"{subject}{_COPULA}(?P<opinion>\s+not|n't)\s+(?:very\s+)?{praise}{_PURPOSE}", {}))
    return [(re.compile(rf"{_START}(?P<clause>{form}{_END})", re.IGNORECASE), words) for form, words in forms]
