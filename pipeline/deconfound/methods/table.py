"""The methods by name, each with what it needs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from deconfound.methods.baselines import cot, cot_sc, icl, zero_shot
from deconfound.methods.causal import causal, causal_unclustered
from deconfound.methods.context import Context
from deconfound.methods.prediction import Prediction
from deconfound.models.settings import SamplingSettings
from deconfound.tasks import prompts
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import Prompt
from deconfound.tasks.task import Task

_DRAWN = ("sampling.chains", "sampling.adaptive")
_SHARED = ("sampling.shared_chains",)
_TWO_STAGES = ("sampling.chains", "sampling.answers", *_SHARED)
_CLUSTERS = (*_TWO_STAGES, "sampling.clusters", "sampling.adaptive")
_NWGM = ("demonstrations.dictionary", "demonstrations.temperature")
_ALIGNED = ("encoder.align",)


class Call(NamedTuple):
    """A prompt that a method sends up to `times` times, for `n` samples each."""

    prompt: Prompt
    n: int = 1
    times: int = 1
    shared: bool = False
    """Methods with an equal call make it once between them."""


@dataclass(frozen=True)
class Method:
    answer: Callable[[Example, Context], Awaitable[Prediction]]
    prompt: prompts.Asking
    """Its first prompt, for `check` to show and count."""
    reads: tuple[str, ...] = ()
    """The job keys that change its results, beyond those that change every method's."""
    few_shot: bool = True

    @property
    def samples_many(self) -> bool:
        return "sampling.chains" in self.reads

    @property
    def clusters(self) -> bool:
        return "sampling.clusters" in self.reads

    @property
    def retrieves(self) -> bool:
        return "demonstrations.dictionary" in self.reads

    @property
    def aligned(self) -> bool:
        return "encoder.align" in self.reads

    def keys(self, sampling: SamplingSettings) -> tuple[str, ...]:
        """`reads`, and for a method that takes one of the shared chains, what decides those."""
        return self.reads + (_DRAWN if self._shares(sampling) and not self.samples_many else ())

    def calls(
        self, task: Task, sampling: SamplingSettings, shown: Sequence[Example], example: Example, chain: str
    ) -> list[Call]:
        """At most: adaptive sampling makes fewer."""
        if self._shares(sampling):
            first = Call(prompts.for_reasoned_answer(task, shown, example), sampling.chains, shared=True)
        elif self.samples_many:
            first = Call(self.prompt(task, shown, example), sampling.chains, shared=True)
        else:
            first = Call(self.prompt(task, shown, example))
        if "sampling.answers" not in self.reads:
            return [first]
        given = prompts.for_answer_given(task, shown, example, chain)
        n = 0 if sampling.answers == "exact" else sampling.answers if self.clusters else 1
        return [first, Call(given, n, min(sampling.clusters, sampling.chains) if self.clusters else first.n)]

    def _shares(self, sampling: SamplingSettings) -> bool:
        return sampling.shared_chains and "sampling.shared_chains" in self.reads


METHODS = {
    "zero-shot": Method(zero_shot, prompts.for_answer, few_shot=False),
    "icl": Method(icl, prompts.for_answer),
    "cot": Method(cot, prompts.for_reasoned_answer, _SHARED),
    "cot-sc": Method(cot_sc, prompts.for_reasoned_answer, _DRAWN),
    "causal": Method(causal, prompts.for_chain, _CLUSTERS + _NWGM + _ALIGNED),
    "causal-untuned": Method(partial(causal, aligned=False), prompts.for_chain, _CLUSTERS + _NWGM),
    "causal-unclustered": Method(causal_unclustered, prompts.for_chain, _TWO_STAGES),
    "causal-random": Method(partial(causal, nwgm=False), prompts.for_chain, _CLUSTERS + _ALIGNED),
}
