"""The order of work: the claim's form, a glance, a survey, and nearby points if need be."""

import math
from dataclasses import replace

import numpy as np

from gradcheck.numeric import kinks
from gradcheck.numeric.glance import glance
from gradcheck.numeric.group import Group
from gradcheck.numeric.line import Line
from gradcheck.numeric.problem import Problem, Site
from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.survey import SHARP, ZERO, Judgement, survey
from gradcheck.numeric.vectors import EPS, norm
from gradcheck.verdict import Verdict

Results = dict[int, ArrayResult]

RADII = (1e-3, 3e-2, 0.3, 0.3)  # of nearby points; the wider ones leave room for a noisy `f`


def judge(problem: Problem, *, exhaustive: bool = False) -> Result:
    """Return the verdict on every array."""
    __tracebackhide__ = True
    with np.errstate(all="ignore"):
        site = problem.origin()
        results = _malformed(site)
        pending = [k for k in range(len(problem.paths)) if k not in results]
        obstacle = ""
        if not math.isfinite(site.value):
            obstacle = f"`f` is {site.value} at this point; try one where it is finite"
        elif not exhaustive:
            results |= glance(site, pending)
        if not obstacle and (pending := [k for k in pending if k not in results]):
            obstacle = _unrepeatable(site)
            if not obstacle:
                found = _examine(site, pending, exhaustive)
                # Dropout can repeat once by luck.
                obstacle = "" if all(a.verdict for a in found.values()) else _unrepeatable(site)
                results |= found
        if obstacle:
            results |= {k: _plain(problem, k, Verdict.INCONCLUSIVE, obstacle) for k in pending}
    return Result.of([results[k] for k in sorted(results)], problem.evaluations)


def _plain(problem: Problem, k: int, verdict: Verdict, note: str) -> ArrayResult:
    return ArrayResult(problem.paths[k], problem.shapes[k], verdict, note=note)


def _malformed(site: Site) -> Results:
    """Judge the arrays that need no probe: those empty, misshapen or not finite."""
    problem, results = site.problem, {}
    finite = math.isfinite(site.claim.dot(site.claim))
    for k, span in enumerate(problem.spans):
        if k in site.misfits:
            failed = _plain(problem, k, Verdict.FAIL, site.misfits[k])
            results[k] = replace(failed, mismatches=(Mismatch(failed.path, None),))
        elif span.start == span.stop:
            results[k] = _plain(problem, k, Verdict.PASS, "it is empty")
        elif not finite and math.isfinite(site.value) and not np.isfinite(site.claim[span]).all():
            results[k] = _not_finite(site, k)
    return results


def _not_finite(site: Site, k: int) -> ArrayResult:
    """NaN is never a gradient. Infinity may be one, unless a finite slope can be measured."""
    group = Group.whole(site, k)
    i = int(np.argmax(2 * np.isnan(group.claim) + np.isinf(group.claim)))
    claimed = float(group.claim[i])
    group.claim[:] = 0
    site.misfits[k] = f"the gradient holds {claimed}"
    line = Line(group.part(slice(i, i + 1)), np.ones(1))
    line.measure(0.0)
    best = line.best
    if math.isinf(claimed) and not (best.bar <= 1e-3 * abs(best.slope) or best.bar < 1e-9):
        note = f"{site.misfits[k]}, and `f` has no finite slope there; try another point"
        return _plain(site.problem, k, Verdict.INCONCLUSIVE, note)
    failed = _plain(site.problem, k, Verdict.FAIL, site.misfits[k])
    mismatch = Mismatch(failed.path, group.index(i), claimed, best.slope, best.bar)
    return replace(failed, mismatches=(mismatch,))


def _unrepeatable(site: Site) -> str:
    """Say which function gives another answer at the same point, beyond reordered sums."""
    again = site.neighbour(site.x)
    advice = "fix its random seed or dropout mask, and reset any state that it keeps"
    if again is None:
        return f"`f` and `grad` do not repeat: a second call at the same point failed; {advice}"
    eps = 2.0**-23 if site.claim_eps > EPS else EPS
    if abs(again.value - site.value) > 16 * eps * (abs(site.value) + site.leverage):
        return f"`f` does not repeat: it gave {site.value!r}, then {again.value!r}; {advice}"
    if norm(np.subtract(again.claim, site.claim, out=again.claim)) > 1e3 * eps * norm(site.claim):
        return f"`grad` does not repeat: it gave two answers at the same point; {advice}"
    return ""


def _examine(site: Site, arrays: list[int], exhaustive: bool) -> Results:
    if kinks.on_kink(site):
        results = _from_nearby(site, arrays, exhaustive, kink=True)
        for k in arrays:
            if k not in results:
                here = survey(site, k).result
                note = "the point is on a kink, and `f` cannot be measured near it; try another"
                unsure = _plain(site.problem, k, Verdict.INCONCLUSIVE, note)
                results[k] = here if here.verdict else unsure
        return results
    found = _survey_all(site, arrays, exhaustive)
    results = {k: judgement.result for k, judgement in found.items()}
    cramped = [k for k in arrays if found[k].cramped]
    for k, near in _from_nearby(site, cramped, exhaustive, kink=False).items():
        if near.verdict is Verdict.FAIL or not results[k].verdict:
            results[k] = near
    return results


def _survey_all(site: Site, arrays: list[int], exhaustive: bool) -> dict[int, Judgement]:
    """Survey each array; again if a later one showed how precise `f` is, and that matters."""
    problem, found, known = site.problem, {}, {}
    for k in arrays:
        found[k] = survey(site, k, exhaustive=exhaustive)
        known[k] = problem.noise, problem.swing
    for k, (noise, swing) in known.items():
        shaky = not (found[k].result.verdict and site.claim[problem.spans[k]].any())
        if shaky and (problem.noise > 10 * noise or problem.swing > swing == 0):
            found[k] = survey(site, k, exhaustive=exhaustive)
    return found


def _from_nearby(site: Site, arrays: list[int], exhaustive: bool, *, kink: bool) -> Results:
    """Judge `arrays` by points on either side of the site. Leave out those still unknown."""
    results: Results = {}
    pending, inward = arrays, None
    for radius in RADII:
        if not pending:
            break
        move = kinks.offset(site, radius, wide=radius > RADII[0])
        inward = inward if any(result.verdict for result in results.values()) else move
        sides: list[Results] = []
        for sign in (1, -1):
            near = site.neighbour(site.x + sign * move)
            # A `grad` that ignores its argument says nothing about other points.
            if near and (kink or not np.array_equal(near.claim, site.claim)):
                side = {} if exhaustive else glance(near, pending)
                rest = _survey_all(near, [k for k in pending if k not in side], exhaustive)
                side |= {k: judgement.result for k, judgement in rest.items()}
                sides.append({k: _rebased(side[k], k, near, site) for k in side})
                failed = {k: side[k] for k in pending if side[k].verdict is Verdict.FAIL}
                results |= failed
                pending = [k for k in pending if k not in failed]
        for k in pending:
            passes = [side[k] for side in (results, *sides) if k in side and side[k].verdict]
            if passes:
                results[k] = min(passes, key=lambda result: result.sharpness or 0)
        pending = [k for k in pending if k not in results or _blunt(results[k], radius)]
    passed = [k for k, result in results.items() if result.verdict]
    odd = set()
    if passed and inward is not None:
        odd = kinks.misfits(site, 1e-7 * inward if kink else inward, passed)
    place = "on a kink" if kink else "on or near a kink or an edge"
    for k, result in results.items():
        if k in odd:
            note = (
                f"the point is {place}, where the gradient does not fit the right ones nearby; "
                "check what `grad` does exactly there, or try another point"
            )
            results[k] = _plain(site.problem, k, Verdict.INCONCLUSIVE, note)
        else:
            notes = [result.note, f"measured nearby, as the point is {place}"]
            results[k] = replace(result, note="; ".join(filter(None, notes)))
    return results


def _rebased(result: ArrayResult, k: int, near: Site, site: Site) -> ArrayResult:
    """State a nearby pass relative to the gradient at the site, which may be much smaller."""
    if (
        not result.verdict
        or result.note == ZERO
        or result.error is None
        or result.sharpness is None
    ):
        return result
    here, there = (norm(s.claim[site.problem.spans[k]]) for s in (site, near))
    zero = here <= 1e-12 * there
    ratio = there if zero else there / here
    error, sharpness = result.error * ratio, result.sharpness * ratio
    return replace(result, error=error, sharpness=sharpness, note=ZERO if zero else "")


def _blunt(result: ArrayResult, radius: float) -> bool:
    return radius < RADII[-1] and (result.sharpness or 0) > 100 * SHARP
