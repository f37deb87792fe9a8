"""The conditions under which the laws hold. Right networks that lack one are left alone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from gradcheck import textbook
from gradcheck.cases import Case, accepted, draw
from gradcheck.properties.law import NotApplicable, close, need
from gradcheck.properties.observe import changed, cost, examples, output, sizes_of, widened
from gradcheck.subject import Subject
from gradcheck.textbook.activations import Forward

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Shared(Case):
    """A case on which many laws try one subject, so that each costly premise is settled once.

    What a law itself claims is never remembered: some laws are about calling twice.
    """

    settled: dict[object, Any] = field(default_factory=dict, init=False)


def _once(premise: Callable[[Subject, Case], Found]) -> Callable[[Subject, Case], Found]:
    @wraps(premise)
    def remembering(subject: Subject, case: Case) -> Found:
        if not isinstance(case, Shared):
            return premise(subject, case)
        if premise not in case.settled:
            try:
                case.settled[premise] = premise(subject, case), ""
            except NotApplicable as reason:
                case.settled[premise] = None, str(reason)
        found, unmet = case.settled[premise]
        need(not unmet, unmet)
        return cast("Found", found)

    return remembering


def any_batch_size(subject: Subject) -> None:
    """The subject takes any number of examples."""
    need(subject.examples is None, "the batch size is fixed")


def any_input_size(subject: Subject) -> None:
    """The subject takes any number of features."""
    need(subject.sizes is None or subject.sizes[0] is None, "the number of features is fixed")


@_once
def no_dropout(subject: Subject, case: Case) -> None:
    """The forward pass repeats, and gives copies of one example one output."""
    need(not subject.dropout, "it uses dropout")
    wide = widened(subject, case)
    copies = examples(wide, np.zeros(wide.m, dtype=int))
    AL = output(subject, copies)
    alike = close(AL, AL[:, :1]) and close(AL, output(subject, copies))
    need(alike, "its output is random, as under dropout")


@_once
def exchangeable(subject: Subject, case: Case) -> None:
    """Neither the forward pass nor the cost draws masks."""
    no_dropout(subject, case)
    if subject.cost:
        wide = widened(subject, case)
        rolled = examples(wide, np.roll(np.arange(wide.m), 1))
        need(close(cost(subject, wide), cost(subject, rolled)), "its cost depends on the order")


def no_batch_statistics(subject: Subject, case: Case) -> None:
    """The forward pass does not normalise by the batch, which would cancel a shift or a scale."""
    wide = widened(subject, case)
    AL = output(subject, wide)
    probes = [replace(wide, X=wide.X + 0.5), replace(wide, X=2 * wide.X)]
    need(not any(close(AL, output(subject, p), 0) for p in probes), "it normalises the batch")


def layered(case: Case) -> int:
    """The parameters are the course's W1, b1, ..., with any biases. Return L."""
    sizes, L = sizes_of(case), len(sizes_of(case)) - 1
    weights = {f"W{l}": (sizes[l], sizes[l - 1]) for l in range(1, L + 1)}
    biases = {f"b{l}": (1, sizes[l]) for l in range(1, L + 1)}
    laid_out = weights.keys() <= case.params.keys() and all(
        np.shape(value) == weights[name] if name in weights else value.size in biases.get(name, ())
        for name, value in case.params.items()
    )
    need(laid_out, "its parameters are not laid out as W1, b1, ...")
    return L


@_once
def hidden_layers(subject: Subject, case: Case) -> list[int]:
    """Some hidden layers have several units, and no connection skips them. Return those."""
    L, sizes = layered(case), sizes_of(case)
    layers = [l for l in range(1, L) if sizes[l] > 1]
    need(layers, "no hidden layer has two units")
    for l in range(1, L + 1):
        cut = changed(case, **{f"W{l}": 0 * case.params[f"W{l}"]})
        blind = close(output(subject, cut), output(subject, replace(cut, X=-case.X)))
        need(blind, "a connection skips a layer")
    return layers


def unit_biases(case: Case, *layers: int) -> None:
    """Each of these layers has a bias for every unit."""
    sizes = sizes_of(case)
    own = all(np.size(case.params.get(f"b{l}", ())) == sizes[l] for l in layers)
    need(own, "a layer has no bias for each unit")


@_once
def unsaturated(subject: Subject, case: Case) -> None:
    """No probability is so near 0 or 1 that a clip or an epsilon would matter."""
    if subject.labels != "real":
        AL = output(subject, case)
        need(np.minimum(abs(AL), abs(1 - AL)).min() > 5e-3, "an output is saturated")


@_once
def known_layers(subject: Subject, case: Case) -> textbook.Model:
    """On a network one unit wide, where no axis can be mistaken, the layers are the textbook's."""
    L = layered(case)
    narrow = accepted(subject, (*[1] * L, len(case.Y)))
    return textbook_layers(subject.forward, draw(subject, narrow, 1, case.seed))


def textbook_layers(forward: Forward, case: Case) -> textbook.Model:
    """On this case, the layers of a forward pass are the textbook's."""
    if (found := textbook.match_activations(forward, case)) is None:
        msg = "its layers are not the textbook's"
        raise NotApplicable(msg)
    return textbook.Model(found[0], leak=found[1])


@_once
def known_model(subject: Subject, case: Case) -> textbook.Model:
    """The forward pass and the cost are those of a textbook network."""
    need(subject.cost, "there is no cost")
    unsaturated(subject, case)
    if (model := textbook.identify(subject, case)) is None:
        msg = "no textbook model fits its forward pass and cost"
        raise NotApplicable(msg)
    return model


@_once
def one_example(subject: Subject, case: Case) -> tuple[Case, textbook.Model]:
    """On copies of the first example, where db is dZ, it is a textbook network. Return both."""
    copies = examples(case, [0] * case.m)
    return copies, known_model(subject, copies)
