"""Edits of one token, or little more: the slips of the hand."""

import ast
import difflib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.names import callee
from gradcheck.audit.diagnose.scope import (
    FAILED,
    Idea,
    Stopped,
    arity,
    is_array,
    is_function,
    is_number,
)
from gradcheck.audit.diagnose.units import Span, soft

MASK = re.compile(r"\[\s*([\w.]+(?:\[[^]]*\])?)\s*(<=|>=|==|<|>)\s*(-?[\d.]+)\s*\]")
_OPERATOR = re.compile(r"\*\*|//|<<|>>|[<>=!]=|\bis not\b|\bis\b|\band\b|\bor\b|[-+*/%@&|^<>]")
_ARITHMETIC: tuple[str, ...] = ("-", "+", "*", "/", "**", "@")
_COMPARISONS = (">", "<=", "<", ">=", "==", "!=")
_REDUCTIONS = ("sum", "mean", "max", "amax", "average")
_KIN = (
    ("sum", "mean"),
    ("maximum", "minimum", "max"),
    ("dot", "multiply", "outer"),
    ("matmul", "multiply"),
    ("tanh", "tan"),
    ("exp", "log"),
    ("log", "log10", "log2"),
    ("square", "sqrt", "abs"),
    ("add", "subtract"),
    ("multiply", "divide"),
    ("zeros", "ones"),
)


def _between(here: Stopped, left: ast.AST, right: ast.AST) -> Span | None:
    found = _OPERATOR.search(here.text, here.span(left)[1], here.span(right)[0])
    return found.span() if found else None


def operators(here: Stopped) -> Iterator[Idea]:
    """Change an operator, or drop a unary one."""
    for node in here.nodes:
        span, others = None, _ARITHMETIC
        if isinstance(node, ast.BinOp):
            span = _between(here, node.left, node.right)
            if span and isinstance(node.op, ast.Sub):
                swapped = f"{soft(here.of(node.right))} - {soft(here.of(node.left))}"
                yield here.put("wrong-sign", node, swapped)
            whole = here.value(node) is FAILED or isinstance(here.value(node), int)
            others = (*_ARITHMETIC, "//") if whole or here.unit.header else _ARITHMETIC
        elif isinstance(node, ast.Compare):
            span = _between(here, node.left, node.comparators[0])
            others = ("==",) if isinstance(here.value(node.left), str) else _COMPARISONS
        elif isinstance(node, ast.BoolOp):
            span, others = _between(here, *node.values[:2]), ("and", "or")
        elif isinstance(node, ast.UnaryOp):
            start = here.span(node)[0]
            sign = start, start + len(re.match(r"not\s*|.", here.text[start:])[0])  # type: ignore[index]
            yield from (here.spliced("wrong-sign", sign, new) for new in ("", "-"))
        for new in others if span else ():
            assert span is not None
            power = new == "**" and not isinstance(getattr(node, "right", None), ast.Constant)
            if new != (old := here.text[slice(*span)]) and not power:
                code = "wrong-sign" if {old, new} == {"+", "-"} else "wrong-operator"
                yield here.spliced(code, span, new)


def statement(here: Stopped) -> Iterator[Idea]:
    """Change `+=` to `-=` or `=`, and the like, and `==` to `=`."""
    version, root = here.version, here.root
    if not version.head and isinstance(root, ast.Compare) and isinstance(root.ops[0], ast.Eq):
        span = _between(here, root.left, root.comparators[0]) or (0, 0)
        rest = here.text[span[1] :]
        head = here.text[: span[0]] + "=" + rest[: len(rest) - len(rest.lstrip())]
        new = replace(version, head=head, expression=rest.lstrip())
        yield Idea("compared-not-assigned", span, new)
    yield from _heads(here, "+", {"-": "wrong-sign", "": "not-cleared"})
    yield from _heads(here, "-", {"+": "wrong-sign"})
    yield from _heads(here, "*", dict.fromkeys(("/", ""), "wrong-operator"))
    yield from _heads(here, "/", {"*": "wrong-operator"})


def masks(here: Stopped) -> Iterator[Idea]:
    """Change the test in a target such as `dZ[Z <= 0]`."""
    head = here.version.head
    if not (found := MASK.search(head)):
        return
    shape = getattr(here.evaluate(found[1]), "shape", None)
    alike = [name for name, value in here.arrays.items() if value.shape == shape]
    for group, texts in ((2, _COMPARISONS[:4]), (3, ["0"]), (1, alike[:8])):
        start, end = found.span(group)
        for text in (text for text in texts if text != found[group]):
            new = replace(here.version, head=head[:start] + text + head[end:])
            yield Idea("wrong-slope", (start - len(head), end - len(head)), new)


def targets(here: Stopped) -> Iterator[Idea]:
    """Shift an index in what is assigned to."""
    head = here.version.head
    for found in re.finditer(
        r"(?<=[\[({])(\w+)(\s*[-+*/%]+\s*\d+)?(?=[\])}])", head * (not here.unit.header)
    ):
        start, end = found.span()
        for text in (found[1], f"{found[1]} - 1", f"{found[1]} + 1"):
            if text.replace(" ", "") != found[0].replace(" ", ""):
                new = replace(here.version, head=head[:start] + text + head[end:])
                yield Idea("wrong-index", (start - len(head), end - len(head)), new)


def assignments(here: Stopped) -> Iterator[Idea]:
    """Change `=` to `+=`, `-=` or `*=`, where the target already has a value."""
    if here.evaluate(here.version.head.rpartition("=")[0]) is not FAILED:
        yield from _heads(here, "", {"+": "not-summed", "-": "wrong-update", "*": "wrong-operator"})


def _heads(here: Stopped, old: str, codes: dict[str, str]) -> Iterator[Idea]:
    head = here.version.head
    found = re.search(r"([-+*/]?)=\s*$", head)
    if found and found[1] == old and not here.unit.header:
        span = found.start() - len(head), found.end(1) + 1 - len(head)
        for operator, code in codes.items():
            new = head[: found.start()] + operator + head[found.end(1) :]
            yield Idea(code, span, replace(here.version, head=new))


def _is_index(here: Stopped, node: ast.AST) -> bool:
    while (parent := here.parents.get(node)) is not None:
        if isinstance(parent, ast.Subscript) and node is parent.slice:
            return True
        if isinstance(parent, ast.Call) and callee(parent) in ("range", "str", "xrange"):
            return True
        node = parent
    return False


def constants(here: Stopped) -> Iterator[Idea]:
    """Change a number or a truth value."""
    for node in (n for n in here.nodes if isinstance(n, ast.Constant)):
        old, parent = node.value, here.parents.get(node)
        if isinstance(old, bool):
            yield here.put("wrong-constant", node, str(not old))
        elif is_number(old):
            assert isinstance(old, int | float)
            code = "wrong-index" if _is_index(here, node) else "wrong-constant"
            if isinstance(parent, ast.Subscript) and here.of(parent.value).endswith(".shape"):
                whole = here.value(parent.value)
                code = "wrong-m" if whole is not FAILED and here.m in whole else code
            reduced = isinstance(parent, ast.Call) and callee(parent) in _REDUCTIONS
            code = "wrong-axis" if reduced or getattr(parent, "arg", "") == "axis" else code
            near = (1, 0, 2, old - 1, old + 1) + (0.5, 0.01, 0.1) * (code == "wrong-constant")
            for new in dict.fromkeys(round(value, 12) for value in near if value != old):
                yield here.put(code, node, str(new))


def axes(here: Stopped) -> Iterator[Idea]:
    """Give a sum an axis, or another one."""
    for node in here.nodes:
        if not (isinstance(node, ast.Call) and callee(node) in _REDUCTIONS):
            continue
        name, method = here.of(node.func), is_array(here.value(getattr(node.func, "value", node)))
        if not method and not node.args:
            continue
        name = f"{here.numpy}.{name}" if name in _REDUCTIONS else name
        summed = "" if method else f"{here.of(node.args[0])}, "
        for keep in (", keepdims=True", ""):
            for axis in (0, 1):
                yield here.put("wrong-axis", node, f"{name}({summed}axis={axis}{keep})")
        yield here.put("wrong-axis", node, f"{name}({summed[:-2]})")


def _likeness(old: str, new: str) -> float:
    return len({*old} & {*new}) / len({*old, *new}) - 0.02 * abs(len(old) - len(new))


def variables(here: Stopped) -> Iterator[Idea]:
    """Read another value of the same kind and shape."""
    return _swaps(here, alike=True)


def other_variables(here: Stopped) -> Iterator[Idea]:
    """Read an array of another shape."""
    return _swaps(here, alike=False)


def _swaps(here: Stopped, *, alike: bool) -> Iterator[Idea]:
    bound = {n.id for n in here.nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
    for node in here.references:
        old, value = here.of(node), here.value(node)
        called = getattr(here.parents.get(node), "func", None) is node
        if old.endswith((".T", ".shape")) or called:
            continue
        names: Any = ()
        if is_function(value):
            given = (
                [each.arg for each in here.unit.function.args.args] if here.unit.function else []
            )
            names = (
                [name for name in here.functions if name in given] or [*here.functions]
            ) * alike
        elif old in bound:
            names = sorted(bound) * alike
        elif is_array(value):
            names = [k for k, v in here.arrays.items() if (v.shape == value.shape) == alike]
        elif is_number(value) and alike:
            whole = isinstance(value, int)
            names = [k for k, v in here.numbers.items() if isinstance(v, int) == whole and k != "_"]
            names += here.counts[:1]
        elif type(value) in (list, dict, tuple) and alike:
            names = [k for k, v in here.visible.items() if type(v) is type(value)]
        for new in sorted(dict.fromkeys(names), key=lambda new: -_likeness(old, new))[:12]:
            if new != old:
                counted = is_number(value) and new in here.counts and not _is_index(here, node)
                yield here.put("wrong-m" if counted else "wrong-variable", node, new)


def keys(here: Stopped) -> Iterator[Idea]:
    """Use another of the author's strings, or the next index."""
    for node in here.nodes:
        if isinstance(node, ast.Constant) and isinstance(old := node.value, str):
            if isinstance(here.parents.get(node), ast.Compare):
                continue  # it would change what an option means
            words = set(re.findall(r"""["'](\w{1,12})["']""", here.unit.source.text)) - {old}
            quote = here.of(node)[-1]
            for new in sorted(words, key=lambda new: (-_likeness(str(old), new), new))[:8]:
                yield here.put("wrong-variable", node, quote + new + quote)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Call) and _is_index(here, node):
            if type(here.value(node)) is int or here.value(node) is FAILED:
                yield from (here.put("wrong-index", node, f"{here.of(node)} {s} 1") for s in "+-")
        elif isinstance(node, ast.BinOp) and _is_index(here, node):
            yield here.put("wrong-index", node, here.of(node.left))


def functions(here: Stopped) -> Iterator[Idea]:
    """Call another function."""
    for node in (n for n in here.nodes if isinstance(n, ast.Call)):
        name, span = callee(node), here.span(node.func)
        for new in (new for kin in _KIN if name in kin for new in kin if new != name):
            yield here.spliced("wrong-function", (span[1] - len(name), span[1]), new)
        if is_function(here.value(node.func)) or name in ("tanh", "exp"):
            others = [k for k, f in here.functions.items() if len(node.args) in arity(f)]
            others += [f"{here.numpy}.tanh"] * (len(node.args) == 1)
            for new in sorted(others, key=lambda new: -_likeness(name, new))[:6]:
                yield here.spliced("wrong-function", span, new)


def transposes(here: Stopped) -> Iterator[Idea]:
    """Add or drop a `.T`, swap operands, or take the other kind of product."""
    for node in here.nodes:
        operands = getattr(node, "args", None) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Attribute) and node.attr == "T":
            yield here.put("wrong-transpose", node, here.of(node.value))
        elif (
            node in (*here.references, *here.results) and getattr(here.value(node), "ndim", 0) == 2
        ):
            yield here.put("wrong-transpose", node, f"{soft(here.of(node))}.T")
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Call) and operands and callee(node) == "dot" and not operands[1:]:
            operands = [getattr(node.func, "value", node), *operands]
        if not operands or not 2 <= len(operands) <= 6:
            continue
        product = isinstance(getattr(node, "op", None), ast.MatMult) or (
            isinstance(node, ast.Call) and callee(node) in ("dot", "matmul", "outer")
        )
        code = "wrong-transpose" if product else "wrong-variable"
        for first, second in itertools.pairwise(operands):
            (start, a), (b, end) = here.span(first), here.span(second)
            left, right, middle = soft(here.of(first)), soft(here.of(second)), here.text[a:b]
            yield here.spliced(code, (start, end), right + middle + left)
            if product:
                bare = [soft(here.of(each).removesuffix(".T")) for each in (first, second)]
                for x, y in (bare, bare[::-1]):
                    yield here.spliced(code, (start, end), f"{x}.T{middle}{y}")
                    yield here.spliced(code, (start, end), f"{x}{middle}{y}.T")
                yield here.put("wrong-operator", node, f"{left} * {right}")


def brackets(here: Stopped) -> Iterator[Idea]:
    """Group a run of operands that the author left to precedence."""
    for node in here.nodes:
        if not isinstance(node, ast.BinOp) or isinstance(here.parents.get(node), ast.BinOp):
            continue
        spans = sorted(here.span(leaf) for leaf in _operands(node))[:7]
        for first, (start, _) in enumerate(spans):
            for _, end in spans[first + 1 :]:
                text = here.text[start:end]
                if text.count("(") == text.count(")") and (start, end) != here.span(node):
                    yield here.spliced("missing-brackets", (start, end), f"({text})")
        if len(spans) == 4:
            (a, _), (_, b), (c, _), (_, d) = spans
            both = f"({here.text[a:b]}){here.text[b:c]}({here.text[c:d]})"
            yield here.spliced("missing-brackets", (a, d), both)


def _operands(node: ast.expr) -> list[ast.expr]:
    return _operands(node.left) + _operands(node.right) if isinstance(node, ast.BinOp) else [node]


def extents(here: Stopped) -> Iterator[Idea]:
    """Take one size from a shape."""
    for node in here.nodes:
        indexed = isinstance(here.parents.get(node), ast.Subscript)
        if isinstance(node, ast.Attribute) and node.attr == "shape" and not indexed:
            yield from (here.put("wrong-m", node, f"{here.of(node)}[{axis}]") for axis in (0, 1))


def spellings(here: Stopped) -> Iterator[Idea]:
    """Where a name cannot be found, use a similar one. Mend the well-known slips in a call."""
    for node in here.nodes:
        if isinstance(node, ast.Name | ast.Attribute) and here.value(node) is FAILED:
            owner = here.value(node.value) if isinstance(node, ast.Attribute) else None
            if owner is FAILED:
                continue
            old, end = getattr(node, "id", None) or node.attr, here.span(node)[1]  # type: ignore[union-attr]
            known = [*here.visible, *_defined(here)] if owner is None else dir(owner)
            names = difflib.get_close_matches(old, known, 4, 0.6)
            if owner is None:
                names += [name for name in known if name.rpartition(".")[2] == old]
                names += [f"{here.numpy}.{old}"] * hasattr(np, old)
                if getattr(here.parents.get(node), "func", None) is not node:
                    names += [*here.counts[:1], *[*here.arrays][:8], *[*here.numbers][:4]]
            for new in dict.fromkeys(names):
                yield here.spliced("wrong-name", (end - len(old), end), new)
        elif isinstance(node, ast.Call) and node.args and here.value(node) is FAILED:
            name = here.of(node.func)
            span = here.span(node.args[0])[0], here.span(node.args[-1])[1]
            given = here.text[slice(*span)]
            if isinstance(node.args[0], ast.Tuple) and len(node.args) == 1:
                yield here.spliced("wrong-call", span, given[1:-1])
                yield here.put("wrong-call", node, f"{name}.randn{given}")
            yield here.spliced("wrong-call", span, f"({given})")
            yield here.spliced("wrong-call", span, f"*{given}")
        elif isinstance(node, ast.Call) and not callable(here.value(node.func)):
            yield here.put("wrong-call", node, here.of(node.func))


def _defined(here: Stopped) -> list[str]:
    """Return the functions that the file defines or imports, though the step may not need them."""
    lines = re.findall(r"(?m)^def (\w+)|^from \S+ import (.+)", here.unit.source.text)
    return [name for pair in lines for name in re.findall(r"\w+", " ".join(pair))]


def caches(here: Stopped) -> Iterator[Idea]:
    """Put one more value into a tuple, or take one out."""
    own = [name for name in here.arrays if name.isidentifier()][:8]
    for node in here.nodes:
        if not isinstance(node, ast.Tuple) or _is_index(here, node) or not node.elts:
            continue
        items = [here.of(item) for item in node.elts]
        span = here.span(node.elts[0])[0], here.span(node.elts[-1])[1]
        for at in range(len(items), -1, -1):
            for new in (name for name in own if name not in items):
                yield here.spliced("wrong-cache", span, ", ".join([*items[:at], new, *items[at:]]))
            if at < len(items) > 2:
                yield here.spliced("wrong-cache", span, ", ".join(items[:at] + items[at + 1 :]))
        for at in range(len(items) - 1):
            swapped = [*items[:at], items[at + 1], items[at], *items[at + 2 :]]
            yield here.spliced("wrong-cache", span, ", ".join(swapped))
