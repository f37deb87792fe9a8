"""Whether a gap along a line proves the claim wrong. It must first survive `grad` itself.

A right `grad` integrates to `f`. So whatever the values of `f` hide, be it a kink, a ripple below
their noise or a step too long, a right `grad` reveals.
"""

from dataclasses import replace

from gradcheck.numeric.line import REFUTES, Line
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import EPS, norm


def refutes(line: Line, *, expected: bool) -> bool:
    """Tell whether a measured line contradicts the claim beyond doubt. This may widen its bar.

    A plain gap that is `expected`, because another is proved already, is spared the last test.
    """
    gap, best, group = abs(line.gap), line.best, line.group
    if gap <= 2 * best.bar or gap <= group.slack:
        return False
    short = best.rung >= 0 and line.step(best.rung) <= 1e-5 * max(group.scale, 1.0)
    if not (expected and short and gap > 10 * best.bar and not (line.noise or best.flat)):
        line.best = replace(best, bar=max(best.bar, _unsteadiness(line)))
    return gap > REFUTES * line.best.bar


def _unsteadiness(line: Line) -> float:
    """Return how far the claimed slope departs from a parabola over the step."""
    group, site, h = line.group, line.group.site, line.step(line.best.rung)
    lost = line.best.flat and bool(site.problem.noise or not site.problem.swing)
    if lost:  # all that `f` does along this line may be lost in its rounding
        h = line.reach
    if site.claim_eps > EPS or site.problem.noise > 100 * group.floor:
        h = max(h, 1e-4 * group.scale)  # float32 would not feel a much shorter step
    close = max(1e-4 * h, group.shortest / 8)
    centre, jump = _claims(line, close)
    bend, split = _claims(line, 0.85 * h)
    jump = jump if jump > 10 * split * close / h else 0.0  # else it is only curvature
    if line.noise and jump > 0.1 * group.size:  # a ripple below the noise may average out
        jump = max(jump, group.size)
    if centre is None:
        return jump
    shift = _weight(group.claim * line.direction - centre)
    if shift > max(jump, line.best.bar) and not _stands_alone(line, centre, shift):
        jump = shift
    if bend is None:
        return jump
    bend -= centre
    stray = max(_stray(line, centre, bend, share, 0.85 * h) for share in (0.27, 0.59))
    # A quartic term biases the slope by a third of its stray. Once the stray is a tenth of the
    # claim, no polynomial can be trusted, and the whole change counts.
    distrust = min(10 * stray / group.size, 1) ** 2 if group.size else 1
    return max(jump, stray * (30 if lost else 1 / 3), distrust * max(stray, _weight(bend)))


def _stray(line: Line, centre: Array, bend: Array, share: float, end: float) -> float:
    """Return how far the claims at `share` of the way to `end` lie off the parabola."""
    inner, _ = _claims(line, share * end)
    if inner is None:
        return 0.0
    inner -= centre
    inner -= share**2 * bend
    return _weight(inner)


def _stands_alone(line: Line, centre: Array, shift: float) -> bool:
    """Tell a wrong special case at the point from a spike or from chaos, which may be right.

    Around a special case the claims hold steady, however close to the point they are taken.
    """
    closest, _ = _claims(line, line.group.shortest / 8)
    if closest is None:
        return False
    closest -= centre
    return _weight(closest) < min(max(line.best.bar, 1e-6 * shift), shift / 2)


def _claims(line: Line, t: float) -> tuple[Array | None, float]:
    """Return each entry's share of the claimed slope, averaged over t and -t, and the split."""
    site, where = line.group.site, line.group.where

    def shares(step: float) -> Array | None:
        near = site.neighbour(site.moved(where, line.direction, step))
        return near.claim[where] * line.direction if near else None

    above, below = shares(t), shares(-t)
    if above is None or below is None:
        return None, 0.0
    below -= above
    below /= 2
    above += below
    return above, _weight(below)


def _weight(shares: Array) -> float:
    return max(norm(shares), abs(float(shares.sum())) / 2)
