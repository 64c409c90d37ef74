"""Studies of models as they are."""

from scipy import stats

from studies.lab import Lab
from studies.result import Result, Row, dot_plot, interval, measured, panels

_FEWEST_FOR_A_LINE = 3


def interventions(lab: Lab) -> Result:
    """Variants are asked only where the original was right, so the arms' accuracies are shares of those."""
    rows: list[Row] = []
    for model in lab.models:
        summary = lab.run("multiplication", model, "comprehension.strategies=[mask, replace, swap]")
        original = next(a for a in summary.accuracy if a.split == "original")
        rows += [
            {"model": _short(model), "strategy": c.strategy}
            | interval("original", original.value, original.low, original.high)
            | {
                "originals": c.n,
                "surface": c.surface and c.surface.accuracy,
                "deep": c.deep and c.deep.accuracy,
            }
            for c in summary.comprehension
        ]
    figure = dot_plot(rows, "model", "strategy", ["original", "surface", "deep"])
    return Result("Multiplication: accuracy, and the share of it that each arm keeps", rows, figure)


def across_models(lab: Lab) -> Result:
    rows, notes = _every_model(lab), []
    figure, parts = panels(rows, "task")
    for axes, part in parts:
        defined = [row for row in part if row["ADCE"] is not None]
        accuracy, adce = ([row[name] for row in defined] for name in ("accuracy", "ADCE"))
        axes.plot(accuracy, adce, "C0o")
        axes.vlines(accuracy, [r["ADCE low"] for r in defined], [r["ADCE high"] for r in defined], "C0")
        axes.set(xlabel="accuracy", ylabel="ADCE", xmargin=0.35)
        for row in defined:
            place = (row["accuracy"], row["ADCE"])
            axes.annotate(row["model"], place, (5, 4), textcoords="offset points", fontsize="small")
        if len(defined) < _FEWEST_FOR_A_LINE or len(set(accuracy)) == 1:
            notes.append(
                f"{part[0]['task']}: a regression takes three models with an ADCE and unlike accuracies."
            )
            continue
        fit = stats.linregress(accuracy, adce)
        margin = stats.t.ppf(0.975, len(defined) - 2) * fit.stderr
        ends = [min(accuracy), max(accuracy)]
        axes.plot(ends, [fit.intercept + fit.slope * end for end in ends], "C1--")
        notes.append(
            f"{part[0]['task']}: slope {fit.slope:.2f} [{fit.slope - margin:.2f}, {fit.slope + margin:.2f}], "
            f"intercept {fit.intercept:.2f}, R squared {fit.rvalue**2:.2f}, over {len(defined)} models."
        )
    return Result("ADCE against accuracy", rows, figure, notes)


def deep_against_surface(lab: Lab) -> Result:
    rows = _every_model(lab)
    return Result("ADCE beside AICE", rows, dot_plot(rows, "task", "model", ["ADCE", "AICE"]))


def _every_model(lab: Lab) -> list[Row]:
    return [
        {"task": task, "model": _short(model)} | measured(lab.run(task, model))
        for task in lab.tasks
        for model in lab.models
    ]


def _short(model: str) -> str:
    return model.rstrip("/").rpartition("/")[2].removesuffix("-Instruct")
