"""An async face for the encoder, which embeds together whatever is asked for at the same time."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from deconfound.models.threads import compute, compute_now


class Embedder:
    def __init__(self, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        self._embed = embed
        self._asked: list[Sequence[str]] = []
        self._batch: asyncio.Task[list[np.ndarray]] | None = None

    def now(self, texts: Sequence[str]) -> np.ndarray:
        return compute_now(self._embed, texts)

    async def __call__(self, texts: Sequence[str]) -> np.ndarray:
        self._batch = self._batch or asyncio.create_task(self._embed_asked())
        position = len(self._asked)
        self._asked.append(texts)
        return (await asyncio.shield(self._batch))[position]

    async def _embed_asked(self) -> list[np.ndarray]:
        await compute(int)  # callers keep joining until the tensor thread is free
        asked, self._asked, self._batch = self._asked, [], None
        vectors = await compute(self._embed, [text for texts in asked for text in texts])
        return np.split(vectors, list(accumulate(map(len, asked)))[:-1])
