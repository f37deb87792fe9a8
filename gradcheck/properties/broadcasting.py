"""Broadcasting does what explicit tiling would, and nothing else."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from gradcheck import textbook
from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import claim, claim_equal, close, law, need, slack_of
from gradcheck.properties.observe import (
    changed,
    coarseness,
    cost,
    data_gradients,
    other_batch,
    output,
)
from gradcheck.subject import Subject


def _bias_as_a_feature(case: Case) -> Case:
    """Move b1 into W1, as the weight of a row of ones in X."""
    W1, b1 = case.params["W1"], case.params["b1"]
    tiled = replace(case, X=np.vstack([case.X, np.ones(case.m)]), sizes=())
    return changed(tiled, W1=np.hstack([W1, b1.reshape(-1, 1)]), b1=0 * b1)


def _premises_of_tiling(subject: Subject, case: Case) -> None:
    premises.any_input_size(subject)
    premises.known_layers(subject, case)
    premises.unit_biases(case, 1)


@law("broadcasting", "forward")
def bias_is_tiled_across_examples(subject: Subject, case: Case) -> None:
    """Adding b1 (n, 1) to (n, m) equals adding b1 @ ones((1, m))."""
    _premises_of_tiling(subject, case)
    tiled = output(subject, _bias_as_a_feature(case))
    claim_equal(output(subject, case), tiled, "the output, against that with b1 tiled explicitly")


@law("broadcasting", "backward")
def bias_gradient_sums_over_examples(subject: Subject, case: Case) -> None:
    """The gradient of a broadcast b1 sums over the examples, and over no other axis."""
    _premises_of_tiling(subject, case)
    pair = case, other_batch(subject, case)
    grads = data_gradients(subject, *pair)
    tiled = data_gradients(subject, *map(_bias_as_a_feature, pair))
    what = "db1, against the gradient of a weight on a row of ones"
    claim_equal(grads["b1"].ravel(), tiled["W1"][:, -1], what, slack_of(grads))


@law("broadcasting", "forward", audited=True)
def each_layer_adds_its_own_bias(subject: Subject, case: Case) -> None:
    """Layer l adds b{l}, even where another layer's bias would broadcast."""
    premises.layered(case)
    biases = {name: value for name, value in case.params.items() if name[0] == "b"}
    need(len(biases) > 1, "it has fewer than two biases")
    zeros = {name: 0 * value for name, value in biases.items()}
    bare = replace(case, params={k: v for k, v in case.params.items() if k not in biases})
    model = premises.textbook_layers(lambda params, X: subject.forward(params | zeros, X), bare)
    AL = output(subject, case)

    def explains(variant: Case) -> bool:
        ours = textbook.forward(model, variant.params, case.X)[f"A{len(model.activations)}"]
        return bool(np.abs(ours - AL).max() <= 1e-6 * np.abs(ours).max())

    if explains(case):
        return
    for own, other in permutations(biases, 2):
        fits = biases[other].size in (1, len(case.params[f"W{own[1:]}"]))
        if fits and not explains(changed(case, **{own: zeros[own]})):
            swapped = explains(changed(case, **{own: biases[other]}))
            claim(not swapped, f"layer {own[1:]} adds {other} in place of {own}")
    need(False, "it uses its biases in a way of its own")


@law("broadcasting", "forward", audited=True)
def softmax_sums_over_units(subject: Subject, case: Case) -> None:
    """Outputs that are normalised sum to 1 over each example's units, not over the examples."""
    need(case.m > 1, "there is only one example")
    outputs = [output(subject, each) for each in (case, other_batch(subject, case))]
    need(all(np.ptp(AL, axis=1).max() > 1e-3 for AL in outputs), "the outputs hardly vary")
    if all(close(AL.sum(axis=0), 1.0) for AL in outputs):
        return
    for axis, across in ((1, "the examples"), (None, "the whole batch")):
        normalised = all(np.abs(AL.sum(axis=axis) - 1).max() < 1e-6 for AL in outputs)
        claim(not normalised, f"the outputs sum to 1 over {across}, not over each example's units")
    need(False, "its outputs are not normalised")


@law("broadcasting", "cost", audited=True)
def cost_pairs_each_label_with_its_example(subject: Subject, case: Case) -> None:
    """Swapping two examples' labels changes the cost, which it would not in an (m, m) table."""
    AL = output(subject, case)
    if subject.labels == "real":
        case = replace(case, Y=AL)  # every loss prefers these to any others
    else:
        need(AL.min() >= 0 and AL.max() <= 1, "its outputs are not probabilities")
    J = cost(subject, case)
    nudged = cost(subject, replace(case, X=case.X * 1.001))
    need(nudged != J, "the cost is too coarse")
    # Swapping the labels of i and j changes the summed squared error by 2 * stakes[i, j].
    G = AL.T @ case.Y
    stakes = np.abs(np.add.outer(np.diag(G), np.diag(G)) - G - G.T)
    i, j = np.unravel_index(np.argmax(stakes), stakes.shape)
    enough = max(1e-3, 20 * case.Y.size * coarseness(J, nudged))
    need(stakes[i, j] > enough, "no two examples differ enough in both label and output")
    Y = case.Y.copy()
    Y[:, [i, j]] = Y[:, [j, i]]
    message = f"the cost stays {J:.4g} when examples {i} and {j} swap labels"
    claim(abs(cost(subject, replace(case, Y=Y)) - J) > 1e-12 * abs(J), message)
