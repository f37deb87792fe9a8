"""Judge one network: its gradients against the cost that fits best, then the laws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.bind.bound import Bound
from gradcheck.audit.claims import case_of
from gradcheck.audit.judge.differences import Differences, differences
from gradcheck.audit.judge.gradients import Measure, listed, measure, mismatch
from gradcheck.audit.judge.laws import violations
from gradcheck.audit.judge.objectives import Objective, own_objectives, textbook_objectives
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Settings
from gradcheck.cases import Case
from gradcheck.verdict import Verdict

_DRAWS = 6  # at most, for an array that dead units leave without a gradient


@dataclass(frozen=True, eq=False)
class Judgement:
    """A network's verdict before JAX has confirmed it. `measure` is None if nothing could be."""

    network: Bound
    verdict: Verdict
    findings: tuple[Finding, ...]
    measure: Measure | None = None
    differences: Differences | None = None


@np.errstate(all="ignore")
def judge(network: Bound, settings: Settings) -> Judgement:
    """Judge a network on the cases that the settings' seed picks."""
    if (found := _measured(network, settings)) is None:
        reason = "found neither a cost nor an output to compare the gradients with"
        return Judgement(network, Verdict.INCONCLUSIVE, (Finding("no-cost", "warning", reason),))
    differenced = differences(network, found)
    refuted = [name for name, score in differenced.scores.items() if score.verdict is Verdict.FAIL]
    doubt = None
    if (
        unseen := [name for name in refuted if name not in found.fit.wrong]
    ) and not found.fit.wrong:
        if found.objective.model or found.fit.decay:
            doubt = f"finite differences and the textbook disagree about {listed(unseen)}"
        else:  # the sampled entries were right, and some other is not
            fit = replace(
                found.fit, verdicts=found.fit.verdicts | dict.fromkeys(unseen, Verdict.FAIL)
            )
            found = replace(found, fit=fit)
            found = replace(found, findings=(mismatch(network, found), *found.findings))
    elif found.fit.wrong and not refuted:
        errors = (differenced.scores[name].error or 0.0 for name in found.fit.wrong)
        if not found.objective.model or max(errors) <= found.tolerance:
            doubt = "finite differences do not bear out the fault that the gradients seem to have"
    findings = [] if doubt else [*found.findings]
    findings += violations(network, found)
    # A law that is broken says more than a gradient that follows from it.
    findings.sort(key=lambda f: (f.severity != "error", f.code == "wrong-gradient"))
    if findings and findings[0].severity == "error":
        return Judgement(network, Verdict.FAIL, tuple(findings), found, differenced)
    unmeasured = (name for name, verdict in found.fit.verdicts.items() if not verdict)
    if faint := [name for name in unmeasured if not _is_idle(network, found, name)]:
        doubt = doubt or f"{listed(faint)} cannot be measured: too small, or not finite"
    findings[:0] = [Finding("not-measurable", "warning", doubt)] if doubt else []
    verdict = Verdict.INCONCLUSIVE if doubt else Verdict.PASS
    return Judgement(network, verdict, tuple(findings), found, differenced)


def _is_idle(network: Bound, found: Measure, name: str) -> bool:
    """Tell a bias that all the units of a softmax share: its gradient is rightly zero."""
    activations = network.layers[0] if network.layers else ("",)
    shared = name == f"b{len(activations)}" and found.truth[name].size == 1
    return shared and activations[-1] == "softmax" and name not in found.fit.wrong


def cases(network: Bound, seed: int) -> Iterator[Case]:
    """Yield the network's cases."""
    shapes = network.subject.shapes(network.sizes)
    labels = (network.Y, *network.other_labels)
    for draw in range(_DRAWS):
        yield case_of(shapes, network.sizes, labels[draw % len(labels)], seed * _DRAWS + draw)


def _measured(network: Bound, settings: Settings) -> Measure | None:
    """Measure on two cases, or on more until every array has shown itself right or wrong."""
    drawn = cases(network, settings.seed)
    best = _first(network, next(drawn), settings)
    if best is None:
        return None
    # One example leaves some ReLU units untried on one side of zero.
    wanted = 3 if best.case.m == 1 else 2 if best.objective.model else 1
    passes = dict.fromkeys(best.truth, 0)
    found = best
    while found.verdict is not Verdict.FAIL:
        passes = {name: count + bool(found.fit.verdicts[name]) for name, count in passes.items()}
        best = found if found.verdict and not best.verdict else best
        if min(passes.values()) >= wanted or (case := next(drawn, None)) is None:
            verdicts = {k: Verdict.PASS if n else Verdict.INCONCLUSIVE for k, n in passes.items()}
            return replace(best, fit=replace(best.fit, verdicts=verdicts))
        objective = best.objective
        found = measure(network, objective, case, forgiving=settings.forgive_factor)
    return found


def _first(network: Bound, case: Case, settings: Settings) -> Measure | None:
    """Measure against the author's cost. Only where that binds nothing, try the textbook's."""
    tried: list[Measure] = []
    undefined = False
    for objective in own_objectives(network, case):
        undefined |= not np.isfinite(objective.function(*case.arguments()))
        if undefined:
            continue
        found = _steady(
            network, measure(network, objective, case, forgiving=settings.forgive_factor)
        )
        if _is_a_score(found):
            continue
        if found.fit.verdict is not Verdict.FAIL or found.findings[0].code != "wrong-gradient":
            return found
        tried.append(found)
    own = tried[0].objective.own if tried else None
    # A square may be only for watching, but then it is the textbook's squared error.
    odd = bool(own and network.layers and not tried[0].objective.model)
    if own and (own.logarithmic or (own.scales and (network.handed or own.central or odd))):
        return tried[0]
    for objective in textbook_objectives(network, case):
        tried.append(found := _steady(network, measure(network, objective, case, forgiving=True)))
        if found.fit.verdict is not Verdict.FAIL:
            if undefined and (finding := _not_finite(network, objective)):
                return replace(found, findings=(finding,))
            loss = str(objective.loss).replace("_", " ")
            message = f"training descends {loss}, which is not the cost that the code reports"
            other = (Finding("other-loss", "warning", message, "cost"),) if own else ()
            return replace(found, findings=found.findings + other)
    for figure in network.figures():  # it may be only for watching: it can clear, but not convict
        found = measure(network, Objective(figure, None, None), case, forgiving=True)
        if found.fit.verdict:
            return found
    return min(tried, key=lambda found: _distance(found, squared=bool(own)), default=None)


def _steady(network: Bound, found: Measure) -> Measure:
    """Hold a factor to a second case, if there is one output of one example.

    There, any mistake in the output's slope is one factor on every gradient.
    """
    case, fit = found.case, found.fit
    if case.Y.size > 1 or found.verdict is not Verdict.PASS or network.calls & {"clip", "norm"}:
        return found
    again = case_of(network.subject.shapes(network.sizes), network.sizes, case.Y, case.seed + 1)
    other = measure(network, found.objective, again, forgiving=True)
    error = abs(fit.factor / other.fit.factor - 1)
    if not other.fit.verdict or other.stepped != found.stepped or error < 1e3 * found.tolerance:
        return found
    verdicts, errors = dict.fromkeys(fit.verdicts, Verdict.FAIL), dict.fromkeys(fit.verdicts, error)
    found = replace(
        found, fit=replace(fit, factor=other.fit.factor, verdicts=verdicts, errors=errors)
    )
    return replace(found, findings=(mismatch(network, found),))


def _is_a_score(found: Measure) -> bool:
    """Tell a square of predicted classes, which no small change moves, from a cost."""
    flat = not any(np.nan_to_num(true).any() for true in found.truth.values())
    return flat and not (found.objective.own and found.objective.own.logarithmic)


def _not_finite(network: Bound, descended: Objective) -> Finding | None:
    """Find fault with a cost that is not finite, unless a finite one stands beside it."""
    if descended.loss != "squared_error":
        message = "the cost is NaN or infinite, although every output is between 0 and 1"
    elif all(cost.logarithmic for cost in network.costs):
        message = "the cost is NaN: it takes logarithms of outputs that are not between 0 and 1"
    else:
        return None
    return Finding("cost-not-finite", "error", message, "cost")


def _distance(found: Measure, *, squared: bool) -> tuple[float, ...]:
    """Say how far a cost is from being the one meant. `squared`: the code reports a square."""
    telling = sum(found.truth[name].size > 1 for name in found.fit.wrong)
    unlike = squared and found.objective.loss != "squared_error"
    return telling, not found.objective.own, unlike, min(found.fit.errors.values(), default=1.0)
