from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfound.reduce.voting import distribution, weighted_vote, winner

samples = st.lists(st.sampled_from(["yes", "no", "maybe", None]), min_size=1, max_size=8)


def test_unreadable_answers_keep_their_weight_unassigned():
    assert distribution(["yes", None, "no", "yes", None]) == {"yes": 0.4, "no": 0.2}


def test_front_door_sum_equals_arithmetic_by_hand():
    effects = [{"yes": 0.8, "no": 0.2}, {"no": 1.0}, {"yes": 0.4}]
    assert weighted_vote(effects, [0.5, 0.3, 0.2]) == pytest.approx({"yes": 0.48, "no": 0.4})


def test_votes_go_to_answers_so_a_plurality_beats_two_wrong_labels():
    assert winner(distribution(["wrong"] * 15 + ["also wrong"] * 13 + ["right"] * 22), seed=0) == "right"


def test_three_unreadable_outputs_do_not_outvote_two_answers():
    assert winner(distribution([None, None, None, "yes", "yes"]), seed=0) == "yes"


@pytest.mark.parametrize("votes", [distribution([]), distribution([None, None]), {"yes": 0.0}])
def test_nobody_wins_without_a_vote(votes):
    assert winner(votes, seed=0) is None


def test_a_tie_up_to_rounding_goes_to_each_side_about_equally():
    wins = Counter(winner({"yes": 0.1 + 0.2, "no": 0.3, "maybe": 0.29}, seed) for seed in range(1000))
    assert set(wins) == {"yes", "no"}
    assert 450 < wins["yes"] < 550


def test_a_missing_weight_is_refused():
    with pytest.raises(ValueError, match="shorter"):
        weighted_vote([{"yes": 1.0}, {"no": 1.0}], [1.0])


@given(st.lists(st.tuples(samples, st.integers(1, 9)), min_size=1, max_size=6), st.integers(0, 99))
def test_vote_equals_exact_fractions_in_any_order(clusters, seed):
    total = sum(size for _, size in clusters)
    exact = Counter()
    for answers, size in clusters:
        for answer in filter(None, answers):
            exact[answer] += Fraction(size, total * len(answers))

    def vote(clusters):
        return weighted_vote([distribution(a) for a, _ in clusters], [size / total for _, size in clusters])

    votes, backwards = vote(clusters), vote([(a[::-1], size) for a, size in clusters[::-1]])
    assert votes == pytest.approx({answer: float(share) for answer, share in exact.items()})
    assert winner(votes, seed) == winner(backwards, seed)
    assert exact[winner(votes, seed)] == max(exact.values(), default=0)
