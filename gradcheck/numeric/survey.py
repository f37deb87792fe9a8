"""The careful path: judge one array at one point, in as many parts as it needs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.numeric.explain import Fault, explain, worst_first
from gradcheck.numeric.group import SMALL, Group, faint
from gradcheck.numeric.line import Line
from gradcheck.numeric.problem import Site
from gradcheck.numeric.refute import refutes
from gradcheck.numeric.result import ArrayResult
from gradcheck.numeric.vectors import SPREAD, allowance, direction
from gradcheck.numeric.zero import is_zero, unseen_stair
from gradcheck.verdict import Verdict

PROBES = 6
SHARP = 2e-5  # an array resolved this well needs no further effort
FACTOR = 5e-3  # a pass must have resolved a constant factor this well,
SCATTER = 0.25  # and be sure to have seen errors of any other form this large
SPLITS = 12
ZERO = "the gradient is zero, so these figures are absolute"
_FAINT = (
    "the gradient is too small to show through the rounding of `f`; "
    "try a point where it is larger, or compute `f` more precisely"
)


@dataclass(frozen=True)
class Evidence:
    """What the probes of a group showed. Figures are norms of an error in its gradient.

    gap: the error measured.
    bound: the largest error that fits what the probes saw,
    factor: the same for an error that is a multiple of the claim,
    sure: and the same, allowing for unlucky directions.
    doubt: the claim is off by more than the error bars, yet by too little to fail.
    cramped: a kink, a bend or an edge kept the steps short.
    """

    gap: float = 0.0
    bound: float = math.inf
    factor: float = math.inf
    sure: float = math.inf
    doubt: bool = False
    cramped: bool = False
    fault: Fault | None = None


@dataclass(frozen=True)
class Judgement:
    """The result for an array, and whether a point with more room might improve on it."""

    result: ArrayResult
    cramped: bool = False


def survey_all(site: Site, arrays: list[int], *, exhaustive: bool) -> dict[int, Judgement]:
    """Survey each array; again if a later one showed how precise `f` is, and that matters."""
    problem, found, known = site.problem, {}, {}
    for k in arrays:
        found[k] = survey(site, k, exhaustive=exhaustive)
        known[k] = problem.noise, problem.swing
    for k, (noise, swing) in known.items():
        shaky = not (found[k].result.verdict and site.claim[problem.spans[k]].any())
        if shaky and (problem.noise > 10 * noise or problem.swing > swing == 0):
            found[k] = survey(site, k, exhaustive=exhaustive)
    return found


def survey(site: Site, array: int, *, exhaustive: bool = False) -> Judgement:
    """Judge an array, by random probes or entry by entry."""
    group = Group.whole(site, array)
    if exhaustive:
        entries = [group.part(slice(i, i + 1)) for i in range(group.count)]
        evidence = _join([_probe(entry, entry.size or group.size) for entry in entries])
        if evidence.fault:
            whole = _probe(group, group.size).fault or replace(evidence.fault, pattern="")
            fault = replace(whole, mismatches=evidence.fault.mismatches)
            evidence = replace(evidence, fault=fault)
    else:
        evidence = _refine(group, group.size, [SPLITS])
    return _conclude(group, evidence)


def _refine(group: Group, size: float, splits: list[int]) -> Evidence:
    """Probe a group, then the parts of it that the common step served badly."""
    found = _probe(group, size)
    if found.fault or group.count == 1 or splits[0] <= 0:
        return found
    if found.cramped and found.bound > SHARP * size:
        least, most = group.extremes
        graded = most > 1e3 * group.count * least
        if graded or (group.size and not group.site.problem.noise):
            splits[0] -= 1
            middle = group.count // 2
            small = np.abs(group.x) < math.sqrt(least) * math.sqrt(most)
            by_size = graded and small.any() and not small.all()
            halves = (small, ~small) if by_size else (slice(middle), slice(middle, None))
            parts = _join([_refine(group.part(half), size, splits) for half in halves])
            return parts if parts.fault or parts.bound < found.bound else found
    if not 0 < found.bound < group.size:
        return found
    marked = faint(group.claim, group.size, found.bound)
    if marked is None and group.site.x.size <= SMALL:
        marked = group.claim == 0
    if marked is None or not marked.any():
        return found
    splits[0] -= 1
    part = group.part(marked)
    closer = _refine(part, part.size or 1e-4 * size, splits)
    return closer if closer.fault else replace(found, doubt=found.doubt or closer.doubt)


def _join(parts: list[Evidence]) -> Evidence:
    faults = sorted((part.fault for part in parts if part.fault), key=lambda f: -f.error)
    if faults:
        entries = worst_first(m for fault in faults for m in fault.mismatches)
        return Evidence(fault=replace(faults[0], mismatches=entries))
    return Evidence(
        math.hypot(*(part.gap for part in parts)),
        math.hypot(*(part.bound for part in parts)),
        math.hypot(*(part.factor for part in parts)),
        math.hypot(*(part.sure for part in parts)),
        any(part.doubt for part in parts),
        any(part.cramped for part in parts),
    )


def _probe(group: Group, size: float) -> Evidence:
    """Probe a group along random directions, aiming at an error bar of 1e-8 of `size`."""
    problem = group.site.problem
    gaps: list[float] = []
    bounds: list[float] = []
    line: Line | None = None
    fault: Fault | None = None
    strays, cramped, factor = 0, False, math.inf
    for turn in range(PROBES + 1):
        aligned = turn == PROBES
        if aligned and not group.size:
            break
        if aligned:  # along the claim itself, a wrong factor stands out most
            move = group.claim / np.abs(group.claim).max()
        else:
            move = direction(problem.rng, group.count)
        line = Line(group, move, line if line and line.best.bar < math.inf else None)
        line.measure(1e-8 * size * min(max(group.site.x.size / 1e4, 1), 50))
        if refutes(line, expected=problem.refuted):
            earlier, fault = fault, explain(line)
            if fault.confirmed or (earlier and fault.likely):
                problem.refuted = True
                return Evidence(fault=fault)
        gap, bar = abs(line.gap), line.best.bar
        stray = gap > 2 * bar and gap > group.slack
        if aligned:
            factor = (gap + bar) * group.size / line.claimed
            strays += 2 * stray
            break
        strays += stray
        gaps.append(gap / SPREAD)
        bounds.append((gap + bar) / SPREAD)
        short = line.step(line.best.rung) < 1e-2 * max(group.scale, 1.0)
        cramped |= short and (line.best.rung < 0 or not line.best.flat)
        enough = len(bounds) > 1 or group.count == 1
        if enough and not strays and gap <= 2 * bar and max(bounds) <= 2e-6 * size:
            break
        hopeless = bar == math.inf or (min(bounds) > 0.3 * size and group.count < 100)
        if enough and hopeless and not fault:
            break
    bound, sure = _combined(bounds, group.count)
    doubt = (strays > 1 or fault is not None) and bound > 1e-6 * size
    return Evidence(float(np.median(gaps)), bound, min(factor, bound), sure, doubt, cramped)


def _combined(bounds: list[float], entries: int) -> tuple[float, float]:
    """Return the `bound` and `sure` of `Evidence`, from the bound that each probe gave."""
    ranked, n = sorted(bounds), len(bounds)
    sure = min(
        bound * (2 if entries == 1 else allowance(k) * math.comb(n, k) ** (1 / k))
        for k, bound in enumerate(ranked, 1)
    )
    # One probe that happened to pass near a kink should not speak for the rest.
    return ranked[n - n // 3 - 1], sure


def _conclude(group: Group, found: Evidence) -> Judgement:
    problem, size = group.site.problem, group.size
    unsure = problem.result(group.array, Verdict.INCONCLUSIVE)
    if fault := found.fault:
        if 0 < size * group.longest < unseen_stair(group.site):
            return Judgement(replace(unsure, note=_FAINT))
        failed = problem.result(group.array, Verdict.FAIL, fault.pattern)
        return Judgement(replace(failed, error=fault.error, mismatches=fault.mismatches))
    wanting = found.factor > 5 * SHARP * size if problem.noise else found.bound > SHARP * size
    cramped = found.cramped and wanting
    if found.bound == math.inf:
        note = "`f` is undefined on one side of this point; move it inside the domain"
        return Judgement(replace(unsure, note=note), cramped=True)
    if size:
        unsure = replace(unsure, error=found.gap / size, sharpness=found.sure / size)
    if found.factor <= FACTOR * size and found.sure <= SCATTER * size and size:
        if not found.doubt:
            return Judgement(replace(unsure, verdict=Verdict.PASS), cramped)
    elif not found.doubt and is_zero(group, found.bound, cramped=found.cramped):
        # Beyond its own scale any bounded function looks level, so longer steps add no sharpness.
        rounding = group.floor / max(group.scale, 1.0)
        sharpness = max(found.sure, rounding, unseen_stair(group.site) / group.scale)
        zero = replace(unsure, error=found.gap, sharpness=sharpness, note=ZERO)
        return Judgement(replace(zero, verdict=Verdict.PASS))
    if found.doubt:
        note = "the gradient looks wrong, but by too little to be sure; compute `f` more precisely"
    elif cramped and size * group.scale >= 1e6 * problem.noise:
        note = "`f` is too rough at this point to measure a slope; try another point"
    else:
        note = _FAINT
    return Judgement(replace(unsure, note=note), cramped)
