import deconfound
from tests.runs import families, write_run


def test_adces_variants_are_left_out_of_the_counts(tmp_path):
    counts = {"asked": 2, "judged": 2, "overturned": 1, "helped": 1, "harmed": 0, "sets": ["a"]}
    examples = families(3, ("typos", "deep", "surface"))
    write_run(tmp_path, examples, {"causal": lambda e: "yes"}, trace=lambda *_: {"second_stage": counts})
    (found,) = deconfound.summarise(tmp_path).second_stage
    assert (found.asked, found.overturned, found.helped, found.sets) == (12, 6, 6, 1)
