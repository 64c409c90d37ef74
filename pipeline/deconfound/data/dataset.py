"""The examples of one source, with their places for messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from deconfound.tasks.example import Example


@dataclass
class Dataset:
    """Examples in file order, with where each stands. Parallel lists, because the driver holds them all."""

    examples: list[Example] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    named_groups: set[str] = field(default_factory=set)
    """The groups that the data names. Every other group is an original's id."""

    def located(self) -> Iterator[tuple[Example, str, str]]:
        return zip(self.examples, self.files, self.places, strict=True)

    def remove(self, positions: set[int]) -> None:
        kept = [i for i in range(len(self.examples)) if i not in positions]
        self.examples = [self.examples[i] for i in kept]
        self.files = [self.files[i] for i in kept]
        self.places = [self.places[i] for i in kept]
