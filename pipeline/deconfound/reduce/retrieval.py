"""Choosing demonstrations: by similarity to a question, or by NWGM for a chain of thought."""

from collections.abc import Collection, Sequence

import numpy as np

from deconfound.reduce.clustering import Vectors, partition


class Neighbours:
    """Exact inner-product search within each class of demonstrations."""

    def __init__(self, vectors: Vectors, classes: Sequence[str]) -> None:
        self._classes = _split(vectors, classes)

    def nearest(self, query: Vectors, per_class: int, exclude: Collection[int]) -> list[int]:
        """Indices into the vectors: classes in sorted order, and the nearest first within each."""
        excluded = frozenset(exclude)
        return [i for members in self._classes for i in members.search(query, per_class, excluded)]


class NWGM:
    """The normalised weighted geometric mean, which moves the expectation over prompts inside the LLM.

    A chain attends over each class's confounder dictionary, and the demonstrations nearest that expected
    vector stand in for all prompts.
    """

    def __init__(
        self, vectors: Vectors, classes: Sequence[str], *, dictionary_size: int, temperature: float, seed: int
    ) -> None:
        self._vectors = vectors
        self._temperature = temperature
        self._classes = _split(vectors, classes)
        self._clusters = [
            [
                [members.ids[i] for i in group]
                for group in partition(vectors[members.ids], [1] * len(members.ids), dictionary_size, seed)
            ]
            for members in self._classes
        ]

    def retrieve(self, chain_vector: Vectors, per_class: int, exclude: Collection[int]) -> list[int]:
        """Indices into the vectors: classes in sorted order, and the best first within each."""
        excluded = frozenset(exclude)
        found: list[int] = []
        for members, clusters in zip(self._classes, self._clusters, strict=True):
            # An excluded centre gives way to the next most central member, so its cluster is still heard.
            centres = (next((i for i in group if i not in excluded), None) for group in clusters)
            if dictionary := [i for i in centres if i is not None]:
                expected = _attend(chain_vector, self._vectors[dictionary], self._temperature)
                found += members.search(expected, per_class, excluded)
        return found


def _attend(query: Vectors, dictionary: Vectors, temperature: float) -> Vectors:
    entries = dictionary.astype(np.float64)
    scores = (entries * query).sum(axis=1) / temperature
    attention = np.exp(scores - scores.max())
    return np.asarray(np.average(entries, axis=0, weights=attention))


class _ClassIndex:
    def __init__(self, vectors: Vectors, ids: list[int]) -> None:
        import faiss

        self.ids = ids
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(np.ascontiguousarray(vectors[ids], dtype=np.float32))

    def search(self, query: Vectors, count: int, excluded: frozenset[int]) -> list[int]:
        import faiss

        if count < 1:
            return []
        row = np.ascontiguousarray(query, dtype=np.float32).reshape(1, -1)
        # The limit belongs to the calling thread, which may run torch on the same OpenMP next.
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        try:
            _, positions = self._index.search(row, min(count + len(excluded), len(self.ids)))
        finally:
            faiss.omp_set_num_threads(threads)
        ranked = (self.ids[position] for position in positions[0] if position >= 0)
        return [i for i in ranked if i not in excluded][:count]


def _split(vectors: Vectors, classes: Sequence[str]) -> list[_ClassIndex]:
    if len(vectors) != len(classes):
        raise ValueError(f"Each vector needs one class, but there are {len(vectors)} and {len(classes)}")
    ids: dict[str, list[int]] = {}
    for i, name in enumerate(classes):
        ids.setdefault(name, []).append(i)
    return [_ClassIndex(vectors, ids[name]) for name in sorted(ids)]
