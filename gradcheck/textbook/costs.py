"""Tell the loss, scale and penalty from the values of a cost.

A textbook cost is linear in its scale and its two L2 coefficients, and to first order in an
epsilon inside either logarithm. So a few values of it give a small least-squares problem for each
loss, and only the right loss leaves no residual.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np

import refnn
from gradcheck.cases import Case, copied
from gradcheck.subject import Array, Masks, Params, Subject
from gradcheck.textbook.activations import match_activations
from gradcheck.textbook.model import Model, forward
from refnn.losses import total_loss

Cost = Callable[[Params, Array, Array], Any]

# Factors on (W, b, X). They vary apart, and none is above 1, which keeps outputs clear of a clip.
_PROBES = (
    (1.0, 1.0, 1.0),
    (-0.9, 0.3, 0.8),
    (0.5, -1.0, -1.0),
    (-0.3, -0.6, 0.9),
    (0.8, 0.1, -0.5),
    (0.1, 0.8, 0.3),
    (-0.7, -0.9, -0.7),
    (0.95, -0.4, 0.6),
)
_LOSS, _WEIGHTS, _BIASES, _GUARD_YES, _GUARD_NO = range(5)
_TERMS = (  # simplest explanation first
    [_LOSS],
    [_LOSS, _WEIGHTS],
    [_LOSS, _WEIGHTS, _BIASES],
    [_LOSS, _GUARD_YES, _GUARD_NO],
    [_LOSS, _WEIGHTS, _GUARD_YES, _GUARD_NO],
    [_LOSS, _WEIGHTS, _BIASES, _GUARD_YES, _GUARD_NO],
)
# Further probes, and what to fit then. Two spare values that agree to 14 digits are no chance.
_ROUNDS = ((3, _TERMS[:1]), (2, _TERMS[1:3]), (3, _TERMS))
_LARGEST_EPSILON = 2e-3


def identify(subject: Subject, case: Case) -> Model | None:
    """Return the model with the subject's forward pass and cost, or None if there is none.

    The subject's gradients are never consulted, so a fault in them cannot be explained away.
    """
    layers = match_activations(subject.forward, case)
    if layers is None or subject.cost is None:
        return None
    return fit_cost(subject.cost, case, *layers)


def fit_cost(
    their_cost: Cost,
    case: Case,
    activations: tuple[str, ...],
    leak: float = 0.01,
    masks: Masks | None = None,
) -> Model | None:
    """Return the model with these activations whose J is `their_cost`, or None if there is none.

    The cost may be rounded, float32, clipped, or have an epsilon in its logarithms. A cost with the
    wrong sign fits with a negative scale.
    """
    probes, model = _probes(case), Model(activations, leak=leak)
    tried: list[tuple[Params, Array]] = []
    J = np.empty(0)
    with np.errstate(all="ignore"):
        for count, explanations in _ROUNDS:
            more = list(islice(probes, count))
            try:
                costs = [their_cost(copied(params), X.copy(), case.Y.copy()) for params, X in more]
                J = np.append(J, [np.asarray(value, dtype=float).item() for value in costs])
                tables = _tables(model, tried := tried + more, case.Y, masks)
            except Exception:  # noqa: BLE001 - a probe is rejected, or the cost is not one number
                return None
            if not np.isfinite(J).all() or np.ptp(J) == 0:
                return None
            model = replace(model, coarseness=_coarseness(J))
            exact = not model.coarseness or len(J) == len(_PROBES)
            for terms in explanations if exact else ():
                fits = (_fit(replace(model, loss=k), T, terms, J) for k, T in tables.items())
                if found := [fit for fit in fits if fit is not None]:
                    # On two softmax units the cross-entropies differ only by a factor of 2.
                    return min(found, key=lambda fit: fit.scale not in (1, case.m))
    return None


def _probes(case: Case) -> Iterator[tuple[Params, Array]]:
    """Columns shrink unevenly, so that a penalty on only some weights fits no coefficient."""
    rng = np.random.default_rng(0)
    for on_W, on_b, on_X in _PROBES:
        params = {}
        for name, value in case.params.items():
            uneven = rng.uniform(0.6, 1, np.shape(value)[-1:])
            params[name] = value * (uneven * (on_W if name[0] == "W" else on_b))
        yield params, on_X * case.X


def _tables(
    model: Model, probes: list[tuple[Params, Array]], Y: Array, masks: Masks | None
) -> dict[str, Array]:
    """Return, for each loss that is defined here, the five terms of J (columns) at each probe."""
    L, output, m = len(model.activations), model.activations[-1], Y.shape[1]
    caches = [forward(model, params, X, masks) for params, X in probes]
    Zs, As = (np.array([cache[f"{kind}{L}"] for cache in caches]) for kind in "ZA")
    table = np.zeros((len(probes), 5))
    for row, (params, _) in zip(table, probes, strict=True):
        for term, kind in ((_WEIGHTS, "W"), (_BIASES, "b")):
            arrays = (params.get(f"{kind}{l}", 0.0) for l in range(1, L + 1))
            row[term] = sum(np.vdot(array, array) for array in arrays) / 2
    tables = {}
    for loss in refnn.LOSSES:
        terms = table.copy()
        try:
            terms[:, _LOSS] = [total_loss(loss, output, *ZA, Y) for ZA in zip(Zs, As, strict=True)]
        except ValueError:  # cross-entropy of something that is no probability
            continue
        if loss != "squared_error":  # -log(a + epsilon) = -log(a) - epsilon / a + ...
            terms[:, _GUARD_YES] = -(Y / As).sum(axis=(1, 2))
        if loss == "binary_cross_entropy":
            terms[:, _GUARD_NO] = -((1 - Y) / (1 - As)).sum(axis=(1, 2))
        tables[loss] = np.nan_to_num(terms / m, posinf=0, neginf=0)
    return tables


def _coarseness(J: Array) -> float:
    """Return the error, beyond that of float64, that the digits of these values betray."""
    largest = float(np.abs(J).max())
    noise = largest * (5e-7 if np.array_equal(J, J.astype(np.float32)) else 0.0)
    for decimals in range(2, 11):
        if np.abs(J - J.round(decimals)).max() <= 4e-16 * largest:
            return max(noise, 10.0**-decimals)
    return noise


def _fit(model: Model, table: Array, terms: list[int], J: Array) -> Model | None:
    """Fit J with some terms, and return the model if nothing is left over but noise."""
    solved = np.zeros(5)
    solved[terms] = np.linalg.lstsq(table[:, terms], J)[0]
    scale = abs(solved[_LOSS])
    epsilon = float(np.abs(solved[_GUARD_YES:]).max() / scale)
    guards = np.abs(table[:, _GUARD_YES:]).sum(axis=1).max()
    noise = model.coarseness + 2e-14 * np.abs(J).max()
    noise += 10 * scale * (epsilon * guards) ** 2  # the second order, which the fit leaves out
    if not (np.abs(table @ solved - J).max() <= noise and epsilon <= _LARGEST_EPSILON):
        return None
    errors = np.zeros(5)
    errors[terms] = noise * np.abs(np.linalg.pinv(table[:, terms])).sum(axis=1)
    if not errors[_LOSS] < 0.05 * scale:
        return None
    scale, lambd, bias_lambd = map(_simplest, solved[:_GUARD_YES], errors)
    epsilon = float(f"{epsilon:.2g}")
    return replace(model, scale=scale, lambd=lambd, bias_lambd=bias_lambd, epsilon=epsilon)


def _simplest(value: float, error: float) -> float:
    """Return a simple fraction within `error` of `value`: people type 0.7, not 0.70000003."""
    for denominator in (1, 10, 100, 1000, 100_000):
        near = float(Fraction(value).limit_denominator(denominator))
        if abs(near - value) <= error:
            return near
    return float(value)
