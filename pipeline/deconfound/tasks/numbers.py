"""Numbers as people and models write them, read exactly."""

import re
from decimal import Context, Decimal
from fractions import Fraction

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_DECIMAL = r"(?:\d{1,3}(?:,\d{3}){1,20}|\d{1,60})(?:\.\d{1,60})?|\.\d{1,60}"
NUMBER = re.compile(
    rf"""(?<![\w.])(?P<sign>[-+])?
    (?:(?P<whole>\d{{1,60}})[ ](?=\d{{1,60}}/\d))?
    (?P<digits>(?>{_DECIMAL}))(?P<exponent>e[-+]?\d{{1,2}})?
    (?:[ ]?/[ ]?(?P<divisor>(?>{_DECIMAL})))?
    (?!\d|\.\d|e[-+]?\d)
    (?:[ ](?P<scale>{"|".join(_SCALES)})\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"[\N{MINUS SIGN}\N{EN DASH}]", "-"),
        (r"\{,\}|,\\! ?", ","),
        (
            r"(?<=\d)(?:\\,|[ \N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}])(?=\d{3}(?![\d/]))",
            ",",
        ),
        (r"(\d?)\\[dt]?frac\{(-?[\d.,]{1,60})\}\{([\d.,]{1,60})\}", r"\1\0\2/\3"),
        (r"(\d?)\\[dt]?frac(\d)(\d)", r"\1\0\2/\3"),
        (r"(?<=\d)\0", " "),
        (r"\\(?:text|mathrm|mathbf|textbf)\{([^{}]{0,60})\}", r" \1"),
        (r"\0|\\?[$€£¥₹%]|\\[()\[\],!]|\*\*|\^\{?\\circ\}?|°", ""),
    )
]


def plain(text: str) -> str:
    """The text without the currency signs, markup and typography that hide a number from `NUMBER`."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def value_of(number: re.Match[str]) -> Fraction | None:
    divisor = Fraction((number["divisor"] or "1").replace(",", ""))
    if not divisor:
        return None
    value = Fraction(number["digits"].replace(",", "") + (number["exponent"] or "")) / divisor
    value = (value + int(number["whole"] or 0)) * _SCALES.get((number["scale"] or "").lower(), 1)
    return -value if number["sign"] == "-" else value


def parse_number(text: str) -> Fraction | None:
    """The value of a text that is one number and nothing else."""
    number = NUMBER.fullmatch(plain(text).strip().removesuffix("."))
    return value_of(number) if number else None


def format_number(value: Fraction) -> str:
    """One spelling for each value: a decimal where that is exact, otherwise a reduced fraction."""
    decimal = Context(prec=60).divide(Decimal(value.numerator), Decimal(value.denominator))
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)
