"""A comparison's outcome, in sentences and tables."""

from collections.abc import Sequence

from deconfound.analysis.comparison import Flip
from deconfound.analysis.gate import Check, GateSettings
from deconfound.analysis.intervals import FEW_GROUPS
from deconfound.analysis.paired import ADCE, READABLE
from deconfound.report.findings import Finding, points
from deconfound.report.run_tables import difference
from deconfound.report.table import Cell, Number, Table, maybe

HEADLINES = {
    "worse": Finding("The model is worse", "bad"),
    "unreadable": Finding("Answers stopped being readable", "bad"),
    "failed": Finding("The job failed", "warning"),
    "incomplete": Finding("The job did not finish", "warning"),
    "missing": Finding("Nothing ran", "warning"),
    "passed": Finding("No regression", "good"),
    "baseline": Finding("This is the baseline"),
}
"""Gravest first."""
_MOST_SENTENCES = 3


def evidence(checks: Sequence[Check]) -> list[str]:
    """Where the regressions are and how sure; without any, the largest loss that the data leave open."""
    fired = sorted((check for check in checks if check.regression), key=lambda check: check.value)
    if not fired:
        gated = [
            c for c in checks if c.p is not None and c.split != READABLE and not c.split.startswith(ADCE)
        ]
        if not gated:
            return []
        lowest, few = min(gated, key=lambda check: check.value), max(c.groups for c in gated) < FEW_GROUPS
        if lowest.value >= 0:
            possible = -min(0, *(check.low for check in gated)) * 100
            sentence = f"No gated accuracy fell. A loss of up to {possible:z.1f} points would fit the data."
        else:
            sentence = f"No loss is sure to exceed the margin. The largest is in {describe(lowest)}"
        return [sentence, *["There are too few independent examples for a gate to be of use."] * few]
    more = len(fired) - _MOST_SENTENCES
    return [*map(describe, fired[:_MOST_SENTENCES]), *([f"Other figures that fell: {more}."] * (more > 0))]


def describe(c: Check) -> str:
    p = str(Number(c.p or 0, unit="chance"))
    sure = f"p {p.replace('<', '< ') if '<' in p else f'= {p}'}"
    if c.split.startswith(ADCE):
        size = f"{-c.value:.2f} (95% interval {-c.high:z.2f} to {-c.low:z.2f})"
        return f"{c.method}, {c.split}: from {c.before:z.2f} to {c.after:z.2f}, down {size}, {sure}."
    size = points(c.value, c.low, c.high)
    return f"{c.method}, {c.split}: from {c.before:.1%} to {c.after:.1%}, down {size}, {sure}."


def checks_table(checks: Sequence[Check], settings: GateSettings) -> Table:
    def row(c: Check) -> list[Cell]:
        sides = (
            Number(x, unit="effect" if c.split.startswith(ADCE) else "percent") for x in (c.before, c.after)
        )
        gate = "" if c.p is None else c.regression or "passed"
        return [c.method, c.split, c.n, *sides, difference(c), maybe(c.p, unit="chance"), gate]

    note = (
        f"Paired by example. A gate fires on a loss beyond {settings.margin * 100:g} points, when its "
        f"one-sided, Holm-adjusted p is at most {settings.alpha:g}."
    )
    header = ["method", "split", "pairs", "before", "after", "change", "p", "gate"]
    return Table(
        "differences",
        "Differences from the baseline, with 95% intervals",
        header,
        list(map(row, checks)),
        note,
    )


def flips_table(name: str, title: str, count: int, flips: Sequence[Flip]) -> Table:
    rows = [
        [f.method, f.id, f.variant, f.text, f.label, f.before or "(none)", f.after or "(none)"] for f in flips
    ]
    note = f"The first {len(flips):,} are shown." if count > len(flips) else ""
    return Table(
        name,
        f"{title}: {count:,}",
        ["method", "id", "variant", "text", "label", "before", "after"],
        rows,
        note,
    )
