import pytest

from gradcheck.audit.diagnose import faults, repair
from tests.audit.diagnose.findings import first, line_of

NET = """\
import numpy as np

def softmax(Z):
    E = np.exp(Z - Z.max(axis=0))
    return E / E.sum(axis=0)

def softmax_backward(dA, s):
    return s * (dA - np.sum(dA * s, axis=0, keepdims=True))

def slope(Z):
    return 1 - np.tanh(Z) ** 2

def loss_prime(A, Y):
    return 2 * (A - Y) / Y.shape[1]

def forward(p, X):
    Z1 = p["W1"] @ X + p["b1"]
    A1 = np.tanh(Z1)
    Z2 = p["W2"] @ A1 + p["b2"]
    A2 = softmax(Z2)
    cache = (Z1, A1, A2)
    return A2, cache

def compute_cost(A2, Y):
    errors = (A2 - Y) ** 2
    return np.sum(errors) / Y.shape[1]

def backward(p, cache, X, Y):
    Z1, A1, A2 = cache
    dA2 = loss_prime(A2, Y)
    dZ2 = softmax_backward(dA2, A2)
    dZ1 = p["W2"].T @ dZ2 * slope(Z1)
    dW1, dW2 = dZ1 @ X.T, dZ2 @ A1.T
    db1, db2 = dZ1.sum(axis=1, keepdims=True), dZ2.sum(axis=1, keepdims=True)
    return {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}

X, Y = np.load("x.npy"), np.load("y.npy")
p = {"W1": np.random.randn(5, 4), "b1": np.zeros((5, 1))}
p.update({"W2": np.random.randn(3, 5), "b2": np.zeros((3, 1))})
for epoch in range(100):
    A2, cache = forward(p, X)
    cost = compute_cost(A2, Y)
    grads = backward(p, cache, X, Y)
    for l in range(1, 3):
        p["W" + str(l)] -= 0.1 * grads["dW" + str(l)]
        p["b" + str(l)] -= 0.1 * grads["db" + str(l)]
"""
KEYED = NET.replace("(Z1, A1, A2)", '{"Z1": Z1, "A1": A1, "A2": A2}').replace(
    "Z1, A1, A2 = cache", 'Z1 = cache["Z1"]\n    A1 = cache["A1"]\n    A2 = cache["A2"]'
)
ENTRIES = """\
import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def train(W1, W2, x, y, lr):
    h = sigmoid(W1 @ x)
    out = sigmoid(W2 @ h)
    cost = 0
    for k in range(len(out)):
        cost = cost + (out[k] - y[k]) ** 2 / 2
    d2, d1 = np.zeros(len(out)), np.zeros(len(h))
    for k in range(len(out)):
        d2[k] = (out[k] - y[k]) * out[k] * (1 - out[k])
    for j in range(len(h)):
        total = 0
        for k in range(len(out)):
            total += d2[k] * W2[k, j]
        d1[j] = total * h[j] * (1 - h[j])
    for k in range(len(out)):
        for j in range(len(h)):
            W2[k, j] -= lr * d2[k] * h[j]
    for j in range(len(h)):
        for i in range(len(x)):
            W1[j, i] -= lr * d1[j] * x[i]
    return cost

X, Y = np.load("x.npy"), np.load("y.npy")
W1, W2 = np.random.randn(4, 3), np.random.randn(2, 4)
for epoch in range(100):
    for x, y in zip(X, Y):
        cost = train(W1, W2, x, y, 0.1)
"""
FAULTS = {
    "diagonal softmax": (
        NET,
        "s * (dA - np.sum(dA * s, axis=0, keepdims=True))",
        "dA * s * (1 - s)",
    ),
    "slope helper": (NET, "1 - np.tanh(Z) ** 2", "1 - np.tanh(Z)"),
    "loss helper": (NET, "2 * (A - Y) /", "2 * (A + Y) /"),
    "swapped tuple": (NET, "(Z1, A1, A2)", "(A1, Z1, A2)"),
    "rotated tuple": (NET, "(Z1, A1, A2)", "(A2, Z1, A1)"),
    "swapped dict": (KEYED, '"Z1": Z1, "A1": A1', '"Z1": A1, "A1": Z1'),
    "wrong key": (KEYED, 'A1 = cache["A1"]', 'A1 = cache["Z1"]'),
    "skipped layer": (NET, "range(1, 3)", "range(1, 2)"),
    "negated cost": (NET, "return np.sum(errors)", "return -np.sum(errors)"),
    "entry added": (ENTRIES, "d2[k] * W2[k, j]", "d2[k] + W2[k, j]"),
    "entry slope": (ENTRIES, "total * h[j] * (1 - h[j])", "total * h[j] * (1 + h[j])"),
    "entry update": (ENTRIES, "d1[j] * x[i]", "d1[j] * h[i]"),
}


@pytest.mark.parametrize(("text", "right", "wrong"), FAULTS.values(), ids=FAULTS)
def test_the_first_finding_names_the_faulty_line_and_restores_it(text, right, wrong):
    finding, line = first(text.replace(right, wrong)), line_of(text, right)
    assert finding.line == line
    assert [edit.new for edit in finding.fix] == [text.split("\n")[line - 1]]


def test_a_bias_that_is_never_added_is_blamed_on_its_layer():
    finding = first(NET.replace(' + p["b1"]', "").replace(' + p["b2"]', ""))
    assert (finding.line, finding.stage) == (line_of(NET, "Z1 = "), "forward")


@pytest.mark.parametrize("trouble", [ValueError, faults._Late])
def test_a_search_that_breaks_or_is_late_leaves_the_first_wrong_value(monkeypatch, trouble):
    def search(*_):
        raise trouble

    monkeypatch.setattr(repair, "search", search)
    finding = first(NET.replace("1 - np.tanh(Z) ** 2", "1 - np.tanh(Z)"))
    assert (finding.line, finding.fix) == (line_of(NET, "1 - np.tanh"), None)


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (NET, "1 - np.tanh(Z) ** 2", "np.tanh(Z)"),
        (NET, "s * (dA - np.sum(dA * s, axis=0, keepdims=True))", "dA * s"),
        (ENTRIES, "total * h[j] * (1 - h[j])", "total"),
        FAULTS["entry added"],
        FAULTS["entry update"],
    ],
    ids=["no slope", "no Jacobian", "bare entry", "entry added", "entry update"],
)
def test_the_values_alone_name_the_line_if_no_edit_helps(monkeypatch, text, right, wrong):
    monkeypatch.setattr(repair, "search", lambda *_: None)
    assert first(text.replace(right, wrong)).line == line_of(text, right)


def test_a_loss_that_takes_logits_blames_the_helper_that_forgets_their_softmax(monkeypatch):
    monkeypatch.setattr(repair, "search", lambda *_: None)
    text = NET.replace("A2 = softmax(Z2)", "A2 = Z2").replace("softmax_backward(dA2, A2)", "dA2")
    text = text.replace("(A2 - Y) ** 2", "-Y * np.log(softmax(A2))").replace(
        "2 * (A - Y)", "(A - Y)"
    )
    assert first(text).line == line_of(text, "(A - Y)")


def test_a_cost_that_averages_over_classes_is_blamed_for_the_factor():
    text = NET.replace("errors = (A2 - Y) ** 2", "errors = np.mean((A2 - Y) ** 2, axis=0)")
    assert first(text).line == line_of(text, "errors =")
