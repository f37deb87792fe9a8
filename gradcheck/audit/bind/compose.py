"""Write a driver for code that has none, by joining functions through the names they use."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache

from gradcheck.audit.bind.instrument import callee, last_name
from gradcheck.audit.bind.outline import Definition, Outline
from gradcheck.audit.bind.roles import Role, role
from gradcheck.audit.bind.usage import is_sequence
from gradcheck.audit.load import Source

_BACKWARD = re.compile(r"(?i)back|grad|propagate$|bprop|bp$|deriv")
_FORWARD = re.compile(r"(?i)forward|fprop|feed|fwd")
_PREDICT = re.compile(r"(?i)^(predict|__call__|think|query|output|run)")
_PER_ARRAY = re.compile(r"(.+_|d)[Wwb]\d")
_INITIAL = re.compile(r"(?i)reset|init|build|create|make|setup|compile|rand")
_UPDATE = re.compile(r"(?i)update|step|descen|apply")
_ASIDE = re.compile(r"(?i)check|test|numeric|approx|plot|predict|accura|evaluat")
_SLOPE = re.compile(r"(?i)deriv|prime|grad|back|diff|^d_?(?=sig|tanh|relu|act)|_d(er)?$")
_PASSED: tuple[Role | None, ...] = ("params", "cache", "output", "grads", None)
_OPTIONS = ("penalty", "keep", "drop")


def parsed(text: str) -> list[ast.stmt]:
    """Parse statements of our own. They are all on line 0, which no author's statement is."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=0, end_lineno=0, col_offset=0, end_col_offset=0)
    return tree.body


def drivers(
    outline: Outline, source: Source, wanted: Callable[[ast.FunctionDef], bool]
) -> Iterator[tuple[ast.FunctionDef, list[ast.stmt], list[ast.stmt]]]:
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
                yield goal.node, parsed(setup), parsed(block)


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
    if not outline.propagates(definition.node) or _FORWARD.search(
        definition.name.replace("forward_back", "")
    ):
        return False
    named = re.search(f"(?i)cost|loss|objective|{_BACKWARD.pattern[4:]}", definition.name)
    return bool(
        _PER_ARRAY.fullmatch(definition.name)
        or named
        or any(role(name) == "grads" for name in _returned(definition))
        or outline.trains(definition.node)
    )


@lru_cache(maxsize=512)
def _returned(definition: Definition) -> list[str]:
    """Return a name for each value of the function's longest `return`."""
    longest: list[ast.expr] = []
    for node in ast.walk(definition.node):
        if isinstance(node, ast.Return) and node.value:
            parts = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            longest = max(parts, longest, key=len)
    return ["output" if ast.unparse(part).endswith("[-1]") else last_name(part) for part in longest]


def _widths(names: list[str]) -> dict[str, str]:
    """Guess which sizes an initialiser's arguments are, where their names do not say."""
    if numbered := [name for name in names if role(name) == "sizes" and re.search(r"\d", name)]:
        last = "n_h" if any(role(name) == "n_y" for name in names) else "n_y"
        return {name: f"n_h{i}" for i, name in enumerate(numbered)} | {numbered[-1]: last}
    hidden = [i for i, name in enumerate(names) if role(name) == "n_h"]
    if hidden:  # beside a hidden width, `inputs` and `outputs` are widths too
        vague = [n for n in names if role(n) in (None, "x", "y", "output") and len(n) > 1]
        ends = {names[hidden[0] - 1]: "n_x"} if hidden[0] else {}
        ends |= dict.fromkeys(names[hidden[-1] + 1 :][:1], "n_y")
        return {name: size for name, size in ends.items() if name in vague}
    unknown = [name for name in names if role(name) is None]
    if any(role(name) in ("sizes", "n_x") for name in names):
        return {}
    guesses = ["sizes"] if len(unknown) == 1 else ["n_x", *["n_h"] * (len(unknown) - 2), "n_y"]
    return dict(zip(unknown, guesses, strict=False))


def _data(names: list[str]) -> dict[str, str]:
    """Guess a training function's inputs and labels, which come first and in that order."""
    roles = [role(name) for name in names]
    vague = roles[:1] in (["x"], [None]) and roles[1:2] in ([None], ["output"])
    if vague and not {"y", "pairs"} & {*roles} and "x" not in roles[1:]:
        return {names[0]: "X", names[1]: "Y"}
    return {}


@dataclass
class _Script:
    """A driver being written around `goal`. `rank` picks the next-best function for each job."""

    outline: Outline
    goal: Definition
    peers: list[Definition]
    rank: int
    setup: list[str] = field(default_factory=list)
    block: list[str] = field(default_factory=list)
    bound: dict[str, str] = field(default_factory=dict)  # the author's name -> our variable
    roles: dict[Role | None, str] = field(default_factory=dict)

    def write(self) -> bool:
        """Write the driver. Return False if the goal needs what nothing provides."""
        goal, reached = self.goal, {d.node for d in self.outline.reach(self.goal.node)}
        self.peers = [d for d in self.peers if d.node not in reached or _INITIAL.search(d.name)]
        if goal.owner:
            made = [d for d in (goal, *self.peers) if d.name == "__init__"]
            arguments = self._arguments(made[0], sizes=True) if made else []
            if goal.name == "__init__":
                self.block.append(f"net_ = {goal.owner.name}({', '.join(arguments or [])})")
                return True
            self.setup.append(f"net_ = {goal.owner.name}({', '.join(arguments or [])})")
            reached |= {d.node for method in made for d in self.outline.reach(method.node)}
        wants = {role(name) for name in self._required(goal)}
        start = self._best(_INITIAL, lambda d: d.name != "__init__" and self._draws(d))
        if (
            start
            and start.node not in reached
            and (wants & set(_PASSED) or start.owner or not wants or self._siblings())
        ):
            self._call(start, self.setup, sizes=True)
        forward = self._forward() if self._wants_forward() else None
        if forward and not self._call(forward, self.block):
            return False
        cost = self._best(re.compile("(?i)cost|loss"), lambda d: not _BACKWARD.search(d.name))
        if (
            cost
            and (forward or self._siblings())
            and not any(role(d.name) == "cost" for d in self.outline.reach(goal.node))
        ):
            self._call(cost, self.block)
        if not all(self._call(each, self.block) for each in (goal, *self._siblings())):
            return False
        update = self._best(_UPDATE, lambda d: self._only_updates(d))
        if update and not self._steps(goal):
            self._call(update, self.block)
        return True

    def _forward(self) -> Definition | None:
        def multiplies(definition: Definition) -> bool:
            return bool(self.outline.closure(definition.node).products)

        return self._best(_FORWARD, multiplies) or self._best(_PREDICT, multiplies)

    def _wants_forward(self) -> bool:
        """A goal that loops over inputs and labels is first tried alone."""
        goal = self.goal
        if any(
            _FORWARD.search(d.name) or _PREDICT.search(d.name)
            for d in self.outline.reach(goal.node)
        ):
            return False
        wants = {role(name) for name in self._required(goal)}
        loops = any(isinstance(node, ast.For | ast.While) for node in goal.node.body)
        whole = loops and self.outline.trains(goal.node) and wants & {"x", "pairs"}
        return bool(self.rank or not whole or wants & {"cache", "output"})

    def _siblings(self) -> list[Definition]:
        """Return the goal's like, where there is a function for each array: `J_W1`, `J_b1`..."""
        if not (named := _PER_ARRAY.fullmatch(self.goal.name)):
            return []
        return [
            d for d in self.peers if d.name.startswith(named[1]) and _PER_ARRAY.fullmatch(d.name)
        ]

    def _steps(self, goal: Definition) -> bool:
        return any(_UPDATE.search(d.name) for d in self.outline.reach(goal.node))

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
        found = [d for d in found if d.node not in helpers]

        def distance(d: Definition) -> tuple[object, ...]:
            ours, theirs = ({role(n) for n in x.parameters} & {*_OPTIONS} for x in (self.goal, d))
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

    def _required(self, definition: Definition) -> list[str]:
        names = definition.parameters
        return names[: len(names) - len(definition.node.args.defaults)]

    def _arguments(self, definition: Definition, *, sizes: bool = False) -> list[str] | None:
        required = self._required(definition)
        defaults = zip(
            definition.parameters[len(required) :], definition.node.args.defaults, strict=False
        )
        unset = (name for name, value in defaults if not getattr(value, "value", None))
        optional = [name for name in unset if role(name) in ("x", "y")]
        guessed = {n: f"{size}_" for n, size in _widths(required).items()} if sizes else {}
        for name in required if sizes else ():
            if role(name) == "n_x" and is_sequence(definition.node, name):
                guessed[name] = "sizes_"
        if definition is self.goal and not sizes and self.outline.trains(definition.node):
            guessed = _data([name for name in required if name.lower() not in self.bound])
        arguments = []
        for name in required + optional:
            found = guessed[name] if name in guessed else self._value(name, required)
            if words := self.outline.words.get(name):  # the rest are tried as options
                found = repr(words[0])
            if (
                not found
                and definition is self.goal
                and name == required[-1]
                and name in ("l", "r", "L")
            ):
                found = "lambda_"
            if not found and (
                sizes or (role(name) is None and self.outline.trains(definition.node))
            ):
                found = f"{name}_"  # it will be absent
            if found is None:
                return None
            arguments.append(f"{name}={found}" if name in optional else found)
        return arguments

    def _value(self, name: str, among: list[str]) -> str | None:
        meant = role(name)
        # An earlier function's `y` is its prediction, but a lone `y` here is the labels.
        labels = [other for other in among if role(other) == "y"]
        result = meant == "x" or (meant == "y" and name != min(labels, key=len, default=name))
        if result and name.lower() in self.bound:
            return self.bound[name.lower()]
        if name.lower() not in self.bound and (own := self._activation(name)):
            return own
        if meant == "pairs" and any(role(other) == "y" for other in self.goal.parameters):
            return "X"
        if meant in ("x", "y", "pairs"):
            return {"x": "X", "y": "Y", "pairs": "data"}[meant]
        if name.lower() in self.bound:
            return self.bound[name.lower()]
        single = re.fullmatch(r"(?i)(w|b|theta|z|dw|db)_?\d*", name)
        if meant in self.roles and meant and not single:
            return self.roles[meant]
        if meant == "params":
            self.bound[name.lower()] = f"{name}_"
            keyed = re.search(rf"\b{name}\[['\"]", self.goal.source.text)
            self.roles.setdefault("params", f"{name}_")
            rows = ", keepdims=True" * bool(
                re.search(r"keepdims ?= ?True(?!.*\[0\])", self.goal.source.text)
            )
            self.setup.append(
                f"{name}_ = course_parameters({'parameters' if keyed else name!r}{rows})"
            )
            return f"{name}_"
        return None if meant in _PASSED else f"{name}_"

    def _activation(self, name: str) -> str | None:
        """Return one of the author's own activations, or its slope, for an argument that is one."""
        if not re.search(r"(?i)activation(?!s|_?(cache|val))|^act_?f|nonlin", name):
            return None
        in_sight = {
            n
            for s in self.outline.statements(self.goal.source)
            for n in self.outline.facts(s).binds
        }
        for kind in ("sigmoid", "tanh", "relu")[self.rank :]:
            for own in sorted(in_sight & self.outline.definitions.keys(), key=len):
                if kind in own.lower() and bool(_SLOPE.search(own)) == bool(_SLOPE.search(name)):
                    return f"{own}()" if self.outline.is_class(own) else own
        return None

    def _call(self, definition: Definition, into: list[str], *, sizes: bool = False) -> bool:
        arguments = self._arguments(definition, sizes=sizes)
        if arguments is None:
            return False
        names = _returned(definition)
        usual = self._usual(definition, len(names))
        targets = []
        for position, name in enumerate(names):
            meant = role(name) if role(name) in (*_PASSED[:-1], "cost") else usual[position]
            meant = usual[position] if len(names) == 1 and usual[0] else meant
            name = definition.name if _PER_ARRAY.fullmatch(definition.name) else name
            variable = self.bound.get(name.lower()) or f"{name or meant or 'value'}_"
            if meant == "params" and len(names) == 1:
                variable = self.roles.get("params", variable)
            targets.append(variable)
            overwritten = role(name) == "x" and name in definition.parameters
            self.bound |= {name.lower(): variable} if name and not overwritten else {}
            if meant and not (meant == "params" and re.search(r"\d|^[wWb]$", name)):
                self.roles[meant] = variable
        owner = definition.owner
        private = f"_{owner.name}" if owner and re.match("__.*[^_]$", definition.name) else ""
        call = f"{'net_.' if owner else ''}{private}{definition.name}({', '.join(arguments)})"
        into.append(f"{', '.join(targets)} = {call}" if targets else call)
        return True

    def _usual(self, definition: Definition, count: int) -> list[Role | None]:
        """Return the roles that such a function's results have in the course."""
        usual: list[Role | None] = []
        if definition is self.goal:
            usual = ["grads"] if count == 1 else []
        elif _FORWARD.search(definition.name):
            only: Role = (
                "cache" if role(_returned(definition)[0] if count else "") == "cache" else "output"
            )
            usual = ["output", "cache"] if count == 2 else [only] if count == 1 else []
        elif _INITIAL.search(definition.name) or _UPDATE.search(definition.name):
            usual = ["params"] if count == 1 else []
        return [*usual, *[None] * count]
