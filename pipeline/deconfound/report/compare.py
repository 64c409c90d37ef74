"""What `compare` shows, in the terminal and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from deconfound.analysis.comparison import Comparison
from deconfound.analysis.gate import GateSettings, worst
from deconfound.analysis.summary import summarise
from deconfound.report.console import say
from deconfound.report.findings import Finding
from deconfound.report.table import Table
from deconfound.report.terminal import print_finding, print_table
from deconfound.report.verdicts import HEADLINES, checks_table, evidence, flips_table
from deconfound.tasks.example import OVERALL


@dataclass(frozen=True)
class View:
    """One judged comparison."""

    name: str
    verdict: str
    sentences: list[str]
    changes: list[str]
    tables: list[Table]

    @classmethod
    def of(cls, comparison: Comparison, settings: GateSettings, flips: int) -> Self:
        checks, run = comparison.checks, comparison.run
        name = f"{run.folder.root.name} ({run.manifest.model.name})"
        verdict: str = worst(checks) or "passed"
        sentences = evidence(checks)
        if not comparison.is_complete:
            side = "The baseline" if run.is_complete else "This run"
            verdict, sentences = "incomplete", [f"{side} is incomplete, so nothing is gated."]
        sentences += unmatched(comparison)
        tables = [
            checks_table(checks, settings),
            flips_table(
                "lost", "Rows that went from right to wrong", *comparison.flips(lost=True, most=flips)
            ),
            flips_table(
                "gained", "Rows that went from wrong to right", *comparison.flips(lost=False, most=flips)
            ),
        ]
        return cls(name, verdict, sentences, comparison.changes, list(filter(None, tables)))

    @property
    def headline(self) -> Finding:
        return HEADLINES[self.verdict]


def unmatched(comparison: Comparison) -> list[str]:
    sentences = []
    if rows := max((check.unmatched for check in comparison.checks if check.split == OVERALL), default=0):
        sentences.append(
            f"Rows left out, as the other run lacks them or has another text or label: {rows:,}."
        )
    if comparison.unpaired:
        sentences.append(f"Not compared, for want of rows in common: {'; '.join(comparison.unpaired)}.")
    both = {*comparison.run.manifest.methods, *comparison.baseline.manifest.methods}
    if alone := sorted(both - {*comparison.methods, *comparison.methods.values()}):
        sentences.append(f"Methods that only one run has: {', '.join(alone)}.")
    return sentences


def comparison_tables(comparisons: Sequence[Comparison], settings: GateSettings) -> list[Table]:
    """With every flipped row, and each name ending in its run's number."""
    return [
        replace(table, name=f"{table.name}-{number}")
        for number, comparison in enumerate(comparisons, start=1)
        for table in View.of(comparison, settings, flips=len(comparison.run.predictions)).tables
    ]


def print_comparisons(comparisons: Sequence[Comparison], settings: GateSettings) -> None:
    for comparison in comparisons:
        view = View.of(comparison, settings, flips=3)
        say(f"\n{comparison.run.folder.root} against {comparison.baseline.folder.root}", "bold")
        for table in view.tables:
            print_table(table)
        say(f"What differs: {'; '.join(view.changes) or 'no fingerprint'}.")
        print_finding(Finding(f"{view.headline.text}.", view.headline.tone))
        for sentence in view.sentences:
            say(f"  {sentence}")


def comparison_page(comparisons: Sequence[Comparison], settings: GateSettings) -> bytes:
    from deconfound.report import plots
    from deconfound.report.html import render

    baseline = comparisons[0].baseline
    runs = [run for run in (baseline, *(c.run for c in comparisons)) if run.manifest.arms.strategies]
    return render(
        "compare.html",
        baseline=baseline,
        views=[View.of(comparison, settings, flips=100) for comparison in comparisons],
        plot=plots.adce_by_accuracy(list(map(summarise, runs))) if len(runs) > 1 else None,
    )
