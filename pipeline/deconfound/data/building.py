"""From records to examples: each checked, given an id, and linked to its original."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from deconfound.data.cells import as_field, as_flag, as_list, as_text, as_texts
from deconfound.data.dataset import Dataset
from deconfound.data.findings import BadValue, Findings, quoted
from deconfound.data.labels import Labels
from deconfound.data.linking import link_variants
from deconfound.data.record import Record
from deconfound.hashing import digest
from deconfound.tasks.example import ORIGINAL, OVERALL, WORST_CASE, Example, is_adversarial
from deconfound.tasks.task import Task

_T = TypeVar("_T")
_POOL_SIZE = 20_000


class Builder:
    def __init__(self, task: Task, labels: Labels, findings: Findings, *, originals_only: bool) -> None:
        self._task, self._labels, self._findings = task, labels, findings
        self._originals_only = originals_only
        self._as_field = partial(as_field, lettered=task.answer == "choice")
        self._dataset = Dataset()
        self._positions: dict[str, int] = {}
        self._left_out: set[str] = set()
        self._copies: dict[str, int] = {}
        self._pool: dict[str, str] = {}

    def add(self, record: Record) -> None:
        """A faulty row is kept, so that its variants raise no second problem."""
        read = partial(self._read, record)
        variant = self._variant(record)
        if self._originals_only and variant != ORIGINAL:
            return
        given_id, source_id, group = (read(name, as_text, "") for name in ("id", "source_id", "group"))
        labels = self._read(record, "label", as_texts, [""]) + self._read(record, "aliases", as_list, [""])
        answers = [text for text in labels if text]
        if answers and self._labels.is_left_out(answers[0]):
            self._left_out.add(given_id or source_id)
            self._findings.warn(record.file, record.place, f"left out, for the label {quoted(answers[0])}.")
            return
        fields = {name: self._field(record, name) for name in self._task.fields}
        answers = [self._label(record, text, fields) for text in answers]
        if variant == ORIGINAL:
            key = given_id or source_id or digest(fields)[:16]
        else:
            key = given_id or digest(fields, variant, source_id)[:16]
        if group:
            group = self._shared(group)
            self._dataset.named_groups.add(group)
        unique = self._unique(key, record, given=key in (given_id, source_id))
        example = Example(
            id=unique,
            fields=fields,
            label=answers[0] if answers else None,
            source_id=source_id if variant != ORIGINAL or (given_id and source_id) else unique,
            group=group or ((source_id or key) if variant == ORIGINAL else ""),
            variant=variant,
            aliases=tuple(answers[1:]),
            reasoning=read("reasoning", as_text, "") or None,
            model_labelled=read("model_labelled", as_flag, False),
            core=tuple(filter(None, self._read(record, "core", as_list, [""]))),
        )
        self._positions.setdefault(unique, len(self._dataset.examples))
        self._dataset.examples.append(example)
        self._dataset.files.append(record.file)
        self._dataset.places.append(record.place)

    def finish(self) -> Dataset:
        link_variants(self._dataset, self._positions, self._left_out, self._findings)
        return self._dataset

    def _read(self, record: Record, name: str, convert: Callable[[object], _T], default: _T) -> _T:
        value = record.values.get(name)
        try:
            return default if value is None else convert(value)
        except BadValue as error:
            self._findings.problem(record.file, record.place, f"{quoted(name)} {error}")
            return default

    def _field(self, record: Record, name: str) -> str:
        try:
            if text := self._as_field(record.values.get(name)):
                return self._shared(text)
            cause = f"is {'empty' if name in record.values else 'missing'}. Fill it in, or remove the row."
        except BadValue as error:
            cause = str(error)
        self._findings.problem(record.file, record.place, f"{quoted(name)} {cause}")
        return "\0" + record.file + record.place  # unlike any other row's, so that it is no duplicate

    def _label(self, record: Record, text: str, fields: dict[str, str]) -> str:
        try:
            return self._labels.read(text, fields)
        except BadValue as error:
            self._findings.problem(record.file, record.place, f"label {error}")
            return text

    def _variant(self, record: Record) -> str:
        name = self._read(record, "variant", as_text, "") or ORIGINAL
        folded = name.casefold()
        if folded in (OVERALL, WORST_CASE):
            cause = f"variant {quoted(name)} is the name of a total in the report. Rename it."
            self._findings.problem(record.file, record.place, cause)
        return self._shared(name if is_adversarial(folded) or not is_adversarial(name) else folded)

    def _unique(self, key: str, record: Record, *, given: bool) -> str:
        if key not in self._positions:
            return key
        first = self._positions[key]
        file, place = self._dataset.files[first], self._dataset.places[first]
        if given:
            where = place if file == record.file else f"{file}, {place}"
            cause = f"id {quoted(key)} is already used in {where}. Give each row its own id."
            self._findings.problem(record.file, record.place, cause)
            return key
        self._findings.warn(
            record.file, record.place, "a repeat of an earlier row; kept, in that row's group."
        )
        self._copies[key] = self._copies.get(key, 1) + 1
        return f"{key}-{self._copies[key]}"

    def _shared(self, text: str) -> str:
        """One object for a string that recurs nearby. Pooling them all would cost more than it saves."""
        if len(self._pool) > _POOL_SIZE:
            self._pool.clear()
        return self._pool.setdefault(text, text)
