"""Studies of one model, tuned with LoRA on Civil Comments."""

from deconfound.hashing import derive_seed
from deconfound.tasks.example import Example
from deconfound.tasks.prompts import Prompt, for_answer, question, verdict
from studies.comments import GROUPS, TASK, tuning_rows, write_test_rows
from studies.lab import Lab
from studies.result import Result, Row, dot_plot, measured

MOST_FLIPPED, MOST_TYPO_ROUNDS = 0.4, 6
_SERIES = ["accuracy", "ADCE", "AICE"]


def spurious_correlation(lab: Lab) -> Result:
    rows: list[Row] = []
    for share in _sweep(lab, 0.5, 1):
        model = lab.tune(_with_instruction(tuning_rows(lab.tuning_rows, majority_share=share)))
        rows += [
            {"test group": group, "majority share": f"{share:.0%}"} | _test(lab, model, groups=(group,))
            for group in GROUPS
        ]
    rows.sort(key=lambda row: str(row["test group"]))
    figure = dot_plot(rows, "test group", "majority share", _SERIES)
    return Result("Tuning on comments whose toxicity coincides with identity", rows, figure)


def post_training(lab: Lab) -> Result:
    examples = tuning_rows(lab.tuning_rows)
    conditions = {
        "before": (lab.models[0], "zero-shot"),
        "in-context learning": (lab.models[0], "icl"),
        "SFT": (lab.tune(_without_instruction(examples)), "zero-shot"),
        "instruction tuning": (lab.tune(_with_instruction(examples)), "zero-shot"),
        "tuning with examples": (lab.tune(_with_examples(examples)), "icl"),
    }
    rows: list[Row] = [
        {"task": "Civil Comments", "condition": name} | _test(lab, model, method=method)
        for name, (model, method) in conditions.items()
    ]
    return Result("Before and after post-training", rows, dot_plot(rows, "task", "condition", _SERIES))


def noisy_data(lab: Lab) -> Result:
    shares = _sweep(lab, 0, MOST_FLIPPED)
    models = [lab.tune(_with_instruction(tuning_rows(lab.tuning_rows, flipped=f))) for f in shares]
    rows: list[Row] = [
        {"noise": "flipped tuning labels", "level": f"{share:.0%}"} | _test(lab, model)
        for share, model in zip(shares, models, strict=True)
    ]
    rows += [
        {"noise": "typos in the test text", "level": f"{rounds} rounds"} | _test(lab, models[0], typos=rounds)
        for rounds in map(round, _sweep(lab, 0, MOST_TYPO_ROUNDS))
    ]
    return Result("ADCE and AICE under noise", rows, dot_plot(rows, "noise", "level", _SERIES))


def _sweep(lab: Lab, first: float, last: float) -> list[float]:
    return [first + (last - first) * step / (lab.levels - 1) for step in range(lab.levels)]


def _test(
    lab: Lab, model: str, *, groups: tuple[str, ...] = GROUPS, method: str = "zero-shot", typos: int = 0
) -> Row:
    file = write_test_rows(lab.out / "data", groups, typos)
    return measured(lab.run("civil-comments", model, f"data.test={file}", f"methods=[{method}]"))


def _with_instruction(examples: list[Example]) -> list[tuple[Prompt, str]]:
    return [(for_answer(TASK, [], example), verdict(example)) for example in examples]


def _without_instruction(examples: list[Example]) -> list[tuple[Prompt, str]]:
    return [(({"role": "user", "content": question(TASK, e)},), verdict(e)) for e in examples]


def _with_examples(examples: list[Example]) -> list[tuple[Prompt, str]]:
    """The task's worked examples, which `icl` shows too, in either order."""
    worked = TASK.worked_examples()
    return [
        (for_answer(TASK, worked[:: 1 if derive_seed("order", e.id) % 2 else -1], e), verdict(e))
        for e in examples
    ]
