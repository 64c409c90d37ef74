"""The keys and values of recent prompts, for later prompts that begin the same way."""

import numpy as np
from torch import Tensor


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        """`capacity` is in tokens."""
        self._capacity = capacity
        self._entries: list[tuple[np.ndarray, Tensor]] = []  # least recently used first

    def known(self, tokens: tuple[int, ...]) -> int:
        """How much `restore` would copy."""
        return max(self._lengths(tokens), default=0)

    def restore(self, tokens: tuple[int, ...], memory: Tensor) -> int:
        """Copy the longest known beginning of `tokens` into `memory`, and return its length.

        The last token is never restored, since its logits are needed.
        """
        lengths = self._lengths(tokens)
        length = max(lengths, default=0)
        if length:
            self._entries.append(self._entries.pop(lengths.index(length)))
            memory[..., :length, :] = self._entries[-1][1][..., :length, :]
        return length

    def add(self, tokens: tuple[int, ...], memory: Tensor) -> None:
        self._entries.append((np.array(tokens), memory))
        while sum(len(known) for known, _ in self._entries) > self._capacity:
            del self._entries[0]

    def _lengths(self, tokens: tuple[int, ...]) -> list[int]:
        wanted = np.array(tokens[:-1])
        return [common_length(wanted, known) for known, _ in self._entries]


def common_length(a: np.ndarray | tuple[int, ...], b: np.ndarray | tuple[int, ...]) -> int:
    length = min(len(a), len(b))
    differing = np.flatnonzero(np.not_equal(a[:length], b[:length]))
    return int(differing[0]) if differing.size else length
