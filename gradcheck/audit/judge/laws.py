"""What a gradient check cannot see: the catalogue's laws, and those that need the trace."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradcheck.audit.bind.bound import Bound
from gradcheck.audit.bind.roles import role
from gradcheck.audit.judge.gradients import Measure, claim, listed
from gradcheck.audit.judge.options import misdrawn_masks
from gradcheck.audit.judge.twins import has_random_twin
from gradcheck.audit.result import Finding, Stage
from gradcheck.audit.unwritten import located
from gradcheck.cases import Case
from gradcheck.properties import AUDITED
from gradcheck.textbook import Model, forward
from gradcheck.verdict import Verdict

_CODES = {
    "initialiser_breaks_symmetry": "symmetric-units",
    "initial_weights_do_not_saturate": "saturated-start",
    "update_moves_against_each_gradient": "wrong-update",
    "each_layer_adds_its_own_bias": "wrong-bias",
    "softmax_sums_over_units": "softmax-axis",
    "cost_pairs_each_label_with_its_example": "silent-broadcast",
    "m_counts_examples_not_features": "wrong-m",
    "every_option_has_an_effect": "ignored-option",
}
_CURVE = re.compile(r"(?i)(leaky_?|l)?relu|sigmoid|tanh|softmax")


def violations(network: Bound, measure: Measure) -> Iterator[Finding]:
    """Yield a finding for each law that the network breaks."""
    subject = network.subject
    if subject.step and (
        measure.stepped or measure.verdict is Verdict.FAIL or _plain(network, measure)
    ):
        # The update has been judged whole, and its step serves as the gradient.
        step = measure.stepped and measure.verdict is Verdict.PASS
        subject = replace(subject, step=None)
        if step:
            subject = replace(
                subject,
                gradients=lambda *args: claim(network, Case(*args), stepped=True),
            )
    if not measure.objective.own and not any(cost.scales for cost in network.costs):
        subject = replace(subject, cost=None)  # it is only a figure to watch
    proved = _proved(network, measure)
    if network.wiring and network.layers and not network.masks:
        model = Model(network.layers[0], leak=network.layers[1])
        output = f"A{len(model.activations)}"
        # The trace showed that the two are one function, and the textbook's is cheaper to call.
        subject = replace(subject, forward=lambda params, X: forward(model, params, X)[output])
    for law in AUDITED:
        if law.stage in proved and law.family in ("broadcasting", "vectorisation"):
            continue
        if measure.verdict is Verdict.FAIL and law.stage == "backward":
            continue
        if (outcome := law(subject, measure.case)).status == "violated":
            code = _CODES.get(law.name, law.name.replace("_", "-"))
            shown = code == "symmetric-units" and network.wiring and has_random_twin(network.wiring)
            severity = "note" if shown else law.severity
            yield Finding(code, severity, outcome.message, law.stage, notes=(law.statement,))
    if network.fixed:
        names = ", ".join(f"`{network.names[name]}`" for name in network.fixed)
        yield Finding("not-updated", "warning", f"the biases are never trained: {names}", "update")
    if measure.verdict is Verdict.PASS:
        yield from _uncleared(network, measure)
        yield from _miscounted(network, measure)
        yield from _misnamed(network)
        yield from misdrawn_masks(network.wiring) if network.wiring else ()


def _proved(network: Bound, measure: Measure) -> set[Stage]:
    """Return the stages that are exactly the textbook's, and so obey its laws about batches."""
    model, (n_y, m) = measure.objective.model, measure.case.Y.shape
    if not network.wiring or not network.layers:
        return set()
    usual = {k * count / n for k in (0.5, 1, 2) for count in (1, m) for n in (1, n_y)}
    if model and (not measure.objective.own or any(math.isclose(model.scale, k) for k in usual)):
        return {"forward", "cost", "backward"}
    return {"forward"}


def _plain(network: Bound, measure: Measure) -> bool:
    """Tell whether the step is one positive multiple of the gradients."""
    step = claim(network, measure.case, stepped=True)
    ours, theirs = (
        np.concatenate([g[k].ravel() for k in measure.truth]) for g in (step, measure.truth)
    )
    known = np.isfinite(theirs)
    ours, theirs = ours[known], theirs[known]
    return bool(abs(ours @ theirs) > (1 - 1e-12) * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _uncleared(network: Bound, measure: Measure) -> Iterator[Finding]:
    """A second step must not carry all of the first along. Momentum carries only part."""
    case = measure.case
    # Where each example takes a step, a total may be cleared only between batches.
    twice = [Case(case.params, np.tile(case.X, 2), np.tile(case.Y, 2))] if case.m == 1 else []
    if doubled := [name for each in (case, *twice) for name in _doubled(network, each)]:
        names = listed([*dict.fromkeys(doubled)])
        message = f"the last step's {names} is still in the total at the next step"
        yield Finding("not-cleared", "error", message, "backward")


def _doubled(network: Bound, case: Case) -> list[str]:
    """Return the parameters whose second step on a case is twice their first."""
    if network.second_step is None:
        return []
    try:
        again = replace(network, subject=replace(network.subject, step=network.second_step))
        first, second = (claim(each, case, stepped=True) for each in (network, again))
    except Exception:  # noqa: BLE001 - the program takes only one step
        return []
    alike = (k for k, v in first.items() if v.any() and np.shape(second[k]) == v.shape)
    return [k for k in alike if np.allclose(second[k], 2 * first[k], rtol=1e-6, atol=1e-14)]


def _miscounted(network: Bound, measure: Measure) -> Iterator[Finding]:
    """A cost and gradients that agree may still both divide by the number of features."""
    model, wiring, m = measure.objective.model, network.wiring, measure.case.m
    if not (model and measure.objective.own and wiring) or m == 1:
        return
    n_x, n_y = network.sizes[0], network.sizes[-1]
    wrong = (
        {n_x} - {1, 2, m, n_y, 2 * n_y, 2 * m, m * n_y}
        if network.subject.examples is None or not wiring.faithful
        else set()
    )
    for event in wiring.probe.trial.events:
        site = wiring.probe.site(event)
        counted = site.kind == "assign" and role(site.names[0]) == "m" and event.value.ndim == 0
        if counted and event.value in (n_x, n_y) and event.value not in (1, m):
            wrong.add(int(event.value))
    halves = (1, 2) if model.loss == "squared_error" else (1,)
    for count in wrong:
        if any(math.isclose(model.scale, half * m / count, rel_tol=1e-6) for half in halves):
            message = (
                f"the cost and the gradients divide by {count}, but the batch has {m} examples"
            )
            yield Finding("wrong-m", "error", message, "cost")
            return


def _misnamed(network: Bound) -> Iterator[Finding]:
    """A function with the name of a curve must not hand a layer's values on unchanged."""
    wiring = network.wiring
    if not (wiring and wiring.chain):
        return
    layers = (l for l in wiring.chain.layers if l.activation == "identity" and l.Z.min() < 0)
    for Z in (np.sort(layer.Z, axis=None) for layer in layers):
        for event in wiring.probe.forward:
            site, value = wiring.probe.site(event), event.value
            named = (
                site.kind == "return" and not event.path and _CURVE.fullmatch(site.function or "")
            )
            if named and value.size == Z.size and np.allclose(np.sort(value, axis=None), Z):
                message = f"`{site.function}` returns its argument, so the layer stays linear"
                finding = Finding("wrong-activation", "error", message, "forward")
                yield located(finding, site.source, site.node.lineno, site.function)
                return
