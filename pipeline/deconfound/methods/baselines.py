"""The methods that Causal Prompting is measured against."""

from deconfound.methods.context import Context
from deconfound.methods.prediction import Prediction
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import Prompt, for_answer, for_reasoned_answer


async def zero_shot(example: Example, ctx: Context) -> Prediction:
    return await _plurality(ctx, [], for_answer(ctx.task, [], example), "zero-shot")


async def icl(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    return await _plurality(ctx, shown, for_answer(ctx.task, shown, example), "icl")


async def cot(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    return await _plurality(ctx, shown, for_reasoned_answer(ctx.task, shown, example), "cot")


async def cot_sc(example: Example, ctx: Context) -> Prediction:
    shown = await ctx.nearest_demonstrations()
    prompt = for_reasoned_answer(ctx.task, shown, example)
    return await _plurality(ctx, shown, prompt, "cot-sc", ctx.sampling.chains)


async def _plurality(
    ctx: Context, shown: list[Example], prompt: Prompt, stage: str, n: int = 1
) -> Prediction:
    generations = await ctx.sample(prompt, stage, n=n)
    answer, votes = await ctx.vote([generations], [1.0])
    return Prediction(answer, votes, [d.id for d in shown], generations)
