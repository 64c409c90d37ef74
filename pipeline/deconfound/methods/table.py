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


class Call(NamedTuple):
    """A prompt that a method sends up to `times` times, for `n` samples each."""

    prompt: Prompt
    n: int = 1
    times: int = 1


@dataclass(frozen=True)
class Method:
    answer: Callable[[Example, Context], Awaitable[Prediction]]
    prompt: Callable[[Task, Sequence[Example], Example], Prompt]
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

    def calls(
        self, task: Task, sampling: SamplingSettings, shown: Sequence[Example], example: Example, chain: str
    ) -> list[Call]:
        first = Call(self.prompt(task, shown, example), sampling.chains if self.samples_many else 1)
        if self.prompt is not prompts.for_chain:
            return [first]
        given = prompts.for_answer_given(task, shown, example, chain)
        if self.clusters:
            return [first, Call(given, sampling.answers, times=min(sampling.clusters, sampling.chains))]
        return [first, Call(given, times=sampling.chains)]


_CHAINS = ("sampling.chains",)
_CLUSTERS = (*_CHAINS, "sampling.clusters", "sampling.answers")
_NWGM = ("demonstrations.dictionary", "demonstrations.temperature")
_ALIGNED = ("encoder.align",)

METHODS = {
    "zero-shot": Method(zero_shot, prompts.for_answer, few_shot=False),
    "icl": Method(icl, prompts.for_answer),
    "cot": Method(cot, prompts.for_reasoned_answer),
    "cot-sc": Method(cot_sc, prompts.for_reasoned_answer, _CHAINS),
    "causal": Method(causal, prompts.for_chain, _CLUSTERS + _NWGM + _ALIGNED),
    "causal-untuned": Method(partial(causal, aligned=False), prompts.for_chain, _CLUSTERS + _NWGM),
    "causal-unclustered": Method(causal_unclustered, prompts.for_chain, _CHAINS),
    "causal-random": Method(partial(causal, nwgm=False), prompts.for_chain, _CLUSTERS + _ALIGNED),
}
