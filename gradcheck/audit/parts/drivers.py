"""Find the code that trains with the parts, and which of them it uses, without running it."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gradcheck.audit.bind.discover import Discovery
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Definition, Outline
from gradcheck.audit.bind.program import Program
from gradcheck.audit.parts.find import Part, lineage

_TESTS = re.compile(r"(?i)test|check")


def training_code(program: Program, every: Sequence[Part]) -> Iterator[ast.AST]:
    """Yield the functions and statements, outside any part, that backpropagate or have it done."""
    outline = program.outline
    classes = _layer_classes(outline, every)
    inside = {d.node for part in every for d in (part.forward, part.backward)}
    backwards = {part.backward.name for part in every}

    def helps(definition: Definition) -> bool:
        return any(definition in outline.reach(node) for node in inside)

    for definition in (d for same in outline.definitions.values() for d in same):
        node, owner = definition.node, definition.owner
        if not isinstance(node, ast.FunctionDef) or node in inside or owner in classes:
            continue
        facts = outline.facts(node)
        calls = not backwards.isdisjoint((*facts.reads, *facts.attributes))
        own = facts.products and outline.propagates(node) and (owner or not helps(definition))
        if own or (calls and outline.propagates(node) and not _TESTS.search(definition.name)):
            yield node
    for source in program.submission.sources:
        script = (
            n for n in outline.statements(source) if not isinstance(n, (*DEFINITIONS, *IMPORTS))
        )
        for node in script:
            tests = any(
                _TESTS.search(name)
                for name in outline.facts(node).reads
                if name in outline.definitions
            )
            if outline.trains(node) and not tests:
                yield node


def used_parts(found: Discovery, every: Sequence[Part], drivers: Sequence[ast.AST]) -> set[Part]:
    """Return the parts that the training paths name, or all layers if those choose none."""
    outline = found.program.outline
    plans = (lost.misses[0].runner.plan for lost in found.lost)
    steps = (n for p in plans if p.draft.origin != "composed" for n in (*p.setup, *p.draft.block))
    scripts = [node for node in steps if not isinstance(node, (*DEFINITIONS, *IMPORTS))]
    roots = scripts or list(_current(outline, drivers))
    # The call graph goes by names, and so reaches the `backward` of every class: leave those out.
    classes = _layer_classes(outline, every)
    reached = (d.node for node in roots for d in outline.reach(node) if d.owner not in classes)
    facts = [outline.facts(node) for node in (*roots, *reached)]
    names = {name for fact in facts for name in (*fact.reads, *fact.attributes)}
    used = {part for part in every if part.name in names}
    layers = {part for part in every if part.layer}
    generic = not scripts and not any(outline.facts(node).products for node in drivers)
    return used | layers if generic and used.isdisjoint(layers) else used


def _current(outline: Outline, drivers: Sequence[ast.AST]) -> Iterator[Any]:
    """Yield the drivers that are not redefined later, with the constructors of their classes."""
    for node in drivers:
        same = outline.definitions.get(getattr(node, "name", ""), [])
        ours = next((d for d in same if d.node is node), None)
        if ours is None or versions(outline, ours)[-1] is ours:
            yield node
            members = ours.owner.body if ours and ours.owner else ()
            yield from (each for each in members if getattr(each, "name", "") == "__init__")


def versions(outline: Outline, ours: Definition) -> list[Definition]:
    """Return each definition of this name in its file and class, earliest first."""
    same = outline.definitions[ours.name]
    return [d for d in same if d.source is ours.source and d.owner is ours.owner]


def _layer_classes(outline: Outline, every: Sequence[Part]) -> set[ast.ClassDef]:
    return {node for p in every if p.owner and p.layer for node in lineage(outline, p.owner)}
