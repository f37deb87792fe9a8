"""The slope of `f` along one direction, with an error bar, from a ladder of steps.

Rung k of the ladder is the pair of values at plus and minus `start * RATIO**k`. A window is four
rungs, fitted by a quartic. What the fit leaves over is the window's roughness, which measures
noise, curvature and kinks alike.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.numeric.group import Group
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import EPS, dot, norm

RATIO = math.sqrt(4.54)  # irrational, so that rounding errors cannot line up from rung to rung
WIDTH = 4
REFUTES = 5  # error bars; a gap beyond them is a failure


def _fit(powers: list[int]) -> Array:
    """Return the map from a window's values to the first coefficient and the residuals of a fit."""
    basis = (RATIO ** -np.arange(WIDTH))[:, None] ** powers
    return np.vstack([np.linalg.pinv(basis)[0], np.linalg.svd(basis)[0][:, 2:].T])


_ODD, _EVEN = _fit([1, 3]) / 2, _fit([2, 4])[1:] / 2
_GAIN = math.sqrt(2) * norm(_ODD[0])  # noise in the slope, per noise in `f` over the step


@dataclass(frozen=True)
class Estimate:
    """A measured slope, good to within `bar`, from `rungs` rungs that end at `rung`.

    `rough` and `floor` are changes in `f`: what the fit left over, and what rounding explains.
    `flat` says that `f` did not change at all.
    """

    slope: float
    bar: float
    rung: int
    rungs: int
    rough: float
    floor: float
    flat: bool = False

    @property
    def smooth(self) -> bool:
        return self.rough <= 2 * self.floor


class Line:
    """`f` along `direction`, which moves the entries of `group`."""

    def __init__(self, group: Group, direction: Array, like: "Line | None" = None) -> None:
        """Start afresh, or from the step and noise that `like` has settled on."""
        self.group, self.direction = group, direction
        self.claimed = dot(group.claim, direction)
        self.start: float = like.step(like.best.rung) if like else group.start
        self.noise: float = like.noise if like else 0.0
        self.best: Estimate = Estimate(math.nan, math.inf, 0, 1, math.inf, 0.0)
        self._pairs: dict[int, tuple[float, float]] = {}

    @property
    def gap(self) -> float:
        """The measured slope less the claimed one; zero while nothing is measured."""
        return self.best.slope - self.claimed if self.best.bar < math.inf else 0.0

    @property
    def reach(self) -> float:
        """The longest step taken so far."""
        return self.step(max(self._pairs))

    def step(self, rung: int) -> float:
        return self.start * RATIO**rung

    def rise(self, t: float) -> float:
        site = self.group.site
        return site.problem.attempt(site.moved(self.group.where, self.direction, t)) - site.value

    def pair(self, rung: int) -> tuple[float, float]:
        if rung not in self._pairs:
            above = self.rise(self.step(rung))
            below = math.nan if math.isnan(above) else self.rise(-self.step(rung))
            self._pairs[rung] = above, below
            if self.step(rung) <= max(self.group.scale, 1.0):
                problem = self.group.site.problem
                problem.swing = max(problem.swing, abs(above), abs(below))
        return self._pairs[rung]

    def central(self, rung: int) -> float:
        above, below = self.pair(rung)
        return (above - below) / (2 * self.step(rung))

    def window(self, rung: int, least: float = 0.0) -> Estimate:
        """Fit the window that ends at `rung`. Its roughness counts as `least` or more."""
        odd, even = [], []
        for k in range(rung, rung - WIDTH, -1):
            above, below = self.pair(k)
            if math.isnan(below):
                return Estimate(math.nan, math.inf, rung, WIDTH, math.inf, 0.0)
            odd.append(above - below)
            even.append(above + below)
        rise, *residuals = _ODD.dot(odd).tolist()
        rough = max(math.hypot(*residuals, *_EVEN.dot(even).tolist()) / math.sqrt(2), least)
        floor, h = self._floor(rung), self.step(rung)
        # Curvature biases the slope by 4 times the roughness that it causes, and kinks by more.
        bar = _GAIN * max(4 * rough, 10 * (rough - floor), 1.5 * floor) / h
        return Estimate(rise / h, bar, rung, WIDTH, rough, floor, not any(odd + even))

    def measure(self, goal: float, *, stairs: bool = True) -> None:
        """Set `best` to an estimate within `goal`, or one that refutes the claim, or the best.

        `stairs` is false where `f` is already known not to be a staircase.
        """
        self.best = self._shortcut(goal) or self._search(goal)
        for _ in range(3 if stairs or self.best.flat else 0):
            jump = self._hidden_jump()
            if jump <= 2 * self.noise or self._is_step_function(jump):
                return
            self._adopt(jump)
            self.best = self._search(goal)

    def _is_step_function(self, jump: float) -> bool:
        """Tell `floor` or `sign`, whose gradient really is zero, from a rounded `f`."""
        group = self.group
        tread = self.step(self.best.rung) / group.scale if self.best.flat and not group.size else 0
        stairs = abs(group.site.value) / jump  # a whole number, if `f` is rounded to `jump`
        uneven = abs(stairs - round(stairs)) > 1e-3
        return tread > 1e-3 and stairs < 1e4 and (jump > 0.2 or (uneven and tread > 2e-2))

    def _floor(self, rung: int) -> float:
        """Return the rounding in `f` at a rung, also where the claim understates the slope."""
        group, rise = self.group, max(map(abs, self.pair(rung)))
        if not group.floor or abs(self.central(rung)) > 4 * group.size:
            rise *= 1 + group.scale / max(4 * self.step(rung), EPS * group.scale)
        return max(group.floor + EPS * rise, self.noise, 1e-320)

    def _shortcut(self, goal: float) -> Estimate | None:
        """Settle the plain cases: agreement from one rung, and a wide gap from two."""
        above, below = self.pair(0)
        if math.isnan(below) or not (above or below):
            return None
        floor, slope = self._floor(0), self.central(0)
        bar, gap = 3 * floor / self.start, abs(slope - self.claimed)
        if gap <= bar <= 100 * goal and abs(above + below) < 1e-3 * self.group.size * self.start:
            return Estimate(slope, bar, 0, 1, 0.0, floor)
        odd = (slope - self.central(-1)) * self.step(-1)
        even = (above + below) / RATIO**2 - sum(self.pair(-1))
        rough = math.hypot(odd, even / 2)
        bar = 3 * max(floor, 2 * rough) / self.start
        if (rough <= 2 * floor and gap > 2 * REFUTES * bar) or gap > 1e5 * bar:
            return Estimate(slope, bar, 0, 2, rough, floor)
        return None

    def _search(self, goal: float) -> Estimate:
        best, scale = self._descend(), max(self.group.scale, 1.0)
        # From far enough away, any staircase looks like a slope.
        longest = scale if self.noise > 1e3 * self.group.floor else self.group.longest
        for stride in (WIDTH, 1):
            while best.bar > goal and abs(best.slope - self.claimed) < 300 * best.bar:
                if self.step(best.rung + stride) > longest:
                    break
                if best.flat and not any(self.pair(best.rung + stride)):
                    best = replace(best, rung=best.rung + stride, bar=best.bar / RATIO**stride)
                    continue
                wider = self.window(best.rung + stride, best.rough)
                steady = abs(wider.slope - best.slope) <= 2 * (best.bar + wider.bar)
                # Beyond its own scale any bounded function looks level, so only a clean fit counts.
                near = self.step(wider.rung) <= scale or wider.smooth
                if not (wider.bar < best.bar and steady and near):
                    break
                best = wider
        return best

    def _descend(self) -> Estimate:
        """Return the first window down the ladder whose roughness is only noise."""
        here = self._first_fit(0)
        while not here.smooth:
            if self.step(here.rung - 2) < self.group.shortest:
                if here.bar == math.inf:
                    return here
                return self._settle(here.rough)
            room = math.log(self.step(here.rung) / self.group.shortest, RATIO)
            stride = WIDTH if here.bar < math.inf else 2 * WIDTH
            finer = self._first_fit(here.rung - min(stride, int(room)))
            if here.rough < min(4 * finer.rough, 1e3 * self.group.floor) and finer.bar < math.inf:
                return self._settle(max(here.rough, finer.rough))
            here = finer
        return here

    def _first_fit(self, rung: int) -> Estimate:
        """Fit a window, with the noise that other lines have found if this one shows it too."""
        here, known = self.window(rung), self.group.site.problem.noise
        if known > self.noise and (here.flat or (not here.smooth and here.rough < 2 * known)):
            self.noise = known if here.flat else min(known, 8 * here.rough)
            return self.window(rung)
        return here

    def _settle(self, rough: float) -> Estimate:
        """Take roughness that shorter steps do not cure as noise, and start again."""
        self._adopt(2 * rough)
        rung = 0
        while not (here := self.window(rung)).smooth and rung > min(self._pairs) + WIDTH:
            rung -= WIDTH
        return here

    def _adopt(self, noise: float) -> None:
        problem = self.group.site.problem
        self.noise = max(self.noise, noise)
        problem.noise = max(problem.noise, noise)

    def _hidden_jump(self) -> float:
        """Return the height of a stair if `f` is a staircase and `best` lies on one tread.

        A rounded `f`, or a rounded term in it, is smooth up close but has the wrong slope there.
        """
        best, gap = self.best, self.gap
        unmoved = best.flat and self.group.is_whole
        if not unmoved and abs(gap) <= max(2 * best.bar, self.group.slack):
            return 0.0
        problem = self.group.site.problem
        reach = self.group.longest if best.flat else 0.3 * max(self.group.scale, 1.0)
        rungs = range(best.rung + WIDTH, int(math.log(reach / self.start, RATIO)) + 1, WIDTH)
        for rung in rungs[-2:-1] if problem.refuted and not best.flat else rungs:
            above, below = self.pair(rung)
            if best.flat and any(self.pair(rung)):
                return self._first_stair(rung)
            if abs(self.central(rung) - self.claimed) < abs(gap) / 2:
                side = 1 if (above + below) * gap < 0 else -1
                jump = self._jump(side * self.step(rung), above if side > 0 else below, -gap)
                # Stairs of many heights add up, so the one that was found may be a low one.
                return jump and max(jump, min(2 * self.window(rung).rough, 1e4 * jump))
        return 0.0

    def _first_stair(self, rung: int) -> float:
        """Return any break where the level stretch ends, which is at most a window below `rung`."""
        for k in range(rung - WIDTH + 1, rung + 1):
            for side in (1, -1):
                if abs(rise := self.rise(side * self.step(k))) > 0:
                    return self._jump(side * self.step(k), rise, side * rise)
        return 0.0

    def _jump(self, end: float, rise: float, sign: float) -> float:
        """Bisect toward where `f` outruns the slope of `best`; return any break found there."""
        sign = math.copysign(1, sign)

        def excess(a: tuple[float, float], b: tuple[float, float]) -> float:
            return sign * (b[1] - a[1] - self.best.slope * (b[0] - a[0]))

        low, high = sorted([(0.0, 0.0), (end, rise)])
        least = 8 * max(self.best.floor, EPS * max(abs(low[1]), abs(high[1])))
        if self.best.flat:  # it was level just below this rung, so the stairs here are few
            least = max(least, 1e-4 * excess(low, high))
        while abs(excess(low, high)) > least:
            if high[0] - low[0] < max(self.group.shortest, 64 * EPS * abs(end)):
                return abs(excess(low, high)) if self._breaks(low, high) else 0.0
            t = (low[0] + high[0]) / 2
            middle = t, self.rise(t)
            ahead = excess(middle, high) > excess(low, middle)
            if (middle[1] == low[1]) != (middle[1] == high[1]):  # one half is a tread
                ahead = middle[1] == low[1]
            low, high = (middle, high) if ahead else (low, middle)
        return 0.0

    def _breaks(self, low: tuple[float, float], high: tuple[float, float]) -> bool:
        """Tell a break from a steep slope, which would go on beyond the interval."""
        width = high[0] - low[0]
        wider = self.rise(high[0] + 8 * width) - self.rise(low[0] - 8 * width)
        return abs(wider) < 6 * abs(high[1] - low[1])
