"""Notice an option that the code accepts, and then ignores or misreads."""

import ast
from collections.abc import Iterator

import numpy as np

from gradcheck.audit.bind.discover import executed
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.options import SWITCHED_ON
from gradcheck.audit.bind.outline import DEFINITIONS
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.result import Finding
from gradcheck.audit.unwritten import located

_NORMAL = ("randn", "normal", "standard_normal")


def ignored_option(base: Wiring, other: Wiring, key: str) -> Finding | None:
    """Return a finding if a penalty or dropout, switched on in `other`, changes nothing at all."""
    supply, plan = base.survey.supply, base.runner.plan
    if key not in SWITCHED_ON or supply is None or not base.moves:
        return None
    steps = zip(base.probe.trial.after or (), other.probe.trial.after or (), strict=False)
    off, on = ([c.read(w.probe.trial) for c in w.costs if not c.tail] for w in (base, other))
    if off != on or not all(np.array_equal(*pair) for pair in steps):
        return None
    outline, name = base.runner.program.outline, supply.offered[key]
    script = (
        node for node in (*plan.draft.block, *plan.setup) if not isinstance(node, DEFINITIONS)
    )
    called = [definition for node in script for definition in outline.reach(node)]
    takers = [definition for definition in called if name in definition.parameters]
    if not takers:
        return None  # a variable of the script, which nothing was offered
    message = f"`{name}` is accepted, but changing it changes neither the cost nor the step"
    finding = Finding("ignored-option", "error", message, "backward")
    if not takers[0].mentions(name):
        return finding
    # Arithmetic on it that did not run is waiting for some other switch.
    ran = executed(other)
    for node in outline.nodes:
        if isinstance(node, ast.BinOp | ast.AugAssign | ast.Compare) and node not in ran:
            operands = ast.iter_child_nodes(node)
            if any(role(last_name(operand)) == key for operand in operands):
                return None
    return finding


def misdrawn_masks(wiring: Wiring) -> Iterator[Finding]:
    """Yield each draw from a normal distribution that is compared with a dropout probability."""
    outline = wiring.runner.program.outline
    for function in {d: None for node in wiring.runner.plan.script for d in outline.reach(node)}:
        facts = outline.facts(function.node)
        rates = {test: last_name(test.comparators[0]) for test in facts.comparisons}
        tests = {test: name for test, name in rates.items() if role(name) in ("keep", "drop")}
        for draw in (call for call in facts.calls if tests and callee(call) in _NORMAL):
            assigned = (n for n in ast.walk(function.node) if isinstance(n, ast.Assign))
            held = {last_name(n.targets[0]) for n in assigned if draw in outline.facts(n).calls}
            for test, name in tests.items():
                if draw in outline.facts(test.left).calls or last_name(test.left) in held:
                    message = f"a mask drawn with `{callee(draw)}` does not have the rate `{name}`"
                    finding = Finding("wrong-mask-rate", "error", message, "forward")
                    yield located(finding, function.source, draw.lineno, function.name)
