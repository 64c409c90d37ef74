"""Derive the perturbations' word lists from WordNet 3.0.

    apt-get install wordnet-base
    python scripts/derive_word_lists.py

Both lists hold only words that occur in WordNet's sense-tagged corpus, which keeps them short and everyday.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

WORDS = Path(__file__).parents[1] / "pipeline" / "deconfound" / "perturb" / "words"
HEADER = "# Derived from WordNet 3.0 by scripts/derive_word_lists.py. See WORDNET-LICENSE.\n"
ADJECTIVE_KINDS = "35"
MAIN_SENSE_SHARE = 0.5

# Model-written. WordNet's opposite of these is no contrary in everyday prose, or does not fit in their place.
UNSAFE = set(
    """
    absolute accompanied actual adjusted adopted affected anti antiseptic applied authorized basic best
    black born breathless buttoned cerebral certified changed charged closing compact conservative
    considerable continual cool covered credible declared destroyed developed different differentiated
    distant divided dying early emotional expected fastened few first fractional fresh functional gaseous
    general greater gross guided headless hungry hurried impaired improved incidental incredible induced
    instrumental intended intermediate international irresponsible known lesser little loud lowered many
    maximal maximum mental minimal minimum misused multiple nascent near negative nuclear oblique opposed
    ordered other paid personal physical political powerful precocious preserved pro proud published raised
    ready real reconstructed recorded relative responsible retarded ripe rounded rugged same saved serious
    settled signed solved spoken stained steep structured subjective subsequent subsurface touched ultimate
    undue uneasy uneven unlike unreal used vertical white whole wintry worn worst written
    """.split()  # noqa: SIM905
)


def entries(path: Path) -> Iterator[list[str]]:
    """The lines after the licence, without their glosses."""
    for line in path.read_text().splitlines():
        if not line.startswith(" "):
            yield line.partition(" | ")[0].split()


def notice(wordnet: Path) -> str:
    lines = [line for line in (wordnet / "index.adv").read_text().splitlines() if line.startswith(" ")]
    return "".join(re.sub(r"^ +\d+ ?", "", line).rstrip() + "\n" for line in lines)


def tagged_counts(wordnet: Path) -> dict[str, Counter[int]]:
    """How often each word was tagged, by the number of its adjective sense; 0 is any other part of speech."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for key, sense, count in entries(wordnet / "cntlist.rev"):
        word, _, kind = key.partition("%")
        if word.isalpha():
            counts[word][int(sense) if kind[0] in ADJECTIVE_KINDS else 0] += int(count)
    return counts


def direct_antonyms(wordnet: Path) -> dict[tuple[str, str], str]:
    """The first antonym of each (adjective, synset). Those that can only precede a noun are left out."""
    members: dict[str, list[str]] = {}
    pointers = []
    for offset, _, _, size, *rest in entries(wordnet / "data.adj"):
        end = 2 * int(size, 16)
        members[offset] = [word.removesuffix("(p)") for word in rest[:end:2]]
        pointers += [
            (offset, *rest[at + 1 : at + 4]) for at in range(end + 1, len(rest), 4) if rest[at] == "!"
        ]
    antonyms: dict[tuple[str, str], str] = {}
    for source, target, _, words in pointers:
        word, antonym = members[source][int(words[:2], 16) - 1], members[target][int(words[2:], 16) - 1]
        if (word + antonym).isalpha():
            antonyms.setdefault((word, source), antonym)
    return antonyms


def main_sense_antonyms(wordnet: Path, counts: dict[str, Counter[int]]) -> Iterator[tuple[str, str]]:
    """Nothing tags senses at run time, so an adjective counts only if one sense has most of its uses."""
    antonyms = direct_antonyms(wordnet)
    for word, _, senses, *rest in entries(wordnet / "index.adj"):
        uses = counts.get(word)
        antonym = antonyms.get((word, rest[-int(senses)]))
        if uses and antonym in counts and uses[1] >= MAIN_SENSE_SHARE * uses.total() and word not in UNSAFE:
            yield word, antonym


def main() -> None:
    parser = argparse.ArgumentParser(description="Derive the perturbations' word lists from WordNet 3.0.")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    wordnet = parser.parse_args().wordnet
    counts = tagged_counts(wordnet)
    pairs = main_sense_antonyms(wordnet, counts)
    (WORDS / "WORDNET-LICENSE").write_text(notice(wordnet))
    (WORDS / "antonyms.txt").write_text(HEADER + "".join(f"{word} {antonym}\n" for word, antonym in pairs))
    (WORDS / "vocabulary.txt").write_text(
        HEADER + "".join(f"{word}\n" for word in sorted(counts) if len(word) > 2)
    )


if __name__ == "__main__":
    main()
