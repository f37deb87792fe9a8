"""The blocks of a program that may be a step of training, each with the script around it.

They come from the author's own loops and calls where there are any, and else from `compose`.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from gradcheck.audit.bind import compose
from gradcheck.audit.bind.assemble import holds_layers
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Outline, flattened, root
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import is_numeric, role
from gradcheck.audit.bind.standins import OPTIMISER_NAMES
from gradcheck.audit.bind.supply import DATA
from gradcheck.audit.load import Source

Origin = Literal["loop", "call", "composed"]


@dataclass(frozen=True, eq=False)
class Draft:
    """A block, with the script around it. `within` are the drafts whose blocks contain it."""

    source: Source
    name: str
    origin: Origin
    before: Sequence[ast.stmt]
    block: Sequence[ast.stmt]
    after: Sequence[ast.stmt] = ()
    within: tuple["Draft", ...] = ()
    goal: ast.FunctionDef | None = None  # the function that was lifted, or composed around
    repeats: bool = False  # the block is the body of a loop
    assembled: bool = False  # we chose the layers


def drafts(
    program: Program, source: Source, wanted: Callable[[ast.FunctionDef], bool] = bool
) -> Iterator[Draft]:
    """Yield the drafts of one source, the most faithful to the author's own use first.

    `wanted` is asked, as late as can be, about each function that a draft would be made around.
    """
    outline = program.outline
    script = outline.statements(source)
    yield from _scripted(outline, Draft(source, "", "loop", (), script))
    final = {node.name: node for node in script if isinstance(node, ast.FunctionDef)}
    functions = [
        node for node in final.values() if outline.trains(node) and not is_numeric(node.name)
    ]
    mains = [n for n in functions if not any(role(a.arg) in DATA for a in n.args.args)]
    for function in filter(wanted, mains):
        yield from _scripted(outline, _lifted(outline, source, script, function))
    for goal, setup, block in compose.drivers(outline, source, wanted):
        draft = Draft(source, goal.name, "composed", [*script, *setup], block, goal=goal.node)
        yield replace(draft, assembled=holds_layers(outline, goal))
    for function in functions:
        if function not in mains and wanted(function):
            yield from _scripted(outline, _lifted(outline, source, script, function))


def redefined(
    program: Program, source: Source, wanted: Callable[[ast.FunctionDef], bool]
) -> Iterator[Draft]:
    """Yield the script's drafts as a second run of its cells has them, with a new backward pass."""
    outline, script = program.outline, program.outline.statements(source)
    functions = [node for node in script if isinstance(node, ast.FunctionDef)]
    final = {(node.name, *(a.arg for a in node.args.args)): node for node in functions}
    later = {
        node: last
        for node in functions
        if (last := final[node.name, *(a.arg for a in node.args.args)]) is not node
        if compose.differentiates(outline, node.name) and wanted(last) and not wanted(node)
    }
    if later:
        again = [
            later.get(node, node) if isinstance(node, ast.FunctionDef) else node for node in script
        ]
        yield from _scripted(outline, Draft(source, "", "loop", (), again))


def last_resorts(program: Program, source: Source) -> Iterator[Draft]:
    """Yield what computes gradients outside any training: a call on its own, or a walk-through."""
    outline, script = program.outline, program.outline.statements(source)
    calls = [
        (position, node.value)
        for position, node in enumerate(script)
        if isinstance(node, ast.Assign | ast.Expr) and isinstance(node.value, ast.Call)
        if compose.differentiates(outline, callee(node.value)) and not outline.trains(node)
    ]
    for position, call in calls[:2]:
        before, block = script[:position], [script[position]]
        yield Draft(source, callee(call), "call", before, block, script[position + 1 :])
    before, block, derived = [], [], set[str]()
    for node in script:
        facts = outline.facts(node)
        follows = outline.closure(node).products or not derived.isdisjoint(facts.reads)
        if follows and isinstance(node, ast.Assign | ast.AugAssign | ast.For):
            derived |= facts.binds | facts.touches
            block.append(node)
        elif not derived & facts.binds:
            before.append(node)
    driven = any(
        outline.trains(call.func)
        for n in block
        for call in outline.facts(n).calls
        if callee(call) in outline.definitions
    )
    if outline.propagates(*block) and not driven:
        yield Draft(source, "the script", "loop", before, block)


def _lifted(outline: Outline, source: Source, script: list[ast.stmt], node: Any) -> Draft:
    """Treat the body of a function as a script that follows the file's own."""
    names = [argument.arg for argument in node.args.args]
    values = dict(zip(names[::-1], node.args.defaults[::-1], strict=False))
    for call in (c for statement in script for c in outline.facts(statement).calls):
        if callee(call) == node.name:
            values |= dict(zip(names, call.args, strict=False))
            values |= {keyword.arg: keyword.value for keyword in call.keywords}
            break
    given = [_assignment(n, values[n]) for n in names if n in values and last_name(values[n]) != n]
    body = list(flattened(node.body))
    return Draft(source, node.name, "loop", [*script, *given], body, goal=node)


def _assignment(target: str | ast.expr, value: ast.expr) -> ast.stmt:
    name = ast.Name(target, ast.Store()) if isinstance(target, str) else target
    return ast.fix_missing_locations(ast.copy_location(ast.Assign([name], value), value))


def _scripted(outline: Outline, outer: Draft) -> Iterator[Draft]:
    """Yield a draft for each loop and call in the block of `outer` that may train."""
    for position, node in enumerate(outer.block):
        if isinstance(node, (*DEFINITIONS, *IMPORTS)):
            continue
        rest = outer.block[position + 1 :]
        here = replace(outer, before=[*outer.before, *outer.block[:position]])
        here = replace(here, after=outer.after if outer.within else rest)
        if not outline.trains(node):
            continue
        if isinstance(node, ast.If):
            for branch in (node.body, node.orelse):
                yield from _scripted(outline, replace(here, block=list(flattened(branch))))
        elif isinstance(node, ast.For | ast.While):
            first = []
            if isinstance(node, ast.For):
                started: Any = compose.parsed("next(iter(_))")[0]
                started.value.args[0].args = [node.iter]
                first = [_assignment(node.target, started.value)]
            name = outer.name or "the training loop"
            body = replace(here, name=name, before=[*here.before, *first], block=node.body)
            yield (body := replace(body, repeats=True))
            inner = replace(body, block=list(flattened(node.body)), within=(*outer.within, body))
            yield from _scripted(outline, inner)
        else:
            yield from _calls(outline, here, node)


def _calls(outline: Outline, here: Draft, node: ast.stmt) -> Iterator[Draft]:
    """Yield a draft for each call that trains, with a variable for each computed argument."""
    for call in outline.facts(node).calls:
        known = callee(call) in outline.definitions
        if is_numeric(callee(call)) or "check" in callee(call).lower():
            continue  # the author's own gradient check
        if isinstance(call.func, ast.Name) and not call.args and not call.keywords:
            continue  # its data is inside it, where lifting its body will reach
        if not (callee(call) in OPTIMISER_NAMES or (known and outline.trains(call.func))):
            continue
        hoisted: list[ast.stmt] = []
        names = [*outline.signature(call), *[""] * len(call.args)]
        args = [_hoisted(a, name, hoisted) for a, name in zip(call.args, names, strict=False)]
        keywords = [
            ast.copy_location(ast.keyword(k.arg, _hoisted(k.value, k.arg or "", hoisted)), k)
            for k in call.keywords
        ]
        value = ast.copy_location(ast.Call(call.func, args, keywords), call)
        whole = isinstance(node, ast.Assign) and node.value is call
        step = ast.Assign(getattr(node, "targets", []), value) if whole else ast.Expr(value)
        yield replace(
            here,
            name=callee(call),
            origin="call",
            repeats=False,
            before=[*here.before, *hoisted],
            block=[ast.copy_location(step, node)],
        )


def _hoisted(node: ast.expr, name: str, into: list[ast.stmt]) -> ast.expr:
    if isinstance(node, ast.Tuple):
        parts = [_hoisted(part, "", into) for part in node.elts]
        return ast.copy_location(ast.Tuple(parts, node.ctx), node)
    plain = node.value if isinstance(node, ast.Attribute) and node.attr == "T" else node
    method = isinstance(node, ast.Attribute) and node.attr not in ("T", "values", "data", "target")
    if isinstance(plain, ast.Name | ast.Constant | ast.Starred | ast.Lambda) or method:
        return node
    if role(name) not in (*DATA, None, "output"):
        return node
    variable = f"{name or root(node) or 'argument'}_{len(into)}"
    into.append(_assignment(variable, node))
    return ast.copy_location(ast.Name(variable, ast.Load()), node)
