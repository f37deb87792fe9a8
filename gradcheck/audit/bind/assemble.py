"""Build a small network from a library of layers that nothing in the submission puts together."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

from gradcheck.audit.bind.arguments import Variables, is_slope, required
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import Definition, Outline
from gradcheck.audit.bind.roles import role

_CURVES = [re.compile(name, re.IGNORECASE) for name in ("tanh", "sigmoid", "relu")]
_SQUARED = re.compile(r"(?i)mse|squared|quadratic")
_LOSS = re.compile(r"(?i)loss|cost|perdida")


@dataclass
class Library:
    """The classes and functions that a driver around `variables.goal` may use."""

    outline: Outline
    variables: Variables

    def layers(self) -> list[str] | None:
        """Return two layers of weights, each followed by an activation, if there are such."""
        made = (made for made in self._layers() if self._has_weights(made))
        if (dense := next(made, None)) is None:
            return None
        pair = [self._dense(dense, *ends) for ends in (("n_x_", "n_h_"), ("n_h_", "n_y_"))]
        if not (pair[0] and pair[1]):
            return None
        if "activation" in map(role, required(dense)):
            return [pair[0], pair[1]]
        return [pair[0], curve, pair[1], curve] if (curve := self._activation()) else None

    def loss(self, name: str) -> str | None:
        """Return the author's squared error, or its slope, for an argument that is one."""
        if not _LOSS.search(name):
            return None
        slope = is_slope(name)
        return self._function(_SQUARED, slope=slope) or (None if slope else self._object(_SQUARED))

    def setup(
        self, methods: list[Definition], layers: list[str]
    ) -> Iterator[tuple[Definition, list[str]]]:
        """Yield the calls that hand a container its layers, one by one, and its loss."""
        for method in methods:
            names = required(method)
            losses = [self.loss(name) for name in names]
            if len(names) == 1 and _appends(method.node, names[0]):
                yield from ((method, [layer]) for layer in layers)
            elif names and all(losses):
                yield method, [*map(str, losses)]

    def _layers(self) -> Iterator[Definition]:
        """Yield the constructors of the classes other than the goal's."""
        made = self.outline.definitions.get("__init__", ())
        return (each for each in made if each.owner is not self.variables.goal.owner)

    def _has_weights(self, made: Definition) -> bool:
        assert made.owner
        return len(self.outline.facts(made.owner).products) > 1 and len(required(made)) > 1

    def _dense(self, made: Definition, n_in: str, n_out: str) -> str | None:
        """Return a layer. Its widths are the first two arguments, unless their names say so."""
        assert made.owner
        first, second, *rest = required(made)
        if role(second) == "n_x" or role(first) in ("n_y", "n_h"):
            n_in, n_out = n_out, n_in
        given = [self._setting(name) for name in rest]
        if not all(given):
            return None
        arguments = ", ".join([n_in, n_out, *map(str, given)])
        return f"{self._imported(made.owner.name)}({arguments})"

    def _setting(self, name: str) -> str | None:
        if role(name) != "activation":
            return f"{name}_" if role(name) in ("rate", "momentum", "penalty", "seed") else None
        words = self.outline.words.get(name, ())
        known = (repr(word) for curve in _CURVES for word in words if curve.fullmatch(word))
        return next(known, None) or next(filter(None, map(self._object, _CURVES)), None)

    def _object(self, named: re.Pattern[str]) -> str | None:
        """Return an instance of a class that takes no arguments."""
        taking = {made.owner.name for made in self._layers() if made.owner and required(made)}
        for name in self.outline.definitions:
            if named.search(name) and self.outline.needs_instance(name) and name not in taking:
                return f"{self._imported(name)}()"
        return None

    def _activation(self) -> str | None:
        """Return a layer of its own class, or one made from a function and its slope."""
        for curve in _CURVES:
            if whole := self._object(curve):
                return whole
            pair = [self._function(curve, slope=slope) for slope in (False, True)]
            for made in self._layers() if all(pair) else ():
                assert made.owner
                if [*map(is_slope, required(made))] == [False, True]:
                    return f"{self._imported(made.owner.name)}({pair[0]}, {pair[1]})"
        return None

    def _function(self, named: re.Pattern[str], *, slope: bool) -> str | None:
        for name, same in sorted(self.outline.definitions.items(), key=lambda pair: len(pair[0])):
            plain = same and not same[-1].owner and not self.outline.is_class(name)
            if plain and named.search(name) and is_slope(name) == slope:
                return self._imported(name)
        return None

    def _imported(self, name: str) -> str:
        """Return a name, and have the driver import it if it is another file's."""
        source = self.outline.definitions[name][-1].source
        parts = PurePosixPath(source.file).with_suffix("").parts
        module = ".".join([*takewhile(str.isidentifier, parts[::-1])][::-1])
        if module and source is not self.variables.goal.source:
            self.variables.setup.append(f"from {module} import {name}")
        return name


def _appends(method: ast.FunctionDef, name: str) -> bool:
    calls = (node for node in ast.walk(method) if isinstance(node, ast.Call))
    return any(
        last_name(call.func) == "append" and [*map(last_name, call.args)] == [name]
        for call in calls
    )


def holds_layers(outline: Outline, goal: Definition) -> bool:
    """Tell whether a function trains layers of other classes, none of which it makes itself."""
    around = goal.owner or goal.node
    if outline.facts(around).products or not outline.trains(goal.node):
        return False
    return not any(outline.is_class(callee(call)) for call in outline.facts(around).calls)
