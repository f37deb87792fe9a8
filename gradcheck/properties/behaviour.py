"""How networks behave: collapse, saturation, vanishing gradients, convexity and descent."""

from dataclasses import replace

import numpy as np

from gradcheck import textbook
from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import (
    NotApplicable,
    claim,
    claim_equal,
    close,
    law,
    need,
    slack_of,
)
from gradcheck.properties.observe import (
    apply,
    changed,
    coarseness,
    cost,
    gradients,
    moved,
    other_batch,
    output,
    stepped,
    widened,
)
from gradcheck.properties.symmetry import initialised
from gradcheck.subject import Array, Subject

_SATURATED = {"sigmoid": 6.0, "tanh": 3.0}  # the |z| at which the slope is 1% of its peak


@law("behaviour", "forward")
def identity_layers_collapse(subject: Subject, case: Case) -> None:
    """Layers with identity activations make one linear map, with W = WL ... W2 W1."""
    model = premises.known_layers(subject, case)
    need(set(model.activations) == {"identity"}, "not all its activations are the identity")
    W = case.params["W1"]
    for l in range(2, len(model.activations) + 1):
        W = case.params[f"W{l}"] @ W
    b = output(subject, replace(case, X=0 * case.X))
    claim_equal(output(subject, case), W @ case.X + b, "the output, against one linear map")


@law("behaviour", "backward")
def sigmoid_and_tanh_saturate(subject: Subject, case: Case) -> None:
    """The slopes of sigmoid and tanh tend to 0 as z grows in size."""
    names = [name for name in subject.activations if name in _SATURATED]
    need(names, "it offers no sigmoid or tanh on its own")
    Z = np.copysign(30 + np.abs(case.X), case.X)
    for name in names:
        steepest = np.abs(apply(name, subject.activations[name][1], Z)).max()
        claim(steepest < 0.05, f"the slope of {name} is still {steepest:.3g} beyond |z| = 30")


@law("behaviour", "initialiser", severity="warning", audited=True)
def initial_weights_do_not_saturate(subject: Subject, case: Case) -> None:
    """On inputs of order 1, most sigmoid and tanh units start where their slope is not flat."""
    start = initialised(subject, case)
    model = premises.known_layers(subject, case)
    need("tan" not in model.activations, "tan has no bounds")
    layers = [(l, g) for l, g in enumerate(model.activations, start=1) if g in _SATURATED]
    need(layers, "it has no sigmoid or tanh layer")
    X = np.random.default_rng(case.seed).uniform(-1, 1, (len(start.X), 64))
    values = textbook.forward(model, start.params, X)
    for l, name in layers:
        share = np.mean(np.abs(values[f"Z{l}"]) > _SATURATED[name])
        message = f"the initial weights saturate {share:.0%} of the {name} units of layer {l}"
        claim(share < 2 / 3, message)


@law("behaviour", "cost", severity="warning")
def saturated_outputs_keep_the_cost_finite(subject: Subject, case: Case) -> None:
    """The cost and its gradients are finite where an output has |z| = 1000."""
    L = premises.layered(case)
    premises.unit_biases(case, L)
    b = case.params[f"b{L}"]
    signs = np.sign(b.flat[0]) * (-1) ** np.arange(b.size)  # a softmax saturates on differences
    far = changed(case, **{f"b{L}": 1000 * signs.reshape(b.shape)})
    for observe in (cost, gradients) if subject.gradients else (cost,):
        observe(subject, case)
        try:
            observe(subject, far)
        except NotApplicable as trouble:
            claim(False, f"at |z| = 1000, {trouble}")


@law("behaviour", "backward")
def sigmoid_layers_shrink_gradients(subject: Subject, case: Case) -> None:
    """Back through W and a sigmoid, norm(dZ_prev) <= norm(W) norm(dZ) / 4."""
    case, model = premises.one_example(subject, case)
    layers = [l for l, g in enumerate(model.activations[:-1], start=1) if g == "sigmoid"]
    need(layers and not model.bias_lambd, "it has no hidden sigmoid, or penalises its biases")
    grads = gradients(subject, case)
    for l in layers:
        premises.unit_biases(case, l, l + 1)
        below, above = np.linalg.norm(grads[f"b{l}"]), np.linalg.norm(grads[f"b{l + 1}"])
        bound = np.linalg.norm(case.params[f"W{l + 1}"], 2) * above / 4
        message = f"norm(db{l}) is {below:.3g}, above the bound {bound:.3g}"
        claim(below <= bound + slack_of(grads), message)


@law("behaviour", "backward")
def logistic_regression_is_convex(subject: Subject, case: Case) -> None:
    """Under cross-entropy, the slope of logistic regression's cost rises along every line."""
    need(premises.layered(case) == 1, "it has hidden layers")
    model = premises.known_model(subject, case)
    logistic = model.activations[0] in ("sigmoid", "softmax") and model.loss != "squared_error"
    convex = (model.activations[0], model.loss) != ("softmax", "binary_cross_entropy")
    need(logistic and convex and model.scale > 0, "it is not logistic regression")
    slopes = []
    for t in np.linspace(-2, 1, 7):
        grads = gradients(subject, moved(case, case.params, t))
        slopes.append(float(sum(np.vdot(grads[k], value) for k, value in case.params.items())))
    fall = -np.diff(slopes).min()
    claim(fall < 1e-3 * np.abs(slopes).max() + 1e-6, f"along a line the slope falls by {fall:.3g}")


@law("behaviour", "backward")
def a_small_step_lowers_the_cost(subject: Subject, case: Case) -> None:
    """Off kinks, a small enough step against a non-zero gradient lowers the cost."""
    premises.unsaturated(subject, case)
    J, grads = cost(subject, case), gradients(subject, case)
    need(cost(subject, case) == J, "its cost is random")
    norm = np.sqrt(sum(np.vdot(g, g) for g in grads.values()))
    need(norm > 1e-3, "the gradient is nearly zero")
    after = [cost(subject, moved(case, grads, -(10.0**-k) / norm)) for k in range(2, 9)]
    if min(after) >= J:
        need(
            coarseness(J, *after) < 1e-4 * J + 1e-3 * norm and max(after) > J, "the cost is coarse"
        )
        claim(False, f"no step from 1e-2 down to 1e-8 takes the cost below {J:.6g}")


def _signs_of_life(subject: Subject, case: Case) -> dict[str, Array]:
    """Return all that can be seen of a subject on one case."""
    seen = {"output": output(subject, case)}
    if subject.cost:
        seen["cost"] = np.array(cost(subject, case))
    if subject.gradients:
        seen |= {f"d{name}": value for name, value in gradients(subject, case).items()}
    if subject.step:
        seen |= stepped(subject, case)
    return seen


@law("behaviour", "cost", audited=True)
def every_option_has_an_effect(subject: Subject, case: Case) -> None:
    """Switching an option on changes the output, the cost, a gradient or the update."""
    need(subject.options, "it has no options")
    wide = widened(subject, case)
    plain = _signs_of_life(subject, wide)
    responds = not close(plain["output"], output(subject, other_batch(subject, wide)))
    need(responds, "its units are dead on this case")
    for option, variant in subject.options.items():
        seen = _signs_of_life(variant, wide)
        need(plain.keys() <= seen.keys(), f"less can be seen with {option} than without")
        differs = any(not np.array_equal(seen[key], value) for key, value in plain.items())
        claim(differs, f"{option} is accepted and changes nothing")
