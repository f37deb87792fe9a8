from random import Random

import numpy as np
import pytest
from hypothesis import find, given, seed

import refnn
from gradcheck.properties import strategies
from gradcheck.properties.runner import seeded
from tests.properties.specimens import RIGHT


def sample(strategy, examples=150):
    drawn = []

    @seed(0)
    @seeded(examples)
    @given(strategy)
    def collect(value):
        drawn.append(value)

    collect()
    return drawn


def smallest(strategy, condition=lambda _: True):
    return find(strategy, condition, settings=seeded(200), random=Random(0))


def test_cases_cover_the_corners_and_the_middle():
    cases = sample(strategies.cases(RIGHT["plain"]))
    assert {len(case.sizes) - 1 for case in cases} == {1, 2, 3, 4}
    assert {1, 8} <= {case.m for case in cases}
    assert any(1 in case.sizes[1:-1] for case in cases)
    assert any(case.sizes[0] == case.sizes[1] > 1 for case in cases)
    assert any(len({*case.sizes, case.m}) >= 4 for case in cases)
    assert all(len(np.unique(case.X)) == case.X.size for case in cases)


def test_cases_stay_within_what_a_subject_accepts():
    cases = sample(strategies.cases(RIGHT["fixed sizes and m"]), 10)
    assert {(case.sizes, case.m) for case in cases} == {((3, 2, 1), 4)}


def test_networks_cover_every_activation_and_loss():
    networks = sample(strategies.networks())
    assert {g for net in networks for g in net.activations} == {*refnn.ACTIVATIONS, "softmax"}
    assert {net.loss for net in networks} == set(refnn.LOSSES)
    assert {bool(net.lambd) for net in networks} == {True, False}


def test_everything_shrinks_to_the_smallest_network():
    assert smallest(strategies.layer_sizes(), lambda sizes: len(sizes) > 2) == (1, 1, 1)
    assert smallest(strategies.networks()) == refnn.Network(("sigmoid",))
    case = smallest(strategies.cases(RIGHT["plain"]), lambda case: case.m > 2)
    assert (case.sizes, case.m) == ((1, 1), 3)


@pytest.mark.parametrize("labels", ["binary", "one-hot", "real"])
def test_batches_hold_the_labels_asked_for(labels):
    for X, Y in sample(strategies.batches(2, 3, labels=labels), 20):
        assert (len(X), Y.shape) == (2, (3, X.shape[1]))
        assert np.isin(Y, (0, 1)).all() == (labels != "real")
        assert labels != "one-hot" or (Y.sum(axis=0) == 1).all()


def test_initialisations_are_both_symmetric_and_random():
    drawn = sample(strategies.initialisations((3, 2)), 30)
    assert {len(np.unique(params["W1"])) for params in drawn} == {1, 6}


def test_pairs_of_shapes_broadcast_to_a_matrix():
    pairs = sample(strategies.broadcastable_shapes())
    assert all(np.broadcast_shapes(*pair) in pair for pair in pairs)
    assert {(len(a), len(b)) for a, b in pairs} == {(2, 0), (2, 1), (2, 2), (1, 2), (0, 2)}
