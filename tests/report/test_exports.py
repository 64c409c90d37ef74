import csv

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from deconfound.report.exports import as_csv, as_latex, as_markdown
from deconfound.report.table import Number, Table
from tests.runs import families, write_run


def table(text):
    return Table(
        "t", "Title", ["name", "change", "rows"], [[text, Number(-0.125, -0.2, 0.01, "points"), 1200]]
    )


@given(st.text(st.sampled_from(list("=+-@ \t\"',a1\n")), min_size=1))
def test_a_spreadsheet_gets_numbers_as_numbers_and_never_a_formula(text):
    header, (name, *numbers) = csv.reader(as_csv(table(text)).splitlines(keepends=True))
    assert header == ["name", "change", "change low", "change high", "rows"]
    assert numbers == ["-12.5", "-20.0", "1.0", "1200"]
    assert name in (text, f"'{text}")
    assert not name.lstrip().startswith(("=", "+", "-", "@"))


def test_latex_escapes_text_and_sets_intervals_small():
    assert as_latex(table("[a]_1 & \\input{x} 5%")).splitlines()[1:6] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"name & change & rows \\",
        r"\midrule",
        r"{[}a]\_1 \& \textbackslash{}input\{x\} 5\% & $-12.5$ {\scriptsize $[-20.0, +1.0]$} & 1,200 \\",
    ]


@given(st.text(st.sampled_from(list("|*_`<>[]()!&#~\\ab;")), min_size=1))
def test_markdown_renders_a_cell_as_the_text_it_holds(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(table(text)))
    cell = [token for token in tokens if token.type == "inline"][3]
    assert [(child.type, child.content) for child in cell.children] == [("text", text)]


def test_report_exports_each_table_in_both_forms(cli, tmp_path):
    write_run(tmp_path / "run", families(4), {"cot": lambda e: "yes" if e.variant == "original" else "no"})
    assert cli("report", tmp_path / "run", "--export", tmp_path / "tables")[0] == 0
    (row,) = csv.DictReader((tmp_path / "tables" / "accuracy.csv").read_text("utf-8-sig").splitlines())
    assert (row["method"], row["original (4)"], row["adversarial (4)"]) == ("cot", "100.0", "0.0")
    names = {file.stem for file in (tmp_path / "tables").glob("*.tex")}
    assert names == {"accuracy", "variants", "label-bias", "health", "confusion-cot"}
