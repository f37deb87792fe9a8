"""Find names that a function binds and never reads. The fault is where the value gets lost."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gradcheck.audit.diagnose.scope import Idea, Stopped
from gradcheck.audit.diagnose.units import KEEPERS, Unit

_CONTAINERS = (ast.List, ast.Dict, ast.Tuple, ast.ListComp, ast.DictComp)


def is_unread(unit: Unit) -> bool:
    """Tell whether a statement binds a local name that its function never reads."""
    if not (unit.function and unit.target.isidentifier()):
        return False
    return unit.target not in _names(ast.walk(unit.function), ast.Load)


def unreturned(unit: Unit) -> Iterator[tuple[str, str]]:
    """Yield a name that is returned, and a like one whose container is filled and then dropped."""
    if not (isinstance(unit.node, ast.Return) and unit.function):
        return
    nodes = [*ast.walk(unit.function)]
    filling = {
        node.value
        for node in nodes
        if (isinstance(node, ast.Attribute) and node.attr in KEEPERS)
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
    }
    read = _names((node for node in nodes if node not in filling), ast.Load)
    made = (n for n in nodes if isinstance(n, ast.Assign) and isinstance(n.value, _CONTAINERS))
    returned = _names(unit.results, ast.Load)
    for lost in sorted(_names((node.targets[0] for node in made), ast.Store) - read):
        yield from ((name, lost) for name in difflib.get_close_matches(lost, sorted(returned), 1))


def misspelt(name: str, user: Unit, units: Iterable[Unit]) -> tuple[Unit, str] | None:
    """Return the assignment that was meant to bind a name which `user` lacks, and its spelling.

    Of two spellings, the slip is the one that the file has only once.
    """
    words = re.findall(r"\w+", user.source.text)
    bound = {
        spelling: unit
        for unit in units
        if unit.source is user.source and unit.function is user.function
        if isinstance(unit.node, ast.Assign) and unit.start < user.start
        for spelling in sorted(_names(ast.walk(unit.node.targets[0]), ast.Store))
        if words.count(spelling) == 1 < words.count(name)
    }
    close = difflib.get_close_matches(name, bound, 1, 0.8)
    return (bound[close[0]], close[0]) if close else None


def respellings(here: Stopped, old: str, new: str) -> Iterator[Idea]:
    """Assign to another name."""
    head = here.version.head
    if found := re.search(rf"\b{old}\b", head):
        start, end = found.span()
        version = replace(here.version, head=head[:start] + new + head[end:])
        yield Idea("wrong-name", (start - len(head), end - len(head)), version)


def _names(nodes: Iterable[ast.AST], use: type) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
