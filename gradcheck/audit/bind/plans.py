"""Turn a draft into small scripts that take one step of training on our data."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gradcheck.audit.bind import compose, state
from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.drafts import Draft
from gradcheck.audit.bind.instrument import tag
from gradcheck.audit.bind.monitor import Monitor, reseed
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Outline, root
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import Role, is_held_out, role
from gradcheck.audit.bind.slicing import needed
from gradcheck.audit.bind.supply import DATA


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

    @property
    def script(self) -> list[ast.stmt]:
        """The set-up and the block, without their definitions."""
        return [n for n in (*self.setup, *self.draft.block) if not isinstance(n, DEFINITIONS)]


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
    choices: list[dict[str, Role]] = []
    if draft.origin == "composed":
        # A function may read the script's labels in place of its own argument.
        seen: dict[str, Role] = {
            n: r for n, r in roles.items() if r in ("x", "y") and not is_held_out(n)
        }
        choices += [seen] if seen.keys() > {"X", "Y"} else []
        roles = {name: role(name) for name in ("X", "Y", "data") if name in roles}
    values = {} if draft.origin == "composed" else _rehearsed(program, draft, roles)
    loop: Any = compose.parsed("for _ in range(2): pass")[0]
    loop.body = list(draft.block)
    choices += _choices(roles, values)
    for position, data in enumerate(choices):
        setup = needed(outline, draft.before, draft.after, reads, data)
        if not position and (earlier := _upstream(outline, draft, setup, data)) != data:
            choices.insert(1, earlier)
        facts = [outline.facts(node) for node in (*setup, *draft.block)]
        free = {name for node in (*setup, *draft.block) for name in _outer_reads(outline, node)}
        holes = free.difference(program.builtins, data, ["np"], *(fact.binds for fact in facts))
        samples = {meant: values.get(name) for name, meant in data.items()}
        named = all(roles.get(name, meant) == meant for name, meant in data.items())
        yield Plan(draft, setup, loop, data, tuple(sorted(holes)), samples, named, epilogue)


def _upstream(
    outline: Outline, draft: Draft, setup: Sequence[ast.stmt], data: dict[str, Role]
) -> dict[str, Role]:
    """Return `data` with `raw` for `X = raw.T / 255`, if the set-up takes its sizes from `raw`."""
    read = {name for node in setup for name in outline.facts(node).reads}
    made = {n: node for node in draft.before for n in outline.facts(node).binds if n in data}
    made = {n: node for n, node in made.items() if not re.search(r"\[['\"]", ast.unparse(node))}
    sources = {n: [*outline.facts(node).reads.keys() - {"np", "numpy"}] for n, node in made.items()}
    earlier = {n: raw[0] for n, raw in sources.items() if len(raw) == 1 and raw[0] in read}
    plain = {n: raw for n, raw in earlier.items() if raw not in {*outline.definitions, *data}}
    found = {plain.get(name, name): meant for name, meant in data.items()}
    return found if len(found) == len(data) else data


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
    found |= {"M": None} if "M" in found else {}  # as likely a matrix as a count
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
