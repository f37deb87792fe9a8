"""Put an edit that helped into words. They name the cause, and leave the edit to the fix."""

import re

import numpy as np

from gradcheck.audit.diagnose.mismatch import Mismatch
from gradcheck.audit.diagnose.scope import is_array
from gradcheck.audit.diagnose.search import Step
from gradcheck.audit.diagnose.units import Unit

_SAYS = {
    "wrong-slope": "{it} is wrong: the slope in it is not that of the layer's activation",
    "missing-slope": "{it} lacks the slope of the layer's activation",
    "extra-factor": "{it} has a factor, {part}, that the chain rule does not call for",
    "missing-mean": "{it} is not divided by the number of examples, as the rest of the code is",
    "wrong-factor": "{it} is off by a constant factor",
    "wrong-sign": "{it} has a wrong sign",
    "wrong-axis": "{it} is not reduced along the right axis",
    "wrong-transpose": "{it} has an operand transposed or out of order",
    "stale-weights": "{it} reads {part} after the update has changed it",
    "missing-penalty": "{it} lacks a part of the penalty, so the cost and the gradients disagree",
    "missing-mask": "{it} does not repeat the dropout of the forward pass",
    "compared-not-assigned": "this line compares, and throws the result away",
    "not-cleared": "{it} still holds what was added to it before",
    "not-summed": "{it} keeps only the last of the terms that it should add up",
    "wrong-bias": "{it} adds {part}, which is another layer's bias",
    "silent-broadcast": "{part} broadcasts against an array of another shape",
    "wrong-m": "{it} does not count the examples",
    "symmetric-units": "{it} starts with equal entries, so the layer's units stay identical",
    "update-climbs": "this update moves along the gradient, and so climbs the cost",
    "not-updated": "this updates the weights, and nothing updates the biases beside them",
    "uneven-step": "{it} lacks the learning rate that the other steps have",
    "missing-term": "{it} lacks the term for the labels that are 0",
    "wrong-update": "this update does not step from the parameter's own value",
    "wrong-variable": "{it} reads {part} where it needs another value",
    "wrong-index": "{it} uses the wrong index or range",
    "wrong-operator": "{it} uses {part} where it needs another operation",
    "wrong-constant": "{it} has a wrong constant, {part}",
    "wrong-function": "{it} should not call {part} here",
    "missing-brackets": "{it} groups its terms wrongly",
    "wrong-formula": "{it} is computed by the wrong formula",
    "wrong-cache": "{it} does not hold what is later unpacked from it",
    "wrong-name": "{part} is not defined here",
    "wrong-call": "{it} passes its arguments in a form that the function does not take",
}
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
    head = unit.written.head
    if head.startswith("return") and unit.function:
        return f"the result of `{unit.function.name}`"
    target = re.sub(r"\s*[-+*/]?=\s*$", "", head).strip()
    return f"`{target}`" if target and not unit.header and len(target) < 32 else "this line"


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
    return _SAYS[code].format(it=subject_of(step.here.unit), part=part)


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
