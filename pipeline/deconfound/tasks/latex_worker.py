"""The child process of `latex.py`: one JSON request a line in, one reply a line out."""

import json
import logging
import signal
import sys
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from sympy import latex  # type: ignore[import-untyped]


def _parsed(answer: str) -> Any:
    return parse(
        f"\\boxed{{{answer}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=None
    )


def _equivalent(gold: str, answer: str) -> bool:
    return bool(verify(_parsed(gold), _parsed(answer), timeout_seconds=None))


def _canonical(answer: str) -> str | None:
    """SymPy's spelling of the answer, provided that it reads back as the same thing."""
    parsed = _parsed(answer)
    if not parsed or isinstance(parsed[0], str):
        return None
    try:
        spelling = str(latex(parsed[0]))
    except Exception:  # SymPy's printer raises all kinds on unevaluated input
        return None
    return spelling if _parsed(spelling)[:1] == parsed[:1] else None


def main() -> None:
    logging.disable()
    replies, sys.stdout = sys.stdout, None
    for line in sys.stdin:
        seconds, *answers = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # unhandled, so the kernel ends this process
        reply = _canonical(*answers) if len(answers) == 1 else _equivalent(*answers)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
