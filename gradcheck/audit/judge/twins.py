"""Tell a constant initialiser that is there for show from one that is a fault."""

import ast
import re

from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.wiring import Wiring

_RANDOM, _CONSTANT = re.compile("rand|normal|uniform|gauss"), re.compile("^(zeros|ones|full)")


def has_random_twin(wiring: Wiring) -> bool:
    """Tell whether a random initialiser is offered beside the one that ran."""
    outline, plan = wiring.runner.program.outline, wiring.runner.plan

    def calls(node: ast.AST, names: re.Pattern[str]) -> bool:
        return any(names.search(callee(call)) for call in outline.facts(node).calls)

    reached = {d.node for node in plan.script for d in outline.reach(node)}
    constant = {node for node in reached if calls(node, _CONSTANT)}
    named = any(re.search("(?i)zero|const", getattr(node, "name", "")) for node in constant)
    functions = (d.node for same in outline.definitions.values() for d in same)
    for node in (f for f in functions if isinstance(f, ast.FunctionDef) and calls(f, _RANDOM)):
        if outline.facts(node).products:
            continue
        if node in constant and any(isinstance(n, ast.If) for n in ast.walk(node)):
            return True  # one function offers both
        alike = re.search("(?i)init", node.name) or any(_keys(node) & _keys(n) for n in constant)
        if alike and node.name != "__init__" and (named or node not in constant):
            return True
    return False


def _keys(node: ast.AST) -> set[str]:
    """Return the short strings in a function, such as the `"W"` of `parameters["W" + str(l)]`."""
    constants = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant))
    return {value for value in constants if isinstance(value, str) and len(value) < 4}
