"""One expression of the author's, stopped where it runs, with all that it could refer to."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import NUMBERS
from gradcheck.audit.diagnose.bench import Scope, compiled
from gradcheck.audit.diagnose.units import Patch, Span, Unit, Version, bracketed, column, soft

FAILED: Any = type("Failed", (), {})()
"""The value of an expression that raises."""

_WIDEST = 24
_REFERENCES = (ast.Name, ast.Attribute, ast.Subscript)


@dataclass(frozen=True)
class Idea:
    """An edit, and the code of the fault that it would mend. `span` lies in the old expression.

    A `wild` idea is worth a run only if its value is one of the true ones. A `proved` one is known
    to give a true value, though no glance at the statement can show that.
    """

    code: str
    span: Span
    version: Version
    others: Patch = field(default_factory=dict)
    wild: bool = False
    proved: bool = False


def is_array(value: Any) -> bool:
    """Tell whether a value is an array of numbers."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim > 0


def is_number(value: Any) -> bool:
    """Tell whether a value is one number."""
    return isinstance(value, NUMBERS) and not isinstance(value, bool)


def is_function(value: Any) -> bool:
    """Tell whether a value is a function of the author's."""
    function = value.__func__ if isinstance(value, MethodType) else value
    return isinstance(function, FunctionType) and function.__code__.co_filename.startswith("<")


def arity(function: Any) -> range:
    """Return the numbers of arguments that one of the author's functions takes."""
    most = function.__code__.co_argcount - isinstance(function, MethodType)
    return range(most - len(function.__defaults__ or ()), most + 1)


class Stopped:
    """A statement with its scope. `m` is the number of examples."""

    def __init__(self, unit: Unit, version: Version, scope: Scope, spare: Scope, m: int) -> None:
        self.unit, self.version, self.scope, self.spare, self.m = unit, version, scope, spare, m
        self.text = version.expression
        self._rows = bracketed(self.text).split("\n")
        self.root: Any = ast.parse(bracketed(self.text), mode="eval").body
        self.parents: dict[ast.AST, Any] = {
            child: node for node in ast.walk(self.root) for child in ast.iter_child_nodes(node)
        }
        self.nodes: list[Any] = [n for n in ast.walk(self.root) if isinstance(n, ast.expr)]
        self._bind_comprehensions()
        self._values: dict[ast.AST, Any] = {}
        self.kept: list[Any] = []  # its own value, once that has been asked for

    def _bind_comprehensions(self) -> None:
        """Give a comprehension's variables their first values, so that its parts have some."""
        loops = [n for n in ast.walk(self.root) if isinstance(n, ast.comprehension)]
        self.scope = dict(self.scope) if loops else self.scope
        for loop in loops:
            items = self.evaluate(self.of(loop.iter))
            names = {n.id for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
            inside = {*ast.walk(self.parents[loop])} - {*ast.walk(loop.iter)}
            shadows = any(getattr(n, "id", None) in names for n in self.nodes if n not in inside)
            if not shadows and not (isinstance(items, Iterator) and type(loop.iter) is ast.Name):
                with suppress(Exception):  # there is no first item, or it does not unpack
                    first = {"first": next(iter(items))}
                    exec(f"{ast.unparse(loop.target)} = first", first)  # noqa: S102
                    self.scope |= {name: first[name] for name in names}

    def span(self, node: Any) -> Span:
        """Return where a node lies in the expression."""

        def offset(line: int, at: int) -> int:
            before = sum(len(row) + 1 for row in self._rows[: line - 1])
            return min(max(before + column(self._rows[line - 1], at) - 1, 0), len(self.text))

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def of(self, node: ast.AST) -> str:
        """Return the text of a node."""
        return self.text[slice(*self.span(node))]

    def evaluate(self, expression: str) -> Any:
        """Return the value of an expression here, or `FAILED`."""
        try:
            return eval(compiled(expression, self.unit.owner), self.scope)
        except (Exception, SystemExit):  # noqa: BLE001 - most candidates are nonsense
            return FAILED

    def value(self, node: ast.AST) -> Any:
        """Return the value of a node, or `FAILED`."""
        if node not in self._values:
            self._values[node] = self.evaluate(self.of(node))
        return self._values[node]

    def spliced(self, code: str, span: Span, text: str, *, wild: bool = False) -> Idea:
        """Return the idea of writing `text` in place of a span."""
        old, new = self.version, self.text[: span[0]] + text + self.text[span[1] :]
        return Idea(code, span, replace(old, expression=new), wild=wild)

    def put(self, code: str, node: ast.AST, text: str, *, wild: bool = False) -> Idea:
        """Return the idea of writing `text` in place of a node."""
        return self.spliced(code, self.span(node), soft(text), wild=wild)

    def around(self, idea: Idea) -> tuple["Stopped", list[Any]]:
        """Return the statement after an edit, and its nodes that hold the edit."""
        new = Stopped(self.unit, idea.version, self.scope, self.spare, self.m)
        start, end = idea.span[0], idea.span[1] + len(new.text) - len(self.text)
        spans = ((node, new.span(node)) for node in new.nodes)
        holding = [node for node, (a, b) in spans if a <= start + 1 and end - 1 <= b]
        return new, holding if start >= 0 else []

    def factors(self, idea: Idea) -> Iterator[tuple[Any, Any]]:
        """Yield each node that holds an edit, with its value, and again with that of its last two
        factors: a * b * (1 - b) is read as (a * b) * (1 - b).
        """
        new, nodes = self.around(idea)
        for node in nodes:
            yield node, new.value(node)
            inner = getattr(node, "left", None)
            if (
                isinstance(inner, ast.BinOp)
                and type(inner.op) is type(getattr(node, "op", None)) is ast.Mult
                and new.span(inner.right)[0] <= idea.span[0] + 1
            ):
                yield node, new.evaluate(f"({new.of(inner.right)}) * ({new.of(node.right)})")

    def is_voided_by(self, idea: Idea) -> bool:
        """Tell whether an edit only turns a factor into 1, or a term into 0, without saying so."""
        pairs = list(self.factors(idea))
        for node, value in pairs:
            parent = next((n for n, _ in pairs if node in ast.iter_child_nodes(n)), None)
            blank = isinstance(node, ast.Call) and callee(node).startswith(("zeros", "ones"))
            blank = blank or (isinstance(node, _REFERENCES) and bool(np.any(value != 1)))
            # A state such as momentum is 0 at the first step, whatever is done to it.
            states = (self.evaluate(ast.unparse(n)) for n in ast.iter_child_nodes(node))
            blank = blank or (
                idea.code == "wrong-operator" and any(is_array(v) and not v.any() for v in states)
            )
            if is_array(value) and not blank:
                if (
                    value.size
                    and np.ptp(value + 0.0) < 1e-13
                    and (value.size > 1 or abs(value.item() - 1) < 1e-13)
                ):
                    return True
            elif is_number(value) and isinstance(getattr(parent, "op", None), ast.Mult | ast.Div):
                literal = all(not isinstance(n, ast.Name) for n in ast.walk(node))
                if value in (0, 1) and not literal and self.m > 1:
                    return True
        return False

    @cached_property
    def references(self) -> list[Any]:
        """The names, attributes and items that the expression reads, other than NumPy's."""
        return [
            node
            for node in self.nodes
            if isinstance(node, _REFERENCES)
            and isinstance(node.ctx, ast.Load)
            and not self.of(node).startswith((f"{self.numpy}.", "math."))
            and self.of(node) != self.numpy
        ]

    @cached_property
    def results(self) -> list[Any]:
        """The arithmetic whose values the statement keeps."""
        found = Unit(self.unit.source, ast.Expr(self.root), (), [], []).results
        inner = {self.parents.get(node) for node in found}
        return [node for node in self.nodes if node in found and node not in inner]

    @cached_property
    def numpy(self) -> str:
        """The author's name for NumPy."""
        names = (k for k, v in self.scope.items() if getattr(type(v), "__name__", "") == "module")
        return next((name for name in names if self.scope[name].__name__ == "numpy"), "np")

    @cached_property
    def visible(self) -> dict[str, Any]:
        """What the statement could refer to, by the text that would, nearest first."""
        quote = (
            "'" if self.unit.source.text.count("['") > self.unit.source.text.count('["') else '"'
        )
        ours = ("__", "course_parameters", "course_activations")
        named = {k: v for k, v in reversed(self.scope.items()) if not k.startswith(ours)}
        if self.unit.function is None:
            # The plan's own variables are not in the author's file.
            named = {k: v for k, v in named.items() if k in self.unit.source.text}
        else:
            # A function should not come to depend on the data or objects of the script around it.
            parts = ast.walk(self.unit.function)
            own = {getattr(node, "id", None) or getattr(node, "arg", None) for node in parts}
            named = {
                k: v
                for k, v in named.items()
                if k in own or is_number(v) or is_function(v) or isinstance(v, ModuleType)
            }
        found = dict(named)
        for name, value in named.items():
            found.update(_members(name, value, quote, self.unit.owner))
        return found | self.spare

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """The visible arrays. Each object is listed once, under its nearest name."""
        first = {id(v): k for k, v in reversed(self.visible.items()) if is_array(v)}
        return {k: v for k, v in self.visible.items() if is_array(v) and first[id(v)] == k}

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """The visible numbers."""
        return {name: value for name, value in self.visible.items() if is_number(value)}

    @cached_property
    def functions(self) -> dict[str, Any]:
        """The author's functions, other than the one that holds the statement."""
        own = self.unit.function.name if self.unit.function else None
        return {k: v for k, v in self.visible.items() if is_function(v) and v.__name__ != own}

    @cached_property
    def counts(self) -> list[str]:
        """The plainest ways to say m, and what the author calls m even if it is something else."""
        ways = [name for name, value in self.numbers.items() if value == self.m]
        ways.sort(key=lambda name: role(name) not in ("m", "batch"))
        arrays = sorted(self.arrays, key=lambda name: (role(name) not in ("x", "y"), len(name)))
        ways += [
            f"{name}.shape[{self.arrays[name].shape.index(self.m)}]"
            for name in arrays
            if self.m in self.arrays[name].shape
        ]
        lists = (k for k, v in self.visible.items() if type(v) is list and len(v) == self.m)
        ways += [f"len({name})" for name in lists]
        named = [name for name, v in self.numbers.items() if role(name) == "m" and v != self.m]
        return ways[:1] * (self.m > 1) + named[:1]

    def knobs(self, *roles: str) -> list[str]:
        """Return the visible numbers whose names suggest one of the roles."""
        return [name for name in self.numbers if role(name.rpartition(".")[2]) in roles][:2]


def _members(name: str, value: Any, quote: str, owner: str | None) -> Iterator[tuple[str, Any]]:
    if type(value) is dict and len(value) <= _WIDEST:
        keys = (key for key in value if isinstance(key, str) and key.isidentifier())
        yield from ((f"{name}[{quote}{key}{quote}]", value[key]) for key in keys)
    elif type(value) in (list, tuple) and len(value) <= 6:
        yield from ((f"{name}[{i}]", item) for i, item in enumerate(value) if is_array(item))
    elif type(value).__module__.startswith("<") or getattr(value, "__name__", "").startswith("<"):
        methods = (k for kind in type(value).__mro__[:-1] for k in vars(kind))
        for key in (*getattr(value, "__dict__", ()), *methods):
            held = getattr(value, "__dict__", {}).get(key, vars(type(value)).get(key))
            if not key.startswith("__") and not isinstance(held, property):
                plain = key.removeprefix(f"_{owner}") if key.startswith(f"_{owner}__") else key
                member = getattr(value, key, None)
                yield f"{name}.{plain}", member
                if type(member) in (dict, list):
                    yield from _members(f"{name}.{plain}", member, quote, owner)
