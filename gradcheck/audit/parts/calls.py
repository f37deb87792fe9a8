"""One way to call a part: its forward pass, and what its backward pass hands out."""

import ast
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.monitor import reseed
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.roles import role
from gradcheck.audit.parts.find import SWITCH, Part, label_of
from gradcheck.subject import Array, Params

INPUT = "the input"
N_IN, N_OUT, M, RATE = 4, 3, 5, 0.375
KNOBS: dict[str | None, Any] = {"rate": RATE, "penalty": 0.0, "keep": 0.75, "drop": 0.25}
KNOBS |= {"momentum": 0.5, "seed": 1, "flag": False, "n_x": N_IN, "n_y": N_OUT, "m": M, "batch": M}
TRAINING = re.compile(r"(?i)train|^(save|store|keep)_(?!prob)|requires?_grad")
_UPSTREAM = re.compile(r"(?i)grad|delta|err|upstream|^g$|^d_?(?!ata|im|rop)|_d$")


class Unfit(Exception):
    """The part cannot be called in this way."""


def signature(function: Any) -> tuple[list[str], dict[str, Any]]:
    """Return the names of a function's required arguments, and the defaults of the others."""
    found = inspect.signature(function).parameters.values()
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    defaults = {p.name: p.default for p in named if p.default is not p.empty}
    return [p.name for p in named if p.name not in defaults], defaults


@dataclass(frozen=True, eq=False)
class Calls:
    """One way to call a part. `values` holds its input and parameters, by name.

    `made` are the constructor's arguments, `given` the forward function's other ones, and `paths`
    lead to the parameters that the object holds. A `guessed` way may not be the author's.
    """

    part: Part
    home: Any
    made: Mapping[str, Any] | None
    first: str
    given: Mapping[str, Any]
    values: Params
    paths: Mapping[str, state.Path] = field(default_factory=dict)
    guessed: bool = False

    def holder(self, rate: float = RATE) -> Any:
        """Return a fresh instance, or the module that holds the functions."""
        reseed()
        if self.part.owner is None:
            return self.home
        cls = getattr(self.home, self.part.owner.name)
        if self.made is None:
            return object.__new__(cls)
        holder = cls(**{k: v() if isinstance(v, type) else v for k, v in self.made.items()})
        for name, value in vars(holder).items():
            if role(name) == "rate" and name != "alpha" and isinstance(value, float | None):
                setattr(holder, name, rate)
            elif value is False and TRAINING.search(name):
                setattr(holder, name, True)
        return holder

    def forward(self, values: Params, rate: float = RATE) -> tuple[Any, Array, Any]:
        """Return the holder after a forward pass, the output, and the cache if there is one."""
        holder = self.holder(rate)
        for name, path in self.paths.items():
            state.write([], [{"self": holder}], [path], values[name])
        passed = {k: v.copy() for k, v in values.items() if k not in self.paths}
        passed[self.first] = passed.pop(INPUT)
        result = getattr(holder, self.part.forward.name)(**passed, **_copies(self.given))
        cache = None
        if isinstance(result, tuple) and len(result) == 2:
            result, cache = result
        if result is None:
            kept = [v for k, v in vars(holder).items() if re.fullmatch(r"_?(out\w*|[aAy])", k)]
            result = next((v for v in kept if isinstance(v, np.ndarray)), None)
        if (output := state.as_array(result)) is None or not np.isfinite(output).all():
            raise Unfit
        return holder, output, cache

    def backward(self, values: Params, g: Any, *, sees: str = "", rate: float = RATE) -> Params:
        """Return every array that a backward pass returns or leaves behind, by name.

        `g` is the gradient from above, or None for a slope or a loss. `sees` is "input" or
        "output": what an argument gets that may be meant for either.
        """
        holder, output, cache = self.forward(values, rate)
        seen = output if sees == "output" else values[INPUT]
        known = {k: v for k, v in {**self.given, **values}.items() if k not in self.paths}
        known = {**signature(getattr(holder, self.part.forward.name))[1], **known}
        function = getattr(holder, self.part.backward.name)
        required, defaults = signature(function)
        passed = {k: True if SWITCH.fullmatch(k) else known[k] for k in defaults if k in known}
        passed |= {k: rate for k in defaults if role(k) == "rate" and k not in known}
        passed = _copies(passed | self._filled(required, known, g, (seen, cache), rate))
        result = function(**passed)
        kept = vars(holder) if self.part.owner else {}
        kept = kept | {f"given {k}": v for k, v in passed.items() if k in ("grads", "gradients")}
        found = {spelt(path): array for path, _, array in state.leaves(kept, objects=True)}
        names = _returned(self.part)
        for path, _, array in state.leaves(result):
            whole = len(path) == 1 and isinstance(path[0], int) and path[0] < len(names)
            found[f"returned {names[path[0]] if whole else spelt(path)}"] = array
        return found

    def _filled(
        self,
        required: list[str],
        known: dict[str, Any],
        g: Any,
        forward: tuple[Array, Any],
        rate: float,
    ) -> dict[str, Any]:
        """Return a value for each required argument of the backward function, by its name."""
        (seen, cache), above = forward, None
        if g is not None and not (above := _upstream([n for n in required if n not in known])):
            raise Unfit
        passed: dict[str, Any] = {}
        ours, theirs = (label_of([*names]) for names in (self.given, required))
        for name in required:
            if name == above:
                passed[name] = g
            elif ours and name == theirs:
                passed[name] = self.given[ours]
            elif name in known:
                passed[name] = known[name]
            elif role(name) == "cache" or name == "ctx":
                passed[name] = seen if cache is None else cache
            elif role(name) in KNOBS:
                passed[name] = rate if role(name) == "rate" else KNOBS[role(name)]
            elif above and name in ("grads", "gradients"):
                passed[name] = {}
            elif ours and name != self.first and _UPSTREAM.match(name):
                passed[name] = 1.0
            elif is_seen(name, self.first) or len(required) <= 1 + bool(ours):
                passed[name] = seen
            else:
                raise Unfit
        return passed


def _copies(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}


def spelt(path: state.Path) -> str:
    """Return a path as a dotted name."""
    return ".".join(map(str, path))


def _upstream(names: list[str]) -> str | None:
    """Return the argument of a backward function that takes the gradient from above."""
    free = [name for name in names if role(name) not in ("cache", *KNOBS) and name != "ctx"]
    named = [name for name in free if _UPSTREAM.search(name)]
    named = [name for name in named if name not in ("grads", "gradients")] or named
    return (named or free)[0] if len(named or free) == 1 else None


def is_seen(name: str, first: str) -> bool:
    """Tell whether an argument is named as something that the forward pass took or gave."""
    plain = name == first or role(name) in ("x", "output") or name.lower() == "z"
    return plain and not _UPSTREAM.search(name)


def _returned(part: Part) -> list[str]:
    returns = (n.value for n in ast.walk(part.backward.node) if isinstance(n, ast.Return))
    whole = next((value.elts for value in returns if isinstance(value, ast.Tuple)), [])
    return [last_name(value) or str(position) for position, value in enumerate(whole)]
