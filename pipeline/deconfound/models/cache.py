"""Responses kept between runs, in a folder that any number of processes write and compact without a lock."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from deconfound.models import cache_segment as segments
from deconfound.models.engine import Response
from deconfound.store.location import Location

_GROUPS_HELD = 32
_RELISTINGS = 5

log = logging.getLogger(__name__)


class GenerationCache:
    """Sees its own entries, and those that the folder held at its first lookup.

    Following other writers as they flush would cost requests in the square of their number, for keys
    that belong to their shards.
    """

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._index: _Index | None = None
        self._pending: dict[str, Response] = {}
        self._buffering, self._reading, self._flushing = (threading.Lock() for _ in range(3))

    def get(self, key: str) -> Response | None:
        with self._buffering:
            if key in self._pending:
                return self._pending[key]
        with self._reading:
            for _ in range(_RELISTINGS):
                try:
                    self._index = self._index or _Index(self._folder)
                    return self._index.find(bytes.fromhex(key))
                except FileNotFoundError:  # compaction moved the entry
                    self._index = None
                except OSError as error:
                    log.warning("Cannot list the cache %s: %s", self._folder, error)
                    break
        return None

    def put(self, key: str, response: Response) -> None:
        with self._buffering:
            self._pending.setdefault(key, response)

    def flush(self) -> None:
        """Write what is buffered as one segment. After an `OSError` it is all still buffered."""
        with self._flushing:
            with self._buffering:
                batch = dict(self._pending)
            if not batch:
                return
            name, table = segments.new_name(), segments.to_table(batch)
            content = segments.encode([table])
            (self._folder / name).write(content)
            with self._reading:
                if self._index:
                    footer = pq.read_metadata(pa.BufferReader(content))
                    self._index.add([(name, footer, segments.halves(table["key"])[:, 0])])
            with self._buffering:
                for key in batch:
                    del self._pending[key]


_Listed = tuple[str, pq.FileMetaData, npt.NDArray[np.uint64]]


class _Index:
    """Sixteen bytes an entry: half of its key, its segment and its row. A miss reads nothing."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._segments: list[tuple[str, pq.FileMetaData, npt.NDArray[np.int64]]] = []
        self._prefixes = np.empty(0, np.uint64)
        self._places = np.empty((0, 2), np.uint32)
        self._group = lru_cache(_GROUPS_HELD)(self._read_group)
        with ThreadPoolExecutor(8) as pool:
            self.add([found for found in pool.map(self._read_keys, segments.list_segments(folder)) if found])

    def add(self, listed: list[_Listed]) -> None:
        prefixes, places = [self._prefixes], [self._places]
        for name, footer, keys in listed:
            rows = np.arange(len(keys), dtype=np.uint32)
            prefixes.append(keys)
            places.append(np.column_stack([np.full_like(rows, len(self._segments)), rows]))
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            self._segments.append((name, footer, np.cumsum([0, *sizes])))
        joined = np.concatenate(prefixes)
        order = joined.argsort(kind="stable")
        self._prefixes, self._places = joined[order], np.concatenate(places)[order]

    def find(self, key: bytes) -> Response | None:
        prefix = np.uint64(int.from_bytes(key[:8]))
        first, last = self._prefixes.searchsorted(prefix), self._prefixes.searchsorted(prefix, "right")
        entries = []
        for segment, row in self._places[first:last].tolist():
            starts = self._segments[segment][2]
            group = int(starts.searchsorted(row, "right")) - 1
            if (table := self._group(segment, group)) is not None:
                entries += table.slice(row - starts[group], 1).to_pylist()
        best = min((e for e in entries if e["key"] == key), key=lambda e: e["rank"], default=None)
        return segments.to_response(best["response"]) if best else None

    def _read_keys(self, name: str) -> _Listed | None:
        with (
            segments.skipping_damage(self._folder / name),
            segments.open_segment(self._folder / name) as segment,
        ):
            keys = segment.read(["key"], use_threads=False)["key"]
            return name, segment.metadata, segments.halves(keys)[:, 0].copy()
        return None

    def _read_group(self, segment: int, group: int) -> pa.Table | None:
        name, footer, _ = self._segments[segment]
        file = self._folder / name
        with segments.skipping_damage(file), segments.open_segment(file, footer) as opened:
            return opened.read_row_group(group, use_threads=False)
        return None
