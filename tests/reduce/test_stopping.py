import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta

from deconfound.reduce.stopping import chance_of_leading, clusters_to_ask, samples_to_draw
from deconfound.reduce.voting import calibrated, distribution, label_shares, weighted_vote, winner

ANSWERS = st.sampled_from(["a", "a", "b", "c", None])


@given(st.integers(0, 2000), st.integers(0, 100))
def test_the_chance_of_leading_is_the_beta_tail(first, second):
    assert chance_of_leading(first, second) == pytest.approx(beta.sf(0.5, first + 1, second + 1), abs=1e-12)


@pytest.mark.parametrize(
    ("counts", "left", "more"),
    [([], 50, 4), ([4], 46, 0), ([3, 1], 46, 3), ([], 3, 2), ([20, 20], 1, 1), ([9], 0, 0)],
)
def test_a_round_is_the_fewest_samples_that_could_settle_it(counts, left, more):
    assert samples_to_draw(counts, left) == more


@given(st.lists(ANSWERS, min_size=1, max_size=40))
def test_rounds_stop_where_single_samples_would(answers):
    def counts(n):
        return sorted((answers[:n].count(answer) for answer in "abc"), reverse=True)

    def is_settled(n):
        first, second, _ = counts(n)
        return beta.sf(0.5, first + 1, second + 1) >= 0.95 or first - second > len(answers) - n

    drawn = 0
    while more := samples_to_draw(counts(drawn), len(answers) - drawn):
        drawn += more
    assert drawn == next((n for n in range(len(answers)) if is_settled(n)), len(answers))


@settings(max_examples=500)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.lists(ANSWERS, min_size=1, max_size=3)), min_size=1),
    st.integers(),
)
def test_stopping_on_the_remaining_weight_never_changes_the_winner(clusters, seed):
    clusters.sort(key=lambda cluster: -cluster[0])
    weights = [size / sum(size for size, _ in clusters) for size, _ in clusters]
    effects = [distribution(answers) for _, answers in clusters]
    asked, votes = 0, {}
    while more := clusters_to_ask(votes.values(), weights[asked:]):
        asked += more
        votes = weighted_vote(effects[:asked], weights[:asked])
    assert winner(votes, seed) == winner(weighted_vote(effects, weights), seed)


def test_half_of_the_weight_is_not_enough_to_stop():
    assert clusters_to_ask([0.5], [0.3, 0.2]) == 1
    assert clusters_to_ask([0.6, 0.1], [0.2, 0.1]) == 0
    assert clusters_to_ask([], [0.3, 0.2, 0.2, 0.2, 0.1]) == 3


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.75), (0.5, 0.9), (0, 1)])
def test_label_shares_are_those_of_sampling_at_the_temperature(temperature, share):
    scores = {"yes": -900 + 1.0986123, "no": -900}  # three to one
    assert label_shares(scores, temperature) == pytest.approx({"yes": share, "no": 1 - share})


def test_calibration_divides_by_the_usual_weight():
    assert calibrated({"a": 0.6, "b": 0.3}, {"a": 0.8, "b": 0.2}) == pytest.approx({"a": 0.3, "b": 0.6})
    assert calibrated({"None": 0.9, "a": 0.1}, {"a": 0.01}) == pytest.approx({"None": 0.9, "a": 0.1})
