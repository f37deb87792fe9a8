"""An update moves each parameter against its own gradient.

Momentum, clipping, decay and adaptive rates are all right, so a violation rests on exact evidence.
Between two batches, decay cancels, and a plain step changes by -rate times the change in gradient.
"""

from dataclasses import dataclass

import numpy as np

from gradcheck.cases import Case
from gradcheck.properties.law import claim, law, need
from gradcheck.properties.observe import (
    examples,
    gradients,
    moved,
    other_batch,
    output,
    sizes_of,
    stepped,
)
from gradcheck.subject import Array, Subject


@dataclass(frozen=True)
class _Move:
    """One parameter's gradient and step on one batch, and how each changes on a second."""

    gradient: Array
    step: Array
    gradient_change: Array
    step_change: Array

    @property
    def entries(self) -> int:
        """The number of entries that carry evidence."""
        change = np.abs(self.gradient_change)
        return int(np.sum(change > 0.01 * change.max()))

    @property
    def rate(self) -> float | None:
        """The rate that explains the change in step exactly, if one does."""
        dg, ds = self.gradient_change, self.step_change
        rate = -float(np.vdot(ds, dg) / np.vdot(dg, dg))
        return rate if rate and np.abs(ds + rate * dg).max() < 1e-5 * np.abs(ds).max() else None

    @property
    def descends(self) -> bool:
        """Whether the step is against the gradient, in the sense of any optimiser."""
        dg, ds = self.gradient_change, self.step_change
        aligned = -np.vdot(ds, dg) > 0.7 * np.linalg.norm(ds) * np.linalg.norm(dg)
        monotone = ds.any() and (ds * dg <= 0).all()
        return bool(aligned or monotone or (self.step * self.gradient <= 0).all())


def _points_uphill(subject: Subject, case: Case) -> bool:
    """Whether the gradients point away from the labels. Some authors hand out y - a, and add it."""
    one = examples(case, [0] * case.m)
    grads, L = gradients(subject, one), len(sizes_of(case)) - 1
    last = next(({k: grads[k]} for k in (f"b{L}", f"W{L}") if k in grads), grads)
    up, down = (np.sum((output(subject, moved(one, last, t)) - one.Y) ** 2) for t in (1e-3, -1e-3))
    return bool(up > down)


@law("behaviour", "update", audited=True)
def update_moves_against_each_gradient(subject: Subject, case: Case) -> None:
    """The update moves every parameter from its own value, against its own gradient."""
    other = other_batch(subject, case)
    after, after_other = stepped(subject, case), stepped(subject, other)
    grads, grads_other = gradients(subject, case), gradients(subject, other)
    for call, first in ((stepped, after), (gradients, grads)):
        again = call(subject, case)
        need(all(np.array_equal(again[k], first[k]) for k in first), "its steps do not repeat")
    moves = {
        k: _Move(grads[k], after[k] - value, grads[k] - grads_other[k], after[k] - after_other[k])
        for k, value in case.params.items()
        if min(np.abs(grads[k]).max(), np.abs(grads[k] - grads_other[k]).max()) > 1e-4
    }
    need(moves, "the gradients are nearly zero")
    plain = any(move.entries > 1 and (move.rate or 0) > 0 for move in moves.values())
    for name, move in moves.items():
        claim(move.step.any() or move.step_change.any(), f"the update leaves {name} unchanged")
        exactly = (move.rate or 0) < 0 and (plain or move.entries > 1)
        everywhere = np.count_nonzero(move.step) >= 12 and (move.step * move.gradient >= 0).all()
        if exactly or (everywhere and not move.rate and not move.descends):
            need(plain or _points_uphill(subject, case), "it ascends, on the negative of a loss")
            claim(False, f"the update moves {name} along d{name}, and so climbs the cost")
        if plain and move.rate is None and np.abs(move.step).max() > 1e-5:
            claim(move.descends, f"the update of {name} does not follow d{name}")
        if move.rate and move.entries > 1:
            _claim_own_start(case, name, after[name] + move.rate * move.gradient)


def _claim_own_start(case: Case, name: str, start: Array) -> None:
    """Claim that `start`, the value from which the step was taken, is not some other array's."""
    if np.allclose(start, case.params[name], rtol=1e-4, atol=1e-6):
        return
    claim(np.abs(start).max() > 1e-6, f"the update replaces {name} by its step")
    for other, value in case.params.items():
        swapped = value.shape == start.shape and np.allclose(start, value, rtol=1e-4, atol=1e-6)
        claim(not swapped, f"the update of {name} starts from {other}")
