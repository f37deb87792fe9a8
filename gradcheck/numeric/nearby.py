"""Judge arrays by points near the site, where a kink or an edge leaves no room at the site."""

from dataclasses import replace

import numpy as np

from gradcheck.numeric import kinks
from gradcheck.numeric.glance import glance
from gradcheck.numeric.problem import Site
from gradcheck.numeric.result import ArrayResult
from gradcheck.numeric.survey import SCATTER, SHARP, ZERO, survey_all
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import norm
from gradcheck.verdict import Verdict

Results = dict[int, ArrayResult]

RADII = (1e-3, 3e-2, 0.3, 0.3)  # the wider ones leave room for a noisy `f`
FADED = 1e-2  # a nearby gradient this much smaller than the site's lacks the terms that count


def from_nearby(site: Site, arrays: list[int], *, exhaustive: bool, kink: bool) -> Results:
    """Judge `arrays` by points on either side of the site. Leave out those still unknown."""
    results, inward = _widening(site, arrays, exhaustive, kink)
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
            results[k] = site.problem.result(k, Verdict.INCONCLUSIVE, note)
        else:
            notes = [result.note, f"measured nearby, as the point is {place}"]
            results[k] = replace(result, note="; ".join(filter(None, notes)))
    return results


def _widening(
    site: Site, pending: list[int], exhaustive: bool, kink: bool
) -> tuple[Results, Array | None]:
    """Move out until each array fails or passes sharply. Also return the first move to pass one."""
    results: Results = {}
    inward = None
    for radius in RADII:
        if not pending:
            break
        move = kinks.offset(site, radius, wide=radius > RADII[0])
        inward = inward if any(result.verdict for result in results.values()) else move
        for sign in (1, -1):
            near = site.neighbour(site.x + sign * move)
            # A `grad` that ignores its argument says nothing about other points.
            if not near or (not kink and np.array_equal(near.claim, site.claim)):
                continue
            for k, found in _at(near, pending, exhaustive).items():
                if found.verdict is Verdict.FAIL:
                    results[k] = found
                    pending = [other for other in pending if other != k]
                elif found.verdict and (rebased := _rebased(found, k, near, site)):
                    results[k] = min(results.get(k, rebased), rebased, key=_sharpness)
        pending = [k for k in pending if k not in results or _sharpness(results[k]) > 100 * SHARP]
    return results, inward


def _at(near: Site, arrays: list[int], exhaustive: bool) -> Results:
    passed = {} if exhaustive else glance(near, arrays)
    rest = survey_all(near, [k for k in arrays if k not in passed], exhaustive=exhaustive)
    return passed | {k: judgement.result for k, judgement in rest.items()}


def _rebased(result: ArrayResult, k: int, near: Site, site: Site) -> ArrayResult | None:
    """Restate a nearby pass for the gradient at the site. Return None if it says too little of it.

    Beside a pole, or in a chaotic `f`, the two gradients can be many orders apart.
    """
    here, there = (norm(s.claim[site.problem.spans[k]]) for s in (site, near))
    negligible = here * max(site.scales[k], 1.0) <= 1e-12 * (abs(site.value) + 1)
    if result.note == ZERO:
        return result if negligible or FADED * here <= there else None
    zero = negligible and here <= 1e-12 * there
    ratio = there if zero else max(there / here, 1.0)
    sharpness = _sharpness(result) * ratio
    if not zero and (sharpness > SCATTER or there < FADED * here):
        return None
    error = (result.error or 0.0) * ratio
    return replace(result, error=error, sharpness=sharpness, note=ZERO if zero else "")


def _sharpness(result: ArrayResult) -> float:
    return result.sharpness or 0.0
