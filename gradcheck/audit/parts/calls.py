"""The ways in which a part may be called, going by its names and by what runs."""

import ast
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.instrument import last_name
from gradcheck.audit.bind.monitor import reseed
from gradcheck.audit.bind.probe import drawn
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.parts.find import SWITCH, Part, label_of, lineage
from gradcheck.subject import Array, Params

INPUT = "the input"
N_IN, N_OUT, M, RATE = 4, 3, 5, 0.375
_KNOBS: dict[str | None, Any] = {"rate": RATE, "penalty": 0.0, "keep": 0.75, "drop": 0.25}
_KNOBS |= {"momentum": 0.5, "seed": 1, "flag": False, "n_x": N_IN, "n_y": N_OUT, "m": M, "batch": M}
_TRAINING = re.compile(r"(?i)train|^(save|store|keep)_(?!prob)|requires?_grad")
_UPSTREAM = re.compile(r"(?i)grad|delta|err|upstream|^g$|^d_?(?!ata|im|rop)|_d$")
_ACTIVATIONS = re.compile(r"(?i)sigmoid|logistic|tanh|(leaky_?|l)?relu|s?elu|linear|identity")
_STATISTICS = re.compile(r"(?i)running|moving|mean|var|mask")
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "w": [(N_IN, N_OUT), (N_OUT, N_IN)],
    "b": [(N_OUT, 1), (N_OUT,), (N_IN,)],
    "gamma": [(N_IN,), (N_IN, 1)],
}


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
        return _holder(self.part, self.home, self.made, rate)

    def forward(self, values: Params, rate: float = RATE) -> tuple[Any, Array, Any]:
        """Return the holder after a forward pass, the output, and the cache if there is one."""
        holder = self.holder(rate)
        for name, path in self.paths.items():
            state.write([], [{"self": holder}], [path], values[name])
        passed = {k: v.copy() for k, v in values.items() if k not in self.paths}
        passed[self.first] = passed.pop(INPUT)
        others = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in self.given.items()}
        result = getattr(holder, self.part.forward.name)(**passed, **others)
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
        function = getattr(holder, self.part.backward.name)
        required, defaults = signature(function)
        seen = output if sees == "output" else values[INPUT]
        known = {k: v for k, v in {**self.given, **values}.items() if k not in self.paths}
        known = {**signature(getattr(holder, self.part.forward.name))[1], **known}
        passed = {k: True if SWITCH.fullmatch(k) else known[k] for k in defaults if k in known}
        passed |= {k: rate for k in defaults if role(k) == "rate" and k not in known}
        above = (
            upstream([name for name in required if name not in known]) if g is not None else None
        )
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
            elif role(name) in _KNOBS:
                passed[name] = rate if role(name) == "rate" else _KNOBS[role(name)]
            elif above and name in ("grads", "gradients"):
                passed[name] = {}
            elif ours and name != self.first and _UPSTREAM.match(name):
                passed[name] = 1.0
            elif is_seen(name, self.first) or len(required) <= 1 + bool(ours):
                passed[name] = seen
            else:
                raise Unfit
        if g is not None and above is None:
            raise Unfit
        passed = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in passed.items()}
        result = function(**passed)
        kept = vars(holder) if self.part.owner else {}
        kept = kept | {f"given {k}": v for k, v in passed.items() if k in ("grads", "gradients")}
        found = {_spelt(path): array for path, _, array in state.leaves(kept, objects=True)}
        names = _returned(self.part)
        for path, _, array in state.leaves(result):
            whole = len(path) == 1 and isinstance(path[0], int) and path[0] < len(names)
            found[f"returned {names[path[0]] if whole else _spelt(path)}"] = array
        return found


def _spelt(path: state.Path) -> str:
    return ".".join(map(str, path))


def upstream(names: list[str]) -> str | None:
    """Return the argument of a backward function that takes the gradient from above."""
    free = [name for name in names if role(name) not in ("cache", *_KNOBS) and name != "ctx"]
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


def _holder(part: Part, home: Any, made: Mapping[str, Any] | None, rate: float) -> Any:
    if part.owner is None:
        return home
    cls = getattr(home, part.owner.name)
    if made is None:
        return object.__new__(cls)
    holder = cls(**{k: v() if isinstance(v, type) else v for k, v in made.items()})
    for name, value in vars(holder).items():
        if role(name) == "rate" and name != "alpha" and isinstance(value, float | None):
            setattr(holder, name, rate)
        elif value is False and _TRAINING.search(name):
            setattr(holder, name, True)
    return holder


def _words(program: Program, part: Part) -> list[str]:
    """Return the names of the activations among which a part lets its caller choose."""
    trees = lineage(program.outline, part.owner) if part.owner else [part.forward.node]
    nodes = (node for tree in trees for node in ast.walk(tree))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return [text for text in dict.fromkeys(texts) if _ACTIVATIONS.fullmatch(text)]


def _constructions(
    program: Program, part: Part, home: Any, plain: list[type]
) -> Iterator[tuple[dict[str, Any] | None, bool]]:
    """Yield arguments for the constructor, and whether they are a guess."""
    if not (part.owner and part.layer):
        yield None, False
        return
    required, defaults = signature(getattr(home, part.owner.name))
    made: dict[str, Any] = {
        name: True for name in defaults if _TRAINING.search(name) and defaults[name] is False
    }
    choice = next((n for n in (*required, *defaults) if role(n) == "activation"), None)
    roles = [role(name) for name in required]
    spare = [n for meant, n in (("n_x", N_IN), ("n_y", N_OUT)) if meant not in roles]
    for name in (name for name in required if name != choice):
        if role(name) in _KNOBS:
            made[name] = _KNOBS[role(name)]
        elif name in ("p", "prob", "probability", "ratio", "slope", "leak"):
            made[name] = 0.25
        else:
            made[name] = "layer" if name == "name" else spare.pop(0) if spare else 0
    if choice and (words := _words(program, part)):
        yield from ((made | {choice: word}, False) for word in words)
    elif choice in required:
        yield made | {str(choice): (*plain, "tanh")[0]}, True
    else:
        yield made, False


def _inputs(rng: np.random.Generator) -> Iterator[Array]:
    """Yield batches, and then single examples."""
    for shape in ((M, 0), (0, M), (M, 0, 1), (0, 1), (1, 0), (0,)):
        for n in (N_IN, N_OUT):
            U = rng.uniform(-1.2, 1.2, [size or n for size in shape])
            yield U + np.copysign(0.3, U)


def _predictions(rng: np.random.Generator) -> Iterator[tuple[Array, Any]]:
    """Yield probabilities, with labels in each usual form."""
    P = rng.uniform(0.4, 1.0, (M, N_OUT))
    P /= P.sum(axis=1, keepdims=True)
    classes = np.arange(M) % N_OUT
    Y = np.eye(N_OUT)[classes]
    for A, labels in ((P, Y), (P[:, :1], Y[:, :1]), (P[:1], Y[:1])):
        yield from ((A, labels), (A.T, labels.T))
    yield from ((P, classes), (P.T, classes), (P[0], Y[0]))


def _arguments(name: str) -> list[Any]:
    """Return the values that an argument of the forward function might take."""
    kind = "w" if re.match(r"(?i)w$|w_|weight", name) else "b" if re.match(r"b$|bias", name) else ""
    if kind or name in ("gamma", "beta"):
        rng = np.random.default_rng([0, *name.encode()])
        return [drawn(shape, rng) for shape in _SHAPES[kind or "gamma"]]
    if _TRAINING.search(name):
        return [True]
    return [_KNOBS[role(name)]] if role(name) in _KNOBS else []


def ways(program: Program, part: Part, plain: list[type]) -> Iterator[Iterator[Calls]]:
    """Yield, for each option of a part, the ways in which its forward pass runs.

    `plain` are classes of activations, for a layer that must be given one.
    """
    home = program.module((part.owner or part.backward).source)
    with suppress(Exception):
        for made, guessed in _constructions(program, part, home, plain):
            function = getattr(_holder(part, home, made, RATE), part.forward.name)
            calls = Calls(part, home, made, "", {}, {}, guessed=guessed)
            choice = next((n for n in signature(function)[0] if role(n) == "activation"), None)
            for given in [{choice: word} for word in _words(program, part)] if choice else [{}]:
                yield _running(_forms(replace(calls, given=given), function))


def _running(forms: Iterator[Calls]) -> Iterator[Calls]:
    """Yield the first way that runs for each layout."""
    done = set()
    with suppress(Exception):
        for calls in forms:
            shapes = (np.shape(v) for v in (calls.values[INPUT], *calls.given.values()))
            layout = tuple(tuple(n if n in (1, M) else 0 for n in shape) for shape in shapes)
            with suppress(Exception):
                if layout not in done:
                    fitted = _with_parameters(calls)
                    done.add(layout)
                    yield fitted


def _forms(calls: Calls, function: Any) -> Iterator[Calls]:
    required, defaults = signature(function)
    label = label_of(required) if len(required) > 1 else None
    first, *rest = (name for name in required if name != label and name not in calls.given)
    rng = np.random.default_rng(0)
    flags = {name: True for name in defaults if _TRAINING.search(name) and defaults[name] is False}
    if label:
        for A, Y in _predictions(rng) if not rest else ():
            yield replace(calls, first=first, given=flags | {label: Y}, values={INPUT: A})
        return
    choices = [_arguments(name) for name in rest]
    for X, chosen in itertools.product(_inputs(rng), itertools.product(*choices)):
        arguments = dict(zip(rest, chosen, strict=True))
        arrays = {k: v for k, v in arguments.items() if isinstance(v, np.ndarray)}
        given = {**calls.given, **flags} | {k: v for k, v in arguments.items() if k not in arrays}
        yield replace(calls, first=first, given=given, values={INPUT: X, **arrays})


def _with_parameters(calls: Calls) -> Calls:
    """Add the arrays of the object that its output depends on. Raise unless the shapes are sane."""
    X, rng = calls.values[INPUT], np.random.default_rng(1)
    output = calls.forward(calls.values)[1]
    examples = M if M in X.shape else 1
    sane = output.size in (N_IN * examples, N_OUT * examples) and (
        output.ndim == X.ndim or X.ndim > 2
    )
    if not (sane or label_of([*calls.given])) or not np.array_equal(
        output, calls.forward(calls.values)[1]
    ):
        raise Unfit
    paths: dict[str, Any] = {}
    values: dict[str, Any] = dict(calls.values)
    for path, _, array in state.leaves(calls.holder(), objects=True) if calls.part.layer else ():
        name = _spelt(path)
        if (
            (array.ndim or role(str(path[-1])) == "params")
            and array.size
            and not _STATISTICS.search(name)
        ):
            paths[name], values[name] = (0, "self", *path), drawn(array.shape, rng)
    calls = replace(calls, paths=paths, values=values)
    output = calls.forward(values)[1]
    idle = [
        k for k in paths if np.array_equal(calls.forward(values | {k: values[k] / 2})[1], output)
    ]
    paths, values = ({k: v for k, v in each.items() if k not in idle} for each in (paths, values))
    return replace(calls, paths=paths, values=values)
