import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfound.tasks.builtin import builtin_task
from deconfound.tasks.extraction import extract
from deconfound.tasks.thinking import is_thinking, until_stop


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("one\n\ntwo END three", "one"),
        ("one END two\n\nthree", "one "),
        ("<think>a\n\nb</think>\n\nc\n\nd", "<think>a\n\nb</think>\n\nc"),
        ("\n\n<think>a END</think>b", "\n\n<think>a END</think>b"),
        ("a\n\nb</think>c END", "a\n\nb</think>c "),
        ("<think>a\n\nb END", "<think>a\n\nb END"),
        ("a END <think>b</think>", "a "),
        ("<think>a</think>b<think>END</think>c END", "<think>a</think>b<think>END</think>c "),
    ],
)
def test_only_a_stop_string_outside_thinking_ends_the_text(text, kept):
    assert until_stop(text, ["END", "\n\n", ""]) == kept


@pytest.mark.parametrize(
    ("text", "thinking"),
    [
        ("", False),
        ("<think>a", True),
        ("<think>a</think>", False),
        ("a</think>b", False),
        ("</think><think>", True),
    ],
)
def test_a_block_is_open_until_its_closing_tag(text, thinking):
    assert is_thinking(text) == thinking


def test_a_blank_line_in_thinking_costs_no_vote_but_an_unclosed_block_has_none():
    task, thought = builtin_task("absa"), "<think>The answer is positive.\n\nNo, it broke."
    assert extract(task, until_stop(f"{thought}</think>\n\nnegative", ["\n\n"])) == "negative"
    assert extract(task, until_stop(thought, ["\n\n"])) is None


@given(st.text("ab\n"), st.text("ab\n", min_size=1, max_size=2))
def test_without_thinking_a_stop_string_splits_as_usual(text, stop):
    assert until_stop(text, [stop]) == text.split(stop)[0]
