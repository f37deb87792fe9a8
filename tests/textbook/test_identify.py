import json
from dataclasses import asdict, replace

import numpy as np
import pytest

import refnn
from gradcheck import assert_gradients, textbook
from gradcheck.cases import draw
from gradcheck.subject import Subject
from gradcheck.textbook import Model
from tests.properties.specimens import RIGHT, specimen

TANH = Model(("tanh", "tanh", "sigmoid"))


def behaving_like(model):
    def forward(params, X):
        return textbook.forward(model, params, X)[f"A{len(model.activations)}"]

    return Subject(
        forward=forward,
        cost=lambda *arguments: textbook.cost(model, *arguments),
        labels="one-hot" if model.activations[-1] == "softmax" else "binary",
    )


def identified(subject, sizes=(5, 4, 3, 2), m=7):
    return textbook.identify(subject, draw(subject, sizes, m))


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_activations_loss_scale_and_penalties_is_recovered(seed):
    rng = np.random.default_rng(seed)
    L, loss = int(rng.integers(1, 7)), str(rng.choice(refnn.LOSSES))
    outputs = [*refnn.ACTIVATIONS] if loss == "squared_error" else ["sigmoid"]
    names = [*rng.choice([*refnn.ACTIVATIONS], L - 1), rng.choice([*outputs, "softmax"])]
    model = Model(
        tuple(map(str, names)),
        loss,
        leak=float(rng.choice([0.01, 0.2])) if "leaky_relu" in names else 0.01,
        scale=float(rng.choice([1, 7, 2 / 3, -1])),
        lambd=float(rng.choice([0, 0.7])),
        bias_lambd=float(rng.choice([0, 0, 1e-3])),
    )
    assert identified(behaving_like(model), (*rng.integers(1, 6, L).tolist(), 3)) == model


def test_a_deep_network_and_a_wide_one_are_recovered():
    deep = Model(("tanh",) * 11 + ("sigmoid",))
    assert identified(behaving_like(deep), (4,) * 13) == deep
    wide = Model(("relu", "softmax"), "categorical_cross_entropy", lambd=1e-4)
    assert identified(behaving_like(wide), (784, 30, 10)) == wide


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("summed", {"scale": 7}),
        ("penalty without m", {"lambd": 4.9}),
        ("epsilon 1e-8", {"epsilon": 1e-8}),
        ("epsilon 1e-4", {"epsilon": 1e-4, "lambd": 0.7}),
        ("clipped", {}),
        ("rounded", {"coarseness": 1e-4}),
        ("cost of shape (1, 1)", {}),
        ("flat biases", {}),
        ("scalar biases", {}),
        ("unused parameter", {}),
        ("no biases", {"activations": ("relu", "relu", "sigmoid")}),
    ],
)
def test_right_but_unusual_code_is_recognised(name, changes):
    assert identified(RIGHT[name]) == replace(TANH, **changes)


def test_an_activation_added_to_refnn_is_recognised(monkeypatch):
    monkeypatch.setitem(refnn.ACTIVATIONS, "sine", refnn.Activation(np.sin, np.cos))
    model = Model(("sine", "relu", "sigmoid"))
    assert identified(behaving_like(model)) == model


def test_float32_is_recognised():
    assert replace(identified(RIGHT["float32"]), coarseness=0) == TANH


@pytest.mark.parametrize(
    "name", ["own activation", "scaled inputs", "absolute error", "seeded dropout", "no cost"]
)
def test_no_model_is_forced_on_a_network_outside_the_family(name):
    assert identified(RIGHT[name]) is None


@pytest.mark.parametrize(
    "edit", [('if k[0] == "W"', 'if k == "W1"'), ("p[k] ** 2", "p[k][:, 1:] ** 2")]
)
def test_a_penalty_on_only_some_weights_fits_no_model(edit):
    assert identified(specimen(("lambd=0", "lambd=1"), edit)) is None


def test_gradients_are_never_consulted():
    assert identified(specimen(gradients=lambda *_: pytest.fail("consulted"))) == TANH


def test_a_cost_is_fitted_alone_under_known_masks():
    model, masks = replace(TANH, lambd=0.5), [np.eye(4, 7) * 2, None]
    case = draw(RIGHT["plain"], (5, 4, 3, 1), 7)
    fitted = textbook.fit_cost(
        lambda *arguments: textbook.cost(model, *arguments, masks),
        case,
        TANH.activations,
        masks=masks,
    )
    assert fitted == model


def test_a_model_survives_json():
    model = replace(TANH, scale=1 / 3)
    assert Model(**json.loads(json.dumps(asdict(model)))) == model


@pytest.mark.parametrize("name", ["plain", "no biases", "flat biases", "scalar biases"])
def test_the_models_gradients_are_those_of_its_cost(name):
    model = replace(TANH, scale=3, lambd=0.7, bias_lambd=0.2)
    params, X, Y = draw(RIGHT[name], (4, 3, 5, 2), 6).arguments()
    assert_gradients(
        lambda p: textbook.cost(model, p, X, Y),
        lambda p: {name: textbook.gradients(model, p, X, Y)[f"d{name}"] for name in p},
        params,
    )
