"""Reading one source, of whichever kind, into examples."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from deconfound.data.building import Builder
from deconfound.data.columns import Columns
from deconfound.data.dataset import Dataset
from deconfound.data.files import TABLE_FORMATS, find_files, opened, shown
from deconfound.data.findings import Findings, TooManyProblems, listed, quoted
from deconfound.data.labels import Labels
from deconfound.data.record import Record
from deconfound.data.settings import Source
from deconfound.data.tables import table_rows
from deconfound.data.tables.hub import dataset_rows
from deconfound.data.tables.row import Request, Row
from deconfound.errors import InputError, did_you_mean
from deconfound.store.location import Location
from deconfound.tasks.task import Task

Split = Literal["test", "train"]


def read_source(task: Task, source: Source, split: Split, findings: Findings) -> Dataset:
    """What is wrong goes to `findings`, so that one bad file does not hide the next one's problems."""
    key = f"data.{split}"
    try:
        columns = Columns(task, source, key, findings)
        builder = Builder(task, Labels(task, source.labels, key), findings, originals_only=split == "train")
        parts = _parts(task, source, split, columns.request)
    except InputError as error:
        findings.unreadable("", "", str(error))
        return Dataset()
    for name, rows in parts:
        unread, count = findings.unread, 0
        try:
            for record in columns.records(rows):
                builder.add(record)
                count += 1
        except TooManyProblems:
            raise
        except InputError as error:
            findings.unreadable("", "", str(error))
        if not count and findings.unread == unread:
            report = findings.problem if len(parts) == 1 else findings.warn
            report(name, "", "has no rows of data. Check that it was exported whole.")
    return builder.finish()


def _parts(task: Task, source: Source, split: Split, request: Request) -> list[tuple[str, Iterator[Row]]]:
    if source.benchmark:
        return [(source.benchmark, _benchmark_rows(source.benchmark, source.split, split, request.findings))]
    if source.dataset:
        by_number = any(label.isdigit() for label in (*source.labels, *task.labels))
        return [(source.dataset, dataset_rows(source, split, request, class_names=not by_number))]
    if source.format is None or source.format in TABLE_FORMATS:
        read = partial(file_rows, source=source, request=request)
    else:
        _require_layout(source.format, split)
        read = partial(_layout_rows, layout=source.format)
    files = find_files(str(source.path), any_extension=source.format is not None)
    return [(shown(file), read(file)) for file in files]


def file_rows(file: Location, source: Source, request: Request) -> Iterator[Row]:
    with opened(file) as stream:
        yield from table_rows(stream, shown(file), source, request)


def _require_layout(name: str, split: Split) -> None:
    from deconfound.data.formats import FORMATS

    if name not in FORMATS:
        known = [*FORMATS, *TABLE_FORMATS]
        cause = f"{quoted(name)} is not one of {listed(known, 30)}.{did_you_mean(name, known)}"
        raise InputError(f"data.{split}.format: {cause}")


def _layout_rows(file: Location, layout: str) -> Iterator[Row]:
    from deconfound.data.formats import FORMATS

    with opened(file) as stream:
        content = stream.read()
    yield from _as_rows(FORMATS[layout](content, shown(file)))


def _benchmark_rows(name: str, chosen: str | None, split: Split, findings: Findings) -> Iterator[Row]:
    from deconfound.data.benchmarks import BENCHMARKS, benchmark_records

    if name not in BENCHMARKS:
        cause = f"{quoted(name)} is not one of {listed(BENCHMARKS, 30)}.{did_you_mean(name, BENCHMARKS)}"
        raise InputError(f"data.{split}.benchmark: {cause}")
    if chosen and chosen not in (known := BENCHMARKS[name].splits):
        raise InputError(
            f"data.{split}.split: {name} has no split {quoted(chosen)}. Use {' or '.join(known)}."
        )
    findings.warn(name, "", BENCHMARKS[name].credit)
    yield from _as_rows(benchmark_records(name, chosen or split))


def _as_rows(records: Iterable[Record]) -> Iterator[Row]:
    """So that `columns` renames a published layout's fields as it does a table's."""
    return (Row(r.file, r.place, tuple(r.values), tuple(r.values.values())) for r in records)
