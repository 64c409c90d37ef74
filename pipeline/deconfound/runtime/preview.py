"""What a job would send to its model, worked out without loading any weights."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from deconfound.job import Job
from deconfound.methods.library import Library
from deconfound.methods.table import METHODS, Call
from deconfound.runtime.plan import Plan
from deconfound.runtime.variants import rewrites
from deconfound.store.manifest import PerturbationCount
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import Prompt

_SAMPLE = 100
_CHARACTERS_PER_TOKEN = 4
_UNWRITTEN = "(a chain of thought that the model will write, of about this length or somewhat longer)"


@dataclass(frozen=True)
class Cost:
    method: str
    generations: int
    prompt_tokens: int
    most_generated_tokens: int


@dataclass(frozen=True)
class Preview:
    variants: dict[str, int]
    candidates: int
    perturbations: list[PerturbationCount]
    prompts: list[tuple[list[str], Prompt]]
    """Each distinct prompt for the first example, with the methods that send it."""
    costs: list[Cost]
    notes: list[str]


def preview(job: Job) -> Preview:
    plan = Plan(job)
    plan.validate()
    examples = plan.arms.merged_with(plan.variants.merged_with(plan.test))
    stand_ins = [replace(e, reasoning=e.reasoning or _UNWRITTEN) for e in plan.candidates]
    library = Library(job.task, job.demonstrations, stand_ins)
    count, context = _token_counter(plan)
    sample = [*examples[:: -(-len(examples) // _SAMPLE)]]
    longest = max(examples, key=lambda example: sum(map(len, example.fields.values())))

    def calls(name: str, example: Example) -> Sequence[Call]:
        shown = library.random(job.seed, library.kin(example)) if METHODS[name].few_shot else []
        return METHODS[name].calls(job.task, job.sampling, shown, example, _UNWRITTEN)

    costs, prompts = [], dict[str, tuple[list[str], Prompt]]()
    for name in job.methods:
        generations = len(examples) * sum(call.times * call.n for call in calls(name, examples[0]))
        tokens = fmean(sum(call.times * count(call.prompt) for call in calls(name, e)) for e in sample)
        costs.append(
            Cost(name, generations, round(tokens * len(examples)), generations * job.sampling.max_tokens)
        )
        for call in calls(name, examples[0]):
            prompts.setdefault(repr(call.prompt), ([], call.prompt))[0].append(name)

    notes = plan.warnings
    needed = (
        max(count(call.prompt) for name in job.methods for call in calls(name, longest))
        + job.sampling.max_tokens
    )
    if context and needed > context:
        notes.append(
            f'Example "{longest.id}" needs about {needed:,} tokens, and the context is {context:,}. '
            "Such rows are flagged and count as wrong. Lower sampling.max_tokens or demonstrations.shots."
        )
    if plan.arms.strategies:
        notes.append("Deep and surface variants are answered only where a method gets their original right.")
    if unchanged := plan.arms.unchanged.total():
        fate = "kept" if job.comprehension.keep_unchanged else "left out"
        notes.append(f"Deep and surface rows that equal their original are {fate}: {unchanged:,}.")
    if names := [*rewrites(job), *{"rephrase"} & {*job.comprehension.strategies}]:
        notes.append(
            f"The counts leave out {', '.join(names)}, whose variants the model writes during the run."
        )
    keys = {model.api_key_env for model in job.models.values() if model.is_endpoint and not model.base_url}
    notes += [f"{key} is not set. The run will need it." for key in sorted(keys - {*os.environ})]
    ruled = [count for count in plan.counts if count.name not in names]
    return Preview(
        Counter(e.variant for e in examples), len(stand_ins), ruled, list(prompts.values()), costs, notes
    )


def _token_counter(plan: Plan) -> tuple[Callable[[Prompt], int], int | None]:
    """By the model's own tokenizer where it has one, with its context length."""
    model = plan.job.model
    if plan.model is None:
        return lambda prompt: sum(
            len(m["content"]) // _CHARACTERS_PER_TOKEN + 4 for m in prompt
        ), model.context
    from deconfound.models.chat import ChatTemplate

    template = ChatTemplate(model.model_copy(update={"revision": plan.model.revision}))
    return lambda prompt: len(template.encode(template.render(prompt))), template.context
