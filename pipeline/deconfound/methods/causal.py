"""Causal Prompting: front-door adjustment, with the chain of thought as the mediator.

P(answer | do(prompt)) = sum over chains r of P(r | prompt) * P(answer | do(r))
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from typing import TypeVar

import numpy as np

from deconfound.methods.context import Context
from deconfound.methods.prediction import Generation, Intervention, Prediction
from deconfound.reduce.clustering import Cluster, cluster
from deconfound.tasks import prompts
from deconfound.tasks.example import Example
from deconfound.tasks.extraction import without_answer

T = TypeVar("T")


async def causal(example: Example, ctx: Context, *, aligned: bool = True, nwgm: bool = True) -> Prediction:
    shown, generations, chains = await _sample_chains(example, ctx)
    vectors = await ctx.embed(chains, aligned=aligned)
    clusters = await asyncio.to_thread(_cluster, chains, vectors, ctx.sampling.clusters, ctx.seed("clusters"))

    async def intervene(c: Cluster) -> Intervention:
        if nwgm:
            retrieved = await ctx.nwgm_demonstrations(vectors[c.centre], aligned=aligned)
        else:
            retrieved = ctx.random_demonstrations(c.centre)
        return await _answer_given(example, ctx, c, chains[c.centre], retrieved, ctx.sampling.answers)

    effects = await _all(map(intervene, clusters))
    answer, votes = await ctx.vote([e.generations for e in effects], [e.weight for e in effects])
    return Prediction(answer, votes, shown, generations, chains, effects)


async def causal_unclustered(example: Example, ctx: Context) -> Prediction:
    """Every chain weighs the same and gets one answer, under random demonstrations."""
    shown, generations, chains = await _sample_chains(example, ctx)
    effects = await _all(
        _answer_given(example, ctx, Cluster(i, (i,), 1 / len(chains)), chain, ctx.random_demonstrations(i), 1)
        for i, chain in enumerate(chains)
    )
    answer, votes = await ctx.vote([e.generations for e in effects], [e.weight for e in effects])
    return Prediction(answer, votes, shown, generations, chains, effects)


async def _sample_chains(example: Example, ctx: Context) -> tuple[list[str], list[Generation], list[str]]:
    """The same request for every form of the method, so that ablations differ only in what they ablate."""
    shown = await ctx.nearest_demonstrations()
    generations = await ctx.sample(
        prompts.for_chain(ctx.task, shown, example), "chains", n=ctx.sampling.chains
    )
    return [d.id for d in shown], generations, [without_answer(ctx.task, g.text) for g in generations]


def _cluster(chains: list[str], vectors: np.ndarray, k: int, seed: int) -> list[Cluster]:
    """Identical chains are clustered once, weighted by their count."""
    positions = defaultdict(list)
    for position, chain in enumerate(chains):
        positions[chain].append(position)
    copies = list(positions.values())
    return [
        Cluster(copies[c.centre][0], tuple(sorted(i for m in c.members for i in copies[m])), c.weight)
        for c in cluster(vectors[[same[0] for same in copies]], list(map(len, copies)), k, seed)
    ]


async def _answer_given(
    example: Example, ctx: Context, c: Cluster, chain: str, shown: list[Example], n: int
) -> Intervention:
    prompt = prompts.for_answer_given(ctx.task, shown, example, chain)
    generations = await ctx.sample(prompt, "answers", n=n, number=c.centre)
    return Intervention(c.centre, list(c.members), c.weight, [d.id for d in shown], generations)


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for the rest: no request outlives its example."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
