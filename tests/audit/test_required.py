from pathlib import Path

import pytest

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Required, Settings

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "data" / "submissions"
SHALLOW = (ROOT / "examples" / "plugin_project" / "net.py").read_text()
CHOOSING = """
import numpy as np

def train(X, Y, activation):
    W1, W2 = np.random.randn(4, X.shape[0]), np.random.randn(1, 4)
    for epoch in range(100):
        Z = W1 @ X
        A = np.tanh(Z) if activation == "tanh" else np.maximum(Z, 0)
        slope = 1 - A**2 if activation == "tanh" else Z > 0
        dZ2 = W2 @ A - Y
        dZ1 = W2.T @ dZ2 * slope
        W1, W2 = W1 - 0.1 * dZ1 @ X.T, W2 - 0.1 * dZ2 @ A.T

train(np.load("x.npy"), np.load("y.npy"), "relu")
"""


def audit(path, **required):
    return evidence(read(path), Settings(hints="cause", required=Required(**required))).audit


def saved(folder, text):
    (folder / "net.py").write_text(text)
    return folder


def test_the_required_network_passes(tmp_path):
    required = {"layers": 2, "hidden": "tanh", "output": "sigmoid", "loss": "binary_cross_entropy"}
    assert audit(saved(tmp_path, SHALLOW), **required).verdict == "pass"


@pytest.mark.parametrize(
    ("required", "said"),
    [
        ({"layers": 3}, "it has 2 layers, not 3"),
        ({"hidden": "relu"}, "hidden activation is tanh, not relu"),
        ({"output": "softmax"}, "output activation is sigmoid, not softmax"),
        ({"loss": "squared_error"}, "loss is binary cross-entropy, not squared error"),
    ],
)
def test_another_network_fails_and_the_difference_is_named(tmp_path, required, said):
    result = audit(saved(tmp_path, SHALLOW), **required)
    assert (result.verdict, result.findings[0].code) == ("fail", "wrong-network")
    assert said in result.findings[0].message


def test_logistic_regression_has_no_hidden_layer():
    assert "no hidden layer" in audit(SAMPLES / "c02", hidden="tanh").findings[0].message


@pytest.mark.parametrize("name", ["c04", "c06", "c15", "f06", "f15"])
def test_code_for_any_depth_does_not_fail_on_its_depth(name):
    assert audit(SAMPLES / name, layers=7).verdict == "pass"


@pytest.mark.parametrize("name", ["c13", "f02", "f04", "f08"])
def test_layers_that_are_written_out_fix_the_depth(name):
    assert audit(SAMPLES / name, layers=7).findings[0].code == "wrong-network"


def test_an_unknown_activation_does_not_fail(tmp_path):
    text = SHALLOW.replace("np.tanh(", "np.arctan(").replace(
        '(1 - cache["A1"] ** 2)', 'np.cos(cache["A1"]) ** 2'
    )
    assert audit(saved(tmp_path, text), hidden="relu").verdict == "pass"


def test_an_activation_that_the_caller_can_choose_does_not_fail(tmp_path):
    assert audit(saved(tmp_path, CHOOSING), hidden="tanh").verdict == "pass"
    assert audit(tmp_path, hidden="sigmoid").verdict == "fail"
