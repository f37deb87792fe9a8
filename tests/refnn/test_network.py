import ast
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import refnn
from gradcheck import assert_gradients
from gradcheck.cases import draw
from gradcheck.subject import reference

NETWORK = refnn.Network(("tanh", "sigmoid"))
CASE = draw(reference(NETWORK), (4, 3, 2), 5)


def run(network, params, X, Y, masks=()):
    cache = refnn.forward(network, params, X, masks)[1]
    return refnn.cost(network, params, cache, Y), refnn.backward(network, params, cache, Y)


def test_refnn_imports_only_numpy_and_the_standard_library():
    files = Path(refnn.__file__).parent.glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.split(".")[0] for name in names} <= {
        *("numpy", "refnn", "collections", "dataclasses", "typing")
    }


def test_every_intermediate_value_has_the_course_shape():
    cache = refnn.forward(NETWORK, CASE.params, CASE.X)[1]
    shapes = {"A0": (4, 5), "Z1": (3, 5), "A1": (3, 5), "Z2": (2, 5), "A2": (2, 5)}
    assert {name: value.shape for name, value in cache.items()} == shapes
    grads = run(NETWORK, *CASE.arguments())[1]
    wanted = {f"d{name}": value.shape for name, value in (cache | CASE.params).items()}
    assert {name: value.shape for name, value in grads.items()} == wanted


@pytest.mark.parametrize(("output", "loss"), list(product(("sigmoid", "softmax"), refnn.LOSSES)))
def test_everything_is_finite_at_z_of_1000(output, loss):
    params = {"W1": np.array([[1000.0], [-1000.0]]), "b1": np.zeros((2, 1))}
    X, Y = np.array([[1.0, 1.0]]), np.eye(2)
    J, grads = run(refnn.Network((output,), loss), params, X, Y)
    assert np.isfinite(J)
    assert all(np.isfinite(value).all() for value in grads.values())
    assert pytest.approx(0.5) == J if loss == "squared_error" else J >= 500


@pytest.mark.parametrize("loss", refnn.LOSSES)
def test_the_last_dA_leads_to_the_last_dZ(loss):
    network = refnn.Network(("tanh", "sigmoid"), loss)
    Z = refnn.forward(network, CASE.params, CASE.X)[1]["Z2"]
    grads = run(network, *CASE.arguments())[1]
    np.testing.assert_allclose(grads["dZ2"], grads["dA2"] * refnn.ACTIVATIONS["sigmoid"].slope(Z))


def test_dA0_is_m_times_the_slope_of_the_cost_also_under_dropout():
    masks = [np.random.default_rng(0).integers(2, size=(3, 5)) * 2.0]
    assert_gradients(
        lambda X: run(NETWORK, CASE.params, X, CASE.Y, masks)[0],
        lambda X: run(NETWORK, CASE.params, X, CASE.Y, masks)[1]["dA0"] / CASE.m,
        CASE.X,
    )


def test_the_slope_at_a_kink_is_the_one_below_zero():
    zero = np.zeros(1)
    assert refnn.ACTIVATIONS["relu"].slope(zero) == 0
    assert refnn.ACTIVATIONS["leaky_relu"].slope(zero) == 0.01


@pytest.mark.parametrize(
    ("name", "shape", "wanted"),
    [("W2", (2, 4), (2, 3)), ("b1", (3,), (3, 1)), ("b1", (1, 1), (3, 1)), ("Y", (5,), (2, 5))],
)
def test_a_wrong_shape_is_refused_with_both_shapes(name, shape, wanted):
    given = CASE.params | {"Y": CASE.Y, name: np.ones(shape)}
    Y = given.pop("Y")
    with pytest.raises(ValueError, match=name) as raised:
        run(NETWORK, given, CASE.X, Y)
    assert f"has shape {shape}, but must have shape {wanted}" in str(raised.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: refnn.Network(("softmax", "sigmoid")), "softmax at the output"),
        (lambda: refnn.Network(()), "for each layer"),
        (lambda: refnn.Network(("sigmoid",), "hinge"), "unknown loss 'hinge'"),
        (lambda: refnn.initialise((3, 1), "glorot"), "unknown initialiser 'glorot'"),
        (lambda: refnn.initialise((3, 0)), "all positive"),
        (lambda: refnn.forward(NETWORK, CASE.params, CASE.X[:, 0]), "one example a column"),
        (lambda: refnn.forward(refnn.Network(("tanh",)), CASE.params, CASE.X), "needs W1, b1"),
        (lambda: run(refnn.Network(("tanh", "tanh")), *CASE.arguments()), "between 0 and 1"),
        (lambda: refnn.update({"b": np.ones((2, 1))}, {"db": np.ones(2)}, 0.1), r"\(2,\)"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_descent_stops_when_the_cost_stops_falling_and_leaves_its_input_alone():
    params, X, Y = CASE.arguments()
    best, costs = refnn.descend(NETWORK, params, X, Y, alpha=8.0)
    assert 1 < len(costs) < 10_000
    assert (np.diff(costs) < 0).all()
    assert run(NETWORK, best, X, Y)[0] == costs[-1]
    np.testing.assert_equal(params, CASE.params)
