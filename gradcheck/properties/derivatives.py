"""The course's activations, slopes and closed forms."""

from collections.abc import Callable

import numpy as np

import refnn
from gradcheck import textbook
from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import claim, claim_equal, close, law, need, slack_of
from gradcheck.properties.observe import apply, gradients, output
from gradcheck.subject import Array, Params, Subject

# Each slope as the course writes it, from z and a = g(z). For leaky ReLU, a / z is k or 1.
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "sigmoid": lambda _, a: a * (1 - a),
    "tanh": lambda _, a: 1 - a**2,
    "relu": lambda z, _: np.where(z > 0, 1.0, 0.0),
    "leaky_relu": lambda z, a: a / z,
    "identity": lambda z, _: np.ones_like(z),
    "tan": lambda _, a: 1 + a**2,
}
_MATCHED = {
    ("sigmoid", "binary_cross_entropy"),
    ("softmax", "categorical_cross_entropy"),
    ("identity", "squared_error"),
}


def _points(case: Case) -> Array:
    """Return rising values of z of both signs, clear of ReLU's kink and of tan's poles."""
    z = np.sort(np.random.default_rng(case.seed).uniform(0.05, 1.4, 6))
    return np.concatenate([-z[::-1], z]).reshape(3, 4)


def _elementwise(subject: Subject, *names: str) -> list[str]:
    """Return the subject's activations among `names`, or with no names all but softmax."""
    found = [g for g in subject.activations if (g in names if names else g != "softmax")]
    need(found, "it offers no such activation as a function of its own")
    return found


@law("derivatives", "backward", audited=True)
def each_slope_is_its_activations_derivative(subject: Subject, case: Case) -> None:
    """Off kinks, g'(z) is the limit of (g(z + h) - g(z - h)) / 2h."""
    for name in _elementwise(subject):
        g, slope = subject.activations[name]
        Z = _points(case) * (1 if name == "tan" else 3)
        h = 1e-3  # large enough for float32
        below, A, above = (apply(name, g, Z + k * h) for k in (-1, 0, 1))
        left, right = (A - below) / h, (above - A) / h
        gaps = np.abs(apply(f"slope of {name}", slope, Z) - (left + right) / 2)
        # The two one-sided slopes bracket the truth, also across a kink of the author's own.
        wrong = gaps > np.abs(left - right) + 1e-3 * (1 + np.abs(A))
        if wrong.any():
            i = np.argmax(gaps * wrong)
            got, true = apply(name, slope, Z).flat[i], (left + right).flat[i] / 2
            claim(False, f"the slope of {name} at z = {Z.flat[i]:.3g} is {got:.3g}, not {true:.3g}")


@law("derivatives", "backward")
def slopes_follow_the_course(subject: Subject, case: Case) -> None:
    """sigmoid' = a(1 - a), tanh' = 1 - a^2, ReLU' = 0 or 1, leaky' = k or 1, tan' = 1 + a^2."""
    Z, tried = _points(case), False
    for name in _elementwise(subject, *_SLOPES):
        g, slope = subject.activations[name]
        A = apply(name, g, Z)
        standard = refnn.ACTIVATIONS[name]
        if name == "leaky_relu":
            standard = refnn.leaky_relu(A[0, 0] / Z[0, 0])
        if close(A, standard.function(Z)):
            claim_equal(apply(name, slope, Z), _SLOPES[name](Z, A), f"the slope of {name}")
            tried = True
    need(tried, "its activations are its own")


@law("derivatives", "forward", audited=True)
def activations_have_the_form_of_their_names(subject: Subject, case: Case) -> None:
    """Sigmoid and tanh rise between two bounds, tanh is centred on 0, and ReLU bends at 0."""
    z = _points(case).reshape(1, -1)
    for name in _elementwise(subject, "sigmoid", "tanh", "relu", "leaky_relu"):
        g = subject.activations[name][0]
        a = apply(name, g, z)
        rises = np.diff(a).min() > -1e-6 and a[0, -1] > a[0, 0]
        claim(rises, f"{name} does not rise with z")
        if name.endswith("relu"):
            claim(not close(a, z), f"{name} is the identity")
            continue
        far = apply(name, g, np.array([[-30.0, 30.0]]))
        claim(np.abs(far).max() < 5, f"{name} is not bounded: it reaches {np.abs(far).max():.3g}")
        if name == "tanh":
            claim_equal(a, -a[:, ::-1], "tanh(z), against -tanh(-z)")


@law("derivatives", "forward")
def tanh_is_a_stretched_sigmoid(subject: Subject, case: Case) -> None:
    """tanh(z) = 2 sigmoid(2z) - 1, so sigmoid lies in [0, 1] and tanh in [-1, 1]."""
    Z, tried = _points(case), False
    for name in _elementwise(subject, "sigmoid", "tanh"):
        g = subject.activations[name][0]
        at = np.append(Z, [-30.0, 30.0])[None]
        T = apply(name, g, at) if name == "tanh" else 2 * apply(name, g, 2 * at) - 1
        if close(T[0, -2:], [-1, 1]):  # other bounds make it an activation of the author's own
            gain = np.arctanh(T[0, 6]) / at[0, 6]
            claim_equal(T, np.tanh(gain * at), f"{name}, stretched to [-1, 1], against tanh")
            tried = True
    need(tried, "its activations are its own")


def _loss_gradients(subject: Subject, case: Case, model: textbook.Model) -> tuple[Params, float]:
    """Return the gradients of the mean loss, with no penalty or scale, and their slack."""
    grads = gradients(subject, case)
    bare = {k: g - model.penalty(k) / case.m * case.params[k] for k, g in grads.items()}
    bare = {k: g / model.scale for k, g in bare.items()}
    return bare, slack_of(bare) * (1 + 3e8 * model.epsilon) + 1e-5


@law("derivatives", "backward")
def loss_slopes_follow_the_course(subject: Subject, case: Case) -> None:
    """dA is -y/a + (1 - y)/(1 - a) for cross-entropy, and a - y for half squared error."""
    model = premises.known_model(subject, case)
    L, name = len(model.activations), model.activations[-1]
    need(name != "softmax" and model.loss != "categorical_cross_entropy", "its loss is another")
    premises.unit_biases(case, L)
    A, Y, Z = output(subject, case), case.Y, textbook.forward(model, case.params, case.X)[f"Z{L}"]
    dA = A - Y if model.loss == "squared_error" else -Y / A + (1 - Y) / (1 - A)
    db = (dA * model.network.activation(name).slope(Z)).mean(axis=1)
    grads, slack = _loss_gradients(subject, case, model)
    claim_equal(grads[f"b{L}"].ravel(), db, f"db{L}, against the mean of dA * g'(Z)", slack)


@law("derivatives", "backward")
def output_error_is_a_minus_y(subject: Subject, case: Case) -> None:
    """Cross-entropy on sigmoid or softmax, and squared error on identity, give dZ = a - y."""
    model = premises.known_model(subject, case)
    L = len(model.activations)
    need((model.activations[-1], model.loss) in _MATCHED, "its loss does not match its output")
    premises.unit_biases(case, L)
    grads, slack = _loss_gradients(subject, case, model)
    db = (output(subject, case) - case.Y).mean(axis=1)
    claim_equal(grads[f"b{L}"].ravel(), db, f"db{L}, against the mean of A - Y", slack)


@law("derivatives", "backward")
def regression_has_a_closed_form(subject: Subject, case: Case) -> None:
    """In logistic and linear regression, dW = (A - Y) @ X.T / m."""
    need(premises.layered(case) == 1, "it has hidden layers")
    model = premises.known_model(subject, case)
    need((model.activations[-1], model.loss) in _MATCHED, "its loss does not match its output")
    grads, slack = _loss_gradients(subject, case, model)
    dW = (output(subject, case) - case.Y) @ case.X.T / case.m
    claim_equal(grads["W1"], dW, "dW1, against (A - Y) @ X.T / m", slack)


@law("derivatives", "backward")
def chain_rule_links_weights_and_biases(subject: Subject, case: Case) -> None:
    """On one example z = b + w a, so dw = a db, just as J = 3(a + bc) has db = c da."""
    case, model = premises.one_example(subject, case)
    layers = range(1, len(model.activations) + 1)
    premises.unit_biases(case, *layers)
    grads, slack = _loss_gradients(subject, case, model)
    values = textbook.forward(model, case.params, case.X)
    for l in layers:
        dW = np.outer(grads[f"b{l}"], values[f"A{l - 1}"][:, 0])
        claim_equal(grads[f"W{l}"], dW, f"dW{l}, against db{l} @ A{l - 1}.T", slack)
