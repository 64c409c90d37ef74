"""Everything that a method may use while it answers one example, and a tally of what it spent."""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from deconfound.hashing import derive_seed
from deconfound.methods.library import Library
from deconfound.methods.prediction import Generation
from deconfound.models.llm import LLM, Reply
from deconfound.models.settings import SamplingSettings
from deconfound.reduce.voting import label_shares, weighted_vote, winner
from deconfound.tasks.example import Example, is_arm
from deconfound.tasks.extraction import NONE, extract
from deconfound.tasks.grading import canonical
from deconfound.tasks.prompts import ANSWER_LEAD, Prompt, endings, question
from deconfound.tasks.task import Task

T = TypeVar("T")
Embed = Callable[[Sequence[str]], Awaitable[np.ndarray]]
TIE = "tie"


def layout_seed(seed: int, example: Example, purpose: str, number: int = 0) -> int:
    """For the choices in which ADCE's arms follow their original."""
    return derive_seed(seed, example.source_id if is_arm(example.variant) else example.id, purpose, number)


@dataclass(frozen=True)
class Resources:
    """What one actor holds for all its examples."""

    task: Task
    sampling: SamplingSettings
    seed: int
    llm: LLM
    library: Library
    encoders: Mapping[bool, Embed]
    """Keyed by whether the encoder is the aligned one."""


@dataclass
class Context:
    example: Example
    resources: Resources
    original: Example | None = None
    """Where a variant came from: its text is as forbidden as the variant's own."""
    replies: list[Reply] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.task, self.sampling = self.resources.task, self.resources.sampling
        self._library = self.resources.library
        self._vectors: dict[bool, dict[str, np.ndarray]] = defaultdict(dict)
        original = self.original or self.example
        self._hidden = self._library.kin(self.example, original)
        # ADCE's arms see what their original saw, or AICE would measure the noise of retrieval.
        self._anchor = original if is_arm(self.example.variant) else self.example

    def seed(self, stage: str, number: int = 0) -> int:
        return derive_seed(self.resources.seed, self.example.id, stage, number)

    async def sample(
        self,
        prompt: Prompt,
        stage: str,
        *,
        n: int = 1,
        number: int = 0,
        stop: str | None = None,
        keep: int | None = None,
    ) -> list[Generation]:
        """`keep` takes only the first samples of a request that other methods make too."""
        reply = await self.resources.llm.sample(
            prompt, self.sampling, n=n, seed=self.seed(stage, number), stop=(stop or self.task.next_question,)
        )
        completions = reply.response.completions[:keep]
        self.replies.append(replace(reply, response=replace(reply.response, completions=completions)))
        answers = {c: extract(self.task, c.text, cut_off=c.cut_off) for c in set(completions)}
        return [Generation(c.text, c.cut_off, answers[c]) for c in completions]

    async def label_shares(self, prompt: Prompt) -> dict[str, float]:
        """Each label's chance of being the reply, without sampling."""
        labels = list(dict.fromkeys([*self.task.labels, *[NONE] * self.task.allow_none]))
        reply = await self.resources.llm.score(prompt, ANSWER_LEAD, endings(labels))
        self.replies.append(reply)
        return label_shares(dict(zip(labels, reply.response.scores, strict=True)), self.sampling.temperature)

    async def embed(self, texts: Sequence[str], *, aligned: bool) -> np.ndarray:
        """Each distinct text once for this example."""
        known = self._vectors[aligned]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, await self.resources.encoders[aligned](new), strict=True))
        return np.array([known[text] for text in texts])

    def verdict(self, chain: str) -> str | None:
        return self._library.endings.label(chain)

    async def nearest_demonstrations(self) -> list[Example]:
        """By the untuned encoder, so that alignment never moves a baseline."""
        if not self._library.searches:
            return self.random_demonstrations(0)
        vectors = await self.embed([question(self.task, self._anchor)], aligned=False)
        return self._shuffled(await asyncio.to_thread(self._library.nearest, vectors[0], self._hidden))

    async def nwgm_demonstrations(self, chain: np.ndarray, *, aligned: bool) -> list[Example]:
        return self._shuffled(
            await asyncio.to_thread(self._library.nwgm, chain, self._hidden, aligned=aligned)
        )

    def random_demonstrations(self, number: int) -> list[Example]:
        return self._shuffled(self._library.random(self._layout_seed("random", number), self._hidden))

    async def vote(
        self, ballots: Sequence[Mapping[str, float]], weights: Sequence[float]
    ) -> tuple[str | None, dict[str, float]]:
        """The winner, and every answer's weight. Equal answers pool under their first spelling."""
        first: dict[str, str] = {}
        votes: dict[str, float] = {}
        for answer, weight in weighted_vote(ballots, weights).items():
            spelling = first.setdefault(await self.grading(canonical, answer), answer)
            votes[spelling] = votes.get(spelling, 0.0) + weight
        return winner(votes, self._layout_seed(TIE)), votes

    async def tally(self, answers: Iterable[str | None]) -> list[int]:
        """How often each distinct answer was given."""
        _, votes = await self.vote([Counter(answer for answer in answers if answer is not None)], [1.0])
        return [round(count) for count in votes.values()]

    async def grading(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(task, *arguments)`. Comparing LaTeX can take seconds, so that leaves the event loop."""
        if self.task.answer == "math":
            return await asyncio.to_thread(function, self.task, *arguments)
        return function(self.task, *arguments)

    def _layout_seed(self, purpose: str, number: int = 0) -> int:
        return layout_seed(self.resources.seed, self.example, purpose, number)

    def _shuffled(self, demonstrations: list[Example]) -> list[Example]:
        """A fixed order of labels would be a bias of its own."""
        return random.Random(self._layout_seed("order")).sample(demonstrations, len(demonstrations))
