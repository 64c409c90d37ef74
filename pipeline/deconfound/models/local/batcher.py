"""Continuous batching: each forward pass advances every live request, and admits new ones."""

from collections import deque
from typing import Protocol

import psutil
import torch

from deconfound.models.engine import Completion, Request
from deconfound.models.local.attention import Prefill, Segment
from deconfound.models.local.model import PackedModel
from deconfound.models.local.prefixes import PrefixCache, common_length
from deconfound.models.local.tree import Tree, Vocabulary

Finished = list[tuple[Request, tuple[Completion, ...]]]
_LARGEST_PREFIX_CACHE = 2 << 30
_PROMPT_TOKENS_PER_PASS = 128
"""Enough to fill the matrix products. More would only delay the samples that are under way."""


class Scheduler(Protocol):
    def step(self, waiting: deque[Request]) -> Finished:
        """Do a little work, taking requests from the left of `waiting` as there is room."""


class Batcher:
    def __init__(self, model: PackedModel, vocabulary: Vocabulary) -> None:
        self._model, self._vocabulary = model, vocabulary
        on_gpu = model.device.type == "cuda"
        free = torch.cuda.mem_get_info()[0] if on_gpu else psutil.virtual_memory().available
        self._room = free // 2 // model.bytes_per_token
        self._prefixes = PrefixCache(min(free // 8, _LARGEST_PREFIX_CACHE) // model.bytes_per_token)
        self._trees: list[Tree] = []

    @torch.inference_mode()
    def step(self, waiting: deque[Request]) -> Finished:
        segments: list[Segment] = [tree.segment() for tree in self._trees]
        prefills = self._admit(waiting)
        for tree, logits in zip(self._trees, self._model.logits([*segments, *prefills]), strict=True):
            tree.grow(logits)
        finished = [(tree.request, done) for tree in self._trees if (done := tree.completions)]
        self._trees = [tree for tree in self._trees if not tree.completions]
        return finished

    def _fits(self, request: Request) -> bool:
        requests = [request, *(tree.request for tree in self._trees)]
        return (
            not self._trees
            or sum(len(r.token_ids or ()) + r.n * r.max_tokens for r in requests) <= self._room
        )

    def _admit(self, waiting: deque[Request]) -> list[Prefill]:
        prefills: dict[tuple[int, ...], Prefill] = {}
        while waiting and sum(len(p.tokens) for p in prefills.values()) < _PROMPT_TOKENS_PER_PASS:
            tokens = waiting[0].token_ids or ()
            # Prompts of one pass can't start from each other's keys, so one that would gain much by it waits.
            gains = (2 * common_length(tokens, other) - len(tokens) for other in prefills)
            if not self._fits(waiting[0]) or (prefills and max(gains) > self._prefixes.known(tokens)):
                break
            prefills[tokens] = self._plant(waiting.popleft())
        for tokens, prefill in prefills.items():
            self._prefixes.add(tokens, prefill.memory)
        return list(prefills.values())

    def _plant(self, request: Request) -> Prefill:
        tokens = request.token_ids or ()
        prompt = self._model.memory(len(tokens))
        known = self._prefixes.restore(tokens, prompt)
        branches = self._model.memory(request.max_tokens, request.n)
        self._trees.append(Tree(request, self._vocabulary, prompt, branches))
        return Prefill(tokens[known:], prompt)
