from unittest.mock import patch

import jax
import numpy as np
import pytest

import refnn
from gradcheck import textbook
from gradcheck.autodiff import oracle
from gradcheck.cases import draw
from gradcheck.textbook import Model
from tests.properties.specimens import RIGHT

MODEL = Model(("leaky_relu", "tanh", "sigmoid"), leak=0.2, scale=3, lambd=0.7, bias_lambd=0.1)
CASE = draw(RIGHT["plain"], (4, 3, 5, 2), 6)


def assert_agreement(model, params, X, Y, masks=None):
    exact, ours = (f(model, params, X, Y, masks) for f in (oracle.gradients, textbook.gradients))
    assert list(exact) == [f"d{name}" for name in params]
    for key, value in exact.items():
        np.testing.assert_allclose(value, ours[key], atol=1e-13 * np.abs(value).max(), strict=True)


@pytest.mark.parametrize("name", ["no biases", "flat biases", "scalar biases", "unused parameter"])
def test_any_layout_of_biases_is_kept(name):
    assert_agreement(MODEL, *draw(RIGHT[name], (4, 3, 5, 2), 6).arguments())


def test_masks_are_factors_on_the_hidden_layers():
    mask = np.random.default_rng(0).integers(2, size=(5, 6)) * 2.0
    assert_agreement(MODEL, *CASE.arguments(), [None, mask])


@pytest.mark.parametrize("sizes", [(784, 30, 10), (12288, 20, 7, 5, 1), (3,) * 12])
def test_large_networks_agree(sizes):
    model = Model(("tanh",) * (len(sizes) - 2) + ("sigmoid",))
    assert_agreement(model, *draw(RIGHT["plain"], sizes, 5).arguments())


@pytest.mark.parametrize("loss", refnn.LOSSES[:2])
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_saturated_outputs_agree(output, loss):
    params = {"W1": np.array([[1000.0], [-1000.0], [0.0]]), "b1": np.zeros((3, 1))}
    assert_agreement(Model((output,), loss), params, np.array([[1.0, -0.5, 0.9]]), np.eye(3))


def test_cross_entropy_on_an_identity_output_agrees():
    params = {"W1": np.array([[0.1]]), "b1": np.array([[0.5]])}
    assert_agreement(Model(("identity",)), params, np.array([[1.0, -2.0]]), np.eye(1, 2))


def test_it_owes_nothing_to_refnn():
    with patch.dict(refnn.ACTIVATIONS, clear=True), patch("refnn.backward"), patch("refnn.forward"):
        alone = oracle.gradients(MODEL, *CASE.arguments())
    np.testing.assert_allclose(alone["dW1"], textbook.gradients(MODEL, *CASE.arguments())["dW1"])


@pytest.mark.parametrize("name", refnn.ACTIVATIONS)
def test_every_activation_of_refnn_has_a_twin(name):
    assert_agreement(Model((name, name, name), "squared_error"), *CASE.arguments())


def test_an_activation_without_a_twin_is_refused_and_not_taken_for_the_identity():
    with pytest.raises(ValueError, match="no activation 'softplus'"):
        oracle.gradients(Model(("softplus", "tanh", "sigmoid")), *CASE.arguments())


def test_the_callers_settings_neither_matter_nor_change():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans():
        assert_agreement(MODEL, *CASE.arguments())
    assert jax.numpy.ones(1).dtype == np.float32


def test_mismatched_shapes_are_refused_and_not_padded_over():
    with pytest.raises(ValueError, match=r"do not lead from X \(3, 6\)"):
        oracle.gradients(MODEL, CASE.params, CASE.X[:3], CASE.Y)
