"""Rewrite the author's statements so that every value passes through a hook.

The hooks are the `_gc_*` names that `monitor.Monitor` supplies. The author's tree is not changed.
"""

import ast
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar, cast

from gradcheck.audit.bind.idioms import is_a_setting, is_clipping, is_report, without_files
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.load import Source

Kind = Literal["part", "assign", "store", "return", "loop", "call"]
Tag = Literal["product", "log", "square", "root", "draw", "noise", "guard"]
Node = TypeVar("Node", bound=ast.AST)

_TAGS: dict[str, Tag] = {
    **dict.fromkeys(("dot", "matmul", "outer", "inner", "einsum", "tensordot"), "product"),
    **dict.fromkeys(("log", "log2", "log10", "log1p", "logaddexp", "logsumexp", "xlogy"), "log"),
    **dict.fromkeys(("square", "power", "pow", "norm"), "square"),
    **dict.fromkeys(("sqrt", "round", "around", "exp", "int"), "root"),
    **dict.fromkeys(("choice", "randint", "integers", "permutation", "sample"), "draw"),
    **dict.fromkeys(("rand", "random", "binomial", "uniform", "random_sample", "randn"), "noise"),
    "normal": "noise",
}
_TRACED = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare, ast.Subscript)
_UNTOUCHED = frozenset(("decorator_list", "pattern", "type_params"))
_OF_A_FRAME = frozenset(("values", "iloc", "to_numpy", "as_matrix", "iterrows", "sample"))
_LOAD = ast.Load()


@dataclass(eq=False, slots=True)
class Site:
    """A place where a value appears.

    A "part" is a sub-expression. The other kinds are whole statements: "assign" to a plain name,
    and "store" into an attribute, an item or an existing array. `names` are the targets.
    """

    source: Source
    node: Any
    statement: Any
    function: str | None
    kind: Kind
    tag: Tag | None = None
    names: tuple[str, ...] = ()


def tag(node: ast.AST) -> Tag | None:
    """Return what kind of operation an expression is, where that matters to the wiring."""
    if isinstance(node, ast.Call):
        if callee(node) == "reduce" and isinstance(node.func, ast.Attribute):
            return _TAGS.get(last_name(node.func.value))
        coin = any(isinstance(a, ast.List) or getattr(a, "value", 0) == 2 for a in node.args[:2])
        return "noise" if coin and _TAGS.get(callee(node)) == "draw" else _TAGS.get(callee(node))
    if isinstance(node, ast.BinOp):
        transposed = "T" in (getattr(node.left, "attr", ""), getattr(node.right, "attr", ""))
        # With a transpose, `*` is an outer product, or that of `np.matrix`.
        if isinstance(node.op, ast.MatMult) or (transposed and isinstance(node.op, ast.Mult)):
            return "product"
        if isinstance(node.op, ast.Mult) and isinstance(node.right, ast.Name):
            return "square" if node.right.id in _factors(node.left) else None
        if isinstance(node.op, ast.Pow):
            return "root" if getattr(node.right, "value", None) == 0.5 else "square"
    return None


def _factors(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [node.id] if isinstance(node, ast.Name) else []


def _at(model: Any, node: Node) -> Node:
    placed: Any = node
    placed.lineno, placed.col_offset = model.lineno, model.col_offset
    placed.end_lineno, placed.end_col_offset = model.end_lineno, model.end_col_offset
    return node


def _call(name: str, model: ast.AST, *args: ast.expr) -> ast.Call:
    return _at(model, ast.Call(_at(model, ast.Name(f"_gc_{name}", _LOAD)), list(args), []))


def _hook(name: str, model: ast.AST, site: int, *args: ast.expr) -> ast.Call:
    return _call(name, model, _at(model, ast.Constant(site)), *args)


def _holder(target: ast.expr) -> ast.expr | None:
    """Return `W` for the target `W[i]`, if naming it again has no effect."""
    holder = target.value if isinstance(target, ast.Subscript) else None
    return (
        None if holder is None or any(isinstance(n, ast.Call) for n in ast.walk(holder)) else holder
    )


def _loaded(target: Any) -> ast.expr:
    fields = {name: getattr(target, name) for name in target._fields}
    return cast("ast.expr", _at(target, type(target)(**{**fields, "ctx": _LOAD})))


def _giving_up(function: ast.FunctionDef) -> ast.FunctionDef:
    """Make whatever a loader raises on our stand-in for its file a sign that the file is absent."""
    name = _at(function, ast.Constant(f"the file that `{function.name}` reads"))
    absent = _at(function, ast.Raise(_call("Missing", function, name), None))
    anything = _at(function, ast.Name("_gc_Unloadable", _LOAD))
    handler = _at(function, ast.ExceptHandler(anything, None, [absent]))
    function.body = [_at(function, ast.Try(function.body, [handler], [], []))]
    return function


class Guide(Protocol):
    """What the instrumenter needs to know of the whole program."""

    def is_class(self, name: str) -> bool: ...

    def loads(self, function: ast.FunctionDef) -> bool: ...


class Instrumenter:
    """Instruments the statements of one source, and appends their sites to `sites`."""

    def __init__(self, source: Source, sites: list[Site], guide: Guide) -> None:
        self.source, self.sites, self.guide = source, sites, guide
        self.function: str | None = None
        self.statement: ast.stmt | None = None
        self.generator = self.guarding = False
        self._methods: set[ast.AST] = set()  # `frame.drop(...)` is no dropout rate

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Return instrumented copies of statements."""
        return [new for statement in statements for new in self._statement(statement)]

    def _site(self, node: ast.AST, kind: Kind, tag: Tag | None = None, *names: str) -> int:
        self.sites.append(Site(self.source, node, self.statement, self.function, kind, tag, names))
        return len(self.sites) - 1

    def _copy(self, node: Node) -> Node:
        new = type(node).__new__(type(node))
        fields = new.__dict__
        fields.update(node.__dict__)
        for name in node._fields:
            value = fields.get(name)
            if name in _UNTOUCHED:
                continue
            if name in ("annotation", "returns"):
                fields[name] = value and _at(value, ast.Constant(None))
            elif type(value) is list and value:
                if isinstance(value[0], ast.stmt):
                    fields[name] = self.block(value)
                else:
                    fields[name] = [self._part(v) if isinstance(v, ast.AST) else v for v in value]
            elif isinstance(value, ast.AST) and value._fields:
                fields[name] = self._part(value)
        return new

    def _part(self, node: Any) -> Any:
        new = self._traced(node)
        if node not in self._methods and is_a_setting(node):
            return _hook("setting", node, self._site(node, "call"), new)
        return new

    def _traced(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Name:
            return node
        if kind is ast.Constant:
            # Single precision would only blur the comparison.
            return _at(node, ast.Constant("float64")) if node.value == "float32" else node
        if kind is ast.Attribute and node.attr in _OF_A_FRAME and type(node.ctx) is ast.Load:
            framed = _call("framed", node, self._part(node.value))
            return _at(node, ast.Attribute(framed, node.attr, _LOAD))
        traced = kind in _TRACED or (kind is ast.Attribute and node.attr == "T")
        if not traced or not isinstance(getattr(node, "ctx", _LOAD), ast.Load):
            return self._copy(node)
        if kind is ast.UnaryOp and type(node.operand) is ast.Constant:
            return node
        if kind is ast.Call:
            self._methods.add(node.func)
        found, guarding = tag(node), self.guarding
        self.guarding = found == "log" or isinstance(getattr(node, "op", None), ast.Div)
        new = self._copy(node)
        self.guarding = guarding
        if guarding and isinstance(getattr(node, "op", None), ast.Add):
            new.right = _hook("value", node, self._site(node.right, "part", "guard"), new.right)
        if (
            kind is ast.Call
            and len(node.args) == 1
            and getattr(node.func, "id", "") in ("float", "int")
        ):
            new.args = [_call("number", node, new.args[0])]
        if kind is ast.BinOp and self.source.python2 and isinstance(node.op, ast.Div):
            new = _call("quotient", node, new.left, new.right)
        if kind is ast.Call and (self.function is None or self.guide.is_class(callee(node))):
            new.func = _hook("call", node, self._site(node, "call"), new.func)
        hook = "draw" if found == "draw" else "value"
        return _hook(hook, node, self._site(node, "part", found), new)

    def _statement(self, node: Any) -> list[ast.stmt]:
        self.statement = node
        if isinstance(node, ast.FunctionDef):
            outer = self.function, self.generator
            self.function = node.name
            self.generator = "yield" in "".join(
                line.text for line in self.source.lines[node.lineno - 1 : node.end_lineno]
            ) and any(isinstance(n, ast.Yield | ast.YieldFrom) for n in ast.walk(node))
            function = self._copy(node)
            self.function, self.generator = outer
            return [_giving_up(function) if self.guide.loads(node) else function]
        if isinstance(node, ast.For | ast.While) and not self.generator:
            return [self._loop(node)]
        if self.function is None and isinstance(node, ast.Return | ast.Global):
            return [_at(node, ast.Pass())]  # the body of a function, run as a script
        if isinstance(node, ast.AnnAssign) and node.value and self.function:
            node = _at(node, ast.Assign([node.target], node.value))
        if isinstance(node, ast.If) and is_clipping(node):
            return [_at(node, ast.Pass())]
        if isinstance(node, ast.If) and is_report(node):
            site, report = self._site(node, "part"), self._copy(node)
            report.test = _hook("report", node, site, report.test)
            return [report]
        if isinstance(node, ast.Try) and (fallback := without_files(node)):
            return self.block(fallback)
        if isinstance(node, ast.Assign):
            return self._assign(node)
        if isinstance(node, ast.AugAssign):
            site = self._site(node, "store", None, last_name(node.target))
            again = ast.Assign([node.target], _hook("value", node, site, _loaded(node.target)))
            new = self._copy(node)
            if holder := _holder(node.target):
                new.value = _call("entry", node, holder, new.value)
            return self._tolerant([new, _at(node, again)], site)
        if isinstance(node, ast.Return) and node.value:
            site = self._site(node, "return")
            return [_at(node, ast.Return(_hook("value", node, site, self._part(node.value))))]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            # The order of the examples is ours to choose.
            if callee(node.value) == "shuffle" and "random" in ast.unparse(node.value.func):
                return [_at(node, ast.Pass())]
            return self._tolerant([self._copy(node)], self._site(node, "part"))
        return [self._copy(node)]

    def _loop(self, node: ast.For | ast.While) -> ast.stmt:
        site = self._site(node, "loop")
        new = self._copy(node)
        stop = _at(node, ast.If(_hook("lap", node, site), [_at(node, ast.Break())], []))
        new.body = [stop, *new.body]
        return _at(node, ast.With([ast.withitem(_hook("loop", node, site), None)], [new]))

    def _assign(self, node: ast.Assign) -> list[ast.stmt]:
        target = node.targets[0]
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        plain = all(isinstance(part, ast.Name) for part in parts)
        site = self._site(node, "assign" if plain else "store", None, *map(last_name, parts))
        new = self._copy(node)
        new.value = _hook("assign", node, site, new.value)
        if holder := _holder(target):
            new.value = _call("entry", node, holder, new.value)
        statements: list[ast.stmt] = [new]
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name | ast.Attribute):
            whole = self._site(target.value, "store", None, last_name(target.value))
            statements.append(_at(node, ast.Expr(_hook("value", node, whole, target.value))))
        if isinstance(node.value, ast.Name | ast.Constant):
            return statements
        return self._tolerant(statements, site, node.targets)

    def _tolerant(self, body: list[Any], site: int, targets: Any = None) -> list[ast.stmt]:
        """Where a statement needs something absent, skip it and leave its targets absent."""
        node = body[0]
        skip = _hook("skip", node, site)
        instead = ast.Assign(targets, skip) if targets else ast.Expr(skip)
        printing = isinstance(node, ast.Expr) and callee(self.sites[site].node.value) == "print"
        missing = _at(node, ast.Name("_gc_Unprintable" if printing else "_gc_Missing", _LOAD))
        handler = _at(node, ast.ExceptHandler(missing, None, [_at(node, instead)]))
        return [_at(node, ast.Try(body, [handler], [], []))]
