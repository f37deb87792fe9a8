"""Seeded parameters and batches on which to try a Subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.subject import Array, Labels, Params, Sizes, Subject


@dataclass(frozen=True, eq=False)
class Case:
    """Parameters and a batch. `draw` also records the layer sizes and the seed that it used."""

    params: Params
    X: Array
    Y: Array
    sizes: Sizes = ()
    seed: int = 0

    @property
    def m(self) -> int:
        """The number of examples."""
        return int(self.X.shape[1])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis and IPython show this in place of what may be a million entries."""
        printer.text(f"Case(sizes={self.sizes}, m={self.m}, seed={self.seed})")

    def arguments(self) -> tuple[Params, Array, Array]:
        """Return copies of (params, X, Y), which the code under test is free to overwrite."""
        return copied(self.params), self.X.copy(), self.Y.copy()


def copied(params: Mapping[str, Array]) -> Params:
    """Return float64 copies of the parameters."""
    return {name: np.array(value, dtype=float) for name, value in params.items()}


def accepted(subject: Subject, sizes: Sizes) -> Sizes:
    """Return the layer sizes nearest to `sizes` that the subject accepts."""
    if subject.labels == "one-hot":
        sizes = (*sizes[:-1], max(sizes[-1], 2))
    if subject.sizes is not None:
        hidden = sizes[1:-1] or sizes[:1]
        middle = (hidden[l % len(hidden)] for l in range(len(subject.sizes) - 2))
        wanted = (sizes[0], *middle, sizes[-1])
        sizes = tuple(fixed or free for fixed, free in zip(subject.sizes, wanted, strict=True))
    return (*sizes[:-1], subject.outputs or sizes[-1])


def draw(subject: Subject, sizes: Sizes, m: int, seed: int = 0) -> Case:
    """Draw a case that hides nothing: no bias is near zero, and every Z is of order 1.

    Whatever the subject fixes (depth, widths, m) overrides `sizes` and `m`.
    """
    sizes, m = accepted(subject, sizes), subject.examples or m
    rng = np.random.default_rng(seed)
    fan_in = {f"W{l}": n for l, n in enumerate(sizes[:-1], start=1)}
    params = {}
    for name, shape in subject.shapes(sizes).items():
        if name in fan_in or (len(shape) > 1 and min(shape) > 1):
            params[name] = _away_from_zero(rng, shape, 1.5 / np.sqrt(fan_in.get(name, max(shape))))
        else:
            params[name] = _away_from_zero(rng, shape, 0.5)
    X = _away_from_zero(rng, (sizes[0], m), 1.5)
    return Case(params, X, draw_labels(subject.labels, sizes[-1], m, rng), sizes, seed)


def draw_labels(labels: Labels, n_y: int, m: int, rng: np.random.Generator) -> Array:
    """Draw Y (n_y, m). Classes are dealt evenly, so that a batch of two already holds two."""
    if labels == "real":
        return rng.normal(size=(n_y, m))
    if labels == "one-hot":
        classes = rng.permutation(n_y)[rng.permutation(m) % n_y]
        return np.where(np.arange(n_y)[:, None] == classes, 1.0, 0.0)
    alternating = np.arange(m) + rng.integers(2, size=(n_y, 1))
    return rng.permuted(alternating % 2.0, axis=1)


def _away_from_zero(rng: np.random.Generator, shape: tuple[int, ...], largest: float) -> Array:
    """Draw entries of either sign, between a fifth of `largest` and `largest` in size."""
    U = rng.uniform(-0.8, 0.8, shape)
    return np.asarray(largest * (U + np.copysign(0.2, U)))
