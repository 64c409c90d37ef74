"""A job's test and training examples, checked."""

import heapq
from dataclasses import dataclass

from deconfound.data.dataset import Dataset
from deconfound.data.findings import Findings, listed
from deconfound.data.overlap import align_groups, report_overlap
from deconfound.data.settings import DataSettings
from deconfound.data.sources import read_source
from deconfound.errors import InputError
from deconfound.hashing import digest
from deconfound.tasks.example import ORIGINAL, Example, is_adversarial, originals
from deconfound.tasks.task import Task


@dataclass(frozen=True)
class Data:
    test: list[Example]
    """Originals in file order, each followed by its variants."""
    left_out: list[Example]
    """Originals that `limit` dropped from the groups in `test`. A perturbation still needs to know them."""
    train: list[Example]
    """Labelled originals. One shares a group with a test example only if the two are related."""
    transductive: bool
    """Some training example has the text or the group of a test example."""
    warnings: list[str]


def load_data(task: Task, settings: DataSettings, seed: int) -> Data:
    """Raises one `InputError` for all that is wrong, with a line for each cause."""
    findings = Findings()
    test_source = read_source(task, settings.test, "test", findings)
    if settings.train == settings.test and settings.test.path:
        train_source = test_source
    else:
        train_source = read_source(task, settings.train, "train", findings) if settings.train else Dataset()
    findings.raise_problems()
    if not test_source.examples:
        raise InputError("data.test: no rows are left to answer. Check its labels mapping and its files.")

    test = _with_variants(_lowest(originals(test_source.examples), settings.limit, seed), test_source)
    left_out = _left_out(test, test_source) if settings.limit else []
    _warn_of_missing_labels(test_source, "no label, so answered but not scored.", findings)
    if settings.train is None:
        return Data(test, left_out, [], False, findings.warnings.lines())

    labelled = [example for example in originals(train_source.examples) if example.label is not None]
    train = _lowest(labelled, settings.train_limit, seed)
    if not train:
        files = listed(dict.fromkeys(train_source.files), 3, 200) or "it"
        raise InputError(
            f"data.train: {files} has no labelled originals to make demonstrations from. "
            "Set data.train.columns to {label: COLUMN}, or remove data.train."
        )
    if train_source is not test_source:
        _warn_of_missing_labels(train_source, "no label, so left out of the training data.", findings)
        train = align_groups(train, train_source.named_groups, test_source)
    transductive = report_overlap(train, train_source, test, findings)
    return Data(test, left_out, train, transductive, findings.warnings.lines())


def _lowest(rows: list[Example], limit: int | None, seed: int) -> list[Example]:
    """A sample that ignores the order of the rows, and that a higher limit only adds to."""
    if limit is None or limit >= len(rows):
        return rows
    kept = set(heapq.nsmallest(limit, (e.id for e in rows), key=lambda name: digest(seed, name)))
    return [example for example in rows if example.id in kept]


def _with_variants(chosen: list[Example], source: Dataset) -> list[Example]:
    variants: dict[str, list[Example]] = {}
    for example in source.examples:
        if example.variant != ORIGINAL:
            variants.setdefault(example.source_id, []).append(example)
    return [example for original in chosen for example in (original, *variants.get(original.id, ()))]


def _left_out(test: list[Example], source: Dataset) -> list[Example]:
    ids, groups = {example.id for example in test}, {example.group for example in test}
    return [e for e in originals(source.examples) if e.group in groups and e.id not in ids]


def _warn_of_missing_labels(source: Dataset, cause: str, findings: Findings) -> None:
    for example, file, place in source.located():
        needs_one = example.variant == ORIGINAL or is_adversarial(example.variant)
        if example.label is None and needs_one and file not in findings.unlabelled_files:
            findings.warn(file, place, cause)
