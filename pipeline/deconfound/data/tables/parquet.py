"""Parquet, a batch at a time, and only the columns that are used."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from deconfound.data.files import one_line
from deconfound.data.limits import MAX_DEPTH, MAX_FIELD_CHARACTERS, TOO_DEEP, check_rows, check_size
from deconfound.data.tables.row import Request, Row
from deconfound.errors import InputError


def parquet_rows(stream: IO[bytes], file: str, request: Request) -> Iterator[Row]:
    try:
        table = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        names = tuple(table.schema_arrow.names)
        used = [name for name in dict.fromkeys(names) if request.wants(name)] or list(names[:1])
        batch_rows = _safe_batch_rows(table, used, file)
        number = size = 0
        for batch in table.iter_batches(batch_rows, columns=used, use_threads=False):
            size += batch.nbytes  # the metadata counts a repeated value once
            check_size(file, size)
            read = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
            for cells in zip(*(read.get(name) or [None] * len(batch) for name in names), strict=True):
                number += 1
                yield Row(file, f"row {number}", names, cells)
            pa.default_memory_pool().release_unused()
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{file}: is not readable Parquet ({one_line(error)}). Export it again.") from error


def _safe_batch_rows(table: pq.ParquetFile, used: list[str], file: str) -> int:
    """Check the limits that the metadata can show. A file that packs very well may repeat one huge value."""
    check_rows(file, table.metadata.num_rows)
    if any(_depth(field.type) > MAX_DEPTH for field in table.schema_arrow):
        raise InputError(f"{file}: {TOO_DEEP}")
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    chunks = [c for c in chunks if c.path_in_schema in used or c.path_in_schema.partition(".")[0] in used]
    packed = sum(chunk.total_compressed_size for chunk in chunks)
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_size(file, size, packed)
    return 4 if size > max(MAX_FIELD_CHARACTERS, 15 * packed) else 256


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(i).type) for i in range(kind.num_fields)), default=0)


def _values(column: pa.Array) -> list[object]:
    if pa.types.is_float32(column.type):  # widened, 0.1 would read 0.10000000149011612
        return [None if text is None else float(text) for text in column.cast(pa.string()).to_pylist()]
    return list(column.to_pylist())
