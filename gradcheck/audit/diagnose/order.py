"""Edits to the order of statements, and ones that add a statement."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.roles import role
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.scope import Idea, Stopped, is_array
from gradcheck.audit.diagnose.units import Unit, soft
from gradcheck.subject import Array


def stale(here: Stopped, updated: Sequence[Array]) -> Any:
    """Return the node, if any, that reads a matrix which already holds its value after the step."""
    for node in reversed(here.references):
        value = here.value(node)
        read = is_array(value) and here.of(node) != here.unit.target
        if read and any(np.array_equal(v, new) for new in updated for v in (value, value.T)):
            return node
    return None


def reorderings(here: Stopped, bench: Bench, updated: Sequence[Array]) -> Iterator[Idea]:
    """Read weights before their update: move either statement, or keep a copy."""
    if (node := stale(here, updated)) is None:
        return
    unit, span, name = here.unit, here.span(node), last_name(node)
    earlier = [
        other
        for statement in unit.block[: unit.block.index(unit.node)]
        if (other := bench.units.of(unit.source, statement))
    ]
    for update in (u for u in earlier[::-1] if name in _written(u) or not u.written.head):
        if update.header:
            continue
        old = bench.version(update)
        moved = {update: replace(old, before=(*old.before, unit))}
        yield Idea("stale-weights", span, replace(here.version, moved=True), moved)
        after = replace(here.version, after=(update, *here.version.after))
        yield Idea("stale-weights", span, after, {update: replace(old, moved=True)})
    text, copy = here.of(node), f"old_{name}"
    ways = [(f"{copy} = {text}.copy()", copy, u) for u in earlier[::-1] if name in _written(u)]
    if found := re.fullmatch(r"([\w.]+)(\[.+?\])((?:\.\w+|\[[^]]+\])*)", text):
        held, index, rest = found.groups()
        making = f"{copy} = [each{rest}.copy() for each in {held}]"
        if type(here.evaluate(held)) is dict:
            making = f"{copy} = {{key: each{rest}.copy() for key, each in {held}.items()}}"
        for outer in (unit.node, *unit.around[::-1]):
            if isinstance(outer, ast.FunctionDef):
                break
            if start := bench.units.of(unit.source, outer):
                before = start.block[: start.block.index(outer)]
                units = [u for s in before if (u := bench.units.of(unit.source, s))]
                first = next((u for u in units if name in _written(u)), start)
                ways += [(making, copy + index, first)] if first is not unit else []
    for view in (u for u in earlier if isinstance(node, ast.Name) and name in _written(u)):
        old = bench.version(view)
        copied = replace(old, expression=f"{soft(old.expression)}.copy()")
        yield Idea("stale-weights", span, here.version, {view: copied})
    for making, new, first in ways:
        old = bench.version(first)
        others = {first: replace(old, before=(*old.before, making))}
        yield replace(here.put("stale-weights", node, new), others=others)


def _written(unit: Unit) -> set[str]:
    """Return the last names of all that a statement, or its body, assigns to."""
    nodes = ast.walk(unit.node)
    return {last_name(n) for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store)}


def resets(here: Stopped, bench: Bench) -> Iterator[Idea]:
    """Clear a running total: before the loop that adds to it, or after the update that uses it."""
    unit, target = here.unit, here.unit.target
    adds = "+=" in here.version.head or (target and here.text.startswith(f"{target} +"))
    if unit.header or not adds or not is_array(here.evaluate(target)):
        return
    span, clear = (-len(here.version.head), 0), f"{target} = {here.numpy}.zeros_like({target})"
    for loop in (node for node in unit.around[::-1] if isinstance(node, ast.For)):
        if start := bench.units.of(unit.source, loop):
            old = bench.version(start)
            others = {start: replace(old, before=(*old.before, clear))}
            yield Idea("not-cleared", span, here.version, others)
    for other in bench.units:
        if other.source is unit.source and other is not unit and other.owner == unit.owner:
            old = bench.version(other)
            if (
                old.head
                and not other.header
                and re.search(rf"{re.escape(target)}(?!\w)", old.expression)
            ):
                others = {other: replace(old, after=(*old.after, clear))}
                yield Idea("not-cleared", span, here.version, others)


def updates(here: Stopped) -> Iterator[Idea]:
    """Give the biases an update like this one of the weights."""
    line = here.version.head + here.text
    if here.unit.header or "\n" in line:
        return
    names = (
        (r"[Ww](?![a-z])", "b"),
        (r"[Ww](?![a-z])", "B"),
        ("weights?", "bias"),
        ("weights", "biases"),
    )
    for new in dict.fromkeys(re.sub(old, name, line) for old, name in names):
        if new != line and "=" in here.version.head:
            yield Idea("not-updated", (0, len(here.text)), replace(here.version, after=(new,)))


def draws(here: Stopped, shapes: set[tuple[int, ...]]) -> Iterator[Idea]:
    """Draw at random the weights that start out constant. `shapes` are the weights'."""
    name = last_name(getattr(here.unit.node, "targets", [here.root])[0])
    if role(name) == "grads" or re.match(r"(?i)[vsm]_?d?w|.*(vel|moment|prev|change|delta)", name):
        return
    for node in here.nodes:
        if not isinstance(node, ast.Call) or callee(node) not in ("zeros", "ones", "full"):
            continue
        given = [*node.args, *(word.value for word in node.keywords)]
        if is_array(value := here.value(node)) and value.shape in shapes:
            sizes = here.of(given[0])
            sizes = sizes[1:-1] if isinstance(given[0], ast.Tuple | ast.List) else f"*{sizes}"
            scaled = isinstance(here.parents.get(node), ast.BinOp)
            drawn = f"{here.numpy}.random.randn({sizes})" + " * 0.01" * (not scaled)
            yield here.put("symmetric-units", node, drawn)
