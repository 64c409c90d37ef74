"""The methods that Causal Prompting is measured against."""

from deconfound.methods.context import Context
from deconfound.methods.prediction import Generation, Prediction
from deconfound.tasks import prompts
from deconfound.tasks.example import Example


async def zero_shot(example: Example, ctx: Context) -> Prediction:
    return _plurality(ctx, [], await ctx.sample(prompts.for_answer(ctx.task, [], example), "zero-shot"))


async def icl(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    return _plurality(ctx, shown, await ctx.sample(prompts.for_answer(ctx.task, shown, example), "icl"))


async def cot(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    return _plurality(
        ctx, shown, await ctx.sample(prompts.for_reasoned_answer(ctx.task, shown, example), "cot")
    )


async def cot_sc(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    prompt = prompts.for_reasoned_answer(ctx.task, shown, example)
    return _plurality(ctx, shown, await ctx.sample(prompt, "cot-sc", n=ctx.sampling.chains))


def _plurality(ctx: Context, shown: list[Example], generations: list[Generation]) -> Prediction:
    answer, votes = ctx.vote([generations], [1.0])
    return Prediction(answer, votes, [d.id for d in shown], generations)
