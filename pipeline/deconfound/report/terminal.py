"""A summary as tables in the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from deconfound.analysis.accuracy import ADVERSARIAL, OVERALL, Accuracy, Drop
from deconfound.analysis.comprehension import Comprehension
from deconfound.analysis.summary import Summary
from deconfound.report.console import console, printable, say
from deconfound.store.manifest import PerturbationCount
from deconfound.tasks.example import ORIGINAL

_HEADLINE = (ORIGINAL, ADVERSARIAL, OVERALL)


def print_summary(summary: Summary) -> None:
    methods = [health.method for health in summary.health]
    say(f"\n{summary.model}", "bold")
    if summary.accuracy:
        _print_accuracy(summary.accuracy, methods)
    elif any(health.n for health in summary.health):
        say("The data has no labels, so the answers in predictions/ are not scored.")
    _print_comprehension(summary.comprehension)
    rows = [
        [
            h.method,
            *(f"{n:,}" for n in (h.n, h.unreadable, h.flags.get("cut-off", 0), h.failed, h.generated_tokens)),
        ]
        for h in summary.health
    ]
    print_table("Answers", ["method", "rows", "unreadable", "cut off", "failed", "generated tokens"], rows)
    if kept := summary.demonstrations:
        rationalised = f", {kept.rationalised:,} of them rationalised" if kept.rationalised else ""
        say(f"Demonstrations: {kept.kept:,} from {kept.candidates:,} examples{rationalised}.")
    print_perturbations(summary.perturbations)
    for note in summary.notes:
        say(note, "yellow")
    if summary.status == "incomplete":
        say("This run is incomplete: its figures cover only the rows done so far.", "bold yellow")


def print_perturbations(counts: Iterable[PerturbationCount]) -> None:
    for count in counts:
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in count.skipped.items())
        skipped = f", {sum(count.skipped.values()):,} originals skipped ({reasons})" if reasons else ""
        say(f"{count.name}: {count.made:,} variants made{skipped}.")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    say(f"\n{title}")
    console().print(table)
    say()


def _print_accuracy(accuracy: list[Accuracy], methods: list[str]) -> None:
    figures = {(figure.method, figure.split): figure for figure in accuracy}
    sizes = {figure.split: max(f.n for f in accuracy if f.split == figure.split) for figure in accuracy}
    headline = [split for split in _HEADLINE if split in sizes]
    print_table(
        "Accuracy in %, with 95% intervals",
        ["method", *(f"{split} ({sizes[split]:,})" for split in headline)],
        [[method, *(_with_interval(figures.get((method, s))) for s in headline)] for method in methods],
    )
    rows = [
        [f"{split} ({n:,})", *(_percent(getattr(figures.get((m, split)), "value", None)) for m in methods)]
        for split, n in sizes.items()
        if split not in _HEADLINE
    ]
    if rows:
        print_table("Accuracy in % by variant", ["variant", *methods], rows)
    if any(figure.f1 is not None for figure in accuracy):
        rows = [[m, *(_percent(getattr(figures.get((m, s)), "f1", None)) for s in headline)] for m in methods]
        print_table("F1 in %", ["method", *headline], rows)


def _print_comprehension(figures: list[Comprehension]) -> None:
    rows: list[list[str | Text]] = [
        [
            f"{c.method}, {c.strategy}",
            f"{c.n:,}",
            Text.assemble(f"{c.adce:.2f}", (f" [{c.low:5.2f},{c.high:5.2f}]", "dim")),
            *("-" if value is None else f"{value:.2f}" for value in (c.te, c.aice, c.noise_floor)),
        ]
        for c in figures
        if not c.undefined
    ]
    if rows:
        header = ["method, strategy", "originals", "ADCE", "TE", "AICE", "noise"]
        print_table(
            "Comprehension: a high ADCE follows meaning, a high AICE is thrown by wording", header, rows
        )
    for c in figures:
        if c.undefined:
            say(f"ADCE of {c.method} ({c.strategy}) is undefined: {c.undefined}.", "yellow")
    for strategy, count in {c.strategy: c.unchanged for c in figures if c.unchanged}.items():
        say(f"Deep and surface rows ({strategy}) that equal their original: {count:,}.")


def _with_interval(figure: Drop | None) -> Text:
    if figure is None:
        return Text("-")
    return Text.assemble(
        _percent(figure.value), (f" [{figure.low * 100:3.0f},{figure.high * 100:4.0f}]", "dim")
    )


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value * 100:.1f}"
