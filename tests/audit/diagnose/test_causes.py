"""Kinds of fault that no edit of one token mends, and code that makes right values look wrong."""

import pytest

from gradcheck.audit.diagnose import repair
from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

SCRIPT = """\
import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def sigmoid_prime(a):
    return a * (1 - a)

def forward(W1, b1, W2, b2, X):
    H = sigmoid(X @ W1 + b1)
    out = sigmoid(H @ W2 + b2)
    return H, out

X, Y = np.load("x.npy"), np.load("y.npy")
W1, b1 = np.random.randn(3, 5), np.zeros(5)
W2, b2 = np.random.randn(5, 2), np.zeros(2)
lr = 0.1
for epoch in range(100):
    H, out = forward(W1, b1, W2, b2, X)
    loss = -np.sum(Y * np.log(out) + (1 - Y) * np.log(1 - out)) / len(X)
    d2 = out - Y
    dH = d2 @ W2.T
    d1 = dH * sigmoid_prime(H)
    W2 -= lr * np.dot(H.T, d2)
    b2 -= lr * np.sum(d2, axis=0)
    W1 -= lr * np.dot(X.T, d1)
    b1 -= lr * np.sum(d1, axis=0)
"""
HANDED = """\
import numpy as np

def propagate(W1, b1, W2, b2, X, Y):
    m = X.shape[1]
    A1 = np.tanh(W1 @ X + b1)
    A2 = W2 @ A1 + b2
    cost = 0.5 / m * np.sum((A2 - Y) ** 2)
    dZ2 = A2 - Y
    dZ1 = W2.T @ dZ2 * (1 - A1 ** 2)
    dW2 = dZ2 @ A1.T / m
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dW1 = dZ1 @ X.T / m
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    return cost, dW1, db1, dW2, db2

X, Y = np.load("x.npy"), np.load("y.npy")
W1, b1 = np.random.randn(5, 4), np.zeros((5, 1))
W2, b2 = np.random.randn(3, 5), np.zeros((3, 1))
for epoch in range(100):
    cost, dW1, db1, dW2, db2 = propagate(W1, b1, W2, b2, X, Y)
    W1 -= 0.1 * dW1
    b1 -= 0.1 * db1
    W2 -= 0.1 * dW2
    b2 -= 0.1 * db2
"""
SINGLE = """\
import numpy as np

def tanh_prime(a):
    return 1 - a ** 2

class Net:
    def __init__(self, activation, slope):
        self.activation = activation
        self.slope = slope
        self.W1, self.W2 = np.random.randn(4, 3), np.random.randn(1, 4)

    def train(self, x, y, lr):
        h = self.activation(self.W1 @ x)
        out = self.activation(self.W2 @ h)
        d2 = (out - y) * self.slope(out)
        d1 = self.W2.T @ d2 * self.slope(h)
        self.W2 -= lr * np.outer(d2, h)
        self.W1 -= lr * np.outer(d1, x)

def tanh(z):
    return np.tanh(z)

X, Y = np.load("x.npy"), np.load("y.npy")
net = Net(tanh, tanh_prime)
for epoch in range(100):
    for x, y in zip(X, Y):
        net.train(x, y, 0.1)
"""


def errors(text, **settings):
    found = evidence(read("net.py", content=text), Settings(**settings)).audit.findings
    return [finding for finding in found if finding.severity == "error"]


def fixed(text, found):
    edits = dict.fromkeys(edit for finding in found for edit in finding.fix)
    [source] = read("net.py", content=text, edits=[*edits]).sources
    return "".join(f"{line.text}\n" for line in source.lines)


def planted(text, *pairs):
    for right, wrong in pairs:
        assert right in text
        text = text.replace(right, wrong)
    return text


UNDONE = {
    "a helper that wants Z": (
        SCRIPT,
        [("return a * (1 - a)", "return sigmoid(a) * (1 - sigmoid(a))")],
        ("wrong-slope", "d1 = dH"),
    ),
    "a helper that wants Z, under one output": (
        SINGLE,
        [("1 - a ** 2", "1 - np.tanh(a) ** 2")],
        ("wrong-slope", "d2 = (out"),
    ),
    "a copy where the slope belongs": (
        SCRIPT,
        [("d1 = dH * sigmoid_prime(H)", "d1 = dH")],
        ("missing-slope", "d1 = dH"),
    ),
    "an activation kept as its own slope": (
        SINGLE,
        [("self.slope = slope", "self.slope = activation")],
        ("wrong-variable", "self.slope ="),
    ),
    "a statement too many": (
        SCRIPT,
        [("    dH =", "    d2 = np.tanh(d2) / out\n    dH =")],
        ("extra-factor", "d2 = np.tanh"),
    ),
    "biases with no gradient and no step": (
        SCRIPT,
        [("    b2 -= lr * np.sum(d2, axis=0)\n", ""), ("    b1 -= lr * np.sum(d1, axis=0)\n", "")],
        ("not-updated", "W2 -="),
    ),
    "a bias left out": (HANDED, [("W1 @ X + b1", "W1 @ X")], ("missing-bias", "A1 = np.tanh")),
    "a step from the wrong start": (
        HANDED,
        [("b1 -= 0.1 * db1", "b1 = b1 - 0.1 * db1"), ("b1 = b1 -", "b1 = db1 -")],
        ("wrong-update", "b1 = db1"),
    ),
    "a slip inside a comprehension": (
        HANDED.replace(
            "    W1 -= 0.1 * dW1\n",
            "    W1, W2 = [W - 0.1 * dW for W, dW in zip((W1, W2), (dW1, dW2))]\n",
        ).replace("    W2 -= 0.1 * dW2\n", ""),
        [("W - 0.1 * dW for", "W - 0.1 * dW.T for")],
        ("wrong-transpose", "W1, W2 = ["),
    ),
    "a lambda that lacks its square": (
        SINGLE.replace(
            "def tanh_prime(a):\n    return 1 - a ** 2", "tanh_prime = lambda a: 1 - a ** 2"
        ).replace("randn(1, 4)", "randn(2, 4)"),
        [("1 - a ** 2", "1 - a")],
        ("wrong-slope", "tanh_prime ="),
    ),
    "a shape for a size": (HANDED, [("X.shape[1]", "X.shape")], ("wrong-m", "m = X")),
}


@pytest.mark.parametrize(("right", "pairs", "first"), UNDONE.values(), ids=UNDONE)
def test_the_fault_is_placed_named_and_undone(right, pairs, first):
    text = planted(right, *pairs)
    found = errors(text)
    assert (found[0].code, found[0].source.strip()[: len(first[1])]) == first
    assert fixed(text, found).replace("b1 = b1 -", "b1 -=") == right


MENDED = {
    "two slips in one line": (
        HANDED,
        [("W2.T @ dZ2 * (1 - A1 ** 2)", "W2.T @ A2 * A1")],
        "dZ1 =",
    ),
    "a factor that only the cost's shape explains": (
        HANDED,
        [("0.5 / m * np.sum((A2 - Y) ** 2)", "np.mean((A2 - Y) ** 2)")],
        "cost = np",
    ),
    "half a loss, and sums beside means": (
        SCRIPT,
        [(" + (1 - Y) * np.log(1 - out)", ""), ("np.sum(d1, axis=0)", "np.mean(d1, axis=0)")],
        "loss =",
    ),
    "a sigmoid that every gradient follows in reverse": (
        SCRIPT,
        [("sigmoid(H @ W2 + b2)", "1 / (1 + np.exp(H @ W2 + b2))")],
        "out = 1",
    ),
    "an activation that is not passed on": (
        SCRIPT,
        [
            ("H = sigmoid(X @ W1 + b1)", "Z = X @ W1 + b1\n    H = sigmoid(Z)"),
            ("(H @ W2", "(Z @ W2"),
        ],
        "out = sigmoid",
    ),
    "a helper beyond repair": (
        SCRIPT,
        [("return a * (1 - a)", "a = np.sin(a)\n    return a * a * a")],
        "a = np.sin",
    ),
}


@pytest.mark.parametrize(("right", "pairs", "start"), MENDED.values(), ids=MENDED)
def test_the_fault_is_placed_and_its_fix_passes(right, pairs, start):
    text = planted(right, *pairs)
    found = errors(text)
    assert found[0].source.strip().startswith(start)
    assert errors(fixed(text, found), hints="verdict", seed=3) == []


PLACED = {
    "a constant for a gradient": (
        HANDED,
        [("np.sum(dZ1, axis=1, keepdims=True) / m", "np.ones((5, 1)) / m")],
        "db1 =",
    ),
    "an unknown value that a true one is made from": (
        HANDED,
        [
            ("dZ2 = A2 - Y", "odd = A2 - Y + np.cos(A2)\n    dZ2 = odd - np.cos(A2)"),
            ("(1 - A1 ** 2)", "np.cos(A1)"),
            ("dW2 = dZ2 @ A1.T", "dW2 = dZ2 @ np.cos(A1).T"),
            ("db2 = np.sum(dZ2,", "db2 = np.sum(np.cos(dZ2),"),
        ],
        "dZ1 =",
    ),
    "an output that is no softmax": (
        HANDED,
        [
            ("A2 = W2 @ A1 + b2", "E = np.exp(W2 @ A1 + b2)\n    A2 = E / E.mean(axis=0)"),
            ("0.5 / m * np.sum((A2 - Y) ** 2)", "-np.sum(Y * np.log(A2)) / m"),
        ],
        "A2 = E",
    ),
    "a wrong number that only scales what follows": (
        SINGLE,
        [("(out - y) * self.slope(out)", "(out - y) * np.cos(out)"), ("self.slope(h)", "h")],
        "d2 =",
    ),
}


@pytest.mark.parametrize(("right", "pairs", "start"), PLACED.values(), ids=PLACED)
def test_the_values_alone_give_the_place(monkeypatch, right, pairs, start):
    monkeypatch.setattr(repair, "search", lambda *_: None)
    finding = errors(planted(right, *pairs))[0]
    assert (finding.code, finding.source.strip()[: len(start)]) == ("wrong-gradient", start)


def test_a_step_that_cannot_be_traced_is_placed_where_its_gradient_is_made(monkeypatch):
    monkeypatch.setattr(repair, "_goal", lambda *_: 1 / 0)
    [finding] = errors(planted(HANDED, ("dZ1 @ X.T", "dZ1 @ np.cos(X).T")))
    assert "dW1" in finding.source
    assert "may be on an earlier line" in finding.notes[-1]


def test_an_option_that_is_not_passed_on_is_placed_at_the_call():
    head, loop = HANDED.replace("X, Y):", "X, Y, lambd=0):").split("for epoch")
    loop = f"for epoch{loop}".replace("\n", "\n    ")
    call = "train(W1, b1, W2, b2, X, Y"
    text = f"{head}def {call}, lambd=0):\n    {loop}\n{call})\n"
    [finding] = errors(text)
    assert (finding.code, finding.function) == ("ignored-option", "train")
    assert "propagate(" in finding.source
