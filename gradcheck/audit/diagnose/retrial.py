"""The slow and general way to try an edit: wire the edited step afresh, and judge it."""

from dataclasses import replace

from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.readings import is_halved
from gradcheck.audit.diagnose.truths import is_strange
from gradcheck.audit.diagnose.units import Patch
from gradcheck.audit.judge.network import Judgement, judge
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Settings
from gradcheck.verdict import Verdict

RETRIAL = 30  # steps that a wiring and a judgement take
_OF_GRADIENTS = frozenset(
    (
        *("wrong-gradient", "wrong-factor", "wrong-sign", "wrong-shape", "cost-sign"),
        *("update-climbs", "not-updated", "uneven-step"),
    )
)


def laws_of(judgement: Judgement) -> list[Finding]:
    """Return the errors that a comparison of gradients does not show."""
    return [f for f in judgement.findings if f.severity == "error" and f.code not in _OF_GRADIENTS]


def rejudged(
    bench: Bench, patch: Patch, old: Wiring, settings: Settings, work: float
) -> Judgement | None:
    """Return the judgement on a step after an edit, or None if it no longer runs."""
    bench.budget.spend(RETRIAL * min(work, 4))
    bench.install(patch)
    try:
        new = wire(old.runner, settings.seed)
        if not isinstance(new, Wiring):
            return None
        return judge(bound(replace(new, faithful=old.faithful)), settings)
    except Exception:  # noqa: BLE001 - the edit broke the code
        return None


def improvement(old: Judgement, new: Judgement, *, slip: bool = False) -> bool:
    """Tell whether an edit kept the intended network, and left fewer faults in it.

    An unusual activation may be meant, unless one `slip` of a token is all that makes it so.
    """
    if new.verdict is Verdict.INCONCLUSIVE or not _keeps(old, new):
        return False
    before, after = ({law.code for law in laws_of(each)} for each in (old, new))
    if new.verdict or after < before:
        return True
    # A network that is now the textbook's may show a fault that could not be seen before.
    further = slip or (after == before and right(new) > right(old))
    return further and _orthodoxy(new) > _orthodoxy(old)


def right(judgement: Judgement) -> int:
    """Count the arrays whose gradient is right, or a multiple of that."""
    fit = judgement.measure.fit if judgement.measure else None
    return len({*fit.factors, *(k for k, verdict in fit.verdicts.items() if verdict)}) if fit else 0


def _keeps(old: Judgement, new: Judgement) -> bool:
    """Deleting a layer, an activation, a penalty, dropout or the cost is no fix."""
    was, now = _features(old), _features(new)
    fewer = any(after < before for before, after in zip(was, now, strict=True))
    other = any(finding.code == "other-loss" for finding in new.findings)
    other |= bool(new.verdict and new.network.costs and not _is_own(new))
    other |= _is_linear(new) and not _is_linear(old) and not (_is_own(new) and _is_own(old))
    masked = bool(new.network.masks) and not old.network.masks
    return not (fewer or other or masked) and _orthodoxy(new) >= _orthodoxy(old)


def _is_linear(judgement: Judgement) -> bool:
    layers = judgement.network.layers
    return layers is not None and layers[0][-1] == "identity"


def _is_own(judgement: Judgement) -> bool:
    return judgement.measure is not None and judgement.measure.objective.own is not None


def _features(judgement: Judgement) -> tuple[int, ...]:
    network, found = judgement.network, judgement.measure
    assert network.wiring is not None
    layers = network.wiring.chain.layers if network.wiring.chain else ()
    model = found.objective.model if found else None
    return (
        len(layers),
        sum(layer.activation != "identity" for layer in layers[:-1]),
        sum(layer.b is not None for layer in layers),
        bool(network.costs),
        network.wiring.moves,
        bool(network.masks) and not any(map(is_strange, layers)),
        bool(found and found.objective.own and (not model or model.lambd or _is_plain(judgement))),
    )


def _is_plain(judgement: Judgement) -> bool:
    """Tell whether no penalty is switched on."""
    wiring = judgement.network.wiring
    return wiring is not None and not wiring.runner.options.get("penalty")


def _orthodoxy(judgement: Judgement) -> int:
    """Count what is as in the textbook: activations, biases, the forward pass, and the cost."""
    network, found = judgement.network, judgement.measure
    assert network.wiring is not None
    layers = network.wiring.chain.layers if network.wiring.chain else ()
    curved = sum(layer.activation not in ("own", "identity") for layer in layers[:-1])
    model = found.objective.model if found else None
    biased = sum(layer.b is not None for layer in layers)
    whole = [bool(model), bool(model and model.scale > 0), bool(model) and not is_halved(model)]
    return curved + biased + bool(network.layers) + sum(whole)
