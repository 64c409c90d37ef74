"""A run folder opened for analysis: its manifest, and its predictions without their traces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from deconfound.store.manifest import Manifest
from deconfound.store.run_folder import RunFolder
from deconfound.store.schemas import TRACE
from deconfound.tasks.example import is_arm


def without_arms(rows: pa.Table) -> pa.Table:
    """ADCE's variants are asked only where the original was right, so they would bias any other figure."""
    kept = [name for name in rows["variant"].unique().tolist() if not is_arm(name)]
    return rows.filter(pc.field("variant").isin(pa.array(kept, pa.string())))


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    manifest: Manifest

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        return cls(folder, folder.require_manifest())

    @cached_property
    def predictions(self) -> pa.Table:
        stored = self.folder.predictions
        columns = [name for name in stored.schema.names if name not in TRACE]
        return pa.concat_tables([stored.schema.empty_table().select(columns), *stored.tables(columns)])

    def rows(self, method: str) -> pa.Table:
        return self.predictions.filter(pc.field("method") == method)

    @property
    def is_complete(self) -> bool:
        counts = {c["values"]: c["counts"] for c in self.predictions["method"].value_counts().to_pylist()}
        return all(counts.get(name, 0) == self.manifest.expected_rows(name) for name in self.manifest.methods)

    @cached_property
    def contents(self) -> dict[str, int]:
        """By id, a hash of the example's id, text and label. It holds within this process only."""
        return {
            row["id"]: hash((row["id"], *sorted(row["fields"]), row["label"]))
            for batch in self.folder.examples(["id", "fields", "label"])
            for row in batch.to_pylist()
        }
