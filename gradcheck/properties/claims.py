"""Statements from course notes that concern NumPy or the mathematics, and no Subject.

Some are true and some circulate although they are false. The same search is run on both.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from hypothesis import find
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

import refnn
from gradcheck.cases import Case, draw
from gradcheck.numeric import check
from gradcheck.properties.runner import scratch_home, seeded
from gradcheck.properties.strategies import Shape, broadcastable_shapes, losses, networks
from gradcheck.subject import Array, Params, reference

Sides = tuple[Any, Any]


@dataclass(frozen=True)
class Claim:
    """`sides` maps drawn arguments to what the statement says, and what is really so."""

    statement: str
    true: bool
    arguments: dict[str, st.SearchStrategy[Any]]
    sides: Callable[..., Sides]


CLAIMS: list[Claim] = []

_REALS = st.integers(-30, 30).map(lambda tenths: tenths / 10)
_COUNTS = st.integers(1, 5)
_SEEDS = st.integers(0, 1000)


def refute(claim: Claim, *, examples: int = 200) -> str | None:
    """Return the smallest counterexample found, or None."""

    def differs(arguments: dict[str, Any]) -> bool:
        said, real = claim.sides(**arguments)
        if isinstance(said, str | tuple):
            return bool(said != real)
        return np.shape(said) != np.shape(real) or not np.allclose(said, real, rtol=1e-9, atol=0)

    try:
        with scratch_home():
            arguments = find(
                st.fixed_dictionaries(claim.arguments),
                differs,
                settings=seeded(examples),
                random=Random(0),
            )
    except NoSuchExample:
        return None
    where = ", ".join(f"{name} = {arguments[name]}" for name in claim.arguments)
    said, real = (f"{v:.3g}" if isinstance(v, float) else v for v in claim.sides(**arguments))
    return f"{where}: it says {said}, and the truth is {real}"


def _stated(
    statement: str, *, true: bool, **arguments: st.SearchStrategy[Any]
) -> Callable[[Callable[..., Sides]], None]:
    return lambda sides: CLAIMS.append(Claim(statement, true, arguments, sides))


def _filled(shapes: tuple[Shape, Shape], seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    return rng.uniform(1, 2, shapes[0]), rng.uniform(1, 2, shapes[1])


def _tiled(array: Array, m: int, n: int) -> Array:
    rows, columns = np.atleast_2d(array).shape
    return np.tile(array, (m // rows, n // columns))


def _case(network: refnn.Network, sizes: Shape, m: int, seed: int) -> Case:
    return draw(reference(network), sizes, m, seed)


def _backward(network: refnn.Network, params: Params, case: Case) -> Params:
    return refnn.backward(network, params, refnn.forward(network, params, case.X)[1], case.Y)


def _trained_from_zeros(network: refnn.Network, n: int, seed: int) -> tuple[Params, list[float]]:
    case = _case(network, (2, 1, 1), 5, seed)
    return refnn.descend(network, refnn.initialise((2, n, 1), "zeros"), case.X, case.Y, steps=3)


def _outcome(call: Callable[[], object]) -> str:
    try:
        call()
    except (TypeError, AttributeError, ValueError) as error:
        return f"that it raises {type(error).__name__}"
    return "that it runs"


@_stated(
    "(m, n) with (1, n), (m, 1) or a scalar gives (m, n) under + - * /, as tiling would",
    true=True,
    shapes=broadcastable_shapes(),
    operation=st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]),
    seed=_SEEDS,
)
def _(shapes: tuple[Shape, Shape], operation: Callable[..., Array], seed: int) -> Sides:
    a, b = _filled(shapes, seed)
    m, n = np.broadcast_shapes(*shapes)
    return operation(_tiled(a, m, n), _tiled(b, m, n)), operation(a, b)


@_stated("Summing over axis 0 collapses rows, over axis 1 columns", true=True, m=_COUNTS, n=_COUNTS)
def _(m: int, n: int) -> Sides:
    A = _filled(((m, n), ()), 0)[0]
    return np.append(sum(A), sum(A.T)), np.append(A.sum(axis=0), A.sum(axis=1))


@_stated(
    "The gradient of a broadcast operand is the sum over the broadcast axes",
    true=True,
    shapes=broadcastable_shapes(),
    seed=_SEEDS,
)
def _(shapes: tuple[Shape, Shape], seed: int) -> Sides:
    a, b = _filled(shapes, seed)

    def gradient(b: Array) -> Array:
        axes = tuple(axis for axis, n in enumerate(np.atleast_2d(b).shape) if n == 1)
        return np.reshape(np.sum(2 * (a + b), axis=axes), np.shape(b))

    return "pass", check(lambda b: np.sum((a + b) ** 2), gradient, b).verdict


@_stated("J = 3(a + bc) has da = 3, db = 3c, dc = 3b", true=True, a=_REALS, b=_REALS, c=_REALS)
def _(a: float, b: float, c: float) -> Sides:
    def J(x: Array) -> Any:
        return 3 * (x[0] + x[1] * x[2])

    return "pass", check(J, lambda x: 3 * np.array([1, x[2], x[1]]), np.array([a, b, c])).verdict


@_stated("At 0, the slope of ReLU or leaky ReLU jumps from k to 1", true=True, k=_REALS)
def _(k: float) -> Sides:
    below, at, above = refnn.leaky_relu(k).function(np.array([-1e-9, 0, 1e-9]))
    return [k, 1], [(at - below) / 1e-9, (above - at) / 1e-9]


@_stated(
    "From zeros, with tanh or ReLU, no weight ever moves: only the last bias learns",
    true=True,
    g=st.sampled_from(["tanh", "relu"]),
    n=_COUNTS,
    seed=_SEEDS,
)
def _(g: str, n: int, seed: int) -> Sides:
    params, _ = _trained_from_zeros(refnn.Network((g, "sigmoid")), n, seed)
    return ("b2",), tuple(name for name, value in params.items() if value.any())


@_stated(
    "Weights start with standard deviation 0.01 (small), sqrt(1/n) (Xavier) or sqrt(2/n) (He)",
    true=True,
    n=_COUNTS,
    seed=_SEEDS,
)
def _(n: int, seed: int) -> Sides:
    moments = {  # (mean, standard deviation), for n inputs
        "zeros": (0, 0),
        "constant": (0.1, 0),
        "small_normal": (0, 0.01),
        "small_uniform": (0, 0.01 / np.sqrt(3)),
        "xavier": (0, np.sqrt(1 / n)),
        "he": (0, np.sqrt(2 / n)),
    }
    strays = []
    for name, (mean, deviation) in moments.items():
        W, b = refnn.initialise((n, 10_000), name, seed=seed).values()
        gap = max(abs(W.mean() - mean), abs(W.std() - deviation))
        if b.any() or not gap <= 6 * deviation / np.sqrt(W.size) + 1e-12:
            strays.append(name)
    return (), tuple(strays)


@_stated(
    "Descent repeats W -= alpha * dW until J stops falling",
    true=True,
    alpha=st.sampled_from([0.1, 0.0, 1.0, 3.0, 10.0]),
    seed=_SEEDS,
)
def _(alpha: float, seed: int) -> Sides:
    network = refnn.Network(("tanh", "sigmoid"))
    case = _case(network, (2, 3, 1), 5, seed)
    params, costs = case.params, [np.inf]
    for _step in range(5):
        J = refnn.cost(network, params, refnn.forward(network, params, case.X)[1], case.Y)
        if costs[-1] <= J:
            break
        costs.append(J)
        grads = _backward(network, params, case)
        params = {name: value - alpha * grads[f"d{name}"] for name, value in params.items()}
    return costs[1:], refnn.descend(network, case.params, case.X, case.Y, alpha=alpha, steps=4)[1]


@_stated("Each dZ is dA * g'(Z), the output's too", true=True, network=networks(), seed=_SEEDS)
def _(network: refnn.Network, seed: int) -> Sides:
    case = _case(network, (2,) * (len(network.activations) + 1), 2, seed)
    cache = refnn.forward(network, case.params, case.X)[1]
    grads = _backward(network, case.params, case)
    strays = []
    for l, g in enumerate(network.activations, start=1):
        A, dA = cache[f"A{l}"], grads[f"dA{l}"]
        if l == len(network.activations) and np.abs(cache[f"Z{l}"]).max() > 10:
            break  # 1 - a has lost its digits
        if g == "softmax":
            dZ = A * (dA - np.sum(A * dA, axis=0))
        else:
            dZ = dA * network.activation(g).slope(cache[f"Z{l}"])
        if not np.allclose(dZ, grads[f"dZ{l}"], rtol=1e-6):
            strays.append(l)
    return (), tuple(strays)


@_stated("The prediction is the label of lowest loss", true=True, loss=losses(), seed=_SEEDS)
def _(loss: str, seed: int) -> Sides:
    network = refnn.Network(("softmax" if loss.startswith("categorical") else "sigmoid",), loss)
    case = _case(network, (3, 2), 1, seed)
    AL, cache = refnn.forward(network, case.params, case.X)
    labels = {
        "binary_cross_entropy": [np.array([[i], [j]]) for i in (0, 1) for j in (0, 1)],
        "categorical_cross_entropy": list(np.eye(2)[:, :, None]),
        "squared_error": [AL - 0.1, AL, AL + 0.1],
    }
    best = min(labels[loss], key=lambda Y: refnn.cost(network, case.params, cache, Y))
    return best, refnn.predict(network, case.params, case.X)


@_stated("tanh' = a(1 - a)^2", true=False, z=_REALS)
def _(z: float) -> Sides:
    return np.tanh(z) * (1 - np.tanh(z)) ** 2, refnn.ACTIVATIONS["tanh"].slope(np.array(z))


@_stated("Layer 2 adds b1", true=False, n=_COUNTS, seed=_SEEDS)
def _(n: int, seed: int) -> Sides:
    network = refnn.Network(("tanh", "sigmoid"))
    case = _case(network, (n, n, n), 1, seed)
    p, cache = case.params, refnn.forward(network, case.params, case.X)[1]
    return (p["W2"] @ cache["A1"] + p["b1"])[0, 0], cache["Z2"][0, 0]


@_stated("W1 has shape (n_1, m)", true=False, n_x=_COUNTS, n_1=_COUNTS, m=_COUNTS)
def _(n_x: int, n_1: int, m: int) -> Sides:
    return (n_1, m), refnn.initialise((n_x, n_1))["W1"].shape


@_stated("Logistic regression has one bias per feature", true=False, n_x=_COUNTS)
def _(n_x: int) -> Sides:
    return n_x, refnn.initialise((n_x, 1))["b1"].size


@_stated("tanh = e^z - e^-z / (e^z + e^-z)", true=False, z=_REALS)
def _(z: float) -> Sides:
    return np.exp(z) - np.exp(-z) / (np.exp(z) + np.exp(-z)), np.tanh(z)


@_stated("sigmoid = 1/1 + e^-z", true=False, z=_REALS)
def _(z: float) -> Sides:
    return 1 / 1 + np.exp(-z), refnn.ACTIVATIONS["sigmoid"].function(np.array(z))


@_stated("np.random.randn((n, m)) makes a matrix", true=False, n=_COUNTS, m=_COUNTS)
def _(n: int, m: int) -> Sides:
    randn: Any = np.random.RandomState(0).randn
    return "that it runs", _outcome(lambda: randn((n, m)))


@_stated("np.random((n, m)) makes a matrix", true=False, n=_COUNTS, m=_COUNTS)
def _(n: int, m: int) -> Sides:
    numpy: Any = np
    return "that it runs", _outcome(lambda: numpy.random((n, m)))


@_stated("np.zero((n, m)) makes a matrix", true=False, n=_COUNTS, m=_COUNTS)
def _(n: int, m: int) -> Sides:
    numpy: Any = np
    return "that it runs", _outcome(lambda: numpy.zero((n, m)))


@_stated("Every ReLU unit receives a gradient", true=False, n=_COUNTS, m=_COUNTS, seed=_SEEDS)
def _(n: int, m: int, seed: int) -> Sides:
    network = refnn.Network(("relu", "sigmoid"))
    case = _case(network, (2, n, 1), m, seed)
    return n, np.count_nonzero(_backward(network, case.params, case)["db1"])


@_stated("Through live ReLU units, gradients do not vanish", true=False, L=_COUNTS, seed=_SEEDS)
def _(L: int, seed: int) -> Sides:
    network, sizes = refnn.Network(("relu",) * (L - 1) + ("sigmoid",)), (*[8] * L, 1)
    params = refnn.initialise(sizes, "small_normal", seed=seed)
    grads = _backward(network, params, _case(network, sizes, 8, seed))
    kept = np.linalg.norm(grads["dZ1"]) / np.linalg.norm(grads[f"dZ{L}"])
    said = "that over 1% of dZ reaches layer 1 from weights of 0.01"
    return said, f"that {kept:.2%} does" if 0 < kept < 0.01 else said


@_stated("No pre-activation is exactly 0", true=False, n=_COUNTS, m=_COUNTS, seed=_SEEDS)
def _(n: int, m: int, seed: int) -> Sides:
    network, sizes = refnn.Network(("relu", "relu", "sigmoid")), (4, n, n, 1)
    X = _case(network, sizes, m, seed).X
    cache = refnn.forward(network, refnn.initialise(sizes, seed=seed), X)[1]
    return 0, np.count_nonzero(cache["Z2"] == 0)


@_stated("Equal incoming weights keep units symmetric", true=False, m=_COUNTS, seed=_SEEDS)
def _(m: int, seed: int) -> Sides:
    network = refnn.Network(("tanh", "sigmoid"))
    case = _case(network, (1, 2, 1), m, seed)
    equal = {name: case.params[name][[0, 0]] for name in ("W1", "b1")}
    first, second = _backward(network, case.params | equal, case)["dW1"][:, 0]
    return first, second


@_stated("From zeros, n sigmoid units train like one", true=False, n=_COUNTS, seed=_SEEDS)
def _(n: int, seed: int) -> Sides:
    network = refnn.Network(("sigmoid", "sigmoid"))
    one, many = (_trained_from_zeros(network, units, seed)[1][-1] for units in (1, n))
    return one, many


@_stated("Logistic regression is convex under squared error", true=False, w=_REALS)
def _(w: float) -> Sides:
    cost, one = reference(refnn.Network(("sigmoid",), "squared_error")).cost, np.ones((1, 1))
    assert cost is not None
    left, middle, right = (
        cost({"W1": v * one, "b1": 0 * one}, one, one) for v in (w - 1, w, w + 1)
    )
    curvature, said = left - 2 * middle + right, "that no second difference is negative"
    return said, said if curvature >= 0 else f"{curvature:.3g}"
