"""Trace a clash of shapes to the statement that made an array of the wrong shape.

The sizes that the initialiser was given say what each array should be. They are believed only if
the error goes away once the arrays are given those shapes.
"""

import ast
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.names import callee
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.scope import Idea, Stopped, is_array
from gradcheck.audit.diagnose.units import Unit, soft

Shape = tuple[int, ...]

CLASH = re.compile(r"broadcast|not aligned|mismatch")
_MAKERS = frozenset(("zeros", "ones", "full", "rand", "randn", "random", "normal", "uniform"))
_KINDS = {
    "W": re.compile(r"(?i)(?<![a-z])(w|weights?|theta)(?![a-z])"),
    "b": re.compile(r"(?i)(?<![a-z])(b|bias|biases)(?![a-z])"),
}


@dataclass(frozen=True)
class Misshapen:
    """An array that fits no layer, or that is only `turned` the other way than the code reads."""

    unit: Unit
    shape: Shape
    wanted: Shape
    turned: bool


def misshapen(
    bench: Bench, units: Sequence[Unit], runs: Iterable[Callable[[], int | None]]
) -> list[Misshapen]:
    """Return the arrays whose shapes cause an error, the plainest first.

    A run returns how much further the code now gets, or None if it raises nothing. Those after
    the first are on other forms of data: the error may have come before that was settled.
    """
    makers = [unit for unit in units if _kind(unit)]
    patch = {
        unit: replace(old, expression=f"_gc_fit({number}, {soft(old.expression)})")
        for number, unit in enumerate(makers)
        for old in [bench.version(unit)]
    }
    found: list[tuple[bool, list[Misshapen]]] = []
    for run in runs if makers else ():
        changed = False
        for rows in (False, True):
            bench.program.builtins["_gc_fit"] = fitter = _Fitter(makers, rows=rows)
            bench.install(patch)
            gain = run()
            odd = sorted(fitter.changed, key=lambda each: each.turned)
            changed |= bool(odd)
            if odd and (gain is None or (gain > 0 and not odd[0].turned)):
                found.append((gain is None, odd))
        if found or not changed:
            break
    bench.install({})
    return max(found, key=lambda pair: (pair[0], -len(pair[1])), default=(False, []))[1]


def _kind(unit: Unit) -> str | None:
    """Tell whether a statement in a function makes weights or biases out of nothing."""
    if unit.header or not unit.function or _MAKERS.isdisjoint(unit.callees):
        return None
    name = unit.target or unit.written.expression.partition("(")[0]
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(name)), None)


class _Fitter:
    """Gives each new array its layer's shape. With `rows`, weights have a row for each input."""

    def __init__(self, makers: Sequence[Unit], *, rows: bool) -> None:
        self.makers, self.rows = makers, rows
        self.changed: list[Misshapen] = []
        self._frame: object = None
        self._made = Counter[str | None]()

    def __call__(self, number: int, value: Any) -> Any:
        frame, unit = sys._getframe(1), self.makers[number]
        if frame is not self._frame:
            self._frame, self._made = frame, Counter()
        sizes = _sizes(unit, dict(frame.f_locals))
        if type(value) is list:
            return [self._fitted(unit, sizes, each) for each in value]
        return self._fitted(unit, sizes, value)

    def _fitted(self, unit: Unit, sizes: Sequence[int], value: Any) -> Any:
        layer = self._made[kind := _kind(unit)]
        self._made[kind] += 1
        if not is_array(value) or layer + 1 >= len(sizes):
            return value
        inputs, width = sizes[layer : layer + 2]
        wanted: Shape
        if kind == "W":
            inputs += sorted(value.shape) == sorted((inputs + 1, width))  # it holds the bias too
            wanted = (inputs, width) if self.rows else (width, inputs)
        elif value.size in (1, width):
            return value
        else:
            wanted = (width,) if value.ndim == 1 else (1, width) if len(value) == 1 else (width, 1)
        if value.shape == wanted:
            return value
        self.changed.append(Misshapen(unit, value.shape, wanted, value.shape == wanted[::-1]))
        return np.resize(value, wanted)


def _is_size(value: Any) -> bool:
    return (type(value) is int or isinstance(value, np.integer)) and 0 < int(value) < 5000


def _sizes(unit: Unit, scope: dict[str, Any]) -> Sequence[int]:
    """Return the widths that a function has: in one list, or else one in each argument."""
    assert unit.function is not None
    given = [scope.get(each.arg) for each in unit.function.args.args]
    for value in (*given, *getattr(scope.get("self"), "__dict__", {}).values()):
        if isinstance(value, list | tuple) and len(value) > 2 and all(map(_is_size, value)):
            return value
    widths: list[Any] = [value for value in given if _is_size(value)]
    return widths if len(widths) > 2 else ()


def resizings(here: Stopped) -> Iterator[Idea]:
    """Give a new array another of the sizes at hand."""
    names = [k for k, v in here.numbers.items() if _is_size(v) and k.isidentifier()][:6]
    lists = [k for k, v in here.visible.items() if type(v) is list and all(map(_is_size, v))][:2]
    items = [f"{each}[{name}]" for each in lists for name in names]
    for call in (n for n in here.nodes if isinstance(n, ast.Call) and callee(n) in _MAKERS):
        sizes = [n for n in ast.walk(call) if n in here.nodes and _is_size(here.value(n))]
        for node in reversed(sizes):
            if isinstance(here.parents[node], ast.Subscript):
                yield from (here.put("wrong-index", node, name) for name in names)
            else:
                yield from (here.put("wrong-variable", node, new) for new in (*items, *names))
