"""Hold claimed gradients against true ones, allowing one factor and, where it may be, a decay."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gradcheck.subject import Array, Params
from gradcheck.verdict import Verdict, worst

_VISIBLE = 1e-3  # an array passes only if an error of this relative size would have shown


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
    decay: dict[str, tuple[float, float]]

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
        found = {}
        for name, value in claimed.items():
            l2, l1 = self.decay.get(name, (0.0, 0.0))
            fits = np.shape(value) == params[name].shape
            penalty = l2 * params[name] + l1 * np.sign(params[name]) if fits else 0.0
            found[name] = (value - penalty) / self.factor
        return found


def fit(
    claimed: Params,
    truth: Params,
    params: Params,
    *,
    tolerance: float,
    floors: tuple[float, float],
    decay: bool,
    limits: Collection[float] = (),
) -> Fit:
    """Find the factor that makes the most arrays right. `floors` are those of claim and truth.

    An entry that equals one of `limits`, while its true value lies beyond, was clipped.
    """
    columns = {}
    for name, true in truth.items():
        claim = claimed.get(name)
        if claim is not None and np.shape(claim) == true.shape and np.isfinite(claim).all():
            known = np.isfinite(true)
            columns[name] = claim[known], true[known], params[name][known]

    def judged(factor: float, penalty: tuple[float, float]) -> Fit:
        verdicts, errors, decays = dict.fromkeys(truth, Verdict.FAIL), {}, {}
        floor = floors[0] + abs(factor) * floors[1]
        for name, (claim, true, value) in columns.items():
            size = abs(factor) * np.abs(true).max(initial=0)
            wanted = factor * true
            gaps = [_gap(claim, wanted, limits)]
            if any(penalty):
                gaps.append(
                    _gap(claim, wanted + penalty[0] * value + penalty[1] * np.sign(value), limits)
                )
            decays |= {name: penalty} if gaps[-1] < gaps[0] else {}
            errors[name] = min(gaps) / max(size, floor, 1e-300)
            if min(gaps) <= tolerance * size + floor:
                sharp = floor < _VISIBLE * size
                verdicts[name] = Verdict.PASS if sharp else Verdict.INCONCLUSIVE
            elif min(gaps) <= 3 * (tolerance * size + floor):
                verdicts[name] = Verdict.INCONCLUSIVE
        return Fit(factor, verdicts, errors, factors, decays)

    factors: dict[str, float] = {}
    guesses = [(1.0, (0.0, 0.0))]
    for name, (claim, true, value) in sorted(columns.items(), key=lambda item: -item[1][0].size):
        free = (
            np.abs(claim) < np.abs(claim).max(initial=0) * (1 - 1e-9)
            if claim.size > 3
            else claim == claim
        )
        claim, true, value = (
            each[free] if free.sum() > 1 else each for each in (claim, true, value)
        )
        if not true.any() or not (factor := float(claim @ true / (true @ true))):
            continue
        guesses.append((factor, (0.0, 0.0)))
        if (
            _gap(claim, factor * true, ())
            <= (tolerance * np.abs(true).max() + floors[1]) * abs(factor) + floors[0]
        ):
            factors[name] = factor
        elif decay and claim.size > 4:
            terms = np.stack([true, value, np.sign(value)], axis=1)
            factor, *penalty = np.linalg.lstsq(terms, claim)[0]
            l2, l1 = (p if p / factor > tolerance * np.abs(true).max() else 0.0 for p in penalty)
            guesses += [(float(factor), (l2, l1))] if factor else []
    best = None
    for found in (judged(*guess) for guess in guesses):
        if found.verdict is Verdict.PASS:
            return found
        if best is None or _merit(found, truth) > _merit(best, truth):
            best = found
    assert best is not None
    return best


def _gap(claim: Array, wanted: Array, limits: Collection[float]) -> float:
    gaps = np.abs(claim - wanted)
    top = np.abs(claim).max(initial=0)
    if any(abs(top - limit) <= 1e-9 * limit for limit in limits if limit):
        gaps = (
            np.abs(claim - np.clip(wanted, -top, top))
            if (np.abs(claim) < top * 0.99).any()
            else gaps
        )
    return float(gaps.max(initial=0))


def _merit(found: Fit, truth: Params) -> tuple[float, ...]:
    """Prefer many right arrays, not counting single numbers, which any factor can make right."""
    right = [name for name in truth if found.verdicts[name] is not Verdict.FAIL]
    telling = sum(truth[name].size > 1 for name in right)
    return (
        telling,
        len(right) * bool(telling or found.factor == 1),
        found.factor == 1,
        -np.median([*found.errors.values(), 9]),
    )
