"""What statements read, write and reach, without running them."""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gradcheck.audit.bind.instrument import tag
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.standins import OPTIMISER_NAMES
from gradcheck.audit.load import Source

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_READERS = re.compile(r"read_\w+|open|load(txt|mat)?|genfromtxt|File")
_BY_NAME = frozenset(("getattr", "eval", "globals"))  # each can turn a word into a function
_CURVE = re.compile(r"(?i)(leaky_?)?relu|sigmoid|tanh|softmax|linear|identity")
_LOSS = re.compile(r"(?i)mse|mean_squared_error|\w*cross_?entropy")
_WEIGHT = re.compile(r"w_?\d+")
_TRANSPOSES = frozenset(("T", "transpose", "outer", "einsum", "tensordot", "swapaxes"))


@dataclass(slots=True)
class Facts:
    """About one statement. `touches` are the names whose values it may change in place."""

    reads: dict[str, None] = field(default_factory=dict)  # a set that keeps its order
    binds: set[str] = field(default_factory=set)
    touches: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    calls: list[ast.Call] = field(default_factory=list)
    comparisons: list[ast.Compare] = field(default_factory=list)
    tables: list[ast.Dict] = field(default_factory=list)
    products: list[ast.AST] = field(default_factory=list)
    updates: list[ast.AST] = field(default_factory=list)

    def absorb(self, other: "Facts") -> None:
        """Add what is known of a part of the statement."""
        self.reads |= other.reads
        self.binds |= other.binds
        self.touches |= other.touches
        self.declared |= other.declared
        self.attributes |= other.attributes
        self.calls += other.calls
        self.comparisons += other.comparisons
        self.tables += other.tables
        self.products += other.products
        self.updates += other.updates


@dataclass(frozen=True, eq=False)
class Definition:
    """A function, a method, a class, or a top-level name for a lambda."""

    name: str
    source: Source
    node: Any
    owner: ast.ClassDef | None = None

    @property
    def parameters(self) -> list[str]:
        """The names of the positional arguments, without `self`."""
        if not isinstance(self.node, ast.FunctionDef):
            return []
        names = [argument.arg for argument in self.node.args.posonlyargs + self.node.args.args]
        static = any(last_name(node) == "staticmethod" for node in self.node.decorator_list)
        return names[1:] if self.owner and not static else names

    def mentions(self, name: str) -> bool:
        """Tell whether its body uses a variable."""
        return any(getattr(node, "id", None) == name for node in ast.walk(self.node))


def root(node: ast.AST) -> str | None:
    """Return `net` for `net.layers[0].W`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def is_update(node: Any) -> bool:
    """Tell whether a node has the look of `W -= step`, `W = W + step` or `W - rate * dW`."""
    if isinstance(node, ast.AugAssign):
        return isinstance(node.op, ast.Add | ast.Sub) and not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Assign):
        value, target = node.value, last_name(node.targets[0])
        if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub):
            return target in (last_name(value.left), last_name(value.right))
        if isinstance(value, ast.BinOp) and isinstance(value.left, ast.BinOp):
            return target == last_name(value.left.left)
        return isinstance(value, ast.Call) and bool(re.match("add$|subtract|update", callee(value)))
    if not isinstance(node, ast.BinOp):
        return False
    right = node.right
    scaled = isinstance(right, ast.BinOp) or (
        isinstance(right, ast.Call) and callee(right) == "multiply"
    )
    held = last_name(node.left) or last_name(getattr(node.left, "func", node)) == "getattr"
    return scaled and bool(held) and isinstance(node.op, ast.Sub)


def _is_a_weight(node: ast.expr) -> bool:
    """Tell `w3` or `self.w3`, which may be one number of a network that is written out in full."""
    return bool(_WEIGHT.fullmatch(getattr(node, "id", None) or getattr(node, "attr", "")))


def _is_main_guard(node: ast.stmt) -> bool:
    test = getattr(node, "test", None)
    return isinstance(test, ast.Compare) and last_name(test.left) == "__name__"


def flattened(body: Iterable[ast.stmt], *, main: bool = True) -> Iterator[ast.stmt]:
    """Yield statements, opening `with`, `try` and (for a script) the `__main__` guard."""
    for node in body:
        if isinstance(node, ast.If) and _is_main_guard(node):
            yield from flattened(node.body if main else ())
        elif isinstance(node, ast.With | ast.Try):
            yield from flattened(node.body, main=main)
        else:
            yield node


class Outline:
    """The statements of some sources, and a call graph that goes by names alone."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.trees = {source.file: ast.parse(source.text) for source in sources}
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self._facts: dict[ast.AST, Facts] = {}
        self._closures: dict[tuple[ast.AST, ...], Facts] = {}
        self._reach: dict[ast.AST, tuple[Definition, ...]] = {}
        for source in sources:
            for node in flattened(self.trees[source.file].body):
                self._define(source, node, None)

    def _define(self, source: Source, node: ast.stmt, owner: ast.ClassDef | None) -> None:
        if isinstance(node, DEFINITIONS):
            self.definitions[node.name].append(Definition(node.name, source, node, owner))
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                self._define(source, member, node)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            name = last_name(node.targets[0])
            self.definitions[name].append(Definition(name, source, node))

    def statements(self, source: Source) -> list[ast.stmt]:
        """Return the top-level statements of a source, as a script runs them."""
        return list(flattened(self.trees[source.file].body))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node of every source."""
        return [node for tree in self.trees.values() for node in ast.walk(tree)]

    @cached_property
    def whole(self) -> Facts:
        """The facts of all the sources together."""
        found = Facts()
        for tree in self.trees.values():
            found.absorb(self.facts(tree))
        return found

    def facts(self, node: ast.AST) -> Facts:
        """Return the facts of a statement. A function reads and touches only its globals."""
        if node not in self._facts:
            found = self._facts[node] = Facts()
            self._gather(node, found)
            if isinstance(node, ast.FunctionDef):
                local = found.binds - found.declared
                found.reads = {name: None for name in found.reads if name not in local}
                found.touches = (found.touches - local) | (found.declared & found.binds)
            if isinstance(node, DEFINITIONS):
                found.binds = {node.name}
        return self._facts[node]

    def _gather(self, node: Any, found: Facts) -> None:
        kind = type(node)
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                found.reads[node.id] = None
            else:
                found.binds.add(node.id)
            return
        if kind is ast.Attribute or kind is ast.Subscript:
            if type(node.ctx) is not ast.Load:
                found.touches.add(root(node) or "")
            elif kind is ast.Attribute:
                found.attributes.add(node.attr)
        elif kind is ast.Call:
            found.calls.append(node)
            if tag(node) == "product":
                found.products.append(node)
            if callee(node) in OPTIMISER_NAMES:
                found.updates.append(node)
        elif kind is ast.BinOp or kind is ast.Assign or kind is ast.AugAssign:
            self._arithmetic(node, found)
        elif kind is ast.Compare:
            found.comparisons.append(node)
        elif kind is ast.Dict and len(node.keys) > 1:
            found.tables.append(node)
        elif kind is ast.arg:
            found.binds.add(node.arg)
        elif kind is ast.alias:
            found.binds.add(node.asname or node.name.partition(".")[0])
        elif kind is ast.Global:
            found.declared.update(node.names)
        elif kind is ast.Expr and type(node.value) is ast.Call:
            found.touches.add(root(getattr(node.value.func, "value", node)) or "")
        for name in node._fields:
            value = getattr(node, name, None)
            for child in value if type(value) is list else (value,):
                if isinstance(child, DEFINITIONS):
                    found.absorb(self.facts(child))
                elif isinstance(child, ast.AST) and child._fields:
                    self._gather(child, found)

    @staticmethod
    def _arithmetic(node: Any, found: Facts) -> None:
        if is_update(node):
            found.updates.append(node)
        if type(node) is ast.AugAssign and type(node.target) is ast.Name:
            found.reads[node.target.id] = None
        if type(node) is ast.BinOp:
            entries = type(node.left) is type(node.right) is ast.Subscript
            entries |= _is_a_weight(node.left) and type(node.right) is not ast.Constant
            if tag(node) == "product" or (entries and type(node.op) is ast.Mult):
                found.products.append(node)

    def reach(self, node: ast.AST) -> tuple[Definition, ...]:
        """Return every function that a statement might call, directly or not."""
        if node not in self._reach:
            found: dict[Definition, None] = {}
            waiting = [self.facts(node)]
            while waiting:
                facts = waiting.pop()
                for definition in self._named(facts):
                    if definition not in found:
                        found[definition] = None
                        waiting.append(self.facts(definition.node))
            self._reach[node] = tuple(found)
        return self._reach[node]

    def _named(self, facts: Facts) -> Iterator[Definition]:
        yield from (d for name in sorted(facts.attributes) for d in self._defaults.get(name, ()))
        # A method that is called without `self.` will crash, which is worth knowing.
        bare = (call.func.id for call in facts.calls if type(call.func) is ast.Name)
        selfless = {name for name in bare if self._is_only_a_method(name)}
        for name in (*facts.reads, *sorted(facts.attributes)):
            for definition in self.definitions.get(name, ()):
                if isinstance(definition.node, ast.ClassDef):
                    made = self.definitions.get("__init__", ())
                    yield from (method for method in made if method.owner is definition.node)
                elif definition.owner is None or name in facts.attributes or name in selfless:
                    yield definition
        unknown = (call.func for call in facts.calls if callee(call) not in self.definitions)
        if "__call__" in self.definitions and any(self._is_instance(f) for f in unknown):
            yield from self.definitions["__call__"]

    def _is_only_a_method(self, name: str) -> bool:
        same = self.definitions.get(name, ())
        if not same or not all(d.owner for d in same) or hasattr(builtins, name):
            return False
        return self.whole.binds.isdisjoint((name, "*"))

    @cached_property
    def _defaults(self) -> dict[str, list[Definition]]:
        """The functions that a constructor takes by default, and so may keep as attributes."""
        made = (d.node.args for d in self.definitions.get("__init__", ()))
        return {
            argument.arg: self.definitions.get(last_name(default), [])
            for args in made
            for argument, default in zip(args.args[::-1], args.defaults[::-1], strict=False)
        }

    def _is_instance(self, function: ast.expr) -> bool:
        if hasattr(list, last_name(function)) or hasattr(dict, last_name(function)):
            return False
        return root(function) == "self" or last_name(function) in self.assigned

    @cached_property
    def assigned(self) -> set[str]:
        """Every name that is assigned anywhere."""
        return {n.id for n in self.nodes if type(n) is ast.Name and type(n.ctx) is ast.Store}

    def closure(self, *nodes: ast.AST) -> Facts:
        """Return the facts of statements together with those of all that they reach."""
        if nodes not in self._closures:
            found = self._closures[nodes] = Facts()
            for node in dict.fromkeys([*nodes, *(d.node for n in nodes for d in self.reach(n))]):
                found.absorb(self.facts(node))
        return self._closures[nodes]

    def propagates(self, *nodes: ast.AST) -> bool:
        """Tell whether statements might send an error backwards through a product."""
        facts = self.closure(*nodes)
        transposes = _TRANSPOSES & (facts.attributes | facts.reads.keys())
        return len(facts.products) > 1 or bool(facts.products and transposes)

    def trains(self, *nodes: ast.AST) -> bool:
        """Tell whether statements might take a step of gradient descent."""
        facts = self.closure(*nodes)
        one_unit = bool(facts.products) and not self._has_layers
        return bool(facts.updates) and (self.propagates(*nodes) or one_unit)

    @cached_property
    def _has_layers(self) -> bool:
        """Whether anything sends an error backwards. A lone unit learns without that."""
        statements = (node for tree in self.trees.values() for node in flattened(tree.body))
        return any(map(self.propagates, statements))

    def loads(self, function: ast.FunctionDef) -> bool:
        """Tell whether a function returns what it makes of a file, and is no part of a network."""
        if not any(_READERS.fullmatch(callee(call)) for call in self.facts(function).calls):
            return False
        returns = any(isinstance(n, ast.Return) and n.value for n in ast.walk(function))
        return returns and not self.closure(function).products

    @cached_property
    def words(self) -> dict[str, list[str]]:
        """The settings of options: what is compared, keys to functions, and their own names."""
        found: dict[str, dict[str, None]] = {}
        for test in self.whole.comparisons:
            constants = (
                n.value for n in ast.walk(test.comparators[0]) if isinstance(n, ast.Constant)
            )
            words = dict.fromkeys(value for value in constants if isinstance(value, str))
            left = test.left.func if isinstance(test.left, ast.Call) else test.left  # name.lower()
            left = left.value if left is not test.left and isinstance(left, ast.Attribute) else left
            if words:
                found.setdefault(last_name(left), {}).update(words)
        for number, table in enumerate(self.whole.tables):
            keys = [key.value for key in table.keys if isinstance(key, ast.Constant)]
            code = (self.facts(value) for value in table.values)
            if all(self.definitions.keys() & {*each.reads, *each.attributes} for each in code):
                found[f"table {number}"] = dict.fromkeys(k for k in keys if isinstance(k, str))
        if not _BY_NAME.isdisjoint(self.whole.reads):
            for kind in (_CURVE, _LOSS):
                found[kind.pattern] = dict.fromkeys(filter(kind.fullmatch, self.definitions))
        # As one object each, for code that tests them with `is`.
        return {name: [*map(sys.intern, words)] for name, words in found.items()}

    def is_class(self, name: str) -> bool:
        """Tell whether the author defines a class of this name."""
        return any(isinstance(d.node, ast.ClassDef) for d in self.definitions.get(name, ()))

    def needs_instance(self, name: str) -> bool:
        """Tell a class whose methods take `self` from a function, or a mere group of them."""
        classes = (d.node for d in self.definitions.get(name, ()) if type(d.node) is ast.ClassDef)
        methods = (node for each in classes for node in each.body if type(node) is ast.FunctionDef)
        return any(argument.arg == "self" for node in methods for argument in node.args.args[:1])

    def signature(self, call: ast.Call) -> list[str]:
        """Return the parameter names of what a call most likely calls."""
        for definition in reversed(self.definitions.get(callee(call), ())):
            if isinstance(definition.node, ast.ClassDef):
                made = self.definitions.get("__init__", ())
                return next((m.parameters for m in made if m.owner is definition.node), [])
            if len(definition.parameters) >= len(call.args):
                return definition.parameters
        return []
