"""Pick the statements of a script that some later statements need, and no others."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence

from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Outline, root

_AFTERWARDS = re.compile(r"(?i)load|save|plot|print|show|test|eval|predict|accura|summary|check")
_REPLACING = (ast.Assign, ast.AnnAssign, *DEFINITIONS, *IMPORTS)


def needed(
    outline: Outline,
    before: Sequence[ast.stmt],
    after: Sequence[ast.stmt],
    names: Iterable[str],
    given: Collection[str] = (),
) -> list[ast.stmt]:
    """Return those of `before` that give `names` their values, down to the names `given`.

    Notebooks run out of order, so a name that `before` lacks is looked for in `after`.
    Training is never needed: it is the thing under test.
    """
    script = [*after, *before]
    changes: dict[str, list[int]] = {}
    modules = {name for n in script if isinstance(n, IMPORTS) for name in outline.facts(n).binds}
    for position, node in enumerate(script):
        for name in _changed(outline, node) - (modules - outline.facts(node).binds):
            changes.setdefault(name, []).append(position)
    kept = set(changes.get("*", ()))
    waiting = [(name, len(script)) for name in names]
    seen = set(waiting)
    while waiting:
        name, limit = waiting.pop()
        if name in given:
            continue
        if name in ("globals", "eval"):  # any function may be meant
            waiting += [(other, limit) for other in outline.definitions if other != name]
        positions = [p for p in changes.get(name, ()) if len(after) <= p < limit]
        if not positions:
            later = [p for p in changes.get(name, ()) if isinstance(script[p], _REPLACING)]
            positions = [p for p in later if p < len(after) or _is_code(script[p])][:1]
        for position in reversed(positions):
            node = script[position]
            if not _is_code(node) and node.lineno and outline.trains(node):
                continue
            kept.add(position)
            # A function reads its globals when it is called, not where it is defined.
            moment = limit if _is_code(node) or position < len(after) else position
            fresh = {(read, moment) for read in outline.facts(node).reads} - seen
            seen |= fresh
            waiting += fresh
            if isinstance(node, _REPLACING) and name in outline.facts(node).binds:
                break

    def order(position: int) -> tuple[int, int]:
        node = script[position]
        return (0 if isinstance(node, IMPORTS) else 1 if position < len(after) else 2), position

    return [script[position] for position in sorted(kept, key=order)]


def _is_code(node: ast.stmt) -> bool:
    lambda_ = isinstance(getattr(node, "value", None), ast.Lambda)
    return lambda_ or isinstance(node, (*DEFINITIONS, *IMPORTS))


def _changed(outline: Outline, node: ast.stmt) -> set[str]:
    """Return the names that a statement binds, or whose values it may alter."""
    facts = outline.facts(node)
    if _is_code(node):
        return facts.binds
    names = facts.binds | facts.touches
    if isinstance(node, ast.Expr):
        call = node.value
        if not isinstance(call, ast.Call) or _AFTERWARDS.search(callee(call)):
            return set()
        if outline.closure(node).products:
            return set()
        if callee(call) in outline.definitions:
            names |= {root(argument) or "" for argument in call.args}
    if any(callee(call) in outline.definitions for call in facts.calls):
        for definition in outline.reach(node):
            names |= outline.facts(definition.node).touches
    return names
