"""The demonstrations, and the ways to choose some of them for an example."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from deconfound.methods.endings import Endings
from deconfound.methods.settings import DemonstrationSettings
from deconfound.reduce.retrieval import NWGM, Neighbours
from deconfound.tasks.example import Example, wording
from deconfound.tasks.task import Task


def class_of(task: Task, example: Example) -> str:
    """Only labels divide demonstrations: a choice's letter or a number says nothing about a question."""
    return (example.label or "") if task.answer == "label" else ""


def has_choice(task: Task, settings: DemonstrationSettings, demonstrations: Sequence[Example]) -> bool:
    """Whether some class holds more than a prompt shows, so that choosing needs an encoder."""
    sizes = Counter(class_of(task, d) for d in demonstrations)
    return max(sizes.values(), default=0) > settings.per_class(task)


class Library:
    def __init__(
        self,
        task: Task,
        settings: DemonstrationSettings,
        demonstrations: Sequence[Example],
        *,
        questions: np.ndarray | None = None,
        chains: Mapping[bool, np.ndarray] | None = None,
        seed: int = 0,
    ) -> None:
        """`questions` are the untuned encoder's vectors; `chains` are keyed by whether theirs was aligned.

        Without vectors, choices are random.
        """
        self._demonstrations = demonstrations
        self._per_class = settings.per_class(task)
        classes = [class_of(task, d) for d in demonstrations]
        self._by_class: dict[str, list[int]] = defaultdict(list)
        self._by_kin: dict[object, list[int]] = defaultdict(list)
        for position, demonstration in enumerate(demonstrations):
            self._by_class[classes[position]].append(position)
            self._by_kin[demonstration.group].append(position)
            self._by_kin[wording(demonstration)].append(position)
        self.endings = Endings(demonstrations if task.answer == "label" else ())
        self._neighbours = None if questions is None else Neighbours(questions, classes)
        self._nwgm = {
            aligned: NWGM(
                vectors,
                classes,
                dictionary_size=settings.dictionary,
                temperature=settings.temperature,
                seed=seed,
            )
            for aligned, vectors in (chains or {}).items()
        }

    @property
    def searches(self) -> bool:
        return self._neighbours is not None

    def kin(self, *examples: Example) -> frozenset[int]:
        """What these examples must never see: their own group, and their own text."""
        keys = [key for example in examples for key in (example.group, wording(example))]
        found = [position for key in keys for position in self._by_kin.get(key, ())]
        # The same text under another id drags its group along, since that holds the same example's kin.
        groups = {self._demonstrations[position].group for position in found}
        return frozenset(position for group in groups for position in self._by_kin[group])

    def nearest(self, question: np.ndarray, hidden: frozenset[int]) -> list[Example]:
        assert self._neighbours is not None
        return self._at(self._neighbours.nearest(question, self._per_class, hidden))

    def nwgm(self, chain: np.ndarray, hidden: frozenset[int], *, aligned: bool) -> list[Example]:
        if aligned not in self._nwgm:  # there is nothing to choose between
            return self.random(0, hidden)
        return self._at(self._nwgm[aligned].retrieve(chain, self._per_class, hidden))

    def random(self, seed: int, hidden: frozenset[int]) -> list[Example]:
        generator = random.Random(seed)
        chosen = []
        for _, members in sorted(self._by_class.items()):
            drawn = generator.sample(members, min(len(members), self._per_class + len(hidden)))
            chosen += [position for position in drawn if position not in hidden][: self._per_class]
        return self._at(chosen)

    def _at(self, positions: Sequence[int]) -> list[Example]:
        return [self._demonstrations[position] for position in positions]
