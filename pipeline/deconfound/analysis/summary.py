"""A run's figures, computed from its stored predictions alone."""

from collections import Counter
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from deconfound.analysis.accuracy import COLUMNS, Accuracy, Drop, Outcomes
from deconfound.analysis.comprehension import Changes, Comprehension
from deconfound.errors import InputError
from deconfound.store.manifest import DemonstrationCount, PerturbationCount
from deconfound.store.run_folder import RunFolder

_COUNTS = ["prompt_tokens", "generated_tokens", "requests", "reused_requests"]


class Health(BaseModel):
    """One method's rows, labelled or not."""

    method: str
    n: int
    unreadable: int
    failed: int
    flags: dict[str, int]
    prompt_tokens: int
    generated_tokens: int
    requests: int
    reused_requests: int


class Summary(BaseModel):
    """The contents of `summary.json`."""

    status: Literal["complete", "incomplete"]
    model: str
    examples: int | None
    accuracy: list[Accuracy]
    drops: list[Drop]
    comprehension: list[Comprehension]
    health: list[Health]
    transductive: bool
    perturbations: list[PerturbationCount]
    demonstrations: DemonstrationCount | None
    notes: list[str]


def summarise(folder: RunFolder) -> Summary:
    """Compute the figures, and store them as `summary.json`."""
    manifest = folder.read_manifest()
    if manifest is None:
        raise InputError(
            f"{folder.root} is not a run folder: it has no manifest.json. Give the --out of a run."
        )
    columns = [*COLUMNS, *_COUNTS, "method", "answer_key", "flags", "served_models"]
    empty = folder.predictions.schema.empty_table().select(columns)
    table = pa.concat_tables([empty, *folder.predictions.tables(columns)])
    accuracy, drops, comprehension, health = [], [], [], []
    for method in manifest.methods:
        rows = table.filter(pc.equal(table["method"], method))
        health.append(_health(method, rows))
        if rows["correct"].null_count < len(rows):
            outcomes = Outcomes.of(method, rows.select(COLUMNS))
            accuracy += outcomes.accuracy()
            drops += outcomes.drops()
        for strategy in manifest.arms.strategies:
            comprehension.append(Changes.of(rows).comprehension(method, strategy))
            comprehension[-1].unchanged = manifest.arms.unchanged.get(strategy, 0)
    summary = Summary(
        status="complete" if all(h.n == manifest.expected_rows(h.method) for h in health) else "incomplete",
        model=manifest.model.name,
        examples=manifest.examples,
        accuracy=accuracy,
        drops=drops,
        comprehension=comprehension,
        health=health,
        transductive=manifest.transductive,
        perturbations=manifest.perturbations,
        demonstrations=manifest.demonstrations,
        notes=[*manifest.notes, *_served_model_notes(table), *_failure_notes(table)],
    )
    (folder.root / "summary.json").write(summary.model_dump_json(indent=1).encode())
    return summary


def _health(method: str, rows: pa.Table) -> Health:
    failed = len(rows) - rows["error"].null_count
    return Health(
        method=method,
        n=len(rows),
        unreadable=rows["answer"].null_count - failed,
        failed=failed,
        flags=Counter(pc.list_flatten(rows["flags"]).to_pylist()),
        **{name: pc.sum(rows[name]).as_py() or 0 for name in _COUNTS},
    )


def _served_model_notes(table: pa.Table) -> list[str]:
    served = sorted(pc.list_flatten(table["served_models"]).unique().tolist())
    return [f"The served model changed during the run: {', '.join(served)}."] if len(served) > 1 else []


def _failure_notes(table: pa.Table) -> list[str]:
    failed = table.select(["id", "error"]).drop_null()
    if not len(failed):
        return []
    first = failed.slice(0, 1).to_pylist()[0]
    example = f'Example "{first["id"]}": {first["error"]}'
    return [f"Rows that failed for good count as wrong: {len(failed):,}. {example}"]
