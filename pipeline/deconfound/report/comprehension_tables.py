"""A summary's figures on ADCE as tables."""

from deconfound.analysis.summary import Summary
from deconfound.report.table import Cell, Number, Table, maybe


def comprehension(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            c.method,
            c.strategy,
            c.n,
            maybe(c.adce, c.low, c.high, "effect"),
            maybe(c.aice, c.aice_low, c.aice_high, "effect"),
            maybe(c.te, unit="effect"),
            maybe(c.noise_floor, unit="effect"),
        ]
        for c in summary.comprehension
    ]
    header = ["method", "strategy", "originals", "ADCE", "AICE", "TE", "noise floor"]
    note = "A high ADCE follows meaning. A high AICE is thrown by wording."
    return Table("comprehension", "Meaning or wording", header, rows, note)


def necessity(summary: Summary) -> Table:
    rows = [
        [
            c.method,
            c.strategy,
            *(maybe(x, unit="effect") for x in (c.alpha, c.beta, c.pn, c.ps, c.violations)),
        ]
        for c in summary.comprehension
        if not c.undefined
    ]
    header = ["method", "strategy", "alpha", "beta", "PN", "PS", "violations"]
    return Table("necessity", "Necessity and sufficiency", header, rows)


def arms(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            c.method,
            c.strategy,
            name,
            arm.n,
            Number(arm.accuracy),
            Number(arm.none),
            Number(arm.unreadable),
            arm.failed,
        ]
        for c in summary.comprehension
        for name, arm in (("deep", c.deep), ("surface", c.surface))
        if arm
    ]
    header = ["method", "strategy", "arm", "rows", "right %", '"None" %', "unreadable %", "failed"]
    note = "A variant without a label counts as right where it repeats the original's answer."
    return Table("arms", "The two arms", header, rows, note)
