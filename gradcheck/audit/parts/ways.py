"""The ways in which a part may be called, going by its names and by what runs."""

import ast
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.probe import drawn
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.parts.calls import (
    INPUT,
    KNOBS,
    N_IN,
    N_OUT,
    TRAINING,
    Calls,
    M,
    Unfit,
    signature,
    spelt,
)
from gradcheck.audit.parts.find import Part, label_of, lineage
from gradcheck.subject import Array

_ACTIVATIONS = re.compile(r"(?i)sigmoid|logistic|tanh|(leaky_?|l)?relu|s?elu|linear|identity")
_STATISTICS = re.compile(r"(?i)running|moving|mean|var|mask")
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "w": [(N_IN, N_OUT), (N_OUT, N_IN)],
    "b": [(N_OUT, 1), (N_OUT,), (N_IN,)],
    "gamma": [(N_IN,), (N_IN, 1)],
}


def _words(program: Program, part: Part) -> list[str]:
    """Return the names of the activations among which a part lets its caller choose."""
    trees = lineage(program.outline, part.owner) if part.owner else [part.forward.node]
    nodes = (node for tree in trees for node in ast.walk(tree))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return [text for text in dict.fromkeys(texts) if _ACTIVATIONS.fullmatch(text)]


def _in_training(defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the switches that put a part in training mode, where that is not its default."""
    return {name: True for name in defaults if TRAINING.search(name) and defaults[name] is False}


def _constructions(
    program: Program, part: Part, home: Any, plain: list[type]
) -> Iterator[tuple[dict[str, Any] | None, bool]]:
    """Yield arguments for the constructor, and whether they are a guess."""
    if not (part.owner and part.layer):
        yield None, False
        return
    required, defaults = signature(getattr(home, part.owner.name))
    made = _in_training(defaults)
    choice = next((n for n in (*required, *defaults) if role(n) == "activation"), None)
    roles = [role(name) for name in required]
    spare = [n for meant, n in (("n_x", N_IN), ("n_y", N_OUT)) if meant not in roles]
    for name in (name for name in required if name != choice):
        if role(name) in KNOBS:
            made[name] = KNOBS[role(name)]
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
    if TRAINING.search(name):
        return [True]
    return [KNOBS[role(name)]] if role(name) in KNOBS else []


def ways(program: Program, part: Part, plain: list[type]) -> Iterator[Iterator[Calls]]:
    """Yield, for each option of a part, the ways in which its forward pass runs.

    `plain` are classes of activations, for a layer that must be given one.
    """
    home = program.module((part.owner or part.backward).source)
    with suppress(Exception):
        for made, guessed in _constructions(program, part, home, plain):
            calls = Calls(part, home, made, "", {}, {}, guessed=guessed)
            function = getattr(calls.holder(), part.forward.name)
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
    flags = _in_training(defaults)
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
        name = spelt(path)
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
