import numpy as np
import pytest

from gradcheck.cases import accepted, draw
from gradcheck.subject import Subject


def subject(**fields):
    return Subject(forward=lambda params, X: X, **fields)


def test_a_seed_fixes_the_case():
    first, again, other = (draw(subject(), (3, 2, 1), 4, seed).arguments() for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[1], other[1])


def test_no_bias_is_near_zero_and_wide_layers_keep_z_of_order_one():
    case = draw(subject(), (5000, 20, 1), 10)
    assert np.abs(case.params["b1"]).min() >= 0.1
    assert 0.5 < (case.params["W1"] @ case.X).std() < 2


@pytest.mark.parametrize(
    ("fields", "sizes"),
    [
        ({}, (5, 4, 3, 1)),
        ({"sizes": (784, None, 10)}, (784, 4, 10)),
        ({"sizes": (None, None)}, (5, 1)),
        ({"sizes": (None,) * 5}, (5, 4, 3, 4, 1)),
        ({"outputs": 3}, (5, 4, 3, 3)),
        ({"labels": "one-hot"}, (5, 4, 3, 2)),
    ],
)
def test_what_the_subject_fixes_overrides_what_was_asked(fields, sizes):
    assert accepted(subject(**fields), (5, 4, 3, 1)) == sizes


def test_a_subjects_own_shapes_and_batch_size_are_honoured():
    case = draw(subject(shapes=lambda s: {"W1": s[::-1], "b1": ()}, examples=2), (3, 1), 9)
    assert {name: value.shape for name, value in case.params.items()} == {"W1": (1, 3), "b1": ()}
    assert case.m == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_of_two_holds_two_classes(seed):
    assert sorted(draw(subject(), (3, 1), 2, seed).Y[0]) == [0, 1]
    Y = draw(subject(labels="one-hot"), (3, 4), 2, seed).Y
    assert Y.sum(axis=0).tolist() == [1, 1]
    assert Y.sum(axis=1).max() == 1
