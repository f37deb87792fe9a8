"""From a direction that disagrees to the wrong entries, and to the pattern in them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gradcheck.numeric.group import Group
from gradcheck.numeric.line import REFUTES, WIDTH, Line
from gradcheck.numeric.refute import refutes
from gradcheck.numeric.result import Mismatch
from gradcheck.numeric.tree import Array
from gradcheck.numeric.vectors import SPREAD, direction, dot, norm, rms

SPARE = 70  # evaluations; once a check has used this many, one entry an array must do


@dataclass(frozen=True)
class Fault:
    """Wrong entries, worst first.

    confirmed: the first was proved wrong by itself.
    likely: it is outside its error bar, or part of a pattern too subtle to show in one entry.
    """

    mismatches: tuple[Mismatch, ...]
    error: float
    pattern: str
    confirmed: bool
    likely: bool


def explain(line: Line) -> Fault:
    """Name the wrong entries behind a line that refutes the claim."""
    group, problem = line.group, line.group.site.problem
    error, pattern, errors = _overview(line)
    found: dict[int, Mismatch] = {}
    rest, left = line.direction.copy(), line.gap
    while True:
        i = _halve(line, rest, left) if errors is None else int(np.argmax(np.abs(errors)))
        entry = Line(group.part(slice(i, i + 1)), np.ones(1), line if group.count > 1 else None)
        entry.measure(abs(left) / 1e3, stairs=line.best.rungs == WIDTH)
        wrong = refutes(entry, expected=True)
        if not found:
            if errors is not None and not abs(entry.gap - errors[i]) < abs(errors[i]) / 2:
                pattern, errors = "", None
            subtle = errors is not None and error < 0.3
            confirmed, likely = wrong, subtle or abs(entry.gap) > 2 * entry.best.bar
        if wrong or not found:
            path, best = problem.paths[group.array], entry.best
            found[i] = Mismatch(path, group.index(i), entry.claimed, best.slope, best.bar)
        left -= entry.gap * float(rest[i])
        rest[i] = 0
        if errors is not None:
            errors[i] = 0
        done = abs(left) <= REFUTES * (line.best.bar + entry.best.bar)
        if len(found) == 1 and wrong and not pattern and group.is_whole:
            pattern = "only one entry is wrong" if done else _stripe(line, group.index(i))
        if done or not wrong or len(found) == min(3, group.count) or problem.evaluations > SPARE:
            break
    return Fault(worst_first(found.values()), error, pattern, confirmed, likely)


def worst_first(mismatches: Iterable[Mismatch]) -> tuple[Mismatch, ...]:
    """Order wrong entries by how far they are off."""
    return tuple(sorted(mismatches, key=lambda m: -abs((m.claimed or 0) - (m.measured or 0))))


def _overview(line: Line) -> tuple[float, str, Array | None]:
    """Return the relative error, from three directions, with what `_pattern` makes of them."""
    group, rng = line.group, line.group.site.problem.rng
    moves = [line.direction, *(direction(rng, group.count) for _ in range(2))]
    moves = moves if group.count > 1 else moves[:1]
    gaps = np.nan_to_num([line.gap, *(_gap(line, group, move) for move in moves[1:])])
    pattern, errors = _pattern(line, moves, gaps)
    if errors is not None and group.size:
        return norm(errors) / max(group.size, norm(group.claim + errors)), pattern, errors
    measured = gaps + [dot(group.claim, move) for move in moves]
    return rms(gaps) / max(SPREAD * group.size, rms(measured)), pattern, errors


def _gap(like: Line, group: Group, move: Array) -> float:
    """Measure another direction as cheaply as the experience of `like` allows."""
    line, rung = Line(group, move, like), like.best.rung
    if abs(like.central(rung) - like.best.slope) < abs(like.gap) / 300 or like.best.rungs < WIDTH:
        return line.central(0) - line.claimed
    return line.window(0).slope - line.claimed


def _halve(line: Line, move: Array, gap: float) -> int:
    """Follow the larger share of `gap` down to one entry."""
    low, high = 0, line.group.count
    while high - low > 1:
        half = slice(low, (low + high) // 2)
        share = _gap(line, line.group.part(half), move[half]) if move[half].any() else 0.0
        if abs(share) > abs(gap - share) or not move[half.stop : high].any():
            high, gap = half.stop, share
        else:
            low, gap = half.stop, gap - (0 if math.isnan(share) else share)
    return low


def _pattern(line: Line, moves: list[Array], gaps: Array) -> tuple[str, Array | None]:
    """Return a simple law that accounts for every gap, and the errors that it predicts."""
    group = line.group
    if not group.is_whole:
        return "", None
    if not group.size:
        return "the gradient is all zeros", None
    claim, shape = group.claim, group.site.problem.shapes[group.array]
    tolerance = min(3 * line.best.bar + 1e-6 * norm(gaps), 0.05 * norm(gaps))

    def multiple(errors: Array) -> float | None:
        if group.count > 1 and np.abs(errors).max() >= 0.9999 * norm(errors):
            return None  # one entry would fit any law
        shares = np.array([dot(errors, move) for move in moves])
        times = float(shares / norm(shares) @ gaps / norm(shares))
        return times if norm(gaps - times * shares) <= tolerance else None

    if (times := multiple(claim)) is not None:
        return _factor(1 + times, tolerance / group.size), times * claim
    if len(shape) == 2:
        for swapped in (claim.reshape(shape).T, claim.reshape(shape[::-1]).T):
            errors = swapped.ravel() - claim
            if abs((multiple(errors) or 0) - 1) < 0.05:
                return "the gradient is transposed", errors
    if (times := multiple(group.x)) is not None:
        law = f"lacks {times:.4g}" if times > 0 else f"has an extra {-times:.4g}"
        return f"the gradient {law} times the array itself, as from an L2 penalty", times * group.x
    return "", None


def _factor(true_over_claimed: float, doubt: float) -> str:
    if abs(true_over_claimed) <= doubt:
        return "`f` does not change with this array"
    factor = 1 / true_over_claimed
    if abs(factor + 1) < 1e-3:
        return "the gradient has the wrong sign"
    digits = 3 + max(1, -math.floor(math.log10(abs(factor - 1))) - 1)
    return f"the gradient is {factor:.{digits}g} times the true one"


def _stripe(line: Line, index: tuple[int, ...]) -> str:
    """Say so if leaving out the row or the column of a wrong entry leaves nothing wrong."""
    shape = line.group.site.problem.shapes[line.group.array]
    if len(shape) != 2 or 1 in shape:
        return ""
    for axis, word in enumerate(("row", "column")):
        move = line.direction.copy()
        move.reshape(shape).swapaxes(0, axis)[index[axis]] = 0
        if abs(_gap(line, line.group, move)) <= 2 * line.best.bar:
            return f"only {word} {index[axis]} is wrong"
    return ""
