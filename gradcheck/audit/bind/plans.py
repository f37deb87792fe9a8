"""Candidate ways to make a program take one step of training.

A plan is a small script: set-up statements, then a block that is one step or contains one. The
blocks come from the author's own loops and calls where there are any, and else from `compose`.
"""

import ast
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gradcheck.audit.bind import compose, state
from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.instrument import callee, last_name, tag
from gradcheck.audit.bind.monitor import Monitor, reseed
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Outline, flattened, root
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import Role, is_held_out, role
from gradcheck.audit.bind.slicing import needed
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


@dataclass(frozen=True, eq=False)
class Plan:
    """A draft with its set-up cut down, and with the variables that take our data, by role.

    `samples` holds the author's own data, by role, where the script makes it itself.
    """

    draft: Draft
    setup: Sequence[ast.stmt]
    loop: ast.stmt
    data: dict[str, Role]
    holes: tuple[str, ...]
    samples: dict[Role, Any] = field(default_factory=dict)
    named: bool = True
    epilogue: Sequence[ast.stmt] = ()  # where the author asks for the cost only after training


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
    functions = [node for node in final.values() if outline.trains(node)]
    mains = [n for n in functions if not any(role(a.arg) in DATA for a in n.args.args)]
    for function in filter(wanted, mains):
        yield from _scripted(outline, _lifted(outline, source, script, function))
    for goal, setup, block in compose.drivers(outline, source, wanted):
        yield Draft(source, goal.name, "composed", [*script, *setup], block, goal=goal)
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
            yield body
            inner = replace(body, block=list(flattened(node.body)), within=(*outer.within, body))
            yield from _scripted(outline, inner)
        else:
            yield from _calls(outline, here, node)


def _calls(outline: Outline, here: Draft, node: ast.stmt) -> Iterator[Draft]:
    """Yield a draft for each call that trains, with a variable for each computed argument."""
    for call in outline.facts(node).calls:
        known = callee(call) in outline.definitions
        if re.search("(?i)check|numeric", callee(call)):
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


def plans(program: Program, draft: Draft) -> Iterator[Plan]:
    """Yield a plan for each likely choice of the variables that hold the data."""
    outline = program.outline
    reads = dict.fromkeys(name for node in draft.block for name in outline.facts(node).reads)
    epilogue = _epilogue(outline, draft)
    late = (name for node in epilogue for name in outline.facts(node).reads)
    reads |= dict.fromkeys(name for name in late if name in outline.definitions)
    uncut = needed(outline, draft.before, draft.after, reads)
    roles = _suspects(outline, draft, uncut)
    roles = {name: meant for name, meant in roles.items() if not program.usage.is_called(name)}
    if draft.origin == "composed":
        roles = {name: role(name) for name in ("X", "Y", "data") if name in roles}
    values = {} if draft.origin == "composed" else _rehearsed(program, draft, roles)
    loop: Any = compose.parsed("for _ in range(2): pass")[0]
    loop.body = list(draft.block)
    for data in _choices(roles, values):
        setup = needed(outline, draft.before, draft.after, reads, data)
        facts = [outline.facts(node) for node in (*setup, *draft.block)]
        free = {name for node in (*setup, *draft.block) for name in _outer_reads(outline, node)}
        holes = free.difference(program.builtins, data, *(fact.binds for fact in facts))
        samples = {meant: values.get(name) for name, meant in data.items()}
        named = all(roles[name] == meant for name, meant in data.items())
        yield Plan(draft, setup, loop, data, tuple(sorted(holes)), samples, named, epilogue)


def _epilogue(outline: Outline, draft: Draft) -> list[ast.stmt]:
    """Return the first call of a cost function on the training data that follows the block."""
    for node in draft.after:
        if isinstance(node, DEFINITIONS) or outline.trains(node):
            break
        for call in outline.facts(node).calls:
            logs = (tag(inner) == "log" for inner in outline.closure(call.func).calls)
            costs = callee(call) in outline.definitions and (
                role(callee(call)) == "cost" or any(logs)
            )
            if costs and not any(map(is_held_out, outline.facts(call).reads)):
                return [ast.copy_location(ast.Expr(call), call)]
    return []


def _outer_reads(outline: Outline, node: ast.stmt) -> Sequence[str]:
    """Return the names for which we may stand in. In a function, an unknown name is a slip."""
    return () if isinstance(node, DEFINITIONS) else list(outline.facts(node).reads)


def _suspects(outline: Outline, draft: Draft, setup: list[ast.stmt]) -> dict[str, Role | None]:
    """Return the variables that may hold data, with the roles that their names and uses suggest."""
    made = [n for n in setup if isinstance(n, ast.Assign | ast.Expr)]
    calls = [call for node in draft.block for call in outline.facts(node).calls]
    calls += [c for node in made for c in outline.facts(node).calls if outline.is_class(callee(c))]
    inside = {name for node in draft.block for name in outline.facts(node).reads}
    built = {
        name
        for node in made
        if isinstance(node.value, ast.Call) and outline.is_class(callee(node.value))
        for name in outline.facts(node).binds
    }
    counters = {name for n in draft.before if _is_counter(n) for name in outline.facts(n).binds}
    found: dict[str, Role | None] = {}
    for node in draft.block:
        found |= {name: role(name) for name in outline.facts(node).reads}
    for node in made:  # `args = (X, y)`
        if isinstance(node.value, ast.Tuple | ast.Dict) and outline.facts(node).binds & inside:
            found |= {name: role(name) for name in outline.facts(node).reads}
    for call in calls:
        if not isinstance(getattr(call.func, "value", None), ast.Call) and outline.signature(call):
            pairs = [*zip(outline.signature(call), call.args, strict=False)]
            for parameter, argument in [*pairs, *((k.arg or "", k.value) for k in call.keywords)]:
                name = root(argument) if last_name(argument) != "shape" else None
                meant = role(parameter)
                if name and not is_held_out(parameter) and not isinstance(argument, ast.Call):
                    if meant in DATA and found.get(name) not in ("x", "y"):
                        found[name] = meant
                    elif name in inside or meant is None:
                        found.setdefault(name, role(name))
    for node in setup:
        if isinstance(node, DEFINITIONS):
            found |= {n: role(n) for n in outline.facts(node).reads if n not in found}
    changed = {n for node in draft.block for n in outline.facts(node).binds}
    code = {n for node in setup if isinstance(node, DEFINITIONS) for n in outline.facts(node).binds}
    bound = {name for node in setup for name in outline.facts(node).binds}
    imported = {n for node in setup if isinstance(node, IMPORTS) for n in outline.facts(node).binds}
    return {
        name: meant
        for name, meant in found.items()
        if meant in (*DATA, None, "output")
        and name not in code | counters | built
        and (meant or name in bound - imported)
        and (name not in changed or (meant and _read_first(outline, draft.block, name)))
    }


def _is_counter(node: Any) -> bool:
    """Tell whether a statement is the start of a loop over a range."""
    started = (
        isinstance(node, ast.Assign) and node.lineno == 0 and isinstance(node.targets[0], ast.Name)
    )
    return started and "range(" in ast.unparse(node.value)


def _read_first(outline: Outline, block: Sequence[ast.stmt], name: str) -> bool:
    """Tell whether a block uses the value that a name had before it."""
    node = next(n for n in block if name in (*outline.facts(n).reads, *outline.facts(n).binds))
    if isinstance(node, ast.For):
        if name in outline.facts(node.iter).reads:
            return True
        return name not in outline.facts(node.target).binds and _read_first(
            outline, node.body, name
        )
    return name in outline.facts(node).reads and isinstance(
        node, ast.Assign | ast.AugAssign | ast.Expr
    )


def _rehearsed(program: Program, draft: Draft, names: dict[str, Role | None]) -> dict[str, Any]:
    """Run what the script does to make these variables, and return those that look like data."""
    scope = program.namespace(draft.source)
    program.watch(Monitor(program.sites))
    reseed()
    sized = set()
    for node in needed(program.outline, draft.before, draft.after, names):
        program.attempt(draft.source, node, scope)
        value = getattr(node, "value", None)
        if value and (
            last_name(value) == "shape" or last_name(getattr(value, "func", value)) == "len"
        ):
            sized |= program.outline.facts(node).binds
    values = {n: scope.get(n, Absent(n)) for n in names if n not in {*sized, *program.builtins}}
    return {name: value for name, value in values.items() if _is_data(value, names[name])}


def _is_data(value: Any, meant: Role | None) -> bool:
    if isinstance(value, Absent):
        return True
    if isinstance(value, state.NUMBERS):
        return meant == "y"
    if isinstance(value, list | tuple) and meant is None:
        return next(state.leaves(value[:1]), None) is not None
    return isinstance(value, list | tuple | zip) or state.as_array(value) is not None


def _choices(roles: dict[str, Role | None], values: dict[str, Any]) -> Iterator[dict[str, Role]]:
    """Yield assignments of roles to variables: by their names first, then in order of use."""
    names = sorted(values or roles, key=is_held_out)
    xs, ys, pairs = ([name for name in names if roles[name] == meant] for meant in DATA)
    xs = xs or (pairs if ys else [])  # beside labels, `train_data` is the inputs
    if xs and ys:
        yield {xs[0]: "x", ys[0]: "y"}
        if xs[1:] and ys[1:] and not is_held_out(xs[1]):
            yield {xs[1]: "x", ys[1]: "y"}
        if len(xs) + len(ys) > 2:
            yield {name: "x" if name in xs else "y" for name in xs + ys}
        return
    unknown = [name for name in names if roles[name] in (None, "output") and values]
    unknown.sort(key=lambda name: not isinstance(values[name], Absent))
    if pairs and not ys:
        yield {pairs[0]: "pairs"}
    for x, y in itertools.product(xs[:1] or (pairs + unknown)[:4], ys[:1] or unknown[:4]):
        if x != y and (xs or ys or not pairs or x in pairs):
            yield {x: "x", y: "y"}
    for name in (pairs + xs + unknown)[bool(pairs and not ys) : 2]:
        yield {name: "pairs"}
    yield {}
