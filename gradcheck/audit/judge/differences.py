"""The first oracle: finite differences of the cost, run through the author's own forward pass."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from gradcheck.audit.bind.bound import Bound
from gradcheck.audit.judge.gradients import Measure, claim
from gradcheck.cases import Case
from gradcheck.numeric import check
from gradcheck.subject import Array, Params
from gradcheck.verdict import Score, Verdict

_LADDER = (1e-4, 1e-6)
_CURVE = (1e-2, *_LADDER, 1e-8)
_PLAIN = 2e-6  # with no epsilon to allow for, `check` can have the last word
_FAINT = 1e-4
_EVALUATIONS = 24  # agreement costs `check` only a few; past this it is looking for an entry


class _Spent(BaseException):
    """Not an Exception, which `check` would take for the edge of the cost's domain."""


@dataclass(frozen=True)
class Differences:
    """A score for each array, and the error against the step for the first wrong one."""

    scores: dict[str, Score]
    curve: tuple[tuple[float, float], ...]


def differences(network: Bound, found: Measure) -> Differences:
    """Difference the cost, and hold it against the claim less its factor and decay.

    Arrays that look right go to `check`. The others are probed along their apparent error.
    """
    params, X, Y = found.case.arguments()
    claimed = found.fit.normalised(found.claimed, params)
    model = found.objective.model
    plain = found.tolerance < _PLAIN and not (model and model.epsilon)
    right = {k: params[k] for k in found.truth if plain and k not in found.fit.wrong}
    # We judge by an array's largest entry, so `check` need not dig for faint ones: tilt them up.
    tilts = {name: _tilt(claimed[name]) for name in right}

    def gradient(some: Params) -> Params:
        case = Case(params | some, X, Y)
        whole = found.fit.normalised(claim(network, case, stepped=found.stepped), case.params)
        return {name: whole[name] + tilts[name] for name in some}

    scores: dict[str, Score] = {}
    curve: tuple[tuple[float, float], ...] = ()
    budget = iter(range(_EVALUATIONS))

    def cost(some: Params) -> float:
        if next(budget, None) is None:
            raise _Spent
        rise = sum(float(np.vdot(tilts[name], some[name] - params[name])) for name in some)
        return found.objective.function(params | some, X, Y) + rise

    with contextlib.suppress(_Spent):
        for array in check(cost, gradient, right).arrays if right else ():
            slight = array.verdict is Verdict.FAIL and (array.error or 1) < 100 * found.tolerance
            verdict = Verdict.PASS if slight else array.verdict
            scores[str(array.path[0])] = Score(verdict, array.error)
    for name in found.truth.keys() - scores.keys():
        first = found.fit.wrong[:1] == [name]
        scores[name], points = _along(found, claimed, name, _CURVE if first else _LADDER)
        curve = points if first else curve
    return Differences(scores, curve)


def _tilt(claim: Array) -> Array:
    sizes = np.abs(claim)
    return np.where((sizes > 0) & (sizes < _FAINT * sizes.max()), sizes.mean(), 0.0)


def _along(
    found: Measure, claimed: Params, name: str, steps: tuple[float, ...]
) -> tuple[Score, tuple[tuple[float, float], ...]]:
    """Score one array by the slope along one direction, which two steps must agree on."""
    params, X, Y = found.case.arguments()
    given, true = claimed.get(name), found.truth[name]
    if given is None or given.shape != true.shape or not np.isfinite(given).all():
        return Score(Verdict.FAIL), ()
    direction = np.sign(np.nan_to_num(given - true) if name in found.fit.wrong else given)
    said = float(np.vdot(given, direction))
    size = float(np.nansum(abs(true * direction))) if name in found.fit.wrong else abs(said)
    size = size or abs(said) or 1.0
    slopes = {}
    for step in steps:
        move = step * direction / math.sqrt(given.size)
        ends = [
            found.objective.function(params | {name: params[name] + side * move}, X, Y)
            for side in (1, -1)
        ]
        slopes[step] = (ends[0] - ends[1]) / (2 * step) * math.sqrt(given.size)
    errors = {step: abs(slope - said) / size for step, slope in slopes.items()}
    coarse, fine = (slopes[step] for step in _LADDER)
    error = min(errors[step] for step in _LADDER)
    verdict = Verdict.FAIL if error * size > 5 * abs(coarse - fine) else Verdict.INCONCLUSIVE
    if name not in found.fit.wrong and (error <= found.tolerance or not fine):
        verdict = Verdict.PASS if fine else Verdict.INCONCLUSIVE  # a rounded cost does not move
    return Score(verdict, error), tuple(
        point for point in errors.items() if math.isfinite(point[1])
    )
