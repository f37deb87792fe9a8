"""The fast path: probe all arrays at once, and pass those that agree to within rounding.

Such agreement along a random direction cannot be luck, so it needs no error model. Anything
else proves nothing, and is left to the survey.
"""

import math

import numpy as np

from gradcheck.numeric.group import SMALL, faint, first_step
from gradcheck.numeric.problem import Site
from gradcheck.numeric.result import ArrayResult
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import EPS, SPREAD, allowance, direction, norm
from gradcheck.verdict import Verdict

LARGE = 100_000  # entries; above this, one probe, and statistics from a sample
TILE = 16_381  # entries; a prime, so that tiles do not line up with rows


def glance(site: Site, arrays: list[int]) -> dict[int, ArrayResult]:
    """Return a pass for each of `arrays` that two or four values of `f` can vouch for."""
    problem, n = site.problem, site.x.size
    sizes = {k: norm(site.claim[problem.spans[k]]) for k in arrays}
    floor = EPS * (abs(site.value) + math.hypot(*(sizes[k] * site.scales[k] for k in arrays)))
    tolerance = 4 * floor
    steps = {k: first_step(floor, sizes[k], site.scales[k], n) for k in arrays}
    signals = {k: SPREAD * steps[k] * sizes[k] for k in arrays}
    signals = {k: signal for k, signal in signals.items() if signal > 1e6 * tolerance > 0}
    if not signals:
        return {}
    probes, gap = 2 if n <= LARGE else 1, 0.0
    for _ in range(probes):
        *points, claimed = (_pair if n <= LARGE else _tiled_pair)(
            site, {k: steps[k] for k in signals}
        )
        above = problem.attempt(points.pop(0)) - site.value
        below = problem.attempt(points.pop(0)) - site.value
        miss = abs((above - below) / 2 - claimed)
        straight = abs(above + below) <= 1e-3 * max(signals.values())  # else a kink, perhaps
        if not (miss <= tolerance and straight):
            return {}
        gap, problem.swing = max(gap, miss), max(problem.swing, abs(above))
    passed = {}
    for k, signal in signals.items():
        claim = site.claim[problem.spans[k]]
        sample = claim[:: claim.size // LARGE * 32 + 1]
        size = sizes[k] * math.sqrt(sample.size / claim.size)
        if faint(sample, size, 2 * tolerance / steps[k]) is None:
            sharpness = allowance(probes) * (tolerance + floor) / signal
            shape = problem.shapes[k]
            passed[k] = ArrayResult(problem.paths[k], shape, Verdict.PASS, gap / signal, sharpness)
    return passed


def _pair(site: Site, steps: dict[int, float]) -> tuple[Array, Array, float]:
    """Return two points on either side of the site, and the claimed rise to the first."""
    move = np.zeros(site.x.size)
    for k, step in steps.items():
        move[site.problem.spans[k]] = step
    if move.size <= SMALL:  # a skipped entry may hide a tiny slope, which a longer step shows
        move[site.claim == 0] *= 500
    move *= direction(site.problem.rng, move.size)
    return site.x + move, site.x - move, float(site.claim.dot(move))


def _tiled_pair(site: Site, steps: dict[int, float]) -> tuple[Array, Array, float]:
    """Like `_pair`, in one pass over memory: tiles move by random multiples of one pattern."""
    rng = site.problem.rng
    pattern = direction(rng, TILE).astype(np.float64)
    above, below, claimed = np.empty_like(site.x), np.empty_like(site.x), 0.0
    for k, span in enumerate(site.problem.spans):
        starts = range(span.start, span.stop, TILE)
        factors = direction(rng, len(starts)).tolist()
        for start, factor in zip(starts, factors, strict=True):
            tile = slice(start, min(start + TILE, span.stop))
            move = pattern[: tile.stop - start] * (factor / SPREAD * steps.get(k, 0.0))
            np.add(site.x[tile], move, out=above[tile])
            np.subtract(site.x[tile], move, out=below[tile])
            claimed += float(site.claim[tile].dot(move))
    return above, below, claimed
