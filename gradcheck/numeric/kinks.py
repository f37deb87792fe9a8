"""Points on a kink or on the edge of the domain, where `f` has no gradient to measure.

Right backprop can lie outside the one-sided slopes there, so no measurement at the point can
fail it. Instead `grad` is checked at nearby points, and the claim must fit the gradients there.
"""

from collections.abc import Iterator

import numpy as np

from gradcheck.numeric.problem import Site
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import EPS, direction, norm

SAMPLES = 24


def on_kink(site: Site) -> bool:
    """Tell whether the claim jumps within a few roundings of the point."""
    move = direction(site.problem.rng, site.x.size) * _lengths(site, own=True)

    def jump(radius: float) -> float:
        above = site.neighbour(site.x + radius * move)
        claim = above.claim if above else None
        del above
        below = site.neighbour(site.x - radius * move)
        if claim is None or below is None:
            return 0.0
        claim -= below.claim
        claim *= move
        return norm(claim)

    close = jump(16 * EPS)
    return close > 1e-9 * site.leverage and close > 0.1 * jump(16e3 * EPS) > 0


def offset(site: Site, radius: float, *, wide: bool) -> Array:
    """Return a random move that `f` accepts, of about `radius` times each entry's length.

    In a `wide` move, lengths are raised toward the scale of the entry's array.
    """
    problem, wanted = site.problem, _lengths(site)
    if wide:
        for span, scale in zip(problem.spans, site.scales, strict=True):
            # Rounding inside `f` grows with an entry, so there small entries must stay small.
            most = 30 * wanted[span] if problem.noise else scale
            np.maximum(wanted[span], np.minimum(most, scale), out=wanted[span])
    wanted *= radius * direction(problem.rng, site.x.size)
    move, blocks = np.zeros_like(wanted), [slice(0, wanted.size)]
    limit = problem.evaluations + 400
    while blocks and problem.evaluations < limit:
        block = blocks.pop()
        x, length = site.x[block], np.abs(wanted[block])
        for signs in (np.sign(wanted[block]), 1, -1, np.where(x > x.mean(), -1, 1)):
            move[block] = signs * length
            if not np.isnan(problem.attempt(site.x + move)):
                break
        else:
            move[block] = 0
            middle = (block.start + block.stop) // 2
            if middle > block.start:
                blocks += [slice(block.start, middle), slice(middle, block.stop)]
    return move


def misfits(site: Site, inward: Array, arrays: list[int]) -> set[int]:
    """Return those of `arrays` whose claim is no blend of the claims at distance `inward`."""
    spans = site.problem.spans
    views = [_Spread(site.claim[spans[k]]) for k in arrays]
    for move in _moves(site, inward):
        near, far = site.neighbour(site.x + move), site.neighbour(site.x + 2 * move)
        if near and far:
            for k, view in zip(arrays, views, strict=True):
                view.add(near.claim[spans[k]], far.claim[spans[k]], site.claim_eps)
            if all(view.matched for view in views):
                break
    return {k for k, view in zip(arrays, views, strict=True) if not view.fits()}


def _lengths(site: Site, *, own: bool = False) -> Array:
    """Return a length for each entry: its size, but no less than is common in its array.

    With `own`, only zeros are raised to that.
    """
    lengths = np.abs(site.x)
    lengths[~np.isfinite(lengths)] = 0
    for span, scale in zip(site.problem.spans, site.scales, strict=True):
        part = lengths[span]
        sample = np.sort(part[:: part.size // 1000 + 1])
        sample = sample[sample > 0]
        common = sample[(sample.size + 2) // 4] if sample.size else scale
        part[part <= (0 if own else common)] = common
    return lengths


def _moves(site: Site, inward: Array) -> Iterator[Array]:
    """Yield moves to all sides, first those that the usual conventions at a kink follow."""
    lengths = np.abs(inward)
    yield inward
    for signs in (-1, 1, np.sign(site.claim), -np.sign(site.claim)):
        yield signs * lengths
    for _ in range(SAMPLES // 2):
        move = lengths * site.problem.rng.standard_normal(lengths.size)
        yield move
        yield -move


class _Spread:
    """The claims for one array on the different sides of a kink, less the claim on the kink."""

    def __init__(self, claim: Array) -> None:
        self._claim = claim
        self._low = np.full(claim.size + 1, np.inf)
        self._high = -self._low
        self._between = np.zeros(claim.size + 1, bool)
        self._samples: list[Array] = []
        self._tolerance = 0.0
        self.matched = False

    def add(self, near: Array, far: Array, eps: float) -> None:
        """Take in the claims at one distance and at twice that, which show the smooth drift."""
        slack = max(1e-6, 100 * eps) * float(np.abs(near).max())
        drift = 4 * np.abs(far - near) + slack
        change = near - self._claim
        self.matched |= bool(np.all(np.abs(change) <= drift))
        self._samples.append(change[:: change.size // 20_000 + 1].copy())
        self._tolerance = max(self._tolerance, norm(drift))
        # The sum is watched too: where tied maxima each get the whole slope, only it is out.
        change, drift = np.append(change, change.sum()), np.append(drift, drift.sum())
        low, high = change - drift, change + drift
        inside = (low > self._low + 2 * drift) & (high < self._high - 2 * drift)
        self._between |= inside
        np.minimum(self._low, low, out=self._low)
        np.maximum(self._high, high, out=self._high)

    def fits(self) -> bool:
        if self.matched or not self._samples:
            return self.matched
        # Where several kinks add up, a few samples do not reach the ends of the range.
        margin = self._between * (self._high - self._low) / 2
        if np.any((self._low > margin) | (self._high < -margin)):
            return False
        if len(self._samples) < SAMPLES // 2:
            return True
        # The claim must lie as near the plane of most samples as the other samples do.
        first, *rest = self._samples
        basis = np.transpose(rest[:-4]) - first[:, None]
        targets = np.transpose([0 * first, *rest[-4:]]) - first[:, None]
        off = targets - basis @ np.linalg.lstsq(basis, targets, rcond=1e-9)[0]
        own, *others = map(norm, off.T)
        return own <= 3 * max(others) + self._tolerance
