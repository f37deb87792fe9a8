"""The units of a layer are interchangeable, and only the initialiser tells them apart."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import claim, claim_equal, claim_gradients, law, need, slack_of
from gradcheck.properties.observe import (
    attempt,
    coarseness,
    cost,
    gradients,
    moved,
    numbers,
    output,
    sizes_of,
    widened,
)
from gradcheck.subject import Array, Params, Subject


def _reindexed(params: Params, l: int, units: list[int]) -> Params:
    """Return the parameters with layer l made of these units, each with its weights in and out."""
    new = params | {f"W{l}": params[f"W{l}"][units], f"W{l + 1}": params[f"W{l + 1}"][:, units]}
    if (b := params.get(f"b{l}")) is not None and b.size > 1:
        new[f"b{l}"] = b.ravel()[units].reshape(b.shape)
    return new


def _units_stay_equal(
    subject: Subject, case: Case, start: Callable[[int], Params], units: Callable[[int], list[int]]
) -> None:
    """Claim that copying `units` over a layer changes no gradient, on three steps from `start`."""
    premises.exchangeable(subject, case)
    for l in premises.hidden_layers(subject, case):
        here = replace(case, params=start(l))
        for step in range(3):
            grads = gradients(subject, here)
            equal = _reindexed(grads, l, units(l))
            claim_gradients(grads, equal, f"between equal units of layer {l}, at step {step}")
            # Keep rounding from parting the units: it grows without limit near a pole or a kink.
            here = moved(here, equal, -1e-7 / slack_of(grads))


@law("symmetry", "backward")
def units_stay_identical_from_zeros(subject: Subject, case: Case) -> None:
    """From all-zero weights, the rows of a hidden layer's dW are identical at every step."""
    zeros = {name: 0 * value for name, value in case.params.items()}
    _units_stay_equal(subject, case, lambda _: zeros, lambda l: [0] * sizes_of(case)[l])


@law("symmetry", "backward")
def twin_units_stay_twins(subject: Subject, case: Case) -> None:
    """Units with equal incoming weights, biases and outgoing weights stay equal."""

    def twins(l: int) -> list[int]:
        return [0, 0, *range(2, sizes_of(case)[l])]

    _units_stay_equal(subject, case, lambda l: _reindexed(case.params, l, twins(l)), twins)


@law("symmetry", "backward")
def permuting_units_permutes_the_gradients(subject: Subject, case: Case) -> None:
    """Permuting a layer's units permutes the gradients, and leaves the output and cost alone."""
    premises.exchangeable(subject, case)
    for l in premises.hidden_layers(subject, case):
        order = [*range(1, sizes_of(case)[l]), 0]
        permuted = replace(case, params=_reindexed(case.params, l, order))
        when = f"after permuting the units of layer {l}"
        claim_equal(output(subject, permuted), output(subject, case), f"the output {when}")
        if subject.cost:
            costs = cost(subject, permuted), cost(subject, case)
            claim_equal(*costs, f"the cost {when}", coarseness(*costs))
        wanted = _reindexed(gradients(subject, case), l, order)
        claim_gradients(gradients(subject, permuted), wanted, when)


def initialised(subject: Subject, case: Case) -> Case:
    """Return a wide case with the subject's own starting parameters."""
    need(subject.initialise, "there is no initialiser")
    wide = widened(subject, case)
    premises.layered(wide)
    fresh = attempt("initialiser", subject.initialise, wide.sizes)
    need(wide.params.keys() <= fresh.keys(), "the initialiser leaves out a parameter")
    params = {k: numbers(f"initial {k}", fresh[k], v.shape) for k, v in wide.params.items()}
    return replace(wide, params=params)


def _alike(params: Params, l: int) -> bool:
    """Whether all units of layer l have the same incoming weights and bias."""
    W: Array = params[f"W{l}"]
    return bool((W[0] == W).all() and np.ptp(params.get(f"b{l}", 0.0)) == 0)


@law("symmetry", "initialiser", audited=True)
def initialiser_breaks_symmetry(subject: Subject, case: Case) -> None:
    """The units of a hidden layer start out distinct, or training soon parts them."""
    need(not subject.dropout, "dropout parts the units")
    start = initialised(subject, case)
    hidden = [l for l in range(1, len(start.sizes) - 1) if start.sizes[l] > 1]
    need(hidden, "no hidden layer has two units")
    for l in (l for l in hidden if _alike(start.params, l)):
        outgoing = start.params[f"W{l + 1}"]
        stuck = (outgoing == outgoing[:, :1]).all()
        if not stuck:  # unequal outgoing weights part them, unless no gradient ever arrives
            here = start
            for _ in start.sizes:
                here = moved(here, gradients(subject, here), -0.1)
            stuck = _alike(here.params, l)
        claim(not stuck, f"the units of layer {l} start out identical, and so they stay")


@law("symmetry", "backward")
def regression_learns_from_zeros(subject: Subject, case: Case) -> None:
    """With no hidden layer there is no symmetry to break: from zeros, a step lowers the cost."""
    need(premises.layered(case) == 1, "it has hidden layers")
    need(not premises.known_layers(subject, case).activations[0].endswith("relu"), "0 is a kink")
    zeros = replace(case, params={name: 0 * value for name, value in case.params.items()})
    grads = gradients(subject, zeros)
    need(np.abs(grads["W1"]).max() > 1e-2, "zero is nearly the best fit to this batch")
    costs = cost(subject, zeros), cost(subject, moved(zeros, grads, -1e-2 / case.X.size))
    need(abs(costs[0] - costs[1]) > coarseness(*costs), "the cost is too coarse")
    claim(costs[1] < costs[0], f"a step from zeros raises the cost from {costs[0]:.6g}")
