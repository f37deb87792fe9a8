"""Find values that are packed under one name and unpacked under another."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gradcheck.audit.diagnose.scope import Idea, Stopped
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.diagnose.unread import unreturned


def mispacked(units: Sequence[Unit]) -> dict[Unit, dict[str, str]]:
    """Return the statements whose names disagree with their places, and what each name would be.

    Names prove nothing, so this says only which edit to try first.
    """
    targets = (t for unit in units for t in getattr(unit.node, "targets", ()))
    unpacked = [names for target in targets if (names := _names(target))]
    keys = {key for unit in units for node in unit.results for key, _ in _entries(node)}
    found = {unit: dict(_renamings(unit, unpacked, keys)) for unit in units}
    return {unit: renamings for unit, renamings in found.items() if renamings}


def repackings(here: Stopped, renamings: dict[str, str]) -> Iterator[Idea]:
    """Give every value the place that its name suggests. A dict keeps its keys."""
    kept = here.root.keys if isinstance(here.root, ast.Dict) else ()
    words = (n for n in here.nodes if isinstance(n, ast.Name | ast.Constant) and n not in kept)
    spans = sorted(here.span(n) for n in words if here.of(n).strip("'\"") in renamings)
    text = here.text
    for start, end in reversed(spans):
        new = re.sub(r"\w+", lambda word: renamings[word[0]], text[start:end])
        text = text[:start] + new + text[end:]
    if spans:
        start, end = spans[0][0], spans[-1][1]
        code = "wrong-variable" if isinstance(here.root, ast.Name) else "wrong-cache"
        yield here.spliced(code, (start, end), text[start : end + len(text) - len(here.text)])


def _names(node: Any) -> list[str]:
    items = node.elts if isinstance(node, ast.Tuple | ast.List) else []
    names = [item.id for item in items if isinstance(item, ast.Name)]
    return names if len(names) == len(items) else []


def _entries(node: Any) -> Iterator[tuple[str, Any]]:
    for key, value in zip(node.keys, node.values, strict=True) if type(node) is ast.Dict else ():
        if (
            isinstance(key, ast.Constant)
            and isinstance(key.value, str)
            and key.value.isidentifier()
        ):
            yield key.value, value


def _renamings(unit: Unit, unpacked: list[list[str]], keys: set[str]) -> Iterator[tuple[str, str]]:
    yield from unreturned(unit)
    for node in unit.results:
        if (names := _names(node)) and names not in unpacked:
            order = next((other for other in unpacked if sorted(other) == sorted(names)), names)
            yield from ((old, new) for old, new in zip(names, order, strict=True) if old != new)
        for key, value in _entries(node):
            if isinstance(value, ast.Name) and value.id != key and value.id in keys:
                yield value.id, key
    match unit.node:
        case ast.Assign([ast.Name(name)], ast.Subscript(slice=ast.Constant(str(key)))):
            if name != key and {name, key} <= keys:
                yield key, name
