"""One checkpoint file, replaced whole.

Ray Train's checkpoint folders belong to one driver. Here several runs may train the same model in a shared
cache. They all follow one trajectory, so each can resume from whatever any of them wrote last.
"""

import io
import pickle
import time
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs
import torch
import torch.distributed as dist

from deconfound.store.location import Location

# Training runs this many times longer than a checkpoint takes to write, so that checkpoints cost under 5%.
_WORK_PER_WRITE = 20
_ASSUMED_BYTES_PER_SECOND = 300e6
_ABANDONED_AFTER_SECONDS = 60


class Checkpoint:
    def __init__(self, file: Location, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self._file, self._model, self._optimizer = file, model, optimizer
        self._leads = not dist.is_initialized() or dist.get_rank() == 0
        size = 3 * sum(parameter.nbytes for parameter in model.parameters())  # with Adam's two moments
        self._due = time.monotonic() + _WORK_PER_WRITE * size / _ASSUMED_BYTES_PER_SECOND

    def restore(self) -> list[float]:
        """Load weights and optimizer, and return the loss of each step already taken."""
        # One worker reads for all, as another run may replace the file between two reads.
        shared = [self._read() if self._leads else None]
        if dist.is_initialized() and dist.get_world_size() > 1:
            dist.broadcast_object_list(shared)
        if (state := shared[0]) is None:
            return []
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        return list(state["losses"])

    def save_if_due(self, losses: list[float]) -> None:
        started = time.monotonic()
        if not self._leads or started < self._due:
            return
        self._remove_abandoned_writes()
        state = {"model": self._model.state_dict(), "optimizer": self._optimizer.state_dict()}
        content = io.BytesIO()
        torch.save(state | {"losses": losses}, content)
        self._file.write(pa.py_buffer(content.getbuffer()))
        finished = time.monotonic()
        self._due = finished + _WORK_PER_WRITE * (finished - started)

    def _read(self) -> dict[str, Any] | None:
        """None also for a damaged file: starting again gives the same model."""
        try:
            content = self._file.read()
        except FileNotFoundError:
            return None
        try:
            return dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
        except (RuntimeError, ValueError, EOFError, OSError, pickle.UnpicklingError):
            return None

    def _remove_abandoned_writes(self) -> None:
        """A worker that is killed while it writes leaves a hidden file as large as the checkpoint."""
        folder = self._file.parent
        for entry in folder.fs.get_file_info(pafs.FileSelector(folder.path, allow_not_found=True)):
            hidden = entry.base_name.startswith(f".{self._file.name}.")
            if hidden and time.time() - entry.mtime_ns / 1e9 > _ABANDONED_AFTER_SECONDS:
                (folder / entry.base_name).delete()
