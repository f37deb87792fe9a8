"""Choose what a driver of ours passes to each function, and name what comes back."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache

from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.outline import Definition, Outline
from gradcheck.audit.bind.roles import Role, role
from gradcheck.audit.bind.usage import is_sequence, is_settings

PASSED: tuple[Role | None, ...] = ("params", "cache", "output", "grads", None)
PER_ARRAY = re.compile(r"(.+_|d)[Wwb]\d")
_OPTIONS: frozenset[Role | None] = frozenset(("penalty", "keep", "drop"))
_ACTIVATION = re.compile(r"(?i)activation(?!s|_?(cache|val))|^act_?f|nonlin")
_SIZES: tuple[Role, ...] = ("sizes", "n_x", "n_h", "n_y")
_TRUE = re.compile(r"(?i)true|target|label|actual|expected")
_TRAINING = re.compile(r"(?i)(is_?)?train(ing)?")
_SLOPE = re.compile(r"(?i)deriv|prim[ea]|grad|back|diff|^d_?(?=sig|tanh|relu|act)|_d(er)?$")


def is_slope(name: str) -> bool:
    """Tell whether a name speaks of a derivative."""
    return bool(_SLOPE.search(name))


def required(definition: Definition) -> list[str]:
    """Return the names of the arguments that have no default."""
    names = definition.parameters
    return names[: len(names) - len(definition.node.args.defaults)]


def wants(definition: Definition) -> set[Role | None]:
    """Return the roles of the arguments that have no default."""
    return {role(name) for name in required(definition)}


def options(definition: Definition) -> set[Role | None]:
    """Return which of penalty and dropout a function takes."""
    return {role(name) for name in definition.parameters} & _OPTIONS


@lru_cache(maxsize=512)
def returned(definition: Definition) -> list[str]:
    """Return a name for each value of the function's longest `return`."""
    longest: list[ast.expr] = []
    for node in ast.walk(definition.node):
        if isinstance(node, ast.Return) and node.value:
            parts = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
            longest = max(parts, longest, key=len)
    return ["output" if ast.unparse(part).endswith("[-1]") else last_name(part) for part in longest]


@dataclass
class Variables:
    """The variables of a driver around `goal`. `setup` takes the statements that make some."""

    outline: Outline
    goal: Definition
    rank: int
    setup: list[str]
    given: dict[str, str] = field(default_factory=dict)  # by the name of the argument
    _bound: dict[str, str] = field(default_factory=dict)  # the author's name -> our variable
    _roles: dict[Role | None, str] = field(default_factory=dict)

    def arguments(self, definition: Definition, *, sizes: bool = False) -> list[str] | None:
        """Return what to pass, or None if nothing fits. With `sizes`, it is an initialiser."""
        names, optional = required(definition), self._optional(definition)
        guessed = _widths(definition) if sizes else {}
        if definition is self.goal and not sizes and self.outline.trains(definition.node):
            guessed = _data([name for name in names if name.lower() not in self._bound])
        arguments = []
        for name in names + optional:
            if whole := self.given.get(name) or self._object(definition, name):
                guessed[name] = whole
            found = guessed[name] if name in guessed else self._value(name, names)
            if words := self.outline.words.get(name):  # the rest are tried as options
                found = repr(words[0])
            if (sizes or words) and re.fullmatch(
                r"(?i)\w*activations|activation_(list|names)", name
            ):
                found = f"course_activations({self.rank})"
            if not (found := found or self._for_unknown(definition, name, sizes=sizes)):
                return None
            arguments.append(f"{name}={found}" if name in optional else found)
        return arguments

    def results(self, definition: Definition, usual: list[Role | None]) -> list[str]:
        """Return a variable for each result. `usual` are the roles that the course gives them."""
        names, targets = returned(definition), []
        for name, otherwise in zip(names, usual, strict=False):
            telling = role(name) in (*PASSED[:-1], "cost") and not (len(names) == 1 and otherwise)
            meant = role(name) if telling else otherwise
            name = definition.name if PER_ARRAY.fullmatch(definition.name) else name
            variable = self._bound.get(name.lower()) or f"{name or meant or 'value'}_"
            if meant == "params" and len(names) == 1:
                variable = self._roles.get("params", variable)
            targets.append(variable)
            overwritten = role(name) == "x" and name in definition.parameters
            self._bound |= {name.lower(): variable} if name and not overwritten else {}
            if meant and not (meant == "params" and re.search(r"\d|^[wWb]$", name)):
                self._roles[meant] = variable
        return targets

    def _object(self, definition: Definition, name: str) -> str | None:
        """Return a record of settings, or an object of the one class with the methods called."""
        if is_settings(definition.node, name):
            return (
                name
                if any(name in self.outline.facts(n).binds for n in self._script)
                else "settings_"
            )
        if definition is not self.goal:
            return None
        calls = (call.func for call in self.outline.facts(definition.node).calls)
        called = {last_name(f) for f in calls if getattr(getattr(f, "value", 0), "id", 0) == name}
        owners = [{d.owner for d in self.outline.definitions.get(each, ())} for each in called]
        if len(fitting := set.intersection(*owners or [set()])) != 1:
            return None
        made = [d for d in self.outline.definitions.get("__init__", ()) if d.owner in fitting]
        if not made or not made[0].owner or made[0].source is not definition.source:
            return None
        arguments = ", ".join(self.arguments(made[0], sizes=True) or ())
        self.setup.append(f"{name}_ = {made[0].owner.name}({arguments})")
        return f"{name}_"

    def _optional(self, definition: Definition) -> list[str]:
        """Return the arguments to give despite a default: data, sizes and the goal's options."""
        names = definition.parameters[len(required(definition)) :]
        told = wants(self.goal) & _OPTIONS
        return [
            name
            for name, default in zip(names, definition.node.args.defaults, strict=False)
            if role(name) in told
            or (role(name) in ("x", "y") and not getattr(default, "value", 0))
            or (role(name) in _SIZES and getattr(default, "value", 1) is None)
            or (_TRAINING.fullmatch(name) and getattr(default, "value", 1) is False)
        ]

    def _value(self, name: str, among: list[str]) -> str | None:
        if _TRAINING.fullmatch(name) and any(role(n) in ("x", "pairs") for n in among if n != name):
            return "True"
        meant, known = role(name) or self._by_its_keys(name), self._bound.get(name.lower())
        # An earlier function's `y` is its prediction, but a lone `y` here is the labels.
        ys = [other for other in among if role(other) == "y"]
        labels = min(ys, key=lambda y: (not _TRUE.search(y), len(y)), default=name)
        if known and meant != "pairs" and not (meant == "y" and name == labels):
            return known
        if name != labels and name in ys == among:
            return self._roles.get("output")
        if _ACTIVATION.search(name) and (own := self._activation(name)):
            return own
        if meant == "pairs" and any(role(other) == "y" for other in self.goal.parameters):
            return "X"
        if meant in ("x", "y", "pairs"):
            return {"x": "X", "y": "Y", "pairs": "data"}[meant]
        if meant in self._roles and not re.fullmatch(r"(?i)(w|b|theta|z|dw|db)_?\d*", name):
            return self._roles[meant]
        if meant == "params":
            return self._parameters(name)
        return None if meant in PASSED else f"{name}_"

    def _by_its_keys(self, name: str) -> Role | None:
        """Return the role of a dict that has the course's keys: `p["W1"]`, `c["A" + str(l)]`."""
        key = re.search(rf"\b{name}\[f?['\"]([WwbAZaz])[\d'\"{{]", self.goal.source.text)
        return key and ("params" if key[1] in "Wwb" else "cache")

    def _for_unknown(self, definition: Definition, name: str, *, sizes: bool) -> str | None:
        """Return something for an argument whose name explains nothing."""
        if definition is self.goal and role(name) is None:
            script = (n for n in self._script if isinstance(n, ast.Assign))
            made = (n for n in script if not self.outline.closure(n).products)
            if any(name in self.outline.facts(node).binds for node in made):
                return name
            if name in ("l", "r", "L") and name == required(definition)[-1]:
                return "lambda_"
        absent = sizes or (role(name) is None and self.outline.trains(definition.node))
        return f"{name}_" if absent else None

    @property
    def _script(self) -> list[ast.stmt]:
        return self.outline.statements(self.goal.source)

    def _parameters(self, name: str) -> str:
        """Return a variable with parameters of ours, for code that has no initialiser."""
        text, variable = self.goal.source.text, f"{name}_"
        self._bound[name.lower()] = variable
        self._roles.setdefault("params", variable)
        whole = name == "theta" and "reshape" not in self.outline.closure(self.goal.node).attributes
        kind = "parameters" if re.search(rf"\b{name}\[['\"]", text) else "w" if whole else name
        rows = ", keepdims=True" * bool(re.search(r"keepdims ?= ?True(?!.*\[0\])", text))
        self.setup.append(f"{variable} = course_parameters({kind!r}{rows})")
        return variable

    def _activation(self, name: str) -> str | None:
        """Return one of the author's own activations, or its slope, for an argument that is one."""
        in_sight = {name for node in self._script for name in self.outline.facts(node).binds}
        for kind in ("sigmoid", "tanh", "relu")[self.rank :]:
            for own in sorted(
                in_sight & self.outline.definitions.keys(), key=lambda n: (len(n), n)
            ):
                if kind in own.lower() and is_slope(own) == is_slope(name):
                    return f"{own}()" if self.outline.needs_instance(own) else own
        return None


def _widths(initialiser: Definition) -> dict[str, str]:
    """Guess which sizes an initialiser's arguments are, where their names do not say."""
    names = required(initialiser)
    sized = [name for name in names if role(name) in ("n_x", "n_h", "n_y", "x", "y")]
    if (
        len(sized) == 1
        and role(sized[0]) not in ("x", "y")
        and is_sequence(initialiser.node, sized[0])
    ):
        return {sized[0]: "sizes_"}  # the only sizes that it is given are all of them
    if numbered := [name for name in names if role(name) == "sizes" and re.search(r"\d", name)]:
        last = "n_h_" if any(role(name) == "n_y" for name in names) else "n_y_"
        return {name: f"n_h{i}_" for i, name in enumerate(numbered)} | {numbered[-1]: last}
    hidden = [i for i, name in enumerate(names) if role(name) == "n_h"]
    if hidden:  # beside a hidden width, `inputs` and `outputs` are widths too
        vague = [n for n in names if role(n) in (None, "x", "y", "output") and len(n) > 1]
        ends = {names[hidden[0] - 1]: "n_x_"} if hidden[0] else {}
        ends |= dict.fromkeys(names[hidden[-1] + 1 :][:1], "n_y_")
        return {name: size for name, size in ends.items() if name in vague}
    unknown = [name for name in names if role(name) is None]
    if any(role(name) in ("sizes", "n_x") for name in names):
        return {}
    guesses = ["n_x_", *["n_h_"] * (len(unknown) - 2), "n_y_"] if unknown[1:] else ["sizes_"]
    return dict(zip(unknown, guesses, strict=False))


def _data(names: list[str]) -> dict[str, str]:
    """Guess a training function's inputs and labels, which come first and in that order."""
    roles = [role(name) for name in names]
    vague = roles[:1] in (["x"], [None]) and roles[1:2] in ([None], ["output"])
    if vague and not {"y", "pairs"} & {*roles} and "x" not in roles[1:]:
        return {names[0]: "X", names[1]: "Y"}
    if roles[:2] in ([None, "y"], ["x", "pairs"]) and roles.count("x") + roles.count("y") == 1:
        return {names[0]: "X", names[1]: "Y"}
    return {}
