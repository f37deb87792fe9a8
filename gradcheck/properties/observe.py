"""Call a Subject on copies. What it lacks, rejects or overflows on makes a law not applicable."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.cases import Case, copied, draw, draw_labels
from gradcheck.compare import claimed_gradients
from gradcheck.properties.law import NotApplicable, need
from gradcheck.subject import Array, Params, Sizes, Subject


def attempt(what: str, function: Callable[..., Any] | None, *arguments: Any) -> Any:
    """Return the result of the subject's own code."""
    if function is None:
        msg = f"there is no {what}"
        raise NotApplicable(msg)
    try:
        return function(*arguments)
    except Exception as error:
        msg = f"the {what} raised {error!r}"
        raise NotApplicable(msg) from error


def numbers(what: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Return a finite float array of `shape`, give or take axes of length 1."""
    array: Array = attempt(what, np.array, value, float)
    fits = array.squeeze().shape == tuple(n for n in shape if n != 1)
    need(fits, f"the {what} has shape {array.shape}, not {shape}")
    need(np.isfinite(array).all(), f"the {what} is not finite")
    return array.reshape(shape)


def output(subject: Subject, case: Case) -> Array:
    """Return AL, (n_y, m)."""
    AL = attempt("forward pass", subject.forward, copied(case.params), case.X.copy())
    return numbers("output", AL, case.Y.shape)


def cost(subject: Subject, case: Case) -> float:
    """Return J."""
    return float(numbers("cost", attempt("cost", subject.cost, *case.arguments()), ()))


def gradients(subject: Subject, case: Case) -> Params:
    """Return the gradients under their parameters' names: W1, b1, ..."""
    need(subject.gradients, "there are no gradients")
    given = attempt("backward pass", claimed_gradients, subject, case)
    return _like(case.params, "gradient of", {key[1:]: value for key, value in given.items()})


def stepped(subject: Subject, case: Case) -> Params:
    """Return the parameters after one update."""
    return _like(case.params, "updated", attempt("update", subject.step, *case.arguments()))


def _like(params: Params, what: str, given: Params) -> Params:
    need(params.keys() <= given.keys(), f"the {what} some parameter is missing")
    return {k: numbers(f"{what} {k}", given[k], np.shape(v)) for k, v in params.items()}


def apply(what: str, function: Callable[[Array], Array], Z: Array) -> Array:
    """Return an activation or a slope at Z. A constant slope may be one number."""
    value = attempt(what, function, Z.copy())
    return numbers(what, np.full(Z.shape, value) if np.ndim(value) == 0 else value, Z.shape)


def coarseness(*costs: float) -> float:
    """Return how far the sum of these costs may be off, if their author rounded them."""
    steps = (10.0**-d for d in range(2, 9) if all(abs(J - round(J, d)) < 1e-13 for J in costs))
    return len(costs) * (next(steps, 0.0) + 1e-6 * max(map(abs, costs)))


def examples(case: Case, columns: Any) -> Case:
    """Return the case with these examples, in this order."""
    return replace(case, X=case.X[:, columns], Y=case.Y[:, columns])


def changed(case: Case, **params: Array) -> Case:
    """Return the case with some parameters replaced."""
    return replace(case, params=case.params | params)


def moved(case: Case, direction: Params, distance: float) -> Case:
    """Return the case with its parameters moved along `direction`."""
    return changed(case, **{k: case.params[k] + distance * v for k, v in direction.items()})


def other_batch(subject: Subject, case: Case) -> Case:
    """Return the same parameters with other data. A penalty cancels between the two."""
    rng = np.random.default_rng([case.seed, 1])
    X = rng.uniform(-1.5, 1.5, case.X.shape)
    return replace(case, X=X, Y=draw_labels(subject.labels, len(case.Y), case.m, rng))


def data_gradients(subject: Subject, case: Case, other: Case) -> Params:
    """Return the difference between two batches' gradients, in which no penalty remains."""
    here, there = gradients(subject, case), gradients(subject, other)
    return {name: here[name] - there[name] for name in here}


def sizes_of(case: Case) -> Sizes:
    """Return the layer sizes."""
    layers = range(1, 1 + sum(name[0] == "W" for name in case.params))
    return case.sizes or (len(case.X), *(len(case.params[f"W{l}"]) for l in layers))


def widened(subject: Subject, case: Case, width: int = 8) -> Case:
    """Return a case like this one, but too large for its units to coincide or die by chance."""
    *inner, n_y = sizes_of(case)
    return draw(subject, (*(max(n, width) for n in inner), n_y), max(case.m, width), case.seed)
