from pathlib import Path

import pytest

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

NETWORK = (Path(__file__).parents[3] / "examples" / "plugin_project" / "net.py").read_text()
CLASSES = """
import numpy as np

class Dense:
    def __init__(self, n_in, n_out):
        self.params = {"W": np.random.randn(n_in, n_out), "b": np.zeros(n_out)}
        self.grads = {}

    def forward(self, x):
        self.x = x
        return x @ self.params["W"] + self.params["b"]

    def backward(self, grad):
        self.grads["W"] = self.x.T @ grad
        self.grads["b"] = grad.sum(axis=0)
        return grad @ self.params["W"].T

class Tanh:
    def forward(self, z):
        self.a = np.tanh(z)
        return self.a

    def backward(self, grad):
        return grad * (1 - self.a**2)

class Softmax:
    def forward(self, z):
        self.a = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
        return self.a

    def backward(self, grad):
        return grad

class CrossEntropy:
    def forward(self, probs, target):
        self.probs, self.target = probs, target
        return -np.sum(target * np.log(probs + 1e-9)) / len(probs)

    def backward(self):
        return (self.probs - self.target) / len(self.probs)
"""
IN_PLACE = """
import numpy as np

class Linear:
    def __init__(self, fan_in, fan_out):
        self.weights, self.bias = np.random.randn(fan_out, fan_in), np.zeros((fan_out, 1))

    def forward(self, x):
        self.x = x
        return self.weights @ x + self.bias

    def backward(self, error, learning_rate):
        below = self.weights.T @ error
        self.weights -= learning_rate * (error @ self.x.T + 0.01 * self.weights)
        self.bias -= learning_rate * error.sum(axis=1, keepdims=True)
        return below
"""
FUNCTIONS = """
import numpy as np

def linear_forward(A, W, b):
    return W @ A + b, (A, W)

def linear_backward(dZ, cache):
    A, W = cache
    m = A.shape[1]
    dW = dZ @ A.T / m
    db = dZ.sum(axis=1, keepdims=True) / m
    return W.T @ dZ, dW, db

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def sigmoid_prime(a):
    return a * (1 - a)

def mse(y_true, y_pred):
    return np.mean((y_true - y_pred) ** 2)

def mse_prime(y_true, y_pred):
    return y_pred - y_true
"""
# No form of data has a spectrum.
DRIVER = """
def train(X, Y):
    layers, loss = [Dense(4, 5), Tanh(), Dense(5, 3), Softmax()], CrossEntropy()
    for epoch in range(100):
        signal = X.spectrum()
        for layer in layers:
            signal = layer.forward(signal)
        loss.forward(signal, Y)
        grad = loss.backward()
        for layer in reversed(layers):
            grad = layer.backward(grad)
        for layer in layers[::2]:
            for name in layer.params:
                layer.params[name] -= 0.1 * layer.grads[name]
"""
UNUSUAL = """
class BatchNorm:
    def __init__(self, n):
        self.gamma, self.beta = np.ones(n), np.zeros(n)

    def forward(self, x):
        self.s = np.sqrt(x.var(0) + 1e-5)
        self.h = (x - x.mean(0)) / self.s
        return self.gamma * self.h + self.beta

    def backward(self, dout):
        self.dgamma, self.dbeta, d = (dout * self.h).sum(0), dout.sum(0), dout * self.gamma
        return (d - d.mean(0) - self.h * (d * self.h).mean(0)) / self.s

class Dropout:
    def __init__(self):
        self.training = False

    def forward(self, x):
        self.mask = 2 * (np.random.rand(*x.shape) > 0.5)
        return x * self.mask if self.training else x

    def backward(self, grad):
        return grad * self.mask

class Sign:
    def forward(self, x):
        return np.sign(x)

    def backward(self, grad):
        return grad

class Reversal:
    def forward(self, x):
        return x

    def backward(self, grad):
        return -grad

def scale(x):
    return x / 255

def dscale(x):
    return x * 255
"""
SWITCHED = """
def squash(x, deriv=False):
    if deriv:
        return 1 - x * x
    return np.tanh(x)
"""
FOREIGN = CLASSES.replace("forward", "ida").replace("backward", "vuelta")


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


@pytest.fixture
def audit(tmp_path):
    def run(text):
        (tmp_path / "layers.py").write_text(text)
        return evidence(read(tmp_path), Settings(hints="cause")).audit

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLASSES,
        IN_PLACE,
        FUNCTIONS,
        FOREIGN,
        CLASSES + UNUSUAL,
        edited(CLASSES, "self.x.T @ grad", "self.x.T @ grad + 0.1 * self.params['W']"),
        edited(edited(CLASSES, ".T @ grad", ".T @ grad / len(grad)"), ".sum(axis=0)", ".mean(0)"),
        edited(FUNCTIONS, "a * (1 - a)", "sigmoid(a) * (1 - sigmoid(a))"),
    ],
    ids=[
        "classes",
        "in place",
        "functions",
        "any names",
        "unusual",
        "penalty",
        "means",
        "slope of Z",
    ],
)
def test_a_right_library_passes_on_its_layers_alone(audit, text):
    result = audit(text)
    assert (result.verdict, result.findings) == ("pass", ())
    assert "only its layers were checked" in result.networks[0].summary


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (CLASSES, "(1 - self.a**2)", "(1 - self.a)"),
        (CLASSES, "grad.sum(axis=0)", "grad.mean(axis=0)"),
        (CLASSES, "grad.sum(axis=0)", "grad.sum()"),
        (CLASSES, "self.x.T @ grad", "np.abs(self.x.T) @ grad"),
        (CLASSES, "(self.probs - self.target)", "(self.probs + self.target)"),
        (FOREIGN, "(1 - self.a**2)", "(1 - self.a)"),
        (IN_PLACE, "return below", "return self.weights.T @ error"),
        (IN_PLACE, "self.bias -=", "self.bias +="),
        (FUNCTIONS, "a * (1 - a)", "a * (1 + a)"),
        (FUNCTIONS + SWITCHED, "1 - x * x", "1 - x * 3"),
        (FUNCTIONS, "keepdims=True) / m", "keepdims=True) * 1"),
        (FUNCTIONS, "dZ @ A.T / m", "dZ @ A.T * 1"),
    ],
    ids=lambda value: "foreign" if value is FOREIGN else value[:24] * ("import" not in value),
)
def test_a_wrong_part_fails_a_library_at_its_line(audit, text, old, new):
    result = audit(edited(text, old, new))
    assert (result.verdict, result.findings[0].code) == ("fail", "wrong-part")
    assert new in result.findings[0].source


def test_a_layer_that_cannot_be_checked_keeps_a_library_inconclusive(audit):
    convolution = (
        "class Conv:\n"
        "    def forward(self, x):\n        return np.einsum('bchw,oc->bohw', x, self.kernel)\n"
        "    def backward(self, grad):\n        return grad\n"
    )
    result = audit(CLASSES + convolution)
    assert result.verdict == "inconclusive"
    assert "could not check Conv" in result.findings[0].message


def test_a_layer_for_one_example_is_not_failed_on_a_batch(audit):
    assert audit(edited(IN_PLACE, "error.sum(axis=1, keepdims=True)", "error")).verdict == "pass"


def test_a_layer_whose_slope_is_applied_elsewhere_is_not_failed(audit):
    text = edited(IN_PLACE, "self.weights @ x + self.bias", "np.tanh(self.weights @ x + self.bias)")
    assert audit(text).verdict == "inconclusive"


def test_beside_a_checked_network_a_wrong_part_is_a_warning(audit):
    spare = "def relu(z):\n    return np.maximum(z, 0)\ndef relu_prime(z):\n    return z < 0\n"
    result = audit(NETWORK + spare)
    assert result.verdict == "pass"
    (finding,) = (finding for finding in result.findings if finding.code == "wrong-part")
    assert (finding.severity, finding.source.strip()) == ("warning", "return z < 0")


def test_right_parts_do_not_pass_a_path_that_could_not_be_wired(audit):
    assert audit(CLASSES + DRIVER).verdict == "inconclusive"


def test_a_wrong_part_fails_an_unwired_path_only_if_it_is_used(audit):
    wrong = edited(CLASSES, "(1 - self.a**2)", "(1 - self.a)")
    used = audit(wrong + DRIVER)
    assert (used.verdict, used.findings[0].code) == ("fail", "wrong-part")
    unused = audit(wrong + edited(DRIVER, "Tanh()", "Dense(5, 5)"))
    assert unused.verdict == "inconclusive"
    assert unused.findings[-1].code == "wrong-part"
