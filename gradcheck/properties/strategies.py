"""Hypothesis strategies for networks and their data.

Each draws shapes and a seed, and lets NumPy fill the arrays. Drawing entries would be ten times
slower, would often give constant arrays that hide a transpose, and would shrink badly.
All shrink towards one layer, one unit and one example.
"""

import numpy as np
from hypothesis import strategies as st

import refnn
from gradcheck.cases import Case, draw, draw_labels
from gradcheck.subject import Array, Labels, Params, Sizes, Subject, reference

Shape = tuple[int, ...]

_SEEDS = st.integers(0, 2**16)


def layer_sizes(*, max_depth: int = 4, max_width: int = 6) -> st.SearchStrategy[Sizes]:
    """Draw (n_x, ..., n_y), including depth 1, width 1 and square layers."""
    return st.lists(st.integers(1, max_width), min_size=2, max_size=max_depth + 1).map(tuple)


@st.composite
def batches(
    choose: st.DrawFn, n_x: int, n_y: int, *, labels: Labels = "binary", max_examples: int = 8
) -> tuple[Array, Array]:
    """Draw X (n_x, m) and labels Y (n_y, m), from m = 1 up."""
    m, rng = choose(st.integers(1, max_examples)), np.random.default_rng(choose(_SEEDS))
    return rng.normal(size=(n_x, m)), draw_labels(labels, n_y, m, rng)


def activations() -> st.SearchStrategy[str]:
    """Draw the name of an activation that a hidden layer may have."""
    return st.sampled_from(list(refnn.ACTIVATIONS))


def losses() -> st.SearchStrategy[str]:
    """Draw the name of a loss."""
    return st.sampled_from(refnn.LOSSES)


def initialisations(sizes: Sizes) -> st.SearchStrategy[Params]:
    """Draw starting parameters from any of refnn's initialisers, the symmetric ones included."""
    names = st.sampled_from(list(refnn.INITIALISERS))
    return st.builds(refnn.initialise, st.just(sizes), names, seed=_SEEDS)


@st.composite
def networks(choose: st.DrawFn, *, max_depth: int = 4) -> refnn.Network:
    """Draw a refnn network whose loss suits its output. It shrinks to logistic regression."""
    loss = choose(losses())
    outputs = {
        "binary_cross_entropy": ["sigmoid"],
        "categorical_cross_entropy": ["softmax", "sigmoid"],
        "squared_error": ["identity", *refnn.ACTIVATIONS, "softmax"],
    }
    output = choose(st.sampled_from(outputs[loss]))
    hidden = choose(st.lists(activations(), max_size=max_depth - 1))
    leak, lambd = choose(st.sampled_from([0.01, 0.1])), choose(st.sampled_from([0.0, 0.7]))
    return refnn.Network((*hidden, output), loss, leak, lambd)


def subjects() -> st.SearchStrategy[Subject]:
    """Draw refnn as a Subject. The networks that the course singles out come up often."""
    classics = [
        refnn.Network(("sigmoid",)),
        refnn.Network(("sigmoid", "sigmoid", "sigmoid")),
        refnn.Network(("identity", "identity"), "squared_error"),
        refnn.Network(("relu", "softmax"), "binary_cross_entropy"),
    ]
    chosen = st.one_of(networks(), networks(max_depth=6), st.sampled_from(classics))
    random = st.sampled_from(["he", "xavier", "small_normal", "small_uniform"])
    return st.builds(reference, chosen, random)


@st.composite
def cases(choose: st.DrawFn, subject: Subject) -> Case:
    """Draw parameters and a batch, within what the subject accepts."""
    if subject.sizes is None:
        sizes = choose(layer_sizes())
    else:
        sizes = tuple(fixed or choose(st.integers(1, 6)) for fixed in subject.sizes)
    return draw(subject, sizes, subject.examples or choose(st.integers(1, 8)), choose(_SEEDS))


@st.composite
def broadcastable_shapes(choose: st.DrawFn, *, max_side: int = 5) -> tuple[Shape, Shape]:
    """Draw (m, n) and one of (m, n), (1, n), (m, 1), (n,), (1, 1) and (), in either order."""
    m, n = choose(st.integers(1, max_side)), choose(st.integers(1, max_side))
    other = choose(st.sampled_from([(), (1, 1), (n,), (1, n), (m, 1), (m, n)]))
    return (other, (m, n)) if choose(st.booleans()) else ((m, n), other)
