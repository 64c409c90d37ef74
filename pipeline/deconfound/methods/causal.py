"""Causal Prompting: front-door adjustment, with the chain of thought as the mediator.

P(answer | do(prompt)) = sum over chains r of P(r | prompt) * P(answer | do(r))
"""

import asyncio
from collections import defaultdict

import numpy as np

from deconfound.methods.context import Context
from deconfound.methods.first_stage import sample_chains
from deconfound.methods.prediction import Prediction
from deconfound.methods.second_stage import SecondStage
from deconfound.reduce.clustering import Cluster, cluster
from deconfound.tasks.example import Example


async def causal(example: Example, ctx: Context, *, aligned: bool = True, nwgm: bool = True) -> Prediction:
    async def retrieve(position: int, chain: str) -> list[Example]:
        if not nwgm:
            return ctx.random_demonstrations(position)
        (vector,) = await ctx.embed([chain], aligned=aligned)
        return await ctx.nwgm_demonstrations(vector, aligned=aligned)

    sampling = ctx.sampling
    second = SecondStage(ctx, retrieve, sampling.answers)
    drawn = await sample_chains(ctx, adaptive=sampling.adaptive, judge=second.judge)
    vectors = await ctx.embed(drawn.chains, aligned=aligned)
    clusters = await asyncio.to_thread(
        _cluster, drawn.chains, vectors, sampling.clusters, ctx.seed("clusters")
    )
    return await second.front_door(drawn, clusters, adaptive=sampling.adaptive)


async def causal_unclustered(example: Example, ctx: Context) -> Prediction:
    """Every chain weighs the same and gets one answer, under random demonstrations."""

    async def retrieve(position: int, chain: str) -> list[Example]:
        return ctx.random_demonstrations(position)

    second = SecondStage(ctx, retrieve, "exact" if ctx.sampling.answers == "exact" else 1)
    drawn = await sample_chains(ctx, adaptive=False)
    clusters = [Cluster(i, (i,), 1 / len(drawn.chains)) for i in range(len(drawn.chains))]
    return await second.front_door(drawn, clusters, adaptive=False)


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
