"""One night: run what is left of each job, gate them together, and tell people."""

import datetime
from collections.abc import Sequence
from contextlib import suppress

from deconfound.analysis.comparison import Comparison
from deconfound.analysis.gate import judge, worst
from deconfound.analysis.run import Run
from deconfound.analysis.summary import summarise
from deconfound.errors import DeconfoundError, Incomplete, InputError, did_you_mean
from deconfound.job import Job
from deconfound.job_file import load_job
from deconfound.nightly.history import History, Night, Outcome
from deconfound.nightly.site import write_site
from deconfound.nightly.suite import Suite, SuiteJob
from deconfound.nightly.webhook import post
from deconfound.report.compare import comparison_page, unmatched
from deconfound.report.console import say
from deconfound.report.verdicts import evidence
from deconfound.runtime.pipeline import DEFAULT_CACHE, run_job
from deconfound.runtime.submission import submit_job
from deconfound.store.claim import claim
from deconfound.store.location import Location, below
from deconfound.store.run_folder import RunFolder


def run_night(suite: Suite, date: datetime.date, overrides: Sequence[str] = ()) -> Night:
    history = History(suite.out)
    with claim(history.root / str(date)):
        night = _begin(suite, history, date)
        _publish(suite, history, night)  # so that a night that is killed shows as unfinished
        finished = []
        with suppress(KeyboardInterrupt):
            for entry, outcome in zip(suite.jobs, night.jobs, strict=True):
                say(f"\n{entry.name}", "bold")
                if _run(suite, history, date, entry, outcome, overrides):
                    finished.append(outcome)
        _gate(history, night, finished)
        _publish(suite, history, night)
        post(suite, night)
        history.save(night)
    return night


def promote(suite: Suite, date: datetime.date | None, names: Sequence[str]) -> dict[str, datetime.date]:
    """Pin complete runs as the baselines of later nights: by default, those of the latest night."""
    history, known = History(suite.out), [entry.name for entry in suite.jobs]
    night = history.night(date) if date else next(reversed(history.nights()), None)
    if night is None:
        raise InputError(
            f"{history.root} has no night{f' of {date}' if date else ''} to promote. Run one first."
        )
    for name in names or known:
        if name not in known:
            raise InputError(f'--job: the suite has no job "{name}".{did_you_mean(name, known)}')
        folder = RunFolder(Location.of(history.run(night.date, name)))
        if folder.read_manifest() is None or not Run.open(folder).is_complete:
            raise InputError(
                f"{name} did not finish on {night.date}, so nothing was promoted. Finish it, give another "
                "--date, or name the other jobs with --job."
            )
    history.pin(pinned := dict.fromkeys(names or known, night.date))
    write_site(suite, history)
    return pinned


def _begin(suite: Suite, history: History, date: datetime.date) -> Night:
    """A job that has begun keeps its baseline, whatever has been promoted since."""
    earlier, pinned = history.night(date), history.baselines()
    begun = (
        {job.name: job.baseline for job in earlier.jobs if _has_begun(history, date, job.name)}
        if earlier
        else {}
    )
    unfinished = ["It was stopped or is still running. The same command continues it."]
    jobs = [
        Outcome(name=name, baseline=begun.get(name, pinned.get(name)), sentences=unfinished)
        for name in (entry.name for entry in suite.jobs)
    ]
    return Night(date=date, gate=suite.gate, jobs=jobs, posted=earlier.posted if earlier else None)


def _has_begun(history: History, date: datetime.date, name: str) -> bool:
    return (Location.of(history.run(date, name)) / "manifest.json").exists()


def _run(
    suite: Suite,
    history: History,
    date: datetime.date,
    entry: SuiteJob,
    outcome: Outcome,
    overrides: Sequence[str],
) -> bool:
    """Whether the job is complete. Whatever goes wrong with it, the others still run."""
    out = history.run(date, entry.name)
    try:
        job = load_job(entry.job, [*entry.set, *overrides])
        outcome.model = job.model.name
        nightly = {"baseline": history.run(outcome.baseline, entry.name)} if outcome.baseline else {}
        if job.cache is None:
            nightly["cache"] = below(history.where, DEFAULT_CACHE)
        job = job.model_copy(update=nightly)
        if suite.address:
            _run_on_cluster(job, out, suite.address)
        else:
            run_job(job, Location.of(out))
    except Exception as error:
        outcome.verdict = "incomplete" if isinstance(error, Incomplete) else "failed"
        outcome.sentences = [str(error).strip() if isinstance(error, DeconfoundError) else repr(error)]
        say(outcome.sentences[0], "red")
        return False
    finally:
        outcome.has_report = RunFolder(Location.of(out)).report.exists()
    return True


def _run_on_cluster(job: Job, out: str, address: str) -> None:
    submitted, last = submit_job(job, out, address), ""

    def show(text: str) -> None:
        nonlocal last
        say(text.removesuffix("\n"))
        last = text.strip().rpartition("\n")[2] or last

    try:
        status = submitted.follow(show)
    except KeyboardInterrupt:  # left running, it would keep its folder from the command that resumes
        with suppress(DeconfoundError):
            submitted.client.stop_job(submitted.id)
        raise
    if status:
        raise (Incomplete if status == Incomplete.exit_status else DeconfoundError)(last)


def _gate(history: History, night: Night, finished: Sequence[Outcome]) -> None:
    comparisons = []
    for outcome in finished:
        try:
            if comparison := _compare(history, night.date, outcome):
                comparisons.append((outcome, comparison))
        except DeconfoundError as error:
            outcome.verdict, outcome.sentences = "failed", [str(error)]
    judge((candidate for _, c in comparisons for candidate in c.candidates), night.gate)
    for outcome, comparison in comparisons:
        outcome.checks = comparison.checks
        outcome.verdict = worst(outcome.checks) or "passed"
        outcome.sentences = [*evidence(outcome.checks), *unmatched(comparison)]
        (history.root / f"{night.date}/{outcome.name}.html").write(comparison_page([comparison], night.gate))


def _compare(history: History, date: datetime.date, outcome: Outcome) -> Comparison | None:
    """None where this run is the baseline, as a job's first complete one is."""

    def opened(day: datetime.date) -> Run:
        return Run.open(RunFolder(Location.of(history.run(day, outcome.name))))

    run = opened(date)
    outcome.accuracy = summarise(run).accuracy
    pinned = history.baselines().get(outcome.name, date)
    if pinned == date:
        history.pin({outcome.name: date})
        outcome.verdict, outcome.sentences = "baseline", ["Later nights are gated against this run."]
        return None
    outcome.baseline = outcome.baseline or pinned
    comparison = Comparison(opened(outcome.baseline), run)
    if not comparison.is_complete or not comparison.candidates:
        cause = "shares no labelled row and method with it" if comparison.is_complete else "is incomplete"
        raise DeconfoundError(
            f"The baseline of {outcome.baseline} {cause}. If this run is sound, use --promote."
        )
    return comparison


def _publish(suite: Suite, history: History, night: Night) -> None:
    history.save(night)
    write_site(suite, history, night)
