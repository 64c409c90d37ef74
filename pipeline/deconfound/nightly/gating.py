"""A night's finished jobs against their baselines, under one chance of a false alarm."""

import datetime
from collections.abc import Sequence
from contextlib import suppress

from deconfound.analysis.comparison import Comparison
from deconfound.analysis.gate import GateSettings, judge, worst
from deconfound.analysis.summary import Summary, summarise
from deconfound.errors import DeconfoundError, did_you_mean
from deconfound.nightly.history import History, Night, Outcome
from deconfound.report.compare import comparison_page, unmatched
from deconfound.report.findings import doubts
from deconfound.report.verdicts import evidence


def gate(history: History, night: Night, finished: Sequence[Outcome]) -> None:
    comparisons = []
    for outcome in finished:
        try:
            if comparison := _compare(history, night.date, outcome):
                comparisons.append((outcome, comparison))
        except Exception as error:
            if not outcome.is_settled:  # a verdict stands, even if its baseline has since been deleted
                outcome.record(error)
    judge((candidate for _, c in comparisons for candidate in c.candidates), night.gate)
    splits = {a.split for outcome in night.jobs for a in outcome.accuracy}
    for outcome, comparison in comparisons:
        outcome.checks = comparison.checks
        outcome.verdict = worst(outcome.checks) or "passed"
        outcome.sentences = [*evidence(outcome.checks), *unmatched(comparison)]
        if outcome.verdict == "passed" and (gap := _ungated(comparison, night.gate, splits)):
            outcome.verdict, outcome.sentences = "failed", [gap]
        with suppress(OSError):  # the verdict and its post matter more than this page
            page = comparison_page([comparison], night.gate)
            (history.root / f"{night.date}/{outcome.name}.html").write(page)


def _compare(history: History, date: datetime.date, outcome: Outcome) -> Comparison | None:
    """None where no earlier night is the baseline."""
    run = history.open_run(date, outcome.name)
    summary = summarise(run)
    outcome.accuracy, pinned = summary.accuracy, history.baselines().get(outcome.name)
    against = outcome.against or outcome.baseline or pinned
    if pinned is None:
        _require_gradable(summary)
        history.pin({outcome.name: date})
    if against is None or against >= date or pinned == date:
        outcome.verdict = "baseline"
        outcome.sentences = ["No earlier night is its baseline.", *(doubt.text for doubt in doubts(summary))]
        return None
    comparison = Comparison(history.open_run(against, outcome.name), run)
    if not comparison.is_complete or not comparison.candidates:
        cause = "shares no labelled row and method with it" if comparison.is_complete else "is incomplete"
        raise DeconfoundError(f"The baseline of {against} {cause}. If this run is sound, use --promote.")
    outcome.against = against
    return comparison


def _require_gradable(summary: Summary) -> None:
    if not any(figure.value for figure in summary.accuracy):
        raise DeconfoundError(
            "No answer was right, so no later night could be worse and this one was not made the baseline. "
            "Check the labels, and the unreadable answers in its report."
        )


def _ungated(comparison: Comparison, settings: GateSettings, splits: set[str]) -> str | None:
    """Why a job that fired no gate has not passed either. `splits` are those of the whole suite."""
    for split in settings.splits:
        if split in comparison.unpaired:
            return (
                f'Its "{split}" rows are not the baseline\'s. If they were changed on purpose, use --promote.'
            )
        if split not in (*splits, *GateSettings().splits):
            return f'gate.splits: no job has a split "{split}".{did_you_mean(split, splits)}'
    return None
