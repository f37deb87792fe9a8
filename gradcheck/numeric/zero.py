"""Gradients of zero, which have no size of their own for an error to be relative to."""

import math

import numpy as np

from gradcheck.numeric.group import Group
from gradcheck.numeric.problem import Site
from gradcheck.numeric.vectors import EPS, direction, norm, rms


def unseen_stair(site: Site) -> float:
    """Return the rounding that may hide in an `f` that never changed, and so never showed any.

    Its one value may be rounded to its last digit, though hardly to fewer than two decimals.
    """
    if site.problem.swing:
        return 0.0
    return next((10.0**-d for d in range(2, 16) if round(site.value, d) == site.value), 0.0)


def is_zero(group: Group, bound: float, *, cramped: bool) -> bool:
    """Tell whether both the claim and the slope are zero, beside the ways in which `f` changes.

    `bound` is the largest slope that fits the probes. A gradient that is zero but for rounding
    changes out of all recognition when the point moves slightly. A small but real one does not.
    """
    site = group.site
    change = min(site.problem.swing, abs(site.value) + 1)
    if site.leverage <= abs(site.value) + 1 or _holds_steady(site):
        change = max(change, site.leverage)
    if site.problem.swing <= 10 * max(site.problem.noise, group.floor):  # `f` is constant
        change = 0.01 * (min(abs(site.value), 1) or 1)
    slope = change / max(group.scale, 1.0)
    if bound > (1e-5 if cramped else 1e-3) * slope or group.size > 1e-5 * slope:
        return False
    single = site.claim_eps > EPS or site.problem.noise > 1e3 * group.floor
    for _ in range(4 if group.size else 0):
        near = _nudged(site, 1e-6 if single else 1e-10)
        if near and norm(near.claim[group.where] - group.claim) >= 0.1 * group.size:
            return True
    return not group.size


def _holds_steady(site: Site) -> bool:
    """Tell a steep `f` from a spike, as beside a pole, which would dwarf any real gradient."""
    near = _nudged(site, 1e-6)
    if near is None:
        return False
    drift = np.subtract(near.claim, site.claim, out=near.claim)
    return rms(drift * site.x) * math.sqrt(site.x.size) <= 0.1 * site.leverage


def _nudged(site: Site, share: float) -> Site | None:
    nudge = direction(site.problem.rng, site.x.size) * np.float64(share)
    return site.neighbour(site.x * (1 + nudge))
