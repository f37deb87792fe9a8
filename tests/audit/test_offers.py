"""What a program offers or needs beside its step is found: setters, options, reports and state."""

import json

import pytest

from gradcheck.audit.diagnose import faults
from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings
from tests.audit.programs import DRIVER, audited, each_case, written

NO_DRIVER = {
    'X, Y = np.load("x.npy"), np.load("y.npy")\nnet = Net([4, 5, 2])\n': "",
    "net.take(X, Y)\nnet.train(1000)\n": "",
}
NO_SLOPE = {"error * self.A[i + 1] * (1 - self.A[i + 1])": "error * self.A[i + 1]"}
PRIMED = {"np.zeros(W.shape)": "np.ones(W.shape) * 0.001", "0.1 * gradient": "0.001 * gradient"}
MEAN_COST = {
    "    def take(": "    def mse(self, out):\n"
    "        return np.mean((out - self.y) ** 2)\n\n    def take(",
    "            self.backward(out)": "            print(self.mse(out))\n"
    "            self.backward(out)",
}
REPORT = {
    "            self.backward(out)": "            self.backward(out)\n"
    "            if epoch % 10 == 0:\n"
    "                loss = np.mean((self.forward()[-1] - self.y) ** 2)\n"
    "                print(loss)",
}
ROWS = {
    "            out = self.forward()\n            self.backward(out)": """\
            for i, row in table.sample(frac=1).iterrows():
                self.take(row.values[None, :-1], row.values[None, -1:])
                self.backward(self.forward())""",
    "train(self, epochs)": "train(self, table, epochs)",
    'X, Y = np.load("x.npy"), np.load("y.npy")': 'import pandas\ndata = pandas.read_csv("a.csv")',
    "net.take(X, Y)\nnet.train(1000)": "net.train(data, 1000)",
    "[4, 5, 2]": "[4, 5, 1]",
}
SIZES_LATE = {
    "def train(X, Y, rate=0.01,": "def train(X, Y, sizes=None, rate=0.01,",
    "X.shape[0], 4, 1": "sizes[0], sizes[1], sizes[-1]",
    DRIVER: "",
}
ON_REQUEST = {
    "epochs=100000):": "epochs=100000, test=None):\n    if test:\n        laps = epochs",
    "range(epochs)": "range(laps)",
    DRIVER: "",
}
DROPOUT = {
    "def forward(X, p):": "def forward(X, p, masks=None):",
    "    A2 = sigmoid(": "    if masks:\n        D = np.random.rand(*A1.shape)\n"
    '        A1 = A1 * (D < masks["keep_prob"]) / masks["keep_prob"]\n    A2 = sigmoid(',
}
CENTRAL = {
    "def forward(X, p):": "def cost_of(X, Y, p):",
    "return A2, (Z1, A1)": "loss = np.sum((A2 - Y) ** 2) / 2 / Y.shape[1]\n"
    "    return A2, (Z1, A1), loss",
    "A2, cache = forward(X, p)\n        cost = compute_cost(A2, Y, p, lambd)\n": """\
A2, (Z1, A1), loss = cost_of(X, Y, p)
        dZ2 = A2 - Y
        dZ1 = p["W2"].T @ dZ2 * (1 - A1**2)
        grads = {"dW2": dZ2 @ A1.T, "db2": dZ2.sum(1, keepdims=True)}
        grads |= {"dW1": dZ1 @ X.T, "db1": dZ1.sum(1, keepdims=True)}
""",
    "        grads = backward(X, Y, A2, cache, p, lambd)\n": "",
    "rate=0.01, lambd=0,": "rate=0.01,",
}
BY_IDENTITY = {'kind == "tanh"': 'kind is "tanh"', 'kind == "relu"': 'kind is "relu"'}
SOFTMAX = {
    "        return self.a\n": """\
        elif self.kind == "softmax":
            self.a = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
        return self.a

    def slope(self):
        if self.kind == "softmax":
            return np.diag(self.a[0]) - self.a.T @ self.a
        return 1 - self.a**2 if self.kind == "tanh" else self.a > 0
""",
    """        if self.kind == "tanh":
            return g * (1 - self.a**2)
        return g * (self.a > 0)""": "        return g * self.slope()",
    "Dense(6, 2)]": 'Dense(6, 2), Activation("tanh")]',
}
AN_EXPRESSION = {
    "def forward(X, p):": "def forward(X, p, kind):",
    "np.tanh(Z1)": 'np.tanh(Z1) if kind == "tanh" else np.maximum(Z1, 0)',
    "cache, p, lambd):": "cache, p, lambd, kind):",
    "* (1 - A1**2)": '* (1 - A1**2 if kind == "tanh" else A1 > 0)',
    "epochs=100000):": 'epochs=100000, kind="tanh"):',
    "= forward(X, p)": "= forward(X, p, kind)",
    "cache, p, lambd)\n        p": "cache, p, lambd, kind)\n        p",
}
VALIDATED = AN_EXPRESSION | {
    "grads, rate)\n    return p": 'grads, rate)\n        print(p["W1"] @ extra)\n    return p',
    "def sigmoid(": 'extra = load("more.h5")\n\n\ndef sigmoid(',
}
CLIPPED = {
    "    return grads": """\
    for key in grads:
        norm = np.linalg.norm(grads[key])
        if norm > 0.05:
            grads[key] = grads[key] * 0.05 / norm
    return grads"""
}
OLD_ORDER = {'Z1 = p["W1"] @': 'Z1 = np.reshape(p["W1"].T.ravel(), p["W1"].shape, 1) @'}
BY_NAME = {
    """        if self.kind == "tanh":
            self.a = np.tanh(z)
        elif self.kind == "relu":
            self.a = np.maximum(z, 0)
""": "        self.a = getattr(self, self.kind)(z)\n",
    """        if self.kind == "tanh":
            return g * (1 - self.a**2)
        return g * (self.a > 0)""": """\
        return g * getattr(self, "d_" + self.kind)()

    def tanh(self, z):
        return np.tanh(z)

    def relu(self, z):
        return np.maximum(z, 0)

    def d_tanh(self):
        return 1 - self.a**2

    def d_relu(self):
        return self.a > 0""",
}
TWO_YS = {
    "return A2, (Z1, A1)": "return (Z1, A1, A2)",
    "def compute_cost(A2, Y, p, lambd):\n": "def compute_cost(Y, y_h):\n    A2 = y_h\n",
    '    cost += lambd / (2 * m) * (np.sum(p["W1"] ** 2) + np.sum(p["W2"] ** 2))\n': "",
    "backward(X, Y, A2, cache, p, lambd):": "backward(X, Y, cache, p):\n    lambd = 0",
    "Z1, A1 = cache": "Z1, A1, A2 = cache",
    "return (Z1, A1, A2)": "cache = Z1, A1, A2\n    return cache",
    "def train(": 'NOTES = """\ndef train(',
    DRIVER: '"""',
}
PER_EXAMPLE_ADAM = {
    "grads = backward(X, Y, A2, cache, p, lambd)": "grads = total(X, Y, p, lambd)",
    'rate * grads["d" + key]': 'rate * grads["d" + key] / (abs(grads["d" + key]) + 1e-8)',
    "np.tanh(Z1)": "sigmoid(Z1)",
    "(1 - A1**2)": "A1 * (1 - A1)",
    ' + lambd / m * p["W2"]': "",
    ' + lambd / m * p["W1"]': "",
    "rate=0.01, lambd=0, epochs=100000):": "rate=0.01, epochs=100000):\n    lambd = 0",
    "def update(": """def total(X, Y, p, lambd):
    grads, m = {}, X.shape[1]
    for key in p:
        for x, y in zip(X.T[:, :, None], Y.T[:, :, None]):
            one = backward(x, y, *forward(x, p), p, lambd)["d" + key]
            grads["d" + key] = grads.get("d" + key, 0) + one / m
    return grads


def update(""",
}
NEGATED = PER_EXAMPLE_ADAM | {
    "    m = X.shape[1]\n": "    m = X.shape[1]\n    loss(A2, Y)\n",
    "        cost = compute_cost(A2, Y, p, lambd)\n": "",
    "p = update(p, grads, rate)": "p = update(p, grads, rate)\n        objective(X, Y, p)",
    "def backward(": """def loss(a, y):
    return y * np.log(a) + (1 - y) * np.log(1 - a)


def objective(X, Y, p):
    both = zip(X.T[:, :, None], Y.T[:, :, None])
    return -sum(loss(forward(x, p)[0], y) for x, y in both) / X.shape[1]


def backward(""",
}
WHOLE_BATCHES = {
    "        A2, cache = forward(X, p)\n": "        for k in range(0, X.shape[1] - 49, 50):\n"
    "            x = X[:, k : k + 50]\n        A2, cache = forward(x, p)\n",
    "def train(": "def unused(batch_size=50):\n    pass\n\n\ndef train(",
}
LOADED_SIZES = {
    "def train(X, Y, rate": "def train(X, Y, layer_data, rate",
    "X.shape[0], 4, 1": "layer_data[0], layer_data[1], layer_data[-1]",
    DRIVER: 'X, Y, layer_data = load("absent.h5")\ntrain(X, Y, layer_data)',
}
A_RANDOM_START = {
    "epochs=100000):": "epochs=100000, batch_size=32):\n    all_X, all_Y = X, Y",
    "        A2, cache = forward": """\
        k = np.random.randint(all_X.shape[1] - batch_size - 1)
        X, Y = all_X[:, k : k + batch_size], all_Y[:, k : k + batch_size]
        A2, cache = forward""",
}
OUTPUT_CURVE = {
    "Dense(6, 2)]": 'Dense(6, 2), Activation("tanh")]',
    'Activation("tanh"), Dense': 'Activation("relu"), Dense',
}
FIXED_TOP = {
    "for layer in reversed(model):": "g = g * (1 - out**2)\n"
    "        for layer in reversed(model[:-1]):"
}

RIGHT = {
    "stateful": {
        "as it is": {},
        "data that a method takes": NO_DRIVER,
        "a velocity that starts above zero": PRIMED,
        "sums that a backward pass keeps for its own update": MEAN_COST,
        "a progress report of the last example": REPORT,
        "rows of a data frame": ROWS,
    },
    "functions": {
        "sizes that default to None": SIZES_LATE,
        "a uniform mask": DROPOUT,
        "a slip in the loader": {
            DRIVER: 'def data():\n    table = np.load("a.npz")\n    return split(tabel)\n\n\n'
            "X, Y = data()\nn = X.shape[0]\ntrain(X, Y)"
        },
        "sizes that come with the data": LOADED_SIZES,
        "a batch from a random start": A_RANDOM_START,
        "only whole batches": WHOLE_BATCHES,
        "log-likelihoods that the total negates": NEGATED,
        "a cost whose output we cannot name": TWO_YS,
        "single examples' gradients behind an adaptive step": PER_EXAMPLE_ADAM,
        "gradients clipped by their norm": CLIPPED,
        "a number for an order": OLD_ORDER,
        "an old name for the shape": {"@ X + p": "@ np.reshape(X, newshape=X.shape) + p"},
        "NumPy through pylab": {"import numpy as np": "from pylab import *"},
        "a cost that runs the forward pass": CENTRAL
        | {"A2 - Y\n  ": "(A2 - Y) * A2 * (1 - A2)\n  "},
        "an option in an expression": VALIDATED,
    },
    "layers": {
        "words tested by identity": BY_IDENTITY,
        "methods chosen by name": BY_NAME,
        "a choice of output": OUTPUT_CURVE,
    },
}
WRONG = {
    "stateful": {
        "data that a method takes": NO_DRIVER | NO_SLOPE,
        "a velocity that starts above zero": PRIMED | NO_SLOPE,
        "a progress report of the last example": REPORT | NO_SLOPE,
        "rows of a data frame": ROWS | NO_SLOPE,
        "an optimiser on offer that crashes": {
            "gradient):\n        return 0.05": "gradient, rate):\n        return rate"
        },
        "a training loop that does not parse": {
            "net.train(1000)": "for i in range(9):\n    net.train(1000)9"
        },
        "a script without NumPy": {"import numpy as np": ""},
    },
    "functions": {
        "sizes that default to None": SIZES_LATE | {"(1 - A1**2)": "(1 - A1)"},
        "a variable that only an optional argument sets": ON_REQUEST,
        "gradients clipped by their norm": CLIPPED | {"(1 - A1**2)": "(1 - A1)"},
        "an initialiser that is not called": {"initialise(X.shape[0], 4, 1)": "initialise"},
        "a batch from a random start": A_RANDOM_START | {"(1 - A1**2)": "(1 - A1)"},
        "a normal mask": DROPOUT | {"random.rand(*": "random.randn(*"},
        "a cost that runs the forward pass": CENTRAL,
        "an option in an expression": AN_EXPRESSION | {"A1 > 0": "A1 >= 0"},
        "an option beside absent validation data": VALIDATED | {"A1 > 0": "A1 >= 0"},
    },
    "layers": {
        "words tested by identity": BY_IDENTITY | {"self.a > 0": "self.a >= 0"},
        "methods chosen by name": BY_NAME | {"self.a > 0\n\n": "self.a >= 0\n\n"},
        "a choice of output, and one slope": OUTPUT_CURVE | FIXED_TOP,
        "a Jacobian where a slope belongs": SOFTMAX,
    },
}


@each_case({"pass": RIGHT, "fail": WRONG})
def test_a_program_gets_its_verdict(tmp_path, program, edits, verdict):
    audit = audited(written(tmp_path, program, edits))
    assert audit.verdict == verdict, audit.findings


def test_a_wrong_progress_report_is_pointed_out(tmp_path):
    findings = audited(written(tmp_path, "stateful", REPORT)).findings
    assert [(each.code, each.severity) for each in findings] == [("other-loss", "warning")]


def test_a_notebook_may_have_numpy_from_its_kernel(tmp_path):
    text = written(tmp_path, "stateful", {"import numpy as np": ""}).read_text()
    notebook = tmp_path / "net.ipynb"
    notebook.write_text(
        json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": text}]})
    )
    audit = audited(notebook)
    assert audit.verdict == "pass"
    assert "`np` is not imported: used NumPy" in audit.networks[0].assumed


def test_a_module_gets_the_size_of_its_absent_data(tmp_path):
    text = written(tmp_path, "functions", {"    m = X.shape[1]\n": "", DRIVER: ""}).read_text()
    (tmp_path / "net.py").write_text(text + 'm, n = load("absent.h5").shape\n')
    (tmp_path / "main.py").write_text(f"from net import train, load\n{DRIVER}\n")
    assert audited(tmp_path).verdict == "pass"


@pytest.mark.parametrize(
    "text",
    [
        "def cost_function(theta, X, y):\n    # YOUR CODE HERE\n    return J, grad\n",
        "def loss(X, y):\n    value = None\n    grads = None\n    return value, grads\n",
    ],
)
def test_a_template_that_returns_what_it_never_computes_is_unfilled(tmp_path, text):
    (tmp_path / "net.py").write_text(text)
    assert [each.code for each in audited(tmp_path / "net.py").findings] == ["unfilled"]


def test_an_argument_that_we_mistake_for_data_fails_nobody(tmp_path):
    edits = {old: new.replace("layer_data", "net_data") for old, new in LOADED_SIZES.items()}
    assert audited(written(tmp_path, "functions", edits)).verdict != "fail"


def test_backprop_that_we_cannot_call_is_not_put_down_to_a_framework(tmp_path):
    edits = {"from loader": "import keras\nfrom loader", "@ X + p": "@ X.loc[0] + p"}
    findings = audited(written(tmp_path, "functions", edits)).findings
    assert [each.code for each in findings] == ["not-wired"]


def test_a_verdict_stands_where_no_memory_is_left_to_diagnose_it(tmp_path, monkeypatch):
    monkeypatch.setattr(faults, "_SPARE_BYTES", 1 << 60)
    audit = evidence(read(written(tmp_path, "stateful", NO_SLOPE)), Settings()).audit
    assert (audit.verdict, audit.findings[0].code) == ("fail", "wrong-gradient")
