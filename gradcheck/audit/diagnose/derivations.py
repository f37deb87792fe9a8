"""Edits that derive a value afresh, from those at hand that are known to be true."""

import ast
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradcheck.audit.diagnose.formulas import helpers, reachable, slopes_of, textbook_slopes
from gradcheck.audit.diagnose.scope import Idea, Stopped, is_array, is_function
from gradcheck.audit.diagnose.truths import Truths
from gradcheck.audit.diagnose.units import Unit, Version, soft, tidied
from gradcheck.subject import Array

_MOST = 10  # values of one kind that go into formulas
_ERRORS = ("dZ", "dA", "error")


class _Known(NamedTuple):
    """An expression whose value is a true one, and the names that it has among the truths."""

    text: str
    value: Any
    names: frozenset[str]


def _known(here: Stopped, truths: Truths, texts: Iterable[str]) -> list[_Known]:
    """Return the expressions with a true value, the first for each value."""
    found: dict[object, _Known] = {}
    for text in texts:
        if is_array(value := here.evaluate(text)) and (match := truths.match(value)):
            key = value.shape, value.tobytes()
            found.setdefault(key, _Known(text, value, match.names))
    return [*found.values()]


def _of(known: Sequence[_Known], *kinds: str) -> list[_Known]:
    return [each for each in known if any(name.startswith(kinds) for name in each.names)][:_MOST]


def _products(here: Stopped, pairs: Iterable[tuple[_Known, _Known]]) -> Iterator[str]:
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            (a, A, _), (b, B, _) = one, other
            if A.ndim == B.ndim == 1:
                yield f"{here.numpy}.outer({a}, {b})"
            turned = (f"{soft(a)}.T", A.T, b, B), (a, A, f"{soft(b)}.T", B.T)
            for x, X, y, Y in ((a, A, b, B), *turned):
                if X.shape[-1] == len(Y):
                    yield f"{here.numpy}.dot({x}, {y})"


def _sums(here: Stopped, error: _Known) -> Iterator[str]:
    """Yield the ways to add up an error over the examples."""
    for axis in range(error.value.ndim if error.value.ndim > 1 else 0):
        for keep in (", keepdims=True", ""):
            yield f"{here.numpy}.sum({error.text}, axis={axis}{keep})"


def _derived(here: Stopped, truths: Truths) -> list[_Known]:
    """Return the true values that are at hand, or one or two steps of the textbook away."""
    parts = (here.of(node) for node in here.nodes if is_array(here.value(node)))
    given = _known(here, truths, [*parts, *itertools.islice(reachable(here), 40)])
    activated = (f"{f}({z.text})" for z in _of(given, "Z") for f in helpers(here))
    given = _known(here, truths, [*(each.text for each in given), *activated])
    values, errors = _of(given, "A", "Z"), _of(given, *_ERRORS)
    weights, labels = _of(given, "parameter"), _of(given, "Y")
    outputs = [a for a in values for y in labels[:1] if a.value.shape == y.value.shape]
    texts = [
        f"{soft(a.text)} - {soft(b.text)}"
        for output, y in itertools.product(outputs, labels)
        for a, b in ((output, y), (y, output))
    ]
    pairs = (*itertools.product(errors, weights + values), *itertools.product(weights, values))
    texts += [*_products(here, pairs), *slopes_of(here, [soft(a.text) for a in values])]
    texts += [text for error in errors for text in _sums(here, error)]
    made = _known(here, truths, texts)
    chained = (
        f"{soft(error.text)} * {soft(slope.text)}"
        for error in errors + _of(made, "dA", "error")
        for slope in _of(given + made, "slope")
        if error.value.shape == slope.value.shape
    )
    return given + _known(here, truths, chained) + made


def rederivations(here: Stopped, truths: Truths, wrong: Sequence[Unit]) -> Iterator[Idea]:
    """Write a true value in place of a part, or else of the whole. Only a true result is run.

    It is for statements whose value is `wrong`. Except in the first of them, a part that reads a
    wrong value is left alone: the fault is where that was made.
    """
    if here.unit not in wrong:
        return
    known = _derived(here, truths)
    parts = [node for node in here.nodes if is_array(here.value(node)) or node in here.results]
    for node in sorted(parts, key=lambda node: len(here.of(node))):
        shape, whole = getattr(here.value(node), "shape", None), node in here.results
        read = [each for each in ast.walk(node) if each in here.references]
        if any(here.of(each) in here.knobs("rate", "penalty", "keep") for each in read):
            continue
        arrays = filter(is_array, map(here.value, read))
        fair = here.unit is wrong[0] or all(map(truths.match, arrays))
        for text, value, names in known:
            if whole and text == here.unit.target and isinstance(here.unit.node, ast.Assign):
                dropped = replace(here.version, moved=True)
                yield Idea("extra-factor", here.span(node), dropped, proved=True)
            elif fair and (value.shape == shape or (whole and any(n[0] == "d" for n in names))):
                named = node in here.references and not re.search(r"[-*(]", text)
                yield here.put(
                    "wrong-variable" if named else "wrong-formula", node, text, wild=True
                )


def conventions(here: Stopped, truths: Truths, returns: Mapping[Unit, Version]) -> Iterator[Idea]:
    """Make a slope helper take what it is given: A for Z, or Z for A.

    `returns` are the return statements that the step ran.
    """
    for node in here.nodes:
        if not (isinstance(node, ast.Call) and node.args):
            continue
        helper, now = here.value(node.func), here.value(node)
        if not (is_function(helper) and is_array(now)) or _of(
            _known(here, truths, [here.of(node)]), "slope"
        ):
            continue
        given = soft(here.of(node.args[0]))
        for form in textbook_slopes(here):
            if not _of(_known(here, truths, [form.format(given)]), "slope"):
                continue
            for unit, version in returns.items():
                if unit.function and unit.function.name == helper.__name__:
                    names = [a.arg for a in unit.function.args.args if a.arg not in ("self", "cls")]
                    edit = {unit: replace(version, expression=form.format(names[0]))}
                    yield Idea("wrong-slope", here.span(node), here.version, edit, proved=True)


def bias_steps(here: Stopped, truths: Truths, frozen: Sequence[Array]) -> Iterator[Idea]:
    """Give a bias, one of `frozen`, a step like this one of the weights, from the layer's dZ."""
    target, head = here.unit.target, here.version.head
    arrays, weights = reachable(here), re.compile(rf"(?<![\w.]){re.escape(target)}(?!\w)")
    biases = [name for name, v in arrays.items() if any(np.array_equal(v, b) for b in frozen)]
    errors = _of(_known(here, truths, arrays), "dZ") if biases and target else []
    for node in (n for n in here.nodes[::-1] if errors and is_array(here.value(n))):
        match = truths.match(here.value(node))
        if not (match and match.name.startswith("dW")):
            continue
        for error in (each for each in errors if f"dZ{match.name[2:]}" in each.names):
            for total in (error.text, *_sums(here, error)):
                means = (f"{total} / {m}" for m in here.counts[:1])
                for bias, new in itertools.product(biases, (total, *means)):
                    if np.shape(here.evaluate(new)) == arrays[bias].shape:
                        step = here.put("not-updated", node, new).version.expression
                        line = weights.sub(bias, head + tidied(step))
                        version = replace(here.version, after=(line,))
                        yield Idea("not-updated", (0, len(here.text)), version)
        return
