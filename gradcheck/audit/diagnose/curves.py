"""Tell what one of the author's small functions is, by calling it."""

import ast
import re
from collections.abc import Collection
from typing import Any

import numpy as np

import refnn
from gradcheck.audit.bind.probe import Probe
from gradcheck.audit.diagnose.bench import Bench, Scope, compiled
from gradcheck.audit.diagnose.scope import is_function
from gradcheck.audit.diagnose.units import Unit

CURVES = frozenset(("sigmoid", "tanh", "relu"))
_SLOPE_NAME = re.compile(r"(?i)der|prime|grad|slope|_d$|^d_?(sig|tanh|relu)")
_Z = np.array([[-1.3, -0.4], [0.6, 1.7]])


def _gives(function: Any, given: Any, wanted: Any) -> bool:
    try:
        return is_function(function) and np.allclose(function(given.copy()), wanted)
    except Exception:  # noqa: BLE001 - it is some other kind of function
        return False


def _is_slope(function: Any, name: str) -> bool:
    curve = refnn.ACTIVATIONS[name]
    return any(_gives(function, given, curve.slope(_Z)) for given in (_Z, curve.function(_Z)))


def _is_curve(function: Any, names: Collection[str]) -> bool:
    return any(
        _gives(function, _Z, refnn.ACTIVATIONS[name].function(_Z)) or _is_slope(function, name)
        for name in CURVES.intersection(names)
    )


class Helpers:
    """The functions of one argument that a step calls, each known by a statement in it."""

    def __init__(self, bench: Bench, probe: Probe) -> None:
        self._bench, self._probe = bench, probe
        self._scopes: dict[ast.AST, Scope] = {}

    def is_curve(self, unit: Unit, names: Collection[str]) -> bool:
        """Tell whether a helper is one of some activations, or its slope in terms of Z or A."""
        if lambdas := [node for node in unit.results if isinstance(node, ast.Lambda)]:
            # Which of them was called is not known, so one that is right clears a table of them.
            verdicts = [_is_curve(each, CURVES) for each in self._made(unit, lambdas)]
            return any(verdicts) if len(verdicts) > 2 else all(verdicts)
        return _is_curve(self._around(unit), names)

    def is_false_slope(self, unit: Unit) -> bool:
        """Tell whether a helper that is named as a slope is none, whatever it is given."""
        if not (unit.function and _SLOPE_NAME.search(unit.function.name)):
            return False
        function = self._around(unit)
        try:
            result = np.asarray(function(_Z.copy()), dtype=float)
        except Exception:  # noqa: BLE001 - it is some other kind of function
            return False
        varies = result.shape == _Z.shape and bool(np.ptp(result) > 0)
        return varies and not any(_is_slope(function, name) for name in CURVES)

    def _around(self, unit: Unit) -> Any:
        node = unit.function
        if node is None or len(node.args.args) - bool(unit.owner) > 1:
            return None
        scope = self._scope(unit, node)
        return getattr(scope.get("self"), node.name, scope.get(node.name))

    def _made(self, unit: Unit, lambdas: list[ast.Lambda]) -> list[Any]:
        scope = self._scope(unit, unit.node)
        return [eval(compiled(ast.unparse(node), unit.owner), scope) for node in lambdas]

    def _scope(self, unit: Unit, key: ast.AST) -> Scope:
        if key not in self._scopes:
            scope = self._bench.scope(unit, lambda: self._probe.run(watch=()), None)
            self._scopes[key] = scope or {}
            self._bench.install({})
        self._bench.rest()
        return self._scopes[key]
