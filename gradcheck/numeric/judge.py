"""The order of work: the claim's form, a glance, a survey, and nearby points if need be."""

import math
from dataclasses import replace

import numpy as np

from gradcheck.numeric import kinks
from gradcheck.numeric.glance import glance
from gradcheck.numeric.group import Group
from gradcheck.numeric.line import Line
from gradcheck.numeric.nearby import Results, from_nearby
from gradcheck.numeric.problem import Problem, Site
from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.survey import survey, survey_all
from gradcheck.numeric.vectors import EPS, norm
from gradcheck.verdict import Verdict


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
            results |= {k: problem.result(k, Verdict.INCONCLUSIVE, obstacle) for k in pending}
    return Result.of([results[k] for k in sorted(results)], problem.evaluations)


def _malformed(site: Site) -> Results:
    """Judge the arrays that need no probe: those empty, misshapen or not finite."""
    problem, results = site.problem, {}
    finite = math.isfinite(site.claim.dot(site.claim))
    for k, span in enumerate(problem.spans):
        if k in site.misfits:
            failed = problem.result(k, Verdict.FAIL, site.misfits[k])
            results[k] = replace(failed, mismatches=(Mismatch(failed.path, None),))
        elif span.start == span.stop:
            results[k] = problem.result(k, Verdict.PASS, "it is empty")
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
        return site.problem.result(k, Verdict.INCONCLUSIVE, note)
    failed = site.problem.result(k, Verdict.FAIL, site.misfits[k])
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
        results = from_nearby(site, arrays, exhaustive=exhaustive, kink=True)
        for k in arrays:
            if k not in results:
                here = survey(site, k).result
                note = "the point is on a kink, and `f` cannot be measured near it; try another"
                unsure = site.problem.result(k, Verdict.INCONCLUSIVE, note)
                results[k] = here if here.verdict else unsure
        return results
    found = survey_all(site, arrays, exhaustive=exhaustive)
    results = {k: judgement.result for k, judgement in found.items()}
    cramped = [k for k in arrays if found[k].cramped]
    for k, near in from_nearby(site, cramped, exhaustive=exhaustive, kink=False).items():
        if near.verdict is Verdict.FAIL or not results[k].verdict:
            results[k] = near
    return results
