"""Judge one network: its gradients against the cost that fits best, then the laws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.bind.bound import Bound
from gradcheck.audit.claims import case_of
from gradcheck.audit.judge.gradients import Measure, claim, measure
from gradcheck.audit.judge.laws import violations
from gradcheck.audit.judge.objectives import own_objectives, textbook_objectives
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Settings
from gradcheck.cases import Case
from gradcheck.numeric import Result, check
from gradcheck.subject import Params
from gradcheck.verdict import Verdict

_DRAWS = 6  # at most, for an array that dead units leave without a gradient


@dataclass(frozen=True, eq=False)
class Judgement:
    """A network's verdict before JAX has confirmed it. `measure` is None if nothing could be."""

    network: Bound
    verdict: Verdict
    findings: tuple[Finding, ...]
    measure: Measure | None = None
    differences: Result | None = None


def judge(network: Bound, settings: Settings) -> Judgement:
    """Judge a network on the cases that the settings' seed picks."""
    with np.errstate(all="ignore"):
        found = _measured(network, settings)
        if found is None:
            return _unsure(
                network,
                None,
                "no-cost",
                "found neither a cost nor an output to compare the gradients with",
            )
        findings = (*found.findings, *violations(network, found))
        differences = _differenced(network, found)
    errors = sorted(
        (f for f in findings if f.severity == "error"), key=lambda f: f.code == "wrong-gradient"
    )
    findings = (*errors, *(finding for finding in findings if finding.severity != "error"))
    for array in differences.arrays:
        name = str(array.path[0])
        ours = found.fit.verdicts[name]
        gross = array.verdict is Verdict.FAIL and (array.error or 1.0) > 100 * found.tolerance
        if ours is Verdict.PASS and gross and not found.objective.model:
            # The sampled entries were right, and some other is not.
            found = replace(
                found, fit=replace(found.fit, verdicts=found.fit.verdicts | {name: Verdict.FAIL})
            )
            errors = [
                *errors,
                Finding(
                    "wrong-gradient",
                    "error",
                    f"d{name} does not match the slope of the cost",
                    "backward",
                ),
            ]
            findings = (errors[-1], *findings)
    if errors:
        if (
            found.fit.wrong
            and not found.objective.model
            and differences.verdict is not Verdict.FAIL
            and errors[0].code == "wrong-gradient"
        ):
            return _unsure(
                network,
                found,
                "not-measurable",
                f"the cost cannot be differenced: {differences.reason}",
            )
        return Judgement(network, Verdict.FAIL, findings, found, differences)
    if found.verdict is not Verdict.PASS:
        faint = [name for name, verdict in found.fit.verdicts.items() if not verdict]
        return _unsure(
            network,
            found,
            "not-measurable",
            f"the gradient of {', '.join(faint)} is too small to measure",
        )
    return Judgement(network, Verdict.PASS, findings, found, differences)


def _unsure(network: Bound, found: Measure | None, code: str, message: str) -> Judgement:
    return Judgement(network, Verdict.INCONCLUSIVE, (Finding(code, "warning", message),), found)


def cases(network: Bound, seed: int) -> Iterator[Case]:
    """Yield the network's cases."""
    shapes = network.subject.shapes(network.sizes)
    for draw in range(_DRAWS):
        yield case_of(shapes, network.sizes, network.Y, seed * _DRAWS + draw)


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
    for objective in own_objectives(network, case):
        if np.isfinite(objective.function(*case.arguments())):
            tried.append(measure(network, objective, case, forgiving=settings.forgive_factor))
            if (
                tried[-1].fit.verdict is not Verdict.FAIL
                or tried[-1].findings[0].code != "wrong-gradient"
            ):
                return tried[-1]
    own = tried[0].objective.own if tried else None
    if own and (own.logarithmic or (own.scales and network.handed)):
        return tried[0]
    for objective in textbook_objectives(network, case):
        tried.append(found := measure(network, objective, case, forgiving=True))
        if found.fit.verdict is not Verdict.FAIL:
            if own:
                loss = str(objective.loss).replace("_", " ")
                message = f"training descends {loss}, which is not the cost that the code reports"
                found = replace(
                    found,
                    findings=(*found.findings, Finding("other-loss", "warning", message, "cost")),
                )
            return found
    return min(tried, key=_distance, default=None)


def _distance(found: Measure) -> tuple[float, ...]:
    telling = sum(found.truth[name].size > 1 for name in found.fit.wrong)
    return telling, not found.objective.own, min(found.fit.errors.values(), default=1.0)


def _differenced(network: Bound, found: Measure) -> Result:
    """Check the claim, less its factor and decay, against finite differences of the cost."""
    X, Y = found.case.X, found.case.Y

    def claimed(params: Params) -> Params:
        given = claim(network, Case(params, X, Y), stepped=found.stepped)
        return found.fit.normalised(given, params)

    return check(lambda params: found.objective.function(params, X, Y), claimed, found.case.params)
