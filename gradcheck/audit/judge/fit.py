"""Hold claimed gradients against true ones, allowing one factor and, where it may be, a decay."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradcheck.subject import Array, Params
from gradcheck.verdict import Verdict, worst

_VISIBLE = 1e-3  # an array passes only if an error of this relative size would have shown


class Decay(NamedTuple):
    """An L2 and an L1 pull on a parameter. It may spare the column of an input that is always 1."""

    l2: float = 0.0
    l1: float = 0.0
    spares_first: bool = False

    def of(self, W: Array) -> Array:
        """Return what it adds to the gradient."""
        pull: Array = self.l2 * W + self.l1 * np.sign(W)
        if self.spares_first:
            pull[..., 0] = 0
        return pull


@dataclass(frozen=True, eq=False)
class Fit:
    """claimed = factor * truth + decay, as nearly as can be.

    `errors` are relative to each array's largest true entry. `factors` gives the factor of each
    array that is an exact multiple by itself. `decay` holds what was put down to a penalty.
    """

    factor: float
    verdicts: dict[str, Verdict]
    errors: dict[str, float]
    factors: dict[str, float]
    decay: dict[str, Decay]

    @property
    def verdict(self) -> Verdict:
        """The verdict on all arrays."""
        return worst(self.verdicts.values())

    @property
    def wrong(self) -> list[str]:
        """The names of the wrong arrays."""
        return [name for name, verdict in self.verdicts.items() if verdict is Verdict.FAIL]

    def normalised(self, claimed: Params, params: Params) -> Params:
        """Return what the claim says the true gradient is."""
        return {
            name: (value - (self.decay[name].of(params[name]) if name in self.decay else 0))
            / self.factor
            for name, value in claimed.items()
        }


@dataclass(frozen=True, eq=False)
class Allowance:
    """What may stand between a claim and the truth.

    `floors` are the absolute errors of the claim and of the truth. A claim whose largest entry is
    one of `limits` may have been clipped there.
    """

    tolerance: float
    floors: tuple[float, float]
    decay: bool
    limits: Collection[float] = ()

    def floor(self, factor: float) -> float:
        """Return the error of a difference between the claim and a multiple of the truth."""
        return self.floors[0] + abs(factor) * self.floors[1]


def fit(claimed: Params, truth: Params, params: Params, allowed: Allowance) -> Fit:
    """Find the factor that makes the most arrays right. True entries that are NaN do not count."""
    usable = {
        name: claimed[name]
        for name in sorted(truth, key=lambda name: -truth[name].size)
        if name in claimed
        and np.shape(claimed[name]) == truth[name].shape
        and np.isfinite(claimed[name]).all()
    }
    factors: dict[str, float] = {}
    guesses = [(1.0, Decay())]
    for name, claim in usable.items():
        for factor, decay, exact in _guesses(claim, truth[name], params[name], allowed):
            guesses.append((factor, decay))
            factors |= {name: factor} if exact else {}
    fits = []
    for factor, decay in guesses:
        verdicts, errors = dict.fromkeys(truth, Verdict.FAIL), {}
        decays: dict[str, Decay] = {}
        floor = allowed.floor(factor)
        for name, claim in usable.items():
            wanted = factor * truth[name]
            ways = (Decay(), decay, decay._replace(spares_first=True)) if any(decay) else ()
            gaps = {way: _gap(claim, wanted + way.of(params[name]), allowed.limits) for way in ways}
            gap, way = (
                min((gap, way) for way, gap in gaps.items())
                if gaps
                else (_gap(claim, wanted, allowed.limits), decay)
            )
            size = _largest(wanted)
            decays |= {name: way} if any(way) else {}
            errors[name] = gap / max(size, floor, 1e-300)
            if gap <= 3 * (slack := allowed.tolerance * size + floor):
                sharp = gap <= slack and floor < _VISIBLE * size
                verdicts[name] = Verdict.PASS if sharp else Verdict.INCONCLUSIVE
        fits.append(Fit(factor, verdicts, errors, factors, decays))
        if fits[-1].verdict is Verdict.PASS:
            return fits[-1]
    return max(fits, key=lambda found: _merit(found, truth))


def _guesses(
    claim: Array, true: Array, W: Array, allowed: Allowance
) -> Iterator[tuple[float, Decay, bool]]:
    """Yield a factor and decay that may explain one array, and whether the factor alone does."""
    known = np.isfinite(true)
    # The largest entries may have been clipped.
    free = known & (np.abs(claim) < np.abs(claim).max() * (1 - 1e-9))
    free = free if claim.size > 3 and free.sum() > 1 else known
    ours, theirs = true[free], claim[free]
    if not ours.any() or not (factor := float(theirs @ ours / (ours @ ours))):
        return
    slack = allowed.tolerance * _largest(factor * ours) + allowed.floor(factor)
    yield factor, Decay(), (exact := _largest(theirs - factor * ours) <= slack)
    if allowed.decay and not exact:
        free[..., 0] &= free.ndim < 2 or free.shape[-1] < 3
        if free.sum() > 3:
            terms = np.stack([true[free], W[free], np.sign(W[free])], axis=1)
            factor, *pulls = map(float, np.linalg.lstsq(terms, claim[free])[0])
            l2, l1 = (pull if pull * np.sign(factor) > slack else 0.0 for pull in pulls)
            yield factor or 1.0, Decay(l2, l1), False


def _largest(array: Array) -> float:
    return float(np.fmax.reduce(np.abs(array), axis=None, initial=0))


def _gap(claim: Array, wanted: Array, limits: Collection[float]) -> float:
    top = _largest(claim)
    clipped = any(abs(top - limit) <= 1e-9 * limit for limit in limits if limit)
    if clipped and (np.abs(claim) < 0.99 * top).any():
        wanted = np.clip(wanted, -top, top)
    return _largest(claim - wanted)


def _merit(found: Fit, truth: Params) -> tuple[float, ...]:
    """Prefer many right arrays, not counting single numbers, which any factor can make right."""
    right = [name for name in truth if found.verdicts[name] is not Verdict.FAIL]
    telling, plain = sum(truth[name].size > 1 for name in right), found.factor == 1
    return (
        telling,
        len(right) * bool(telling or plain),
        plain,
        -sum(min(e, 9) for e in found.errors.values()),
    )
