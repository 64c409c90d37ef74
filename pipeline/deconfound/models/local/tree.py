"""The samples of one request, as a tree.

Samples that agree so far are one branch, and cost one row of the batch. Each still draws its own
token, so they are distributed exactly as independent samples are.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from deconfound.models.engine import Completion, Request
from deconfound.models.local.attention import Decode
from deconfound.models.local.sampling import draw, nucleus


@dataclass(frozen=True)
class Vocabulary:
    decode: Callable[[Sequence[int]], str]
    ends: frozenset[int]

    def completion(self, tokens: Sequence[int], request: Request) -> Completion | None:
        """The finished sample, if its last token finishes it."""
        if tokens[-1] in self.ends:
            return Completion(self.decode(tokens[:-1]), len(tokens))
        if request.stop:
            tail = self.decode(tokens[-max(len(stop.encode()) for stop in request.stop) - 1 :])
            if any(stop in tail for stop in request.stop):
                return Completion(self.decode(tokens), len(tokens))
        if len(tokens) == request.max_tokens:
            return Completion(self.decode(tokens), len(tokens), cut_off=True)
        return None


@dataclass(frozen=True)
class _Branch:
    tokens: tuple[int, ...]
    samples: list[int]


class Tree:
    def __init__(self, request: Request, vocabulary: Vocabulary, prompt: Tensor, memory: Tensor) -> None:
        self.request = request
        self._vocabulary, self._prompt, self._memory = vocabulary, prompt, memory
        self._generator = torch.Generator().manual_seed(request.seed)
        self._branches = [_Branch((), list(range(request.n)))]
        self._finished: dict[int, Completion] = {}

    @property
    def completions(self) -> tuple[Completion, ...] | None:
        return None if self._branches else tuple(self._finished[i] for i in range(self.request.n))

    def segment(self) -> Decode:
        live = self._memory[:, :, : len(self._branches), :, : len(self._branches[0].tokens)]
        return Decode([branch.tokens[-1] for branch in self._branches], self._prompt, live)

    def grow(self, logits: Tensor) -> None:
        """Draw every live sample's next token from its branch's row of `logits`."""
        uniforms = torch.rand(self.request.n, generator=self._generator, dtype=torch.float64)
        candidates = nucleus(logits, self.request.temperature, self.request.top_p)
        drawn = draw(*candidates, uniforms.to(logits.device)[None]).tolist()
        children: list[tuple[int, _Branch]] = []
        for row, branch in enumerate(self._branches):
            by_token = defaultdict(list)
            for sample in branch.samples:
                by_token[drawn[row][sample]].append(sample)
            for token, samples in by_token.items():
                child = _Branch((*branch.tokens, token), samples)
                if completion := self._vocabulary.completion(child.tokens, self.request):
                    self._finished.update(dict.fromkeys(samples, completion))
                else:
                    children.append((row, child))
        self._seat(children)

    def _seat(self, children: list[tuple[int, _Branch]]) -> None:
        """Put the branches in the memory's first rows, copying only those that can't keep their parent's."""
        seated: dict[int, _Branch] = {}
        moving = []
        for parent, child in children:
            if parent < len(children) and parent not in seated:
                seated[parent] = child
            else:
                moving.append((parent, child))
        free = [row for row in range(len(children)) if row not in seated]
        if moving:
            written = self._memory[..., : len(self._branches[0].tokens), :]
            written[:, :, free] = written[:, :, [parent for parent, _ in moving]]
        seated.update(zip(free, (child for _, child in moving), strict=True))
        self._branches = [seated[row] for row in range(len(children))]
