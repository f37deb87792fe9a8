import pytest

import refnn
from benchmarks import verification
from examples import digits

SAMPLE = list(verification.networks())[::23]


@pytest.mark.parametrize("initialiser", refnn.INITIALISERS)
def test_refnn_agrees_with_jax_and_never_fails_check(initialiser):
    trials = [verification.verify(net, initialiser, seed) for seed, net in enumerate(SAMPLE)]
    assert all(trial.error <= 1e-12 for trial in trials)
    assert [trial for trial in trials if trial.verdict == "fail"] == []


@pytest.mark.parametrize("hidden", ["sigmoid", "tanh", "relu", "identity"])
@pytest.mark.parametrize("output", ["sigmoid", "softmax", "identity"])
def test_gradients_equal_those_of_scikit_learns_mlp(hidden, output):
    assert verification.gap_to_scikit_mlp(hidden, output) < 1e-12


def test_logistic_regression_reaches_scikit_learns_coefficients():
    assert verification.gap_to_scikit_logistic() < 1e-6


def test_the_example_reads_95_percent_of_held_out_digits():
    assert digits.main() >= 0.95
