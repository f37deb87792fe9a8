"""Write a driver for code that has none, by joining functions through the names they use."""

import ast
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from gradcheck.audit.bind.arguments import (
    PASSED,
    PER_ARRAY,
    Variables,
    is_slope,
    options,
    required,
    returned,
    wants,
)
from gradcheck.audit.bind.assemble import Library, holds_layers
from gradcheck.audit.bind.instrument import tag
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import Definition, Outline
from gradcheck.audit.bind.roles import Role, is_numeric, role
from gradcheck.audit.bind.setters import providers
from gradcheck.audit.load import Source

_BACKWARD = re.compile(r"(?i)back|grad|propagate$|bprop|bp$|deriv")
_FORWARD = re.compile(r"(?i)forward|fprop|feed|fwd")
_PREDICT = re.compile(r"(?i)^(predict|__call__|think|query|output|run)")
_INITIAL = re.compile(r"(?i)reset|init|build|create|make|setup|compile|rand")
_COST = re.compile(r"(?i)cost|loss")
_UPDATE = re.compile(r"(?i)update|step|descen|apply")
_LAYERS = re.compile(r"(?i)layers|net|network|model")
_ASIDE = re.compile(r"(?i)check|test|numeric|approx|plot|predict|accura|evaluat")


def parsed(text: str) -> list[ast.stmt]:
    """Parse statements of our own. They are all on line 0, which no author's statement is."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=0, end_lineno=0, col_offset=0, end_col_offset=0)
    return tree.body


def drivers(
    outline: Outline, source: Source, wanted: Callable[[ast.FunctionDef], bool]
) -> Iterator[tuple[Definition, list[ast.stmt], list[ast.stmt]]]:
    """Yield each wanted function that may compute gradients, with a set-up and a block."""
    final = [
        definition
        for same in outline.definitions.values()
        for definition in {(d.source.file, d.owner): d for d in same}.values()
        if isinstance(definition.node, ast.FunctionDef)
        and (not definition.owner or _is_final(outline, definition))
    ]
    own = [d for d in final if d.source is source]
    goals = [d for d in own if not _ASIDE.search(d.name) and _may_differentiate(outline, d)]
    goals.sort(key=lambda d: (not outline.trains(d.node), -len(outline.reach(d.node))))
    known = {name for node in outline.statements(source) for name in outline.facts(node).reads}
    for goal in (goal for goal in goals if wanted(goal.node)):
        peers = [
            d
            for d in final
            if d is not goal
            and (d.source is source or d.name in known)
            and not _ASIDE.search(d.name.removeprefix("predict"))
            and (d.owner is None or d.owner is goal.owner or _is_base(d, goal))
        ]
        written = set()
        for rank in range(2):
            script = _Script(outline, goal, peers, rank)
            if script.write() and (text := (*script.setup, "", *script.block)) not in written:
                written.add(text)
                setup, block = ("\n".join(lines) for lines in (script.setup, script.block))
                yield goal, parsed(setup), parsed(block)


def differentiates(outline: Outline, name: str) -> bool:
    """Tell whether a function of this name may compute gradients."""
    functions = (
        d for d in outline.definitions.get(name, ()) if isinstance(d.node, ast.FunctionDef)
    )
    return not _ASIDE.search(name) and any(_may_differentiate(outline, d) for d in functions)


def _is_final(outline: Outline, method: Definition) -> bool:
    assert method.owner
    same = [d for d in outline.definitions[method.owner.name] if d.source is method.source]
    return same[-1].node is method.owner


def _is_base(method: Definition, goal: Definition) -> bool:
    bases = goal.owner.bases if goal.owner else []
    return bool(method.owner and method.owner.name in map(last_name, bases))


def _may_differentiate(outline: Outline, definition: Definition) -> bool:
    if is_numeric(definition.name):
        return False
    if not outline.propagates(definition.node) or _FORWARD.search(
        definition.name.replace("forward_back", "")
    ):
        return False
    named = re.search(f"(?i)cost|loss|objective|{_BACKWARD.pattern[4:]}", definition.name)
    return bool(
        PER_ARRAY.fullmatch(definition.name)
        or named
        or any(role(name) == "grads" for name in returned(definition))
        or outline.trains(definition.node)
    )


class _Script:
    """A driver being written around `goal`. `rank` picks the next-best function for each job."""

    def __init__(
        self, outline: Outline, goal: Definition, peers: list[Definition], rank: int
    ) -> None:
        self.outline, self.goal, self.rank = outline, goal, rank
        self.reached = {d.node for d in outline.reach(goal.node)}
        self.peers = [d for d in peers if d.node not in self.reached or _INITIAL.search(d.name)]
        self.setup: list[str] = []
        self.block: list[str] = []
        self.called = [d for d in (goal, *peers) if d.name == "__init__"]
        self.variables = Variables(outline, goal, rank, self.setup)

    def write(self) -> bool:
        """Write the driver. Return False if the goal needs what nothing provides."""
        goal = self.goal
        self._construct()
        if self.block:  # the constructor trains
            return True
        if start := self._initialiser():
            self._call(start, self.setup, sizes=True)
        forward = self._forward() if self._wants_forward() else None
        if forward and not self._call(forward, self.block):
            return False
        cost = self._best(_COST, lambda d: not _BACKWARD.search(d.name))
        has_cost = any(
            role(d.name) == "cost" and not is_slope(d.name) for d in self.outline.reach(goal.node)
        )
        cost = None if has_cost else cost
        alone = cost and not forward and self._stands_alone(cost)
        late = alone and goal.owner and self.outline.trains(goal.node)  # after one lap of its loop
        if cost and (forward or alone or self._siblings()) and not late:
            self._call(cost, self.block)
        if not all(self._call(each, self.block) for each in (goal, *self._siblings())):
            return False
        if cost and late:
            self._call(cost, self.block)
        if (update := self._best(_UPDATE, self._only_updates)) and not self._steps(goal):
            self._call(update, self.block)
        return True

    def _construct(self) -> None:
        """Make the goal's object, and any layers that it expects to be given."""
        goal, library = self.goal, Library(self.outline, self.variables)
        layers = library.layers() if holds_layers(self.outline, goal) else None
        made = [d for d in (goal, *self.peers) if d.name == "__init__" and goal.owner]
        if layers:
            for name in (n for d in (goal, *made) for n in required(d)):
                whole = f"[{', '.join(layers)}]" if _LAYERS.fullmatch(name) else library.loss(name)
                self.variables.given |= {name: whole} if whole else {}
        if not goal.owner:
            return
        arguments = self.variables.arguments(made[0], sizes=True) if made else []
        into = self.block if goal.name == "__init__" else self.setup
        into.append(f"net_ = {goal.owner.name}({', '.join(arguments or [])})")
        if layers and not self.block:
            for method, arguments in library.setup([d for d in self.peers if d.owner], layers):
                self.called.append(method)
                self.setup.append(f"net_.{method.name}({', '.join(arguments)})")
        self.reached |= {d.node for method in made for d in self.outline.reach(method.node)}

    def _stands_alone(self, cost: Definition) -> bool:
        """Tell a cost that has a forward pass of its own, and is of the goal's network."""
        same = cost.owner or cost.parameters[:3] == self.goal.parameters[:3]
        paired = same and (cost.owner or options(cost) == options(self.goal))
        logs = any(tag(call) == "log" for call in self.outline.closure(self.goal.node).calls)
        return bool(paired and not logs and self.outline.closure(cost.node).products)

    def _initialiser(self) -> Definition | None:
        start = self._best(_INITIAL, lambda d: d.name != "__init__" and self._draws(d))
        wanted = wants(self.goal)
        if start is None or start.node in self.reached:
            return None
        made = (d for d in self.peers if d.name == "__init__" and self._is_random(d))
        if start.owner and any(made) and not self._is_random(start):
            return None  # the constructor has drawn the weights, and this only clears something
        if len(start.parameters) == 2 and wanted >= {"params", "n_h"}:
            return None  # it draws one matrix, and the goal takes them all as a vector
        needed = wanted & {*PASSED} or start.owner or not wanted or self._siblings()
        return start if needed else None

    def _forward(self) -> Definition | None:
        def multiplies(definition: Definition) -> bool:
            return bool(self.outline.closure(definition.node).products)

        wanted = wants(self.goal)
        alone = (
            not self.goal.owner and wanted >= {"x", "y", "params"} and not wanted & {*PASSED[1:]}
        )
        forward = self._best(_FORWARD, multiplies)
        return forward or (None if alone else self._best(_PREDICT, multiplies))

    def _wants_forward(self) -> bool:
        """A goal that loops over inputs and labels is first tried alone."""
        goal = self.goal
        if any(
            _FORWARD.search(d.name) or _PREDICT.search(d.name)
            for d in self.outline.reach(goal.node)
        ):
            return False
        wanted = wants(goal)
        loops = any(isinstance(node, ast.For | ast.While) for node in goal.node.body)
        whole = loops and self.outline.trains(goal.node) and wanted & {"x", "pairs"}
        return bool(self.rank or not whole or wanted & {"cache", "output"})

    def _siblings(self) -> list[Definition]:
        """Return the goal's like, where there is a function for each array: `J_W1`, `J_b1`..."""
        if not (named := PER_ARRAY.fullmatch(self.goal.name)):
            return []
        return [
            d for d in self.peers if d.name.startswith(named[1]) and PER_ARRAY.fullmatch(d.name)
        ]

    def _steps(self, goal: Definition) -> bool:
        return any(_UPDATE.search(d.name) for d in self.outline.reach(goal.node))

    def _is_random(self, definition: Definition) -> bool:
        calls = self.outline.closure(definition.node).calls
        return any(re.search("rand|normal|uniform", callee(call)) for call in calls)

    def _draws(self, definition: Definition) -> bool:
        facts = self.outline.closure(definition.node)
        makes = any(re.search("rand|normal|uniform|zeros|ones", callee(c)) for c in facts.calls)
        other = re.search("(?i)data|batch|adam|veloc|moment", definition.name)
        return makes and not facts.products and not other

    def _only_updates(self, definition: Definition) -> bool:
        facts = self.outline.closure(definition.node)
        return bool(facts.updates) and not facts.products

    def _best(
        self, pattern: re.Pattern[str], fits: Callable[[Definition], bool]
    ) -> Definition | None:
        """Return the peer for a job: not a helper of another, and the closest to the goal."""
        found = [d for d in self.peers if pattern.search(d.name) and fits(d)]
        helpers = {d.node for peer in found for d in self.outline.reach(peer.node) if d is not peer}
        found = [d for d in found if d.node not in helpers and not self._is_anothers(d)]

        def distance(d: Definition) -> tuple[object, ...]:
            ours, theirs = options(self.goal), options(d)
            alike = SequenceMatcher(None, d.name, self.goal.name).ratio()
            deep = ("deep" in d.name) != bool(re.search("(?i)^l_|deep", self.goal.name))
            return (
                d.owner is not self.goal.owner,
                len(theirs - ours),
                deep,
                -len(theirs),
                "zero" in d.name,
                -alike,
            )

        found.sort(key=distance)
        return found[min(self.rank, len(found) - 1)] if found else None

    def _is_anothers(self, definition: Definition) -> bool:
        """Tell whether a function has an option that the goal lacks, and another like it has."""
        extra = options(definition) - options(self.goal)
        others = (d for d in self.peers if _BACKWARD.search(d.name) and d is not definition)
        unavoidable = extra & wants(definition) or "dropout" in definition.name.lower()
        return bool(extra and unavoidable) and any(extra <= options(other) for other in others)

    def _prepare(self, method: Definition, into: list[str]) -> None:
        """Call whatever else gives the object the attributes that a method reads."""
        self.called.append(method)
        others = [d for d in self.peers if d.owner and d not in self.called]
        others = [d for d in others if not self.outline.trains(d.node)]
        for other in providers(self.outline, method, others, self.called):
            if other not in self.called:
                self._call(other, into if self.outline.closure(other.node).products else self.setup)

    def _call(self, definition: Definition, into: list[str], *, sizes: bool = False) -> bool:
        if definition.owner:
            self._prepare(definition, into)
        if (arguments := self.variables.arguments(definition, sizes=sizes)) is None:
            return False
        targets = self.variables.results(definition, self._usual(definition))
        owner = definition.owner
        private = f"_{owner.name}" if owner and re.match("__.*[^_]$", definition.name) else ""
        call = f"{'net_.' if owner else ''}{private}{definition.name}({', '.join(arguments)})"
        into.append(f"{', '.join(targets)} = {call}" if targets else call)
        return True

    def _usual(self, definition: Definition) -> list[Role | None]:
        """Return the roles that such a function's results have in the course."""
        usual: list[Role | None] = []
        count = len(returned(definition))
        if definition is self.goal:
            usual = ["grads"] if count == 1 else []
        elif _FORWARD.search(definition.name):
            only: Role = (
                "cache" if role(returned(definition)[0] if count else "") == "cache" else "output"
            )
            usual = ["output", "cache"] if count == 2 else [only] if count == 1 else []
        elif _INITIAL.search(definition.name) or _UPDATE.search(definition.name):
            usual = ["params"] if count == 1 else []
        return [*usual, *[None] * count]
