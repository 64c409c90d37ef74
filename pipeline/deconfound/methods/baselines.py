"""The methods that Causal Prompting is measured against."""

from deconfound.methods.context import Context
from deconfound.methods.first_stage import reasoned_answers
from deconfound.methods.prediction import Generation, Prediction
from deconfound.reduce.voting import distribution
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import for_answer, for_reasoned_answer


async def zero_shot(example: Example, ctx: Context) -> Prediction:
    return await _plurality(ctx, [], await ctx.sample(for_answer(ctx.task, [], example), "zero-shot"))


async def icl(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    generations = await ctx.sample(for_answer(ctx.task, shown, example), "icl")
    return await _plurality(ctx, [d.id for d in shown], generations)


async def cot(example: Example, ctx: Context) -> Prediction:
    if ctx.sampling.shared_chains:
        drawn = await reasoned_answers(ctx, adaptive=ctx.sampling.adaptive, only_one=True)
        return await _plurality(ctx, drawn.demonstrations, drawn.generations)
    shown = await ctx.nearest_demonstrations()
    generations = await ctx.sample(for_reasoned_answer(ctx.task, shown, example), "cot")
    return await _plurality(ctx, [d.id for d in shown], generations)


async def cot_sc(example: Example, ctx: Context) -> Prediction:
    drawn = await reasoned_answers(ctx, adaptive=ctx.sampling.adaptive)
    return await _plurality(ctx, drawn.demonstrations, drawn.generations)


async def _plurality(ctx: Context, shown: list[str], generations: list[Generation]) -> Prediction:
    answer, votes = await ctx.vote([distribution([g.answer for g in generations])], [1.0])
    return Prediction(answer, votes, shown, generations)
