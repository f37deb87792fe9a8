"""Faults that show far from the line that holds them."""

import pytest

from tests.audit.diagnose.findings import first, line_of

DEEP = """\
import numpy as np

def initialise(sizes):
    p = {}
    for k in range(1, len(sizes)):
        p[f"W{k}"] = np.random.randn(sizes[k], sizes[k - 1]) * 0.5
        p[f"b{k}"] = np.zeros((sizes[k], 1))
    return p

def forward(X, p):
    A, depth = X, len(p) // 2
    memos = []
    for k in range(1, depth + 1):
        Z = p[f"W{k}"] @ A + p[f"b{k}"]
        previous = A
        memo = (previous, p[f"W{k}"], Z)
        memos.append(memo)
        A = np.maximum(Z, 0) if k < depth else 1 / (1 + np.exp(-Z))
    return A, memos

def compute_cost(A, Y):
    return -np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A)) / Y.shape[1]

def relu_backward(dA, Z):
    dZ = dA * (Z > 0)
    return dZ

def layer_backward(dZ, memo):
    previous, W, Z = memo
    m = dZ.shape[1]
    dW = dZ @ previous.T / m
    db = dZ.sum(axis=1, keepdims=True) / m
    dA = W.T @ dZ
    return dA, dW, db

def backward(A, Y, memos):
    grads = {}
    dZ = A - Y
    for k in range(len(memos), 0, -1):
        dA, grads[f"dW{k}"], grads[f"db{k}"] = layer_backward(dZ, memos[k - 1])
        if k > 1:
            dZ = relu_backward(dA, memos[k - 2][2])
    return grads

def update(params, grads, rate):
    new_params = {}
    for k in range(1, len(params) // 2 + 1):
        W, b = params[f"W{k}"], params[f"b{k}"]
        W = W - rate * grads[f"dW{k}"]
        b = b - rate * grads[f"db{k}"]
        new_params[f"W{k}"], new_params[f"b{k}"] = W, b
    return new_params

X, Y = np.load("x.npy"), np.load("y.npy")
p = initialise([6, 5, 4, 1])
for epoch in range(100):
    A, memos = forward(X, p)
    cost = compute_cost(A, Y)
    grads = backward(A, Y, memos)
    p = update(p, grads, 0.1)
"""
GUARDED = DEEP.replace(
    """dA, grads[f"dW{k}"], grads[f"db{k}"] = layer_backward(dZ, memos[k - 1])
        if k > 1:
            dZ = relu_backward(dA, memos[k - 2][2])""",
    """previous, W, Z = memos[k - 1]
        grads[f"dW{k}"] = dZ @ previous.T / Y.size
        grads[f"db{k}"] = dZ.sum(axis=1, keepdims=True) / Y.size
        dZ = W.T @ dZ
        if k > 1:
            dZ = dZ * (previous > 0)""",
)
SINGLY = """\
import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def train(X, Y, W1, W2, rate):
    total1, total2 = np.zeros(W1.shape), np.zeros(W2.shape)
    for x, y in zip(X, Y):
        h = sigmoid(W1 @ x)
        out = sigmoid(W2 @ h)
        d2 = (out - y) * out * (1 - out)
        d1 = W2.T @ d2 * h * (1 - h)
        total1 += np.outer(d1, x)
        total2 += np.outer(d2, h)
    W1 -= rate * total1
    W2 -= rate * total2

X, Y = np.load("x.npy"), np.load("y.npy")
W1, W2 = np.random.randn(4, 3), np.random.randn(2, 4)
for epoch in range(100):
    train(X, Y, W1, W2, 0.1)
"""
SHALLOW = """\
import numpy as np

def gradients(params, X, Y):
    H = np.tanh(params["W1"] @ X + params["b1"])
    out = params["W2"] @ H + params["b2"]
    d2 = (out - Y) / Y.shape[1]
    d1 = params["W2"].T @ d2 * (1 - H**2)
    dW1, db1 = d1 @ X.T, d1.sum(axis=1, keepdims=True)
    dW2, db2 = d2 @ H.T, d2.sum(axis=1, keepdims=True)
    return np.mean((out - Y) ** 2) / 2, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}

def update(params, grads, rate):
    W1 = params["W1"]
    W2 = params["W2"]
    W1 = W1 - rate * grads["dW1"]
    W2 = W2 - rate * grads["dW2"]
    b1 = params["b1"]
    b1 -= rate * grads["db1"]
    b2 = params["b2"]
    b2 -= rate * grads["db2"]
    new_params = {"W1": W1, "W2": W2, "b1": b1, "b2": b2}
    return new_params

X, Y = np.load("x.npy"), np.load("y.npy")
params = {"W1": np.random.randn(4, 3), "W2": np.random.randn(1, 4)}
params.update({"b1": np.zeros((4, 1)), "b2": np.zeros((1, 1))})
for epoch in range(100):
    cost, grads = gradients(params, X, Y)
    params = update(params, grads, 0.1)
"""
MENDED = {
    "width of one layer": (DEEP, "randn(sizes[k],", "randn(sizes[1],"),
    "turned weights": (DEEP, "sizes[k], sizes[k - 1]", "sizes[k - 1], sizes[k]"),
    "last cache": (DEEP, "return A, memos", "return A, memo"),
    "old parameters": (SHALLOW, "return new_params", "return params"),
    "misspelt target": (DEEP, "previous, W, Z =", "previuos, W, Z ="),
    "misspelt use": (DEEP, "@ previous.T", "@ previuos.T"),
    "idle slope": (DEEP, "dA * (Z > 0)", "dA.copy()"),
    "skipped mask": (GUARDED, "if k > 1", "if k > 2"),
    "rows counted": (DEEP, "dZ.shape[1]", "len(dZ)"),
    "unused count": (DEEP, " / m\n", "\n"),
}


@pytest.mark.parametrize(("text", "right", "wrong"), MENDED.values(), ids=MENDED)
def test_the_line_that_holds_the_fault_is_named_with_its_cause(text, right, wrong):
    finding = first(text.replace(right, wrong))
    assert finding.line == line_of(text, right)
    assert finding.code not in ("crash", "wrong-gradient")


def test_arrays_of_the_wrong_shape_that_no_edit_mends_are_placed_with_their_shapes():
    text = DEEP.replace("(sizes[k], 1)", "(2 * len(sizes), 1)")
    text = text.replace("randn(sizes[k], sizes[k - 1])", "randn(sizes[k - 1], sizes[k])")
    finding = first(text)
    assert (finding.code, finding.line) == ("crash", line_of(text, "np.zeros"))
    assert "shape (8, 1) for a layer that takes (5, 1)" in finding.notes[-1]


def test_a_clash_in_the_forward_pass_is_not_blamed_on_the_initialiser():
    assert first(DEEP.replace("] @ A +", "].T @ A +")).stage != "initialiser"


def test_a_total_that_is_applied_as_it_grows_is_placed_at_the_update():
    finding = first(
        SINGLY.replace("\n    W1 -=", "\n        W1 -=")
        .replace("\n    W2 -=", "\n        W2 -=")
        .replace(
            "total1, total2 = np.zeros(W1.shape), np.zeros(W2.shape)",
            "total1 = W1 * 0; total2 = W2 * 0",
        )
    )
    assert finding.code == "not-cleared"
    assert finding.line in (line_of(SINGLY, "total1 +="), line_of(SINGLY, "W1 -="))


def test_a_gradient_that_each_example_overwrites_is_placed_where_it_is_stored():
    text = SINGLY.replace("+= np.outer", "= np.outer")
    text = text.replace("total1, total2 = np.zeros(W1.shape), np.zeros(W2.shape)", "pass")
    assert first(text).line == line_of(text, "total1 =")
