"""Hold a submission's networks against the one that the assignment asks for."""

import ast
from collections.abc import Iterator, Sequence

from gradcheck.audit.bind.chain import OWN
from gradcheck.audit.bind.discover import executed
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Required
from gradcheck.verdict import Verdict


def wrong_network(judgements: Sequence[Judgement], required: Required) -> Finding | None:
    """Return a finding if every network is known to differ from the required one.

    It is only a warning if gradient code was left unrun, since that might be the required one.
    """
    if required == Required() or not judgements:
        return None
    nearest = min((list(_differences(each, required)) for each in judgements), key=len)
    if not nearest:
        return None
    message = f"this is not the network that the assignment asks for: {'; '.join(nearest)}"
    wirings = [each.network.wiring for each in judgements if each.network.wiring]
    if unrun := _unrun(wirings):
        note = f"`{unrun}` was not run, and may be the required one"
        return Finding("wrong-network", "warning", message, notes=(note,))
    return Finding("wrong-network", "error", message)


def _differences(judgement: Judgement, required: Required) -> Iterator[str]:
    network, wiring, measure = judgement.network, judgement.network.wiring, judgement.measure
    if judgement.verdict is Verdict.INCONCLUSIVE:
        return
    activations = network.layers[0] if network.layers else ()
    if not activations and wiring and wiring.chain and wiring.blocks:
        activations = tuple(layer.activation for layer in wiring.chain.layers)
    if not activations:
        return
    *hidden, output = activations
    any_depth = _takes_any_depth(wiring) if wiring else network.subject.sizes is None
    if required.layers not in (None, len(activations)) and not any_depth:
        yield f"it has {len(activations)} layer{'s' * bool(hidden)}, not {required.layers}"
    elif required.hidden and not (hidden or any_depth or required.layers):
        yield "it has no hidden layer"
    others = sorted(set(hidden) - {required.hidden, OWN})
    if required.hidden and others and not _is_offered(wiring, required.hidden):
        yield _said(f"its hidden activation is {' and '.join(others)}, not {required.hidden}")
    chosen = bool(required.output and _is_offered(wiring, required.output))
    # A cost that takes logits holds the output's activation, where the forward pass does not.
    logits = output == "identity" and any(cost.logarithmic for cost in network.costs)
    if required.output and output not in (required.output, OWN) and not (chosen or logits):
        yield f"its output activation is {_said(output)}, not {_said(required.output)}"
    # With no cost of the author's, only right gradients tell which loss was meant.
    loss = (
        measure.objective.loss if measure and (measure.objective.own or judgement.verdict) else None
    )
    if required.loss and loss and loss != required.loss:
        alike = (
            output == "softmax" and network.sizes[-1] == 2 and "squared" not in loss + required.loss
        )
        follows = chosen and output != required.output
        if not (alike or follows or _offers_losses(wiring)):
            yield f"its loss is {_said(loss)}, not {_said(required.loss)}"


def _said(name: str) -> str:
    return name.replace("_", " ").replace("cross ", "cross-")


def _run(wiring: Wiring) -> list[ast.AST]:
    """Return the statements of the step, and the functions that its set-up and it may call."""
    plan, outline = wiring.runner.plan, wiring.runner.program.outline
    script = plan.script
    return [*script, *dict.fromkeys(d.node for node in script for d in outline.reach(node))]


def _takes_any_depth(wiring: Wiring) -> bool:
    """Tell whether some loop is over layers: it holds products, but not those of a whole step."""
    outline, ran = wiring.runner.program.outline, executed(wiring)
    run = _run(wiring)
    step = ran.intersection(outline.closure(*run).products)
    bodies = (node for node in run if not ran.isdisjoint(ast.walk(node)))
    loops = (
        n
        for node in bodies
        for n in ast.walk(node)
        if isinstance(n, ast.For | ast.While | ast.ListComp)
    )
    held = (outline.closure(loop).products for loop in loops)
    return any(products and not step.issubset(products) for products in held)


def _words(wiring: Wiring | None) -> tuple[set[str], set[str]]:
    """Return the words that the driver passes as options, and all that its code holds."""
    if wiring is None or wiring.survey.supply is None:
        return set(), set()
    nodes = (node for tree in _run(wiring) for node in ast.walk(tree))
    written = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return {_plain(word) for word in wiring.survey.supply.offered}, set(map(_plain, written))


def _plain(word: str) -> str:
    return "".join(filter(str.isalpha, word.lower())).replace("linear", "identity")


def _is_offered(wiring: Wiring | None, activation: str) -> bool:
    """Tell whether the caller chooses activations by name, and could have chosen this one."""
    passed, written = _words(wiring)
    chooses = passed & {"sigmoid", "tanh", "relu", "leakyrelu", "softmax", "identity"}
    return bool(chooses) and _plain(activation) in written


def _offers_losses(wiring: Wiring | None) -> bool:
    passed, written = _words(wiring)
    losses = {
        w for w in written if w in ("mse", "bce", "cce", "ce") or w.endswith(("entropy", "error"))
    }
    return len(losses) > 1 and bool(losses & passed)


def _unrun(wirings: list[Wiring]) -> str | None:
    """Return the name of a function that may backpropagate through layers, and that no step ran."""
    if not wirings:
        return None
    outline = wirings[0].runner.program.outline
    ran = {node for wiring in wirings for node in executed(wiring)}
    for name, (*_, final) in outline.definitions.items():
        facts = outline.facts(final.node)
        backward = len(facts.products) > 1 and facts.attributes & {"T", "transpose"}
        if isinstance(final.node, ast.FunctionDef) and backward and ran.isdisjoint(facts.products):
            return name
    return None
