"""P(answer | do(chain)): asking the model again, with a chain of thought fixed in the prompt."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from deconfound.methods.context import Context
from deconfound.methods.first_stage import Answers, Drawn
from deconfound.methods.prediction import Effect, Intervention, Prediction
from deconfound.reduce.clustering import Cluster
from deconfound.reduce.stopping import clusters_to_ask
from deconfound.reduce.voting import distribution
from deconfound.tasks import prompts
from deconfound.tasks.example import Example


@dataclass
class SecondStage:
    ctx: Context
    retrieve: Callable[[int, str], Awaitable[list[Example]]]
    """The demonstrations for a chain, given its position and its text."""
    answers: int | Literal["exact"]
    _effects: dict[int, Effect] = field(default_factory=dict)
    """By the position of the chain. No chain is asked twice."""

    async def judge(self, chains: list[str]) -> Answers | None:
        """The answer that each chain leads to, for as long as each would be a cluster of its own."""
        first = {chain: chains.index(chain) for chain in chains}
        if len(first) > self.ctx.sampling.clusters:
            return None
        await self._ask({position: chain for chain, position in first.items()})
        return [self._effects[first[chain]].answer for chain in chains]

    async def front_door(self, drawn: Drawn, clusters: Sequence[Cluster], *, adaptive: bool) -> Prediction:
        """Sum the clusters' effects by weight. `adaptive` stops when the rest could not change the winner."""
        clusters = list(map(self._recentred, clusters))
        while True:
            asked = [c for c in clusters if c.centre in self._effects]
            rest = [c for c in clusters if c.centre not in self._effects]
            answer, votes = await self.ctx.vote(
                [self._effects[c.centre].votes for c in asked], [c.weight for c in asked]
            )
            more = clusters_to_ask(votes.values(), [c.weight for c in rest]) if adaptive else len(rest)
            if not more:
                trace = [self._traced(c, drawn) for c in clusters]
                return Prediction(answer, votes, drawn.demonstrations, drawn.generations, drawn.chains, trace)
            await self._ask({c.centre: drawn.chains[c.centre] for c in rest[:more]})

    def _recentred(self, c: Cluster) -> Cluster:
        """A member that `judge` has asked stands in for the centre, so that its cost is not paid twice."""
        return replace(c, centre=next((i for i in (c.centre, *c.members) if i in self._effects), c.centre))

    async def _ask(self, chains: Mapping[int, str]) -> None:
        """A failure waits for the rest, so that no request outlives its example."""
        new = [position for position in chains if position not in self._effects]
        effects = await asyncio.gather(*(self._effect(p, chains[p]) for p in new), return_exceptions=True)
        for position, effect in zip(new, effects, strict=True):
            if isinstance(effect, BaseException):
                raise effect
            self._effects[position] = effect

    async def _effect(self, position: int, chain: str) -> Effect:
        ctx, shown = self.ctx, await self.retrieve(position, chain)
        prompt = prompts.for_answer_given(ctx.task, shown, ctx.example, chain)
        if self.answers == "exact":
            generations, shares = [], await ctx.label_shares(prompt)
        else:
            generations = await ctx.sample(prompt, "answers", n=self.answers, number=position)
            shares = distribution([g.answer for g in generations])
        answer, votes = await ctx.vote([shares], [1.0])
        return Effect(answer, votes, [d.id for d in shown], generations)

    def _traced(self, c: Cluster, drawn: Drawn) -> Intervention:
        verdict = drawn.generations[c.centre].answer or self.ctx.verdict(drawn.chains[c.centre])
        return Intervention(c.centre, list(c.members), c.weight, verdict, self._effects.get(c.centre))
