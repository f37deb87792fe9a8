"""Mend one failure, an edit at a time, and say what each edit was for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.diagnose import totals, wording
from gradcheck.audit.diagnose.bench import Bench, Budget, Spent
from gradcheck.audit.diagnose.crash import Crash, stage_of
from gradcheck.audit.diagnose.fallback import roughly_placed
from gradcheck.audit.diagnose.manuscript import Manuscript, Origin
from gradcheck.audit.diagnose.mismatch import Mismatch
from gradcheck.audit.diagnose.retrial import laws_of
from gradcheck.audit.diagnose.search import Step, Suspect, search
from gradcheck.audit.diagnose.start import Symmetry
from gradcheck.audit.diagnose.units import Patch, Units
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.obstacles import Obstacle
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Settings
from gradcheck.verdict import Verdict

Failure = Judgement | Obstacle
_Goal = Mismatch | Symmetry | Crash

_WORK = 900  # for one failure, in steps of a small network
_EDITS = 8
_MISMATCH = Finding(
    "wrong-gradient", "error", "a gradient is not the slope of the cost", "backward"
)


@dataclass
class Fault:
    """A finding, and the author's lines that its repair changes."""

    finding: Finding
    origins: set[Origin] = field(default_factory=set)


@dataclass(frozen=True)
class Repair:
    """The faults behind a failure. With `patch` it is gone, or has given way to another."""

    faults: list[Fault]
    patch: Patch = field(default_factory=dict)


def errors_of(failure: Failure) -> list[Finding]:
    """Return the errors that a failure was reported with."""
    found = failure.findings if isinstance(failure, Judgement) else (failure.finding,)
    return [finding for finding in found if finding.severity == "error"]


def runner_of(failure: Failure) -> Runner | None:
    """Return the way to run the code that failed, if there is one."""
    if isinstance(failure, Obstacle):
        return failure.miss.runner if failure.miss else None
    wiring = failure.network.wiring
    return wiring.runner if wiring and failure.measure else None


def repair(failure: Failure, runner: Runner, text: Manuscript, settings: Settings) -> Repair:
    """Search for the edits that mend a failure. What they leave is placed by the trace."""
    units, budget = Units(runner.program), Budget(_WORK)
    steps: list[tuple[_Goal, Step]] = []
    left: tuple[Failure, _Goal | None] | None = failure, None
    with Bench(runner.program, runner.plan, units, budget) as bench:
        with suppress(Spent, Exception):  # if an edit breaks the search, the trace has a place
            while left and len(steps) < _EDITS:
                left = left[0], _goal(bench, left[0], settings)
                if left[1] is None or (step := search(bench, left[1])) is None:
                    break
                lost = isinstance(left[1], Mismatch) and left[1].overwritten
                if lost and not (step.outcome.whole or step.idea.code == "not-summed"):
                    break  # whatever it gained is chance
                steps.append((left[1], step))
                bench.patch = {**bench.patch, **step.patch}
                left = _after(left[0], step)
                if left and isinstance(left[0], Obstacle):
                    break  # the error is gone, and nothing shows that the edit was the right one
                budget.work = max(budget.work, _WORK * 0.6)
        budget.work = _WORK
        if not left:
            with suppress(Spent):
                steps = _needed(bench, steps)
        unsure = [i for i, (_, step) in enumerate(steps) if not step.outcome.sure]
        if left and unsure:
            # Without a whole repair to vouch for it, such an edit would be a guess.
            (goal, step), steps = steps[unsure[0]], steps[: unsure[0]]
            if isinstance(goal, Crash):
                goal.blame(step)
            left = failure if isinstance(goal, Crash) else goal.judgement, goal
        faults = _merged([_explained(goal, step, text, failure) for goal, step in steps])
        first = steps[0][0] if steps else left[1] if left else None
        if left:
            faults += map(Fault, _unexplained(*left, text, {f.finding.code for f in faults}))
        if isinstance(first, Mismatch) and faults and settings.hints != "place":
            backward = all(step.outcome.stage == "backward" for _, step in steps)
            example = wording.example_of(first, mended=not left and backward)
            faults[0].finding = replace(faults[0].finding, example=example)
        return Repair(faults, {} if left else bench.patch)


def _goal(bench: Bench, failure: Failure, settings: Settings) -> _Goal | None:
    if isinstance(failure, Obstacle):
        return Crash(bench, failure.miss, settings) if failure.miss else None
    bench.install({})
    if errors_of(failure)[0].code == "ignored-option":
        return None  # nothing is wrong with the values
    if any(error.code == "symmetric-units" for error in errors_of(failure)[:1]):
        return Symmetry(bench, failure, settings)
    return Mismatch(bench, failure, settings) if failure.measure else None


def _needed(bench: Bench, steps: list[tuple[_Goal, Step]]) -> list[tuple[_Goal, Step]]:
    """Drop each edit on the way that the last one has made needless."""
    kept, goal = list(steps), steps[-1][0]
    if not isinstance(goal, Mismatch) or steps[-1][1].outcome.judgement:
        return kept
    for pair in steps[:-1]:
        others, whole = [each for each in kept if each is not pair], bench.patch
        rest = {unit: version for _, step in others for unit, version in step.patch.items()}
        if pair[1].outcome.judgement is None and rest.keys().isdisjoint(pair[1].patch):
            bench.patch = rest
            try:
                bench.install({})
                kept = others if goal.gauge.passes() else kept
            finally:
                bench.patch = rest if kept is others else whole
    return kept


def _after(failure: Failure, step: Step) -> tuple[Failure, None] | None:
    """Return what is still wrong after an edit. What follows a crash takes a new audit to tell."""
    judgement = step.outcome.judgement
    if step.outcome.whole:
        return None
    if judgement and judgement.verdict is Verdict.FAIL:
        return judgement, None
    return (failure, None) if isinstance(failure, Judgement) or not step.outcome.sure else None


def _explained(goal: _Goal, step: Step, text: Manuscript, failure: Failure) -> Fault:
    code, unit, stage = wording.code_of(step, goal), step.here.unit, step.outcome.stage
    raw = errors_of(failure if isinstance(goal, Crash) else goal.judgement)
    finding = Finding(code, "error", wording.message_of(code, step), stage)
    if not isinstance(goal, Crash) and (now := step.outcome.judgement):
        remaining = {error.code for error in errors_of(now)}
        named = [*laws_of(goal.judgement), *(error for error in raw if error.code == "cost-sign")]
        mended = [law for law in named if law.code not in remaining and law.stage == stage]
        if mended and mended[0].code != code:
            finding = mended[0]
    evidence = [error.message for error in raw if error.message != finding.message][:1]
    notes = (*evidence, *finding.notes, *wording.other_side(code, step, goal))
    span = step.idea.span if step.here.version == unit.written else None
    origins = {origin for each in step.patch for origin in text.origins(each)}
    if isinstance(goal, Mismatch) and goal.ranking.calls_false_slope(unit):
        unit, span = goal.ranking.false_slope or unit, None
        finding = replace(finding, code="wrong-slope", message=wording.no_slope(unit))
    return Fault(text.placed(replace(finding, notes=notes), unit, span), origins)


def _where(finding: Finding, seen_from: Finding) -> str:
    where = f"cell {finding.cell}, " * (finding.cell != seen_from.cell) + f"line {finding.line}"
    return f"{finding.file}, {where}" if finding.file != seen_from.file else where


def _merged(faults: list[Fault]) -> list[Fault]:
    """Make one fault of two edits to one line, and of one slip that is made on several."""
    kept: list[Fault] = []
    for fault in faults:
        new = fault.finding
        for earlier in kept:
            old = earlier.finding
            same_line = (old.file, old.cell, old.line) == (new.file, new.cell, new.line)
            if same_line or (old.code, old.stage) == (new.code, new.stage):
                also = () if same_line else (f"the same slip is at {_where(new, old)}",)
                earlier.finding = replace(old, notes=(*old.notes, *also))
                earlier.origins |= fault.origins
                break
        else:
            kept.append(fault)
    return kept


def _unexplained(
    failure: Failure, goal: _Goal | None, text: Manuscript, codes: set[str]
) -> Iterator[Finding]:
    """Yield the errors that no edit mended, each at the likeliest statement of its stage."""
    errors = errors_of(failure)
    if isinstance(goal, Crash) and goal.misshapen:
        odd, error = goal.misshapen[0], errors[0]
        where = _where(error, text.placed(error, odd.unit, None))
        note = f"it is raised at {where}; this line makes an array of shape {odd.shape}"
        note += f" for a layer that takes {odd.wanted}"
        error = replace(error, stage="initialiser", notes=(*error.notes, note))
        yield text.placed(error, odd.unit, None)
        return
    if isinstance(goal, Crash) and goal.cause:
        unit, error = goal.cause, errors[0]
        where = _where(error, text.placed(error, unit, None))
        note = f"it is raised at {where}, on what this line passes on"
        error = replace(error, stage=stage_of(unit), notes=(*error.notes, note))
        yield text.placed(error, unit, None)
        return
    if isinstance(goal, Crash) and goal.stack:
        unit, error = goal.stack[0], errors[0]
        error = replace(error, stage=error.stage or stage_of(unit))
        same = error.file == unit.source.file and error.line
        yield text.traced_back(error, unit.source) if same else text.placed(error, unit, None)
        return
    if isinstance(failure, Obstacle) or goal is None:
        yield from (roughly_placed(error, failure) for error in errors if not codes)
        return
    if isinstance(goal, Mismatch) and goal.overwritten:
        note = "this is right for each example, and only a later example's value is ever used"
        yield text.placed(replace(_MISMATCH, notes=(note,)), goal.overwritten, None)
        return
    laws = laws_of(failure)
    # A broken forward pass or cost explains a mismatch of the gradients.
    explains = any(law.stage in ("forward", "cost") for law in laws)
    for error in (e for e in errors if (e in laws or not explains) and e.code not in codes):
        kept = error.code == "not-cleared" and isinstance(goal, Mismatch) and goal.symptoms
        if kept and (total := totals.uncleared(kept)):
            yield text.placed(error, total, None)
            continue
        staged = [s for s in goal.suspects if s.stage == error.stage != "backward"]
        own = min(staged, key=lambda suspect: not suspect.wrong, default=None)
        if isinstance(goal, Mismatch) and goal.suspects:
            likeliest = goal.ranking.likeliest()
            earlier = likeliest.wrong and likeliest.rank <= 0 and likeliest.stage != "update"
            if error.stage == "update" and error not in laws and (earlier or not own):
                # The judge names one symptom, and a wrong value comes before the update.
                yield _at(_MISMATCH, likeliest, goal, text, mended=bool(codes))
                if own is None:
                    continue
            own = own or likeliest
        yield (
            _at(error, own, goal, text, mended=bool(codes))
            if own
            else roughly_placed(error, failure)
        )


def _at(
    error: Finding, suspect: Suspect, goal: _Goal, text: Manuscript, *, mended: bool
) -> Finding:
    """Return an error at a suspect. `mended` says that other faults come before it."""
    if suspect.stage in ("forward", "cost"):
        error = replace(error, stage=suspect.stage)
    if mended and error.code == "wrong-gradient":
        error = replace(error, message="a gradient is still wrong once the above is mended")
    if suspect.wrong and isinstance(goal, Mismatch) and goal.truths.complete:
        name = wording.subject_of(suspect.unit)
        note = f"{name} is the first value that a right step would not compute"
        error = replace(error, notes=(*error.notes, note))
    return text.placed(error, suspect.unit, None)
