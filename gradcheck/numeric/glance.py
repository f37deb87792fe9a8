"""The fast path: probe all arrays at once, and pass those that agree to within rounding.

Such agreement along a random direction cannot be luck, so it needs no error model. Anything
else proves nothing, and is left to the survey.
"""

import math

import numpy as np

from gradcheck.numeric.group import SMALL, faint, first_step
from gradcheck.numeric.problem import Site
from gradcheck.numeric.result import ArrayResult
from gradcheck.numeric.vectors import EPS, SPREAD, allowance, direction, norm
from gradcheck.verdict import Verdict

LARGE = 100_000  # entries; above this, one probe, and statistics from a sample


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
    lengths = np.zeros(n) if n <= LARGE else np.empty(n)
    if n <= LARGE:
        for k in signals:
            lengths[problem.spans[k]] = steps[k]
        if n <= SMALL:  # a skipped entry may hide a tiny slope, which a longer step shows
            lengths[site.claim == 0] *= 500
    probes, gap = 2 if n <= LARGE else 1, 0.0
    for _ in range(probes):
        move = direction(problem.rng, n)
        if n <= LARGE:
            move = move * lengths
        else:
            for k, span in enumerate(problem.spans):
                step = steps[k] if k in signals else 0.0
                np.multiply(move[span], step, out=lengths[span], dtype=np.float64)
            move = lengths
        above = problem.attempt(site.x + move) - site.value
        below = problem.attempt(site.x - move) - site.value
        miss = abs((above - below) / 2 - float(site.claim.dot(move)))
        straight = abs(above + below) <= 1e-3 * max(signals.values())  # else a kink, perhaps
        if not (miss <= tolerance and straight):
            return {}
        gap = max(gap, miss)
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
