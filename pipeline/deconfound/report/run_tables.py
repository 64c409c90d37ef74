"""A summary's figures as tables."""

from collections.abc import Callable

from deconfound.analysis.accuracy import Accuracy
from deconfound.analysis.confusion import Confusion
from deconfound.analysis.paired import ADCE, Difference
from deconfound.analysis.summary import Summary
from deconfound.report.comprehension_tables import arms, comprehension, necessity
from deconfound.report.table import Cell, Number, Table, maybe
from deconfound.store.manifest import Tokens
from deconfound.tasks.example import ADVERSARIAL, ORIGINAL, OVERALL, WORST_CASE

HEADLINE = (ORIGINAL, ADVERSARIAL, OVERALL)
ABLATIONS = {
    "causal-untuned": "the encoder's alignment",
    "causal-random": "NWGM retrieval",
    "causal-unclustered": "clustering and NWGM retrieval",
}


def accuracy(summary: Summary) -> Table:
    note = "Worst case: the share of originals that are right together with all their variants."
    has_worst = any(figure.split == WORST_CASE for figure in summary.accuracy)
    title = "Accuracy in %, with 95% intervals"
    return _by_split(summary, "accuracy", title, lambda a: Number(a.value, a.low, a.high), note * has_worst)


def f1(summary: Summary) -> Table:
    return _by_split(summary, "f1", "F1 in %", lambda figure: maybe(figure.f1))


def _by_split(
    summary: Summary, name: str, title: str, cell: Callable[[Accuracy], Cell], note: str = ""
) -> Table:
    cells = {(a.method, a.split): a for a in summary.accuracy if cell(a) is not None}
    sizes = {split: max(a.n for a in cells.values() if a.split == split) for _, split in cells}
    splits = [split for split in (*HEADLINE, WORST_CASE) if split in sizes]
    rows = [
        [method, *(cell(cells[method, s]) if (method, s) in cells else None for s in splits)]
        for method in dict.fromkeys(method for method, _ in cells)
    ]
    return Table(name, title, ["method", *(f"{split} ({sizes[split]:,})" for split in splits)], rows, note)


def variants(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            d.split,
            d.method,
            d.n,
            Number(d.originals),
            Number(d.originals - d.value),
            change(-d.value, -d.high, -d.low),
        ]
        for d in sorted(summary.drops, key=lambda drop: drop.split)
        if d.split != ADVERSARIAL
    ]
    header = ["variant", "method", "rows", "originals", "variants", "change"]
    return Table("variants", "Accuracy in % on each variant, and on its own originals", header, rows)


def differences(summary: Summary) -> Table:
    pairs = [(d.method, d.against) for d in summary.differences if d.method not in ABLATIONS]
    leads: list[list[Cell]] = [[method, against] for method, against in dict.fromkeys(pairs)]
    note = "Paired by example. Coloured where the 95% interval excludes 0; not corrected for their number."
    return _paired(
        summary, Table("differences", "Differences between methods", ["method", "minus"], leads, note)
    )


def ablations(summary: Summary) -> Table:
    found = {d.method for d in summary.differences if d.against == "causal"}
    leads: list[list[Cell]] = [[name, "causal", part] for name, part in ABLATIONS.items() if name in found]
    return _paired(summary, Table("ablations", "Ablations", ["method", "minus", "does without"], leads))


def _paired(summary: Summary, leads: Table) -> Table:
    """Add a column for each split to a table whose rows begin with two methods."""
    found: dict[object, Difference] = {(d.method, d.against, d.split): d for d in summary.differences}
    splits = list(dict.fromkeys(d.split for d in summary.differences))
    rows = [[*row, *(difference(found.get((*row[:2], split))) for split in splits)] for row in leads.rows]
    return Table(leads.name, f"{leads.title}, in points", [*leads.header, *splits], rows, leads.note)


def label_bias(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [c.method, *(Number(x, unit="points") for x in c.bias().values())] for c in summary.confusion
    ]
    header = ["method", *(summary.confusion[0].labels if rows else ())]
    note = "Each label's share of the answers, less its share of the true labels."
    return Table("label-bias", "Label bias, in points", header, rows, note)


def confusion(found: Confusion) -> Table:
    rows: list[list[Cell]] = [[label, *row] for label, row in zip(found.labels, found.counts, strict=True)]
    return Table(
        f"confusion-{found.method}", found.method, ["true \\ answered", *found.labels, "other"], rows
    )


def health(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            h.method,
            h.n,
            h.unreadable,
            h.flags.get("cut-off", 0),
            h.failed,
            Number(h.reused_requests / h.requests) if h.requests else None,
            h.prompt_tokens,
            h.generated_tokens,
        ]
        for h in summary.health
    ]
    header = ["method", "rows", "unreadable", "cut off", "failed", "reused %", "prompt", "generated"]
    return Table("health", "Answers, and the tokens that each method would take alone", header, rows)


def spent(summary: Summary) -> Table:
    stages = summary.spent | (
        {"Total": sum(summary.spent.values(), Tokens())} if len(summary.spent) > 1 else {}
    )
    rows: list[list[Cell]] = [[stage, tokens.prompt, tokens.generated] for stage, tokens in stages.items()]
    note = "Over every attempt at this run. What came from the cache, or from another method, cost nothing."
    return Table("spent", "Tokens spent", ["stage", "prompt", "generated"], rows, note)


def second_stage(summary: Summary) -> Table:
    rows: list[list[Cell]] = [
        [
            s.method,
            s.asked,
            s.judged,
            Number(s.overturned / s.judged) if s.judged else None,
            s.helped,
            s.harmed,
            s.sets,
            Number(s.sets_per_example, unit="effect"),
        ]
        for s in summary.second_stage
    ]
    header = ["method", "chains", "with verdict", "overturned %", "helped", "harmed", "sets", "sets a row"]
    note = (
        "One chain is asked for each cluster. It is overturned where the answer differs from its own "
        "verdict, which helped if the answer is right and harmed if the verdict was. Sets are distinct sets "
        "of demonstrations."
    )
    return Table("second-stage", "What the second stage did", header, rows, note)


def every_table(summary: Summary) -> list[Table]:
    makers = (
        accuracy,
        f1,
        variants,
        differences,
        ablations,
        second_stage,
        comprehension,
        necessity,
        arms,
        label_bias,
        health,
        spent,
    )
    return [
        table for table in (*(make(summary) for make in makers), *map(confusion, summary.confusion)) if table
    ]


def difference(found: Difference | None) -> Number | None:
    return (
        None
        if found is None
        else change(found.value, found.low, found.high, effect=found.split.startswith(ADCE))
    )


def change(value: float, low: float, high: float, *, effect: bool = False) -> Number:
    return Number(
        value, low, high, "effect" if effect else "points", "good" if low > 0 else "bad" if high < 0 else ""
    )
