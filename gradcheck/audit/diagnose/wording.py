"""Put an edit that helped into words. They name the cause, and leave the edit to the fix."""

import re

import numpy as np

from gradcheck.audit.diagnose.codes import CODES
from gradcheck.audit.diagnose.mismatch import Mismatch
from gradcheck.audit.diagnose.scope import is_array
from gradcheck.audit.diagnose.search import Step
from gradcheck.audit.diagnose.units import Unit

_ITS_OWN_CAUSE = (
    "missing-slope",
    "stale-weights",
    "compared-not-assigned",
    "not-cleared",
    "extra-factor",
    "wrong-cache",
)
_EITHER = "the cost and the gradients disagree, so changing the {} instead would also do"


def subject_of(unit: Unit) -> str:
    """Return what to call the value of a statement."""
    if unit.written.head.startswith("return") and unit.function:
        return f"the result of `{unit.function.name}`"
    return f"`{unit.target}`" if 0 < len(unit.target) < 32 else "this line"


def code_of(step: Step, goal: object) -> str:
    """Return the code for an edit, given what the edited value turns out to be."""
    code, stage = step.idea.code, step.outcome.stage
    if stage == "update" and code == "wrong-sign":
        return "update-climbs"
    if stage == "forward" and code == "wrong-variable" and re.search(r"\bb(\d|ias|_)", _part(step)):
        return "wrong-bias"
    if stage == "backward" and code not in _ITS_OWN_CAUSE and isinstance(goal, Mismatch):
        return "wrong-slope" if _mends_a_slope(step, goal) else code
    return code


def _mends_a_slope(step: Step, goal: Mismatch) -> bool:
    goal.bench.rest()
    matches = (goal.truths.match(v) for _, v in step.here.factors(step.idea) if is_array(v))
    return any(match and match.name.startswith("slope") for match in matches)


def _part(step: Step) -> str:
    start, end = step.idea.span
    text = (step.here.version.head + step.here.text)[len(step.here.version.head) + start :]
    return " ".join(text[: end - start].split())


def message_of(code: str, step: Step) -> str:
    """Return the headline for an edit."""
    part = _part(step)
    part = f"`{part}`" if len(part) < 40 else "a part"
    if code == "wrong-name" and step.idea.span[0] < 0:
        return f"{part} is never read, and a later line needs a name that is spelt much like it"
    return CODES[code].headline.format(it=subject_of(step.here.unit), part=part)


def no_slope(unit: Unit) -> str:
    """Return the headline for a statement of a helper that is no slope."""
    name = unit.function.name if unit.function else "this"
    return f"`{name}` is not the slope of the activation, whether it is given Z or A"


def other_side(code: str, step: Step, goal: object) -> tuple[str, ...]:
    """Say so where the cost could as well be changed as the gradients."""
    if not isinstance(goal, Mismatch) or not goal.gauge.found.objective.own:
        return ()
    alike = any(f.code == "wrong-factor" for f in goal.judgement.findings)
    if code == "missing-penalty" or (alike and code != "wrong-m"):
        return (_EITHER.format("gradients" if step.outcome.stage == "cost" else "cost"),)
    return ()


def example_of(goal: Mismatch, mended: bool) -> str | None:
    """Return the worst entry on the smallest batch that shows the fault.

    If the fault is `mended`, the bench's patch says what is right on a smaller batch.
    """
    gauge, bench, found = goal.gauge, goal.bench, goal.gauge.found
    if not found.fit.wrong:
        return None
    m, yours, true = goal.m, found.fit.normalised(found.claimed, gauge.case.params), found.truth
    if mended and gauge.network.subject.examples is None and not found.stepped:
        patch = bench.patch
        for fewer in (1, 2):
            bench.patch = {}
            bench.install({})
            before, bench.patch = gauge.read(m=fewer), patch
            bench.install({})
            after = gauge.read(m=fewer)
            if before and after and _worst(before.gradients, after.gradients, found.fit.wrong):
                m, yours, true = fewer, before.gradients, after.gradients
                break
    if not (worst := _worst(yours, true, found.fit.wrong)):
        return None
    sizes = f"sizes {gauge.network.sizes}, " if gauge.network.layers else ""
    return f"{sizes}m = {m}: {worst}"


def _worst(yours: dict[str, np.ndarray], true: dict[str, np.ndarray], names: list[str]) -> str:
    for name in reversed(names):
        if name in yours and name in true and yours[name].shape == true[name].shape:
            gaps = np.nan_to_num(np.abs(yours[name] - true[name]))
            at = np.unravel_index(gaps.argmax(), gaps.shape)
            if gaps[at] > 1e-3 * abs(true[name][at]) + 1e-12:
                entry = f"d{name}[{', '.join(map(str, at))}]"
                return f"{entry} is {yours[name][at]:.4g}, and should be {true[name][at]:.4g}"
    return ""
