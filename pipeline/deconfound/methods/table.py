"""The methods by name, each with what it needs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from deconfound.methods.baselines import cot, cot_sc, icl, zero_shot
from deconfound.methods.causal import causal, causal_unclustered
from deconfound.methods.context import Context
from deconfound.methods.prediction import Prediction
from deconfound.tasks.example import Example


@dataclass(frozen=True)
class Method:
    answer: Callable[[Example, Context], Awaitable[Prediction]]
    reads: tuple[str, ...] = ()
    """The job keys that change its results, beyond those that change every method's."""
    few_shot: bool = True

    @property
    def clusters(self) -> bool:
        return "sampling.clusters" in self.reads

    @property
    def retrieves(self) -> bool:
        return "demonstrations.dictionary" in self.reads

    @property
    def aligned(self) -> bool:
        return "encoder.align" in self.reads


_CHAINS = ("sampling.chains",)
_CLUSTERS = (*_CHAINS, "sampling.clusters", "sampling.answers")
_NWGM = ("demonstrations.dictionary", "demonstrations.temperature")

METHODS = {
    "zero-shot": Method(zero_shot, few_shot=False),
    "icl": Method(icl),
    "cot": Method(cot),
    "cot-sc": Method(cot_sc, _CHAINS),
    "causal": Method(causal, (*_CLUSTERS, *_NWGM, "encoder.align")),
    "causal-untuned": Method(partial(causal, aligned=False), (*_CLUSTERS, *_NWGM)),
    "causal-unclustered": Method(causal_unclustered, _CHAINS),
    "causal-random": Method(partial(causal, nwgm=False), (*_CLUSTERS, "encoder.align")),
}
