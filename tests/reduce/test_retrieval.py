import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfound.reduce.retrieval import NWGM, Neighbours

pytestmark = pytest.mark.filterwarnings("error")


def at(*degrees):
    return np.array([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees], np.float32)


@st.composite
def demonstrations(draw):
    classes = draw(st.lists(st.sampled_from("cab"), min_size=1, max_size=20))
    vectors = np.random.default_rng(draw(st.integers(0, 999))).normal(size=(len(classes) + 1, 6))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    return vectors[1:], classes, vectors[0], draw(st.sets(st.integers(0, len(classes) - 1)))


def allowed_by_class(classes, exclude):
    allowed = [[i for i, c in enumerate(classes) if c == name and i not in exclude] for name in "abc"]
    return [members for members in allowed if members]


def best(vectors, members, query, count):
    return sorted(members, key=lambda i: -np.dot(vectors[i], query))[:count]


@given(demonstrations(), st.integers(0, 4))
def test_neighbours_equal_a_full_sort(case, per_class):
    vectors, classes, query, exclude = case
    expected = [i for m in allowed_by_class(classes, exclude) for i in best(vectors, m, query, per_class)]
    assert Neighbours(vectors, classes).nearest(query, per_class, exclude) == expected


@given(demonstrations(), st.integers(1, 3), st.sampled_from([0.05, 0.3, 0.7]))
def test_nwgm_equals_a_naive_one_when_every_demonstration_is_in_the_dictionary(case, per_class, temperature):
    vectors, classes, chain, exclude = case
    expected = []
    for members in allowed_by_class(classes, exclude):
        scores = [math.exp(np.dot(vectors[j], chain) / temperature) for j in members]
        query = sum(score / sum(scores) * vectors[j] for score, j in zip(scores, members, strict=True))
        expected += best(vectors, members, query, per_class)
    index = NWGM(vectors, classes, dictionary_size=20, temperature=temperature, seed=0)
    assert index.retrieve(chain, per_class, exclude) == expected


@given(demonstrations(), st.integers(1, 3))
def test_every_class_that_is_not_wholly_excluded_gives_one_demonstration(case, dictionary_size):
    vectors, classes, chain, exclude = case
    index = NWGM(vectors, classes, dictionary_size=dictionary_size, temperature=0.1, seed=0)
    found = index.retrieve(chain, 1, exclude)
    assert not exclude & set(found)
    assert [classes[i] for i in found] == sorted({c for i, c in enumerate(classes) if i not in exclude})


def test_attention_is_over_central_members_and_the_result_is_out_of_all():
    vectors = at(-10, 0, 10, 80, 90, 100)  # the dictionary is 0 and 90 degrees

    def retrieve(temperature):
        index = NWGM(vectors, ["a"] * 6, dictionary_size=2, temperature=temperature, seed=0)
        return index.retrieve(at(-10)[0], 1, [])

    assert retrieve(1e-6) == [1]  # all attention is on 0 degrees, though -10 is the chain itself
    assert retrieve(1.0) == [2]  # atan(exp(cos 100 - cos 10)) is 17 degrees


def test_an_excluded_demonstration_draws_no_attention():
    index = NWGM(at(0, -30, 40), ["a"] * 3, dictionary_size=3, temperature=0.01, seed=0)
    # Attending to 0 degrees, which is nearest the chain, would retrieve -30.
    assert index.retrieve(at(15)[0], 1, [0]) == [2]


def test_an_excluded_centre_gives_way_to_the_next_most_central_member():
    index = NWGM(at(-20, 0, 10, 25), ["a"] * 4, dictionary_size=1, temperature=1, seed=0)
    assert index.retrieve(at(-20)[0], 1, []) == [1]
    assert index.retrieve(at(-20)[0], 1, [1]) == [2]


def test_two_builds_retrieve_alike():
    vectors = np.random.default_rng(0).normal(size=(600, 24)).astype(np.float32)
    first, second = (NWGM(vectors, "ab" * 300, dictionary_size=10, temperature=1, seed=3) for _ in range(2))
    assert [first.retrieve(v, 2, []) for v in vectors[:50]] == [
        second.retrieve(v, 2, []) for v in vectors[:50]
    ]


def test_no_demonstrations_give_nothing():
    nothing = np.empty((0, 2), np.float32)
    assert Neighbours(nothing, []).nearest(at(0)[0], 1, []) == []
    assert NWGM(nothing, [], dictionary_size=10, temperature=1, seed=0).retrieve(at(0)[0], 1, []) == []
