"""A batch is its examples, taken one at a time, in any order."""

from dataclasses import replace

import numpy as np

import refnn
from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import claim, claim_equal, claim_gradients, close, law, need, slack_of
from gradcheck.properties.observe import (
    changed,
    coarseness,
    cost,
    data_gradients,
    examples,
    gradients,
    other_batch,
    output,
)
from gradcheck.subject import Params, Subject
from gradcheck.textbook.model import in_columns

_DOUBLING = (1.0, 2.0, np.sqrt(2))  # what a second copy does to a mean, a sum and a norm


def _shuffled(case: Case) -> list[int]:
    need(case.m > 1, "there is only one example")
    return [*range(1, case.m), 0]


def _doubled(case: Case) -> Case:
    return examples(case, np.tile(np.arange(case.m), 2))


def _pair_to_double(subject: Subject, case: Case) -> tuple[Case, Case]:
    """Return two batches whose outputs a second copy leaves alone."""
    premises.any_batch_size(subject)
    premises.exchangeable(subject, case)
    pair = case, other_batch(subject, case)
    for each in pair:
        again = output(subject, _doubled(each))[:, : case.m]
        need(close(again, output(subject, each)), "its outputs depend on the batch size")
    return pair


def _one_factor(got: Params, base: Params, factors: tuple[float, ...]) -> bool:
    slack = 2 * slack_of(got, base)
    return any(all(close(got[k], factor * base[k], slack) for k in got) for factor in factors)


def _ratios(got: Params, base: Params) -> str:
    ratios = {k: np.vdot(got[k], v) / np.vdot(v, v) for k, v in base.items() if v.any()}
    return ", ".join(f"d{name} by {ratio:.3g}" for name, ratio in ratios.items())


@law("vectorisation", "forward")
def forward_equals_a_loop_over_examples(subject: Subject, case: Case) -> None:
    """Each column of the output is what that example gives alone."""
    premises.any_batch_size(subject)
    premises.no_dropout(subject, case)
    premises.no_batch_statistics(subject, case)
    looped = np.hstack([output(subject, examples(case, [i])) for i in range(case.m)])
    claim_equal(output(subject, case), looped, "the batch's output, against each example's own")


@law("vectorisation", "forward")
def forward_equals_a_loop_over_units(subject: Subject, case: Case) -> None:
    """Unit i of a layer computes g(W[i] . a + b[i])."""
    model = premises.known_layers(subject, case)
    params, a = in_columns(case.params, len(model.activations)), case.X[:, -1]
    for l, name in enumerate(model.activations, start=1):
        units = zip(params[f"W{l}"], params[f"b{l}"][:, 0], strict=True)
        z = np.array([sum(w * a) + b for w, b in units])
        a = refnn.softmax(z) if name == "softmax" else model.network.activation(name).function(z)
    claim_equal(output(subject, case)[:, -1], a, "the output, against a loop over the units")


@law("vectorisation", "backward")
def batch_gradient_is_the_examples_mean_or_sum(subject: Subject, case: Case) -> None:
    """Penalty aside, the batch's gradient is the mean, or the sum, of the examples' gradients."""
    premises.any_batch_size(subject)
    premises.known_model(subject, case)
    pair = case, other_batch(subject, case)
    each = [data_gradients(subject, *(examples(c, [i]) for c in pair)) for i in range(case.m)]
    mean = {name: np.mean([grads[name] for grads in each], axis=0) for name in case.params}
    batch = data_gradients(subject, *pair)
    message = f"a batch of {case.m} multiplies the examples' mean {_ratios(batch, mean)}"
    claim(_one_factor(batch, mean, (1, case.m)), message)


@law("vectorisation", "backward")
def gradients_repeat(subject: Subject, case: Case) -> None:
    """The same parameters and batch give the same gradients, whatever ran in between."""
    premises.exchangeable(subject, case)
    first = gradients(subject, case)
    gradients(subject, other_batch(subject, case))
    claim_gradients(gradients(subject, case), first, "on a second call")


@law("vectorisation", "cost")
def order_of_examples_leaves_the_cost(subject: Subject, case: Case) -> None:
    """Without dropout, reordering the examples reorders the outputs and leaves the cost alone."""
    premises.no_dropout(subject, case)
    order = _shuffled(case)
    shuffled = examples(case, order)
    claim_equal(output(subject, shuffled), output(subject, case)[:, order], "the reordered output")
    costs = cost(subject, shuffled), cost(subject, case)
    claim_equal(*costs, "the cost after reordering the examples", coarseness(*costs))


@law("vectorisation", "backward", audited=True)
def order_of_examples_leaves_the_gradients(subject: Subject, case: Case) -> None:
    """Without dropout, reordering the examples leaves the gradients alone."""
    need(subject.cost, "without a cost, the examples may be meant as a sequence of steps")
    premises.exchangeable(subject, case)
    shuffled = gradients(subject, examples(case, _shuffled(case)))
    claim_gradients(shuffled, gradients(subject, case), "after reordering the examples")


@law("vectorisation", "cost", audited=True)
def duplicating_examples_keeps_or_doubles_the_cost(subject: Subject, case: Case) -> None:
    """Penalty aside, a second copy of the batch multiplies the cost by 1 (a mean) or 2 (a sum)."""
    pair = _pair_to_double(subject, case)
    J = [cost(subject, each) for each in (*pair, *map(_doubled, pair))]
    once, twice, slack = J[0] - J[1], J[2] - J[3], 2 * coarseness(*J)
    need(abs(once) > 10 * slack, "the cost hardly depends on the batch")
    fits = any(close(twice, factor * once, slack) for factor in _DOUBLING)
    claim(fits, f"a second copy of every example multiplies the loss by {twice / once:.3g}")


@law("vectorisation", "backward", audited=True)
def duplicating_examples_keeps_or_doubles_the_gradients(subject: Subject, case: Case) -> None:
    """Penalty aside, a second copy of the batch multiplies every gradient by 1, or every by 2."""
    need(subject.cost, "without a cost, the examples may be meant as a sequence of steps")
    pair = _pair_to_double(subject, case)
    once, twice = data_gradients(subject, *pair), data_gradients(subject, *map(_doubled, pair))
    message = f"a second copy of every example multiplies {_ratios(twice, once)}"
    claim(_one_factor(twice, once, _DOUBLING), message)


@law("vectorisation", "cost", audited=True)
def m_counts_examples_not_features(subject: Subject, case: Case) -> None:
    """A feature that is always 0, with weight 0, leaves the loss alone."""
    premises.any_input_size(subject)
    premises.layered(case)
    premises.exchangeable(subject, case)

    def padded(each: Case) -> Case:
        wider = replace(each, X=np.pad(each.X, ((0, 1), (0, 0))), sizes=())
        return changed(wider, W1=np.pad(each.params["W1"], ((0, 0), (0, 1))))

    pair = case, other_batch(subject, case)
    same = all(close(output(subject, each), output(subject, padded(each))) for each in pair)
    need(same, "its outputs depend on the number of features")
    J = [cost(subject, each) for each in (*pair, *map(padded, pair))]
    before, after, slack = J[0] - J[1], J[2] - J[3], coarseness(*J)
    need(abs(before) > 10 * slack, "the cost hardly depends on the batch")
    message = f"an unused feature, after {len(case.X)}, multiplies the loss by {after / before:.3g}"
    claim(close(after, before, slack), f"{message}: m is read from the wrong axis")
