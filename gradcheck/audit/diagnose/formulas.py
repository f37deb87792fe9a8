"""Edits that add or drop a piece of mathematics: the slips of the derivation."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.instrument import tag
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.roles import role
from gradcheck.audit.diagnose.scope import (
    FAILED,
    Idea,
    Stopped,
    arity,
    is_array,
    is_function,
    is_number,
)
from gradcheck.audit.diagnose.units import soft

_SLOPES = (
    *("{0} * (1 - {0})", "1 - {0} ** 2", "{0} > 0"),
    *("1 - {1}.tanh({0}) ** 2", "{1}.exp(-{0}) / (1 + {1}.exp(-{0})) ** 2"),
)
_MATRIX_SLOPES = ("{1}.multiply({0}, 1 - {0})", "1 - {1}.square({0})", "{0} > 0")
_ERROR = re.compile(r"(?i)err|delta|grad|target|label|(^|\W)d_?[azwb]\d*\b")
_MOST = 10  # arrays that go into a new formula


def _numeric(here: Stopped) -> list[Any]:
    """Return the results that are numbers, and the last term of each sum."""
    found = []
    for node in here.results:
        value = here.value(node)
        if is_array(value) or isinstance(value, float) or (value is FAILED and here.unit.function):
            found.append(node)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                found.append(node.right)
    return found


def scales(here: Stopped) -> Iterator[Idea]:
    """Divide by m, put in a sign, or drop a number."""
    yield from _dropped(here, numbers=True)
    if whole := re.match(r"([\w.]+)\[.*\] *-=", here.version.head):  # as in dZ[rows, y] -= 1
        for m in here.counts:
            version = replace(here.version, after=(f"{whole[1]} /= {m}",))
            yield Idea("missing-mean", (0, len(here.text)), version)
    for node in (n for n in here.references if here.of(n) in here.knobs("penalty")):
        lambd = here.of(node)
        yield from (here.put("missing-mean", node, f"{lambd} / {m}") for m in here.counts)
        yield from (here.put("wrong-factor", node, new) for new in (f"2 * {lambd}", f"{lambd} / 2"))
    for node in _numeric(here):
        text = soft(here.of(node))
        for m in (m for m in here.counts if not re.search(rf"/ *{re.escape(m)}$", here.of(node))):
            yield here.put("missing-mean", node, f"{text} / {m}")
        for rate in (rate for rate in here.knobs("rate") if rate not in here.text):
            yield here.put("uneven-step", node, f"{rate} * {text}")
        negated = f"-{text}"
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Sub | ast.Pow):
            negated = f"-{here.of(node)}"
        yield here.put("wrong-sign", node, negated)


def signs(here: Stopped) -> Iterator[Idea]:
    """Negate a part."""
    for node in here.nodes:
        if node not in here.results and is_array(here.value(node)):
            yield here.put("wrong-sign", node, f"-{soft(here.of(node))}", wild=True)


def other_scales(here: Stopped) -> Iterator[Idea]:
    """Put in a factor that is seldom the one forgotten."""
    for node in _numeric(here):
        text = soft(here.of(node))
        yield from (here.put("wrong-factor", node, new) for new in (f"2 * {text}", f"{text} / 2"))
        yield from (here.put("wrong-factor", node, f"{text} * {m}") for m in here.counts)
        if is_array(here.value(node)) and node in here.results:
            sized = [name for name in here.arrays if name.isidentifier() and name in here.text]
            yield from (here.put("missing-mean", node, f"{text} / {a}.size") for a in sized[:2])


def known_factor(here: Stopped, factor: float) -> Iterator[Idea]:
    """Put in, or take out, the very factor by which all gradients are off, if they are."""
    if not factor:
        return
    sizes = {"1": 1} | dict.fromkeys(here.counts[:1], here.m)
    for name in sorted(here.arrays, key=lambda name: name not in here.text):
        array = here.arrays[name]
        sizes |= {f"{name}.shape[{axis}]": n for axis, n in enumerate(array.shape)}
        sizes[f"{name}.size"] = array.size
    spelt = {"{}": 1, "{} / 2": 0.5, "2 * {}": 2}
    ways = (
        form.format(text).removesuffix(" * 1")
        for form, k in spelt.items()
        for text, n in sizes.items()
        if n * k != 1 and np.isclose(k * n, max(factor, 1 / factor))
    )
    for text in itertools.islice(ways, 1):
        for node, operator in itertools.product(_numeric(here), "*/"):
            new = f"{soft(here.of(node))} {operator} {soft(text)}"
            yield here.put("wrong-factor", node, new)


def biases(here: Stopped) -> Iterator[Idea]:
    """Add to a layer a vector that is as wide as it is."""
    for node in (n for n in here.nodes if tag(n) == "product" and is_array(here.value(n))):
        for name, b in reachable(here).items():
            total = here.evaluate(text := f"{here.of(node)} + {name}")
            shape = here.value(node).shape
            if b.size in shape and b.size != here.m and np.shape(total) == shape:
                yield here.put("missing-bias", node, text)


def _dropped(here: Stopped, *, numbers: bool) -> Iterator[Idea]:
    for node in here.nodes:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.Pow):
            pairs = [(node.left, node.right), (node.right, node.left)]
            pairs = pairs[: 1 + isinstance(node.op, ast.Mult)]
            if (
                isinstance(node.left, ast.BinOp)
                and isinstance(node.left.op, ast.Mult)
                and not numbers
            ):
                pairs.append((node.left.left, node.right))  # a slope can be two factors
            for kept, dropped in pairs:
                knobs = here.knobs("rate", "penalty")
                parts = (part for part in ast.walk(dropped) if part in here.references)
                if any(here.of(part) in knobs for part in parts):
                    continue
                if numbers == (is_number(here.value(dropped)) and type(node.op) is not ast.Pow):
                    idea = here.put("extra-factor", node, here.of(kept))
                    yield Idea(idea.code, here.span(dropped), idea.version)


def factors(here: Stopped) -> Iterator[Idea]:
    """Drop an array from a product, or a function around a value."""
    yield from _dropped(here, numbers=False)
    for node in (n for n in here.nodes if isinstance(n, ast.Call)):
        if callee(node) == "multiply":
            yield from (here.put("extra-factor", node, here.of(kept)) for kept in node.args)
        if len(node.args) != 1:
            continue
        if is_function(here.value(node.func)) or callee(node) in ("tanh", "sum", "mean", "abs"):
            yield here.put("wrong-function", node, here.of(node.args[0]))


def lengths(here: Stopped) -> Iterator[Idea]:
    """Count the columns, where `len` counts the rows and the examples are in columns."""
    for node in here.nodes:
        if isinstance(node, ast.Call) and callee(node) == "len" and node.args:
            whole = here.value(node.args[0])
            if is_array(whole) and whole.shape[1:] == (here.m,) and len(whole) != here.m:
                yield here.put("wrong-m", node, f"{soft(here.of(node.args[0]))}.shape[1]")


def helpers(here: Stopped) -> list[str]:
    """Return the author's small functions of one array."""
    named = [k for k, f in here.functions.items() if 1 in arity(f) and _is_small(f)]
    named.sort(key=lambda name: not re.search("(?i)der|prime|grad|slope|back|_d|d_", name))
    return [name for i, name in enumerate(named) if i < 5 or re.search("(?i)softmax|sigm", name)][
        :9
    ]


def _is_small(function: Any) -> bool:
    return len({line for _, _, line in function.__code__.co_lines()}) < 16


def _indexed(here: Stopped) -> dict[str, Any]:
    """Return the arrays that the function reaches by a computed index, and their neighbours."""
    scope = here.unit.function or here.unit.node
    indices = {
        ast.unparse(node.slice)
        for node in ast.walk(scope)
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice | ast.Tuple)
    }
    loops = [n.target for n in here.unit.around if isinstance(n, ast.For)]
    names = [n.id for target in loops for n in ast.walk(target) if isinstance(n, ast.Name)]
    names = [name for name in names if isinstance(here.scope.get(name), int | np.integer)]
    used = re.findall(r"\w+", here.version.head + here.text)
    counters = {name for name in names if name in used} or {*names[-1:]}
    indices |= {f"{i}{shift}" for i in counters for shift in ("", " - 1", " + 1")}
    varying = sorted(
        (i for i in indices if counters & {*re.findall(r"\w+", i)}), key=lambda i: (len(i), i)
    )
    found: dict[str, Any] = {}
    for name, held in here.visible.items():
        keys = varying[:8] if type(held) in (list, dict) else []
        if type(held) is dict:
            stems = sorted({k.rstrip("0123456789") for k in held if isinstance(k, str)})[:6]
            keys += [f'"{s}" + str({i})' for s in stems for i in varying[:3] if "'" not in i]
        found |= {f"{name}[{key}]": here.evaluate(f"{name}[{key}]") for key in keys}
    return {text: value for text, value in found.items() if is_array(value)}


def reachable(here: Stopped) -> dict[str, Any]:
    """Return the arrays that a statement could read, by name or by a computed index."""
    return _indexed(here) | here.arrays


def textbook_slopes(here: Stopped) -> list[str]:
    """Return the usual slopes, in terms of A or of Z, with a blank for the argument."""
    matrices = any(isinstance(value, np.matrix) for value in here.arrays.values())
    return [form.format("{0}", here.numpy) for form in (_MATRIX_SLOPES if matrices else _SLOPES)]


def slopes_of(here: Stopped, arrays: Sequence[str]) -> Iterator[str]:
    """Yield what might be the slope at each array, first by the author's own helpers."""
    yield from (f"{helper}({name})" for helper in helpers(here) for name in arrays)
    yield from (form.format(name) for form in textbook_slopes(here) for name in arrays)


def _slopes(here: Stopped, shape: tuple[int, ...]) -> Iterator[str]:
    alike = (name for name, v in reachable(here).items() if v.shape == shape and (v % 1).any())
    return slopes_of(here, [name for name in alike if not _ERROR.search(name)][:_MOST])


def slopes(here: Stopped) -> Iterator[Idea]:
    """Multiply by a slope, or write one in place of a factor."""
    parts = [n for n in here.nodes if is_array(here.value(n)) and here.value(n).dtype.kind != "i"]
    known: dict[tuple[int, ...], list[str]] = {}
    for node in sorted(parts, key=lambda n: (n not in here.results, -len(here.of(n))))[:10]:
        shape, parent = here.value(node).shape, here.parents.get(node)
        if shape not in known:
            known[shape] = list(_slopes(here, shape))
        factor = isinstance(getattr(parent, "op", None), ast.Mult) or (
            isinstance(parent, ast.Call) and callee(parent) == "multiply"
        )
        if factor and isinstance(parent, ast.BinOp):
            # a * b * (1 - b) is read as (a * b) * (1 - b), so a slope may be two factors.
            inner: Any = parent.left
            if node is parent.right and isinstance(getattr(inner, "op", None), ast.Mult):
                span = here.span(inner.right)[0], here.span(parent)[1]
                for new in known[shape]:
                    idea = here.put(
                        "wrong-slope",
                        parent,
                        f"{soft(here.of(inner.left))} * {soft(new)}",
                        wild=True,
                    )
                    yield Idea(idea.code, span, idea.version, wild=True)
        if factor or node in here.results:
            yield from (here.put("wrong-slope", node, new, wild=True) for new in known[shape])
        if not factor:
            for new in known[shape]:
                both = f"{soft(here.of(node))} * {new if ' * ' in new else soft(new)}"
                yield here.put("missing-slope", node, both, wild=True)


def lambdas(here: Stopped) -> Iterator[Idea]:
    """Make a slope of a lambda. Its argument has no value here, so only a run can tell."""
    for node in (n for n in here.nodes if isinstance(n, ast.Lambda) and len(n.args.args) == 1):
        for form in textbook_slopes(here):
            yield here.put("wrong-slope", node.body, form.format(node.args.args[0].arg))


def jacobians(here: Stopped) -> Iterator[Idea]:
    """Write softmax's whole Jacobian where `dA * s * (1 - s)` has only its diagonal."""
    arrays = {here.of(n): v for n in here.references if is_array(v := here.value(n))}
    for s, dA in itertools.permutations(arrays, 2):
        A, whole = arrays[s], here.value(here.root)
        if not (is_array(whole) and A.shape == arrays[dA].shape == whole.shape):
            continue
        for axis in (a for a in range(A.ndim) if np.allclose(A.sum(axis=a), 1)):
            if np.allclose(whole, arrays[dA] * A * (1 - A)):
                total = f"{here.numpy}.sum({dA} * {s}, axis={axis}, keepdims=True)"
                yield here.put("wrong-slope", here.root, f"{s} * ({dA} - {total})")


def wrappers(here: Stopped) -> Iterator[Idea]:
    """Apply one of the author's functions to a value, or give it the shape that it meets."""
    shapes = {here.value(n).shape for n in here.references if is_array(here.value(n))}
    for node in here.references:
        if not is_array(value := here.value(node)):
            continue
        text = here.of(node)
        for helper in (*helpers(here), f"{here.numpy}.tanh"):
            yield here.put("wrong-variable", node, f"{helper}({text})", wild=True)
        if value.ndim == 1:
            for shape in {(value.size, 1): "(-1, 1)", (1, value.size): "(1, -1)"}.items():
                if shape[0] in shapes:
                    yield here.put("silent-broadcast", node, f"{text}.reshape{shape[1]}")


def terms(here: Stopped) -> Iterator[Idea]:
    """Add a penalty's gradient, or apply a dropout mask."""
    penalties = here.knobs("penalty")
    keeps = here.knobs("keep")
    target = here.unit.target * isinstance(here.unit.node, ast.Assign)
    for node in _numeric(here):
        if not is_array(value := here.value(node)):
            continue
        text = soft(here.of(node))
        yield from (here.put("missing-mask", node, f"{text} / {keep}") for keep in keeps)
        for name, other in (reachable(here) if penalties or keeps else here.arrays).items():
            if other.shape != value.shape:
                continue
            if len(np.unique(other)) == 2 and not other.min() and role(name) != "y":
                for scale in (*(f" / {keep}" for keep in keeps), ""):
                    yield here.put("missing-mask", node, f"{text} * {name}{scale}")
                continue
            for lambd in (lambd for lambd in penalties if lambd not in text):
                for weight in (*(f"{lambd} / {m}" for m in here.counts), lambd, f"2 * {lambd}"):
                    yield here.put("missing-penalty", node, f"{text} + {weight} * {name}")
                    if node is here.root and target and role(name) == "params" and other.ndim == 2:
                        added = (
                            f"{target}[:, 1:] += {weight} * {name}[:, 1:]"  # not the bias column
                        )
                        version = replace(here.version, after=(added,))
                        yield Idea("missing-penalty", here.span(node), version)


def penalties(here: Stopped, weights: Sequence[Any]) -> Iterator[Idea]:
    """Add to a cost the squares of `weights`, or of one that it leaves out, or their strength."""
    names = [k for W in weights for k, v in here.arrays.items() if np.array_equal(v, W)]
    squares = [f"{here.numpy}.sum({name} ** 2)" for name in names]
    if not squares or not is_number(here.value(here.root)):
        return
    for lambd in (name for name in here.knobs("penalty") if name not in here.text):
        for node in _numeric(here)[::-1]:
            yield here.put("missing-penalty", node, f"{lambd} * {soft(here.of(node))}")
        constants = (
            n for n in here.nodes if isinstance(n, ast.Constant) and type(n.value) is float
        )
        yield from (here.put("missing-penalty", node, lambd) for node in constants)
    texts = list(squares)
    for lambd in here.knobs("penalty"):
        scales = [*(f"{lambd} / (2 * {m})" for m in here.counts), f"{lambd} / 2", lambd]
        texts += [f"{s} * {soft(t)}" for t in (" + ".join(squares), *squares) for s in scales]
    yield from (here.put("missing-penalty", here.root, f"{here.text} + {text}") for text in texts)


def entropies(here: Stopped) -> Iterator[Idea]:
    """Give `Y * log(A)` its other half."""
    for node in here.nodes:
        pair = [node.left, node.right] if isinstance(node, ast.BinOp) else getattr(node, "args", [])
        for Y, log in (pair, pair[::-1]) if isinstance(pair, list) and len(pair) == 2 else ():
            if isinstance(log, ast.Call) and callee(log) == "log" and log.args:
                y, a = soft(here.of(Y).removeprefix("-")), soft(here.of(log.args[0]))
                sign = "-" if here.of(Y).startswith("-") else "+"
                rest = f"(1 - {y}) * {here.of(log.func)}(1 - {a})"
                yield here.put("missing-term", node, f"{here.of(node)} {sign} {rest}")
