"""Find the methods that must, or may, be called on an object before it trains."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeGuard

from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.outline import Definition, Outline, root

_SETTER = re.compile("(?i)(set|use)_?optimi")
_UNSET = (None, "")


@lru_cache(maxsize=512)
def _stores(outline: Outline, method: Definition) -> set[str]:
    """Return the attributes of `self` that a call of a method may give a value."""
    found = set()
    for each in (method, *outline.reach(method.node)):
        for node in ast.walk(each.node):
            if isinstance(node, ast.Assign) and getattr(node.value, "value", 0) not in _UNSET:
                targets = (part for target in node.targets for part in ast.walk(target))
                found |= {t.attr for t in targets if _is_stored(t)}
    return found


def _is_stored(node: ast.AST) -> TypeGuard[ast.Attribute]:
    return isinstance(node, ast.Attribute) and type(node.ctx) is ast.Store and root(node) == "self"


def providers(
    outline: Outline, method: Definition, others: Iterable[Definition], called: Iterable[Definition]
) -> list[Definition]:
    """Return the smallest of `others` that set what a method reads and nothing `called` has set."""
    lacking = outline.closure(method.node).attributes.difference(
        *(_stores(outline, each) for each in (method, *called))
    )
    found = []
    for other in sorted(others, key=lambda each: len(outline.reach(each.node))):
        if lacking & (given := _stores(outline, other)) and method not in outline.reach(other.node):
            found.append(other)
            lacking -= given
    inner = {each for other in found for each in outline.reach(other.node)}
    return sorted({*found} - inner, key=lambda each: each.node.lineno)


def choices(outline: Outline, script: Sequence[ast.stmt]) -> Iterator[str]:
    """Yield `net.set_optimiser("adam")` for each word that an unused setter knows."""
    used = {each for node in script for each in outline.reach(node)}
    for node in script:
        if not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)):
            continue
        for method in (each for same in outline.definitions.values() for each in same):
            own = method.owner and method.owner.name == callee(node.value)
            if own and _SETTER.match(method.name) and method not in used and method.parameters:
                keys = (key for table in outline.facts(method.node).tables for key in table.keys)
                words = [key.value for key in keys if isinstance(key, ast.Constant)]
                for word in outline.words.get(method.parameters[0], words):
                    yield f"{ast.unparse(node.targets[0])}.{method.name}({word!r})"
