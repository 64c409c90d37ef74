"""Sampling chains of thought: all at once, or in rounds until their answer is sure."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from deconfound.methods.context import Context
from deconfound.methods.prediction import Generation
from deconfound.reduce.stopping import samples_to_draw
from deconfound.tasks import prompts
from deconfound.tasks.extraction import without_answer

Answers = Sequence[str | None]
Judge = Callable[[list[str]], Awaitable[Answers | None]]
"""Gives each chain an answer, or returns None when it has stopped judging."""


@dataclass(frozen=True)
class Drawn:
    demonstrations: list[str]
    generations: list[Generation]
    chains: list[str]
    """The generations without their answers."""


async def reasoned_answers(ctx: Context, *, adaptive: bool, only_one: bool = False) -> Drawn:
    """Self-consistency's samples, which are also the shared chains. `only_one` takes the first of them."""
    return await _draw(ctx, prompts.for_reasoned_answer, "cot-sc", adaptive, None, only_one)


async def sample_chains(ctx: Context, *, adaptive: bool, judge: Judge | None = None) -> Drawn:
    """The same requests for every form of the method, so that ablations differ only in what they ablate."""
    if ctx.sampling.shared_chains:
        return await reasoned_answers(ctx, adaptive=adaptive)
    return await _draw(ctx, prompts.for_chain, "chains", adaptive, judge)


async def _draw(
    ctx: Context, ask: prompts.Asking, stage: str, adaptive: bool, judge: Judge | None, only_one: bool = False
) -> Drawn:
    shown = await ctx.nearest_demonstrations()
    prompt, drawn = ask(ctx.task, shown, ctx.example), Drawn([d.id for d in shown], [], [])
    left = ctx.sampling.chains
    n = samples_to_draw((), left) if adaptive else left
    while n:
        new = await ctx.sample(prompt, stage, n=n, number=len(drawn.chains), keep=1 if only_one else n)
        chains = {text: without_answer(ctx.task, text) for text in {g.text for g in new}}
        drawn.generations.extend(new)
        drawn.chains.extend(chains[g.text] for g in new)
        if only_one or not (left := left - n):
            break
        answers = await judge(drawn.chains) if judge else [g.answer for g in drawn.generations]
        n = left if answers is None else samples_to_draw(await ctx.tally(answers), left)
    return drawn
