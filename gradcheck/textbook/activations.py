"""Tell each layer's activation from the outputs of a forward pass.

With positive weights and inputs every Z is positive, so no unit is dead, and ReLU, leaky ReLU and
identity are one function. One such probe picks among the curves for each layer. One more, which
makes a single layer's Z negative, measures the slope of a straight layer below zero.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

import refnn
from gradcheck.cases import Case, copied
from gradcheck.subject import Array, Params
from gradcheck.textbook.model import STRAIGHT, Model, forward, in_columns

Forward = Callable[[Params, Array], Array]

_MIXED_LAYERS = 6  # hidden layers past this one are taken to repeat it: the search grows as 4^L
_TOLERANCE = 2e-6  # of the largest output: room for float32, and for an epsilon under a softmax


def match_activations(their_forward: Forward, case: Case) -> tuple[tuple[str, ...], float] | None:
    """Return the activations and leak that reproduce a forward pass, or None if none do."""
    depth = 0
    while f"W{depth + 1}" in case.params:
        depth += 1
    try:
        with np.errstate(all="ignore"):
            return _match(their_forward, case, depth) if depth else None
    except Exception:  # noqa: BLE001 - a probe is rejected, or the parameters are not like ours
        return None


def _match(their_forward: Forward, case: Case, depth: int) -> tuple[tuple[str, ...], float] | None:
    def theirs(params: Params, X: Array) -> Array:
        output = np.asarray(their_forward(copied(params), X.copy()), dtype=float)
        return output.reshape(case.Y.shape) if output.ndim < 2 else output

    params, X = _positive(case, depth)
    curves = _nearest_curves(in_columns(params, depth), X[:, :1], theirs(params, X)[:, :1])
    names, leak = list(curves), 0.01
    for l in (l for l, curve in enumerate(curves, start=1) if curve == "identity"):
        # Flipping the next weights too keeps every later Z positive.
        flipped = {k: -v if k in (f"W{l}", f"b{l}", f"W{l + 1}") else v for k, v in params.items()}
        leaky = Model((*curves[: l - 1], "leaky_relu", *curves[l:]))
        slope = _slope_below_zero(leaky, flipped, X, theirs(flipped, X))
        names[l - 1] = {0.0: "relu", 1.0: "identity"}.get(slope, "leaky_relu")
        leak = slope if names[l - 1] == "leaky_relu" else leak
    model = Model(tuple(names), leak=leak)
    for point in ((case.params, case.X), (case.params, -case.X), (params, X)):
        ours, output = _output(model, *point), theirs(*point)
        if output.shape != ours.shape or not _gap(ours, output) <= _TOLERANCE:
            return None
    return model.activations, leak


def _positive(case: Case, depth: int) -> tuple[Params, Array]:
    """Return positive parameters and inputs that keep every Z below the pole of tan."""
    params = dict(case.params)
    for l in range(1, depth + 1):
        n, n_prev = case.params[f"W{l}"].shape
        params[f"W{l}"] = np.outer(np.linspace(0.8, 0.2, n), np.full(n_prev, 1 / n_prev))
        if f"b{l}" in params:
            params[f"b{l}"] = np.full(np.shape(params[f"b{l}"]), 0.11 - 0.05 * l / depth)
    return params, np.tile(np.linspace(0.55, 0.15, case.m), (len(case.X), 1))


def _nearest_curves(columns: Params, x: Array, target: Array) -> tuple[str, ...]:
    """Run one example through every choice of curves at once, with a column for each choice."""
    depth = len(columns) // 2
    curves = ["identity", *(name for name in refnn.ACTIVATIONS if name not in STRAIGHT)]
    choices: list[tuple[str, ...]] = [()]
    A = x
    for l in range(1, depth + 1):
        Z = columns[f"W{l}"] @ A + columns[f"b{l}"]
        values = {name: refnn.ACTIVATIONS[name].function(Z) for name in curves}
        if l == depth:
            values["softmax"] = refnn.softmax(Z)
        if _MIXED_LAYERS < l < depth:
            A = np.choose([curves.index(choice[-1]) for choice in choices], list(values.values()))
            choices = [(*choice, choice[-1]) for choice in choices]
        else:
            A = np.hstack(list(values.values()))
            choices = [(*choice, name) for name in values for choice in choices]
    return choices[int(np.nanargmin(np.abs(A - target).max(axis=0)))]


def _slope_below_zero(model: Model, params: Params, X: Array, target: Array) -> float:
    """Solve for the leak that gives `target`, by the secant method from 0 and 1."""
    leaks: list[float] = []
    misses: list[Array] = []
    leak = 0.0
    for _ in range(12):
        output = _output(replace(model, leak=leak), params, X)
        if _gap(output, target) < 1e-15:
            break
        leaks.append(leak)
        misses.append((output - target).ravel())
        if len(leaks) == 1:
            leak = 1.0
            continue
        change = misses[-1] - misses[-2]
        if not change.any():
            break
        leak -= (leaks[-1] - leaks[-2]) * float(misses[-1] @ change / (change @ change))
    # A slope that someone typed is a round number; the rest is their rounding error.
    return round(leak, 3) + 0.0 if abs(leak - round(leak, 3)) < 2e-5 else float(f"{leak:.10g}")


def _output(model: Model, params: Params, X: Array) -> Array:
    return forward(model, params, X)[f"A{len(model.activations)}"]


def _gap(ours: Array, theirs: Array) -> float:
    return float(np.abs(ours - theirs).max() / max(np.abs(ours).max(), 1e-300))
