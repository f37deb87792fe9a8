"""Judge a network's gradients and its update against one cost."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.bind.bound import Bound
from gradcheck.audit.judge.fit import Allowance, Fit, fit
from gradcheck.audit.judge.objectives import Objective
from gradcheck.audit.result import Finding, Stage
from gradcheck.cases import Case
from gradcheck.compare import claimed_gradients
from gradcheck.subject import Params
from gradcheck.verdict import Verdict

_EXACT, _DIFFERENCED = 1e-7, 1e-6  # relative; right float64 code is within 1e-12 and 1e-8
_SMALLEST_OUTPUT = 2e-3  # an epsilon under log(a) moves its slope by epsilon / a


@dataclass(frozen=True, eq=False)
class Measure:
    """How the gradients fared against an objective. `stepped` says that they are the update's."""

    objective: Objective
    case: Case
    truth: Params
    claimed: Params
    fit: Fit
    tolerance: float
    stepped: bool
    findings: tuple[Finding, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict on gradients, scale and direction together."""
        wrong = any(finding.severity == "error" for finding in self.findings)
        return Verdict.FAIL if wrong else self.fit.verdict


def claim(network: Bound, case: Case, *, stepped: bool) -> Params:
    """Return the gradients that the network computes, or the negative of its step."""
    if not stepped:
        found = {key[1:]: value for key, value in claimed_gradients(network.subject, case).items()}
    else:
        assert network.subject.step is not None
        after = network.subject.step(*case.arguments())
        found = {}
        for name, value in case.params.items():
            fits = np.squeeze(after[name]).shape == value.squeeze().shape
            found[name] = value - np.reshape(after[name], value.shape) if fits else after[name]
    # One number for a whole array is a wrong value more than a wrong shape: it broadcasts.
    shapes = {name: value.shape for name, value in case.params.items()}
    return {k: np.full(shapes[k], v.item()) if v.size == 1 else v for k, v in found.items()}


def measure(network: Bound, objective: Objective, case: Case, *, forgiving: bool) -> Measure:
    """Compare. The update speaks first: it is what the author's training really does."""
    subject, model, own = network.subject, objective.model, objective.own
    truth = {k: v for k, v in objective.truth(network, case).items() if k not in network.fixed}
    guard = max(network.guard, model.epsilon if model else 0.0)
    tolerance = (_EXACT if model else _DIFFERENCED) + min(guard / _SMALLEST_OUTPUT, 0.02)
    noise = 1e-14 if model else 1e-9 * max(1.0, abs(objective.function(*case.arguments())))
    penalised = bool(model and (model.lambd or model.bias_lambd))

    def measured(*, stepped: bool, decay: bool) -> Measure:
        claimed = claim(network, case, stepped=stepped)
        limits = [
            a * b for a in network.constants for b in (network.constants if stepped else (1,))
        ]
        floors = (1e-15 if stepped else 1e-300, noise * (abs(model.scale) if model else 1))
        found = fit(claimed, truth, case.params, Allowance(tolerance, floors, decay, limits))
        return Measure(objective, case, truth, claimed, found, tolerance, stepped)

    # A decay in the update is the author's choice, unless it hides a wrong slope of a penalty.
    free = not penalised and not (own and _is_apart(network))
    given = measured(stepped=False, decay=free) if subject.gradients else None
    free = not penalised or bool(given and given.verdict)
    step = measured(stepped=True, decay=free) if subject.step else None
    if step and step.verdict is not Verdict.FAIL:
        findings = _direction(step, given) or _handed(network, given, step, forgiving)
        shown = given if given and (given.verdict or findings) else step
    elif given and given.verdict is not Verdict.FAIL:
        findings = _uneven(network, step) or _handed(network, given, step, forgiving)
        downhill = step or (network.added and given.fit.factor < 0)
        findings = findings or (() if downhill else _direction(given, None))
        shown = given
    else:
        shown = given if given and (network.handed or not step) else step or given  # type: ignore[assignment]
        findings = (mismatch(network, shown),)
    if (
        any(
            finding.code in ("wrong-factor", "wrong-sign") and finding.severity == "error"
            for finding in findings
        )
        and not shown.stepped
    ):
        wrong = dict.fromkeys(truth, Verdict.FAIL)
        errors = dict.fromkeys(truth, abs(shown.fit.factor - 1))
        shown = replace(shown, fit=replace(shown.fit, factor=1.0, verdicts=wrong, errors=errors))
    return replace(shown, findings=findings)


def _is_apart(network: Bound) -> bool:
    gradients = network.wiring and network.wiring.gradients
    return network.handed or bool(gradients and gradients.apart)


def _error(code: str, stage: Stage, message: str, *notes: str) -> tuple[Finding, ...]:
    return (Finding(code, "error", message, stage, notes=notes),)


def listed(names: list[str]) -> str:
    """Return `dW1, db1 and dW2`."""
    *most, last = map(gradient_name, names)
    return f"{', '.join(most)} and {last}" if most else last


def gradient_name(name: str) -> str:
    """Return `dW1` for `W1`."""
    return f"d{name}"


def mismatch(network: Bound, shown: Measure) -> Finding:
    """Return the finding on arrays that are wrong."""
    params, wrong = shown.case.params, shown.fit.wrong
    for name in wrong:
        if (shape := np.shape(shown.claimed.get(name, params[name]))) != params[name].shape:
            what = f"the update turns {name} into" if shown.stepped else f"d{name} has"
            message = f"{what} shape {shape}, which does not fit `{network.names.get(name, name)}`"
            return _error("wrong-shape", "backward", message)[0]
    if shown.stepped and (frozen := [name for name in wrong if not shown.claimed[name].any()]):
        names = ", ".join(f"`{network.names.get(name, name)}`" for name in frozen)
        return _error("not-updated", "update", f"the update leaves {names} unchanged")[0]
    verb = "does" if len(wrong) == 1 else "do"
    of = "the cost" if shown.objective.own else "any textbook loss"
    return _error(
        "wrong-gradient", "backward", f"{listed(wrong)} {verb} not match the slope of {of}"
    )[0]


def _direction(step: Measure, given: Measure | None) -> tuple[Finding, ...]:
    """Find fault with a step that is along the gradient, and not against it."""
    own, model = step.objective.own, step.objective.model
    negated = bool(model and model.scale < 0)
    if own and own.maximised and (negated or not model):
        return (
            ()
            if step.fit.factor < 0 or not step.stepped
            else _error("update-climbs", "update", "the update lowers the likelihood")
        )
    if negated and step.fit.factor < 0:
        return _error(
            "cost-sign", "cost", "the cost has the wrong sign: it is the negative of the loss"
        )
    if step.fit.factor > 0 and not negated:
        return ()
    if given and given.verdict and given.fit.factor > 0 and not negated:
        return _error(
            "update-climbs", "update", "the update moves along the gradient, and so climbs the cost"
        )
    return _error(
        "wrong-sign", "backward", "every gradient has the wrong sign, so a step climbs the cost"
    )


def _uneven(network: Bound, step: Measure | None) -> tuple[Finding, ...]:
    """Find fault with a plain step whose rate differs from array to array."""
    if step is None:
        return ()
    misshapen = any(np.shape(step.claimed[k]) != v.shape for k, v in step.case.params.items())
    if misshapen or any(not step.claimed[name].any() for name in step.fit.wrong):
        return (replace(mismatch(network, step), stage="update"),)
    factors = step.fit.factors
    if factors.keys() != step.truth.keys() or "clip" in network.calls:
        return _astray(step)
    if climbing := [name for name, factor in factors.items() if factor < 0]:
        return _error(
            "update-climbs",
            "update",
            f"the update moves along {listed(climbing)}, and so climbs the cost",
        )
    if "norm" in network.calls or len({round(math.log(f), 4) for f in factors.values()}) > 2:
        return ()  # each array's norm is clipped
    name = step.fit.wrong[0]
    ratio = factors[name] / step.fit.factor
    return _error(
        "uneven-step",
        "update",
        f"the step of {name} is {ratio:.4g} times as large, for its gradient, as the others'",
    )


def _astray(step: Measure) -> tuple[Finding, ...]:
    """Find fault with a step that no clipping, decay or adaptive rate would take."""
    for name in step.fit.wrong:
        known = np.isfinite(step.truth[name])
        moved, true = step.claimed[name][known], step.truth[name][known]
        # Clipping and adaptive rates keep the order of the entries.
        rises = np.diff(moved[np.argsort(true)]) >= -1e-3 * np.abs(moved).max()
        agrees = (moved * true >= 0).all() and rises.all()
        # With a decay on top, the step is still close to the gradient, or to its signs.
        cosine = max(
            moved @ v / np.linalg.norm(moved) / np.linalg.norm(v) for v in (true, np.sign(true))
        )
        if not (agrees or cosine > 0.9):
            return _error("wrong-update", "update", f"the update of {name} does not follow d{name}")
    return ()


def _handed(
    network: Bound, given: Measure | None, step: Measure | None, forgiving: bool
) -> tuple[Finding, ...]:
    """Gradients that are handed out beside the author's own cost must match it exactly."""
    own = given and given.objective.own
    if not (given and own and own.scales and _is_apart(network)):
        return ()
    if given.verdict is Verdict.FAIL:
        # The step is right as a whole. That excuses a late 1/m, but not a penalty of its own.
        penalised = step and step.fit.decay and step.fit.decay.keys() <= {*given.fit.wrong}
        return (mismatch(network, given),) if penalised else ()
    if not network.handed:
        return ()
    factor, m = abs(given.fit.factor), given.case.m

    def among(value: float, numbers: Iterable[float]) -> bool:
        return any(math.isclose(value, n, rel_tol=10 * given.tolerance) for n in numbers)

    if among(factor, own.scales):
        return ()
    if step and step.verdict and given.fit.factor < 0 and not own.maximised:
        return ()  # they point downhill and are added, so they are steps and no gradients
    if step and step.verdict:
        rate = abs(step.fit.factor) / factor
        whole = any(among(abs(step.fit.factor) / scale, network.constants) for scale in own.scales)
        if whole and (among(rate, [1.0]) or not among(rate, network.constants)):
            return ()
    # A batch size written into the code holds for the author's batch, though not for ours.
    counts = [n for n in network.constants if n > 10 and n not in network.sizes and n != m]
    faithful = network.wiring and network.wiring.faithful
    if not faithful and any(
        among(factor * ratio, own.scales) for n in counts for ratio in (n / m, m / n)
    ):
        return ()
    message = f"every gradient is {factor:.4g} times the slope of the cost"
    notes = (f"the batch has m = {m} examples",) if among(factor, (m, 1 / m)) else ()
    return (
        Finding(
            "wrong-factor", "warning" if forgiving else "error", message, "backward", notes=notes
        ),
    )
