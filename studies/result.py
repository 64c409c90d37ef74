"""A study's table and figure."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import deconfound
from deconfound.report.console import say
from deconfound.report.table import Table
from deconfound.report.terminal import print_table

Row = dict[str, str | int | float | None]


@dataclass
class Result:
    title: str
    rows: list[Row]
    figure: Figure
    notes: Sequence[str] = ()

    def publish(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        with stem.with_suffix(".csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, self.rows[0])
            writer.writeheader()
            writer.writerows(self.rows)
        self.figure.suptitle(self.title)
        self.figure.savefig(stem.with_suffix(".png"), dpi=110)
        shown = [name for name in self.rows[0] if not name.endswith((" low", " high"))]
        print_table(
            Table(stem.name, self.title, shown, [[_cell(r, name) for name in shown] for r in self.rows])
        )
        for note in self.notes:
            say(note)
        say(f"Wrote {stem}.csv and {stem}.png")


def _cell(row: Row, name: str) -> str:
    value, low, high = row[name], row.get(f"{name} low"), row.get(f"{name} high")
    if not isinstance(value, float):
        return "undefined" if value is None else str(value)
    return f"{value:.2f}" + ("" if low is None else f" [{low:.2f}, {high:.2f}]")


def measured(summary: deconfound.Summary) -> Row:
    """Accuracy on the originals, ADCE and AICE, for a job with one method and one strategy."""
    accuracy, (c,) = next(a for a in summary.accuracy if a.split == "original"), summary.comprehension
    return (
        interval("accuracy", accuracy.value, accuracy.low, accuracy.high)
        | {"originals": c.n}
        | interval("ADCE", c.adce, c.low, c.high)
        | interval("AICE", c.aice, c.aice_low, c.aice_high)
    )


def interval(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    return {name: value, f"{name} low": low, f"{name} high": high}


def panels(rows: list[Row], by: str) -> tuple[Figure, list[tuple[Axes, list[Row]]]]:
    """One panel for each value of a column, with its rows."""
    names = list(dict.fromkeys(row[by] for row in rows))
    figure = Figure(figsize=(1.5 + 4 * len(names), 3.8), layout="constrained")
    all_axes = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(all_axes, names, strict=True):
        axes.set_title(str(name), fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, [(axes, [r for r in rows if r[by] == n]) for axes, n in zip(all_axes, names, strict=True)]


def dot_plot(rows: list[Row], by: str, x: str, series: Sequence[str]) -> Figure:
    """Each series beside the others, with its interval where the table has one."""
    figure, parts = panels(rows, by)
    for axes, part in parts:
        for number, name in enumerate(series):
            shift = (number - (len(series) - 1) / 2) * 0.14
            points = [(i + shift, row) for i, row in enumerate(part) if row[name] is not None]
            axes.plot([at for at, _ in points], [row[name] for _, row in points], f"C{number}o", label=name)
            for at, row in points:
                if f"{name} low" in row:
                    axes.vlines(at, row[f"{name} low"], row[f"{name} high"], f"C{number}")
        axes.set_xticks(
            range(len(part)), [str(row[x]).replace(" ", "\n", 1) for row in part], fontsize="small"
        )
        axes.set(xlabel=x, xlim=(-0.5, len(part) - 0.5))
        axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    figure.legend(*parts[0][0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
