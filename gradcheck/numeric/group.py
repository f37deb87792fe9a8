"""Entries of one array that are probed together, and the steps that suit them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradcheck.numeric.problem import Site, Where
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import EPS, norm, rms

SMALL = 1000  # up to this many entries, claims of exactly zero get probes of their own


def first_step(floor: float, size: float, scale: float, entries: int) -> float:
    """Return a step that should change `f` by far more than its rounding, `floor`.

    A large problem has more kinks within reach, so it aims lower.
    """
    aim = min(1e9, max(1e13 / entries, 2e7))
    longest = 1e-5 * max(scale, 1.0)
    return min(aim * floor / size, longest) if size and floor else longest


def faint(claim: Array, size: float, bound: float) -> Array | None:
    """Mark the entries in which an error of 0.05% would stay under `bound`.

    Return None if there are no more of them than chance puts into any array. `size` is the norm.
    """
    typical = size / math.sqrt(claim.size)
    limit = min(2000 * bound, 0.01 * typical)
    sizes = np.abs(claim)
    marked = sizes < limit
    small = sizes[marked]
    small = small[small > 0]
    if not small.size:
        return None
    many = small.size * typical > 30 * limit * claim.size
    return marked if many or small.min() * claim.size < 1e-4 * typical else None


@dataclass(frozen=True, eq=False)
class Group:
    """Some entries of array number `array`; `where` indexes the flat vector."""

    site: Site
    array: int
    where: Where

    @classmethod
    def whole(cls, site: Site, array: int) -> "Group":
        return cls(site, array, site.problem.spans[array])

    def part(self, chosen: Where) -> "Group":
        """Return the entries that a slice or a mask picks from this group."""
        if not isinstance(self.where, slice):
            return Group(self.site, self.array, self.where[chosen])
        if isinstance(chosen, slice):
            kept = range(self.where.start, self.where.stop)[chosen]
            return Group(self.site, self.array, slice(kept.start, kept.stop))
        return Group(self.site, self.array, self.where.start + np.flatnonzero(chosen))

    def index(self, i: int) -> tuple[int, ...]:
        """Return the index, within its array, of this group's entry `i`."""
        problem = self.site.problem
        flat = self.where.start + i if isinstance(self.where, slice) else self.where[i]
        offset = flat - problem.spans[self.array].start
        return tuple(map(int, np.unravel_index(offset, problem.shapes[self.array])))

    @property
    def x(self) -> Array:
        return self.site.x[self.where]

    @property
    def claim(self) -> Array:
        return self.site.claim[self.where]

    @property
    def count(self) -> int:
        where = self.where
        return int(where.stop - where.start if isinstance(where, slice) else where.size)

    @property
    def is_whole(self) -> bool:
        return self.count == math.prod(self.site.problem.shapes[self.array])

    @cached_property
    def size(self) -> float:
        return norm(self.claim)

    @cached_property
    def scale(self) -> float:
        return rms(self.x) or self.site.scales[self.array]

    @cached_property
    def floor(self) -> float:
        """The change in `f` from rounding it, and these entries, to float64."""
        return EPS * (abs(self.site.value) + rms(self.claim * self.x) * math.sqrt(self.count))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and largest size of an entry, zeros and infinities aside."""
        sizes = np.abs(self.x)
        usable = (sizes > 0) & (sizes < math.inf)
        least = float(sizes.min(where=usable, initial=self.scale))
        return least, float(sizes.max(where=usable, initial=self.scale))

    @property
    def start(self) -> float:
        step = first_step(self.floor, self.size, self.scale, self.site.x.size)
        return step if step > 1e3 * EPS * self.scale else max(step, 20 * self.shortest)

    @property
    def shortest(self) -> float:
        return max(30 * EPS * self.extremes[0], 1e-300)

    @property
    def longest(self) -> float:
        return 100 * max(self.scale, 1.0)

    @property
    def slack(self) -> float:
        """The error that is put down to rounding in `grad`, and never fails.

        For up to 100 entries, 4e-7 of the norm is the course's pass mark of 2e-7. Cancellation
        leaves errors that follow the whole gradient, however small this part of it is, or
        that follow `f` itself where the terms that cancel are larger than any gradient.
        """
        eps = self.site.claim_eps
        share = max(4e-7 * min(1.0, 10 / math.sqrt(self.count)), 100 * eps)
        cancelled = eps * self.site.leverage + EPS * abs(self.site.value)
        return share * self.size + 4 * cancelled / max(self.scale, 1.0)
