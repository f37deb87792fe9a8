"""Right programs pass and wrong ones fail. Each case is a small program with some text replaced."""

import csv

import pytest

from gradcheck.audit.decide import decide
from gradcheck.audit.examine import examine
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings
from tests.audit.programs import DATA, DRIVER, audited, each_case, written

SAMPLES = list(
    csv.DictReader((DATA / "submissions/expected.tsv").read_text().splitlines(), delimiter="\t")
)

COST = "cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m"
UPDATE = 'p[key] = p[key] - rate * grads["d" + key]'
NO_COST = {"        cost = compute_cost(A2, Y, p, lambd)\n": ""}
DROPOUT = {
    "def forward(X, p):": "def forward(X, p, keep_prob):",
    "    A1 = np.tanh(Z1)\n": "    D = (np.random.rand(*Z1.shape) < keep_prob) / keep_prob\n"
    "    A1 = np.tanh(Z1) * D\n",
    "return A2, (Z1, A1)": "return A2, (Z1, A1, D)",
    "Z1, A1 = cache": "Z1, A1, D = cache",
    "lambd=0,": "lambd=0, keep_prob=1,",
    "= forward(X, p)": "= forward(X, p, keep_prob)",
}
ADAM = """g = grads["d" + key]
        mean, square = 0.1 * g, 0.001 * g**2
        p[key] = p[key] - rate * (mean / 0.1) / (np.sqrt(square / 0.001) + 1e-8)"""
MOMENTUM = {
    "self.lr = lr": "self.lr, self.vU = lr, 0",
    "self.U -= self.lr * x.T.dot(mid)": "self.vU = 0.9 * self.vU - self.lr * x.T.dot(mid)\n"
    "        self.U += self.vU",
}
BATCH_NORM = {
    "class Activation:": """class Normalise:
    def forward(self, z):
        self.s = np.sqrt(z.var(axis=0) + 1e-5)
        self.n = (z - z.mean(axis=0)) / self.s
        return self.n

    def backward(self, g):
        return (g - g.mean(axis=0) - self.n * (g * self.n).mean(axis=0)) / self.s

    def step(self, lr):
        pass


class Activation:""",
    'Activation("tanh"), ': 'Activation("tanh"), Normalise(), ',
}
ABSOLUTE = {"(out - y) ** 2": "np.abs(out - y)", "2 * (out - y)": "np.sign(out - y)"}
ONLINE = {"    net.learn(features, labels)": """    for i in range(len(features)):
        net.learn(features[i : i + 1], labels[i : i + 1])"""}  # fmt: skip
ONE_ROW = {
    "    l1 = 1 /": "    i = j % 5\n    x, t = X[[i]], y[[i]]\n    l1 = 1 /",
    "-X.dot": "-x.dot",
    "X.T.dot": "x.T.dot",
    "(y - l2)": "(t - l2)",
}

RIGHT = {
    "any_depth": {"as it is": {}},
    "functions": {
        "as it is": {},
        "with no driver": {DRIVER: ""},
        "with no cost": NO_COST,
        "a rounded cost": {"return cost": "return round(cost, 3)"},
        "a cost that is a table of one entry": {"return cost": "return np.array([[cost]])"},
        "an epsilon in the logarithm": {"log(A2)": "log(A2 + 1e-5)", "- A2))": "- A2 + 1e-5))"},
        "a clipped cost": {COST: f"A2 = np.clip(A2, 1e-7, 1 - 1e-7)\n    {COST}"},
        "an epsilon in the gradient": {
            "dZ2 = A2 - Y": "dZ2 = ((1 - Y) / (1 - A2 + 1e-7) - Y / (A2 + 1e-7)) * A2 * (1 - A2)"
        },
        "sums throughout": {"m = Y.shape[1]": "m = 1", "m = X.shape[1]": "m = 1"},
        "a late mean": {
            "m = X.shape[1]": "m = 1",
            "update(p, grads, rate)\n    return": "update(p, grads, rate / X.shape[1])\n    return",
        },
        "target minus output": {
            "dZ2 = A2 - Y": "dZ2 = Y - A2",
            "p[key] - rate": "p[key] + rate",
            "/ m + lambd": "/ m - lambd",
        },
        "a likelihood that is climbed": {
            "compute_cost": "log_likelihood",
            "cost = log_likelihood": "likelihood = log_likelihood",
            "return cost": "return -cost",
        },
        "single precision": {"A1 = np.tanh(Z1)": "A1 = np.tanh(Z1).astype(np.float32)"},
        "clipping": {'rate * grads["d" + key]': 'rate * np.clip(grads["d" + key], -0.02, 0.02)'},
        "clipping by norm": {
            UPDATE: 'g = grads["d" + key]\n'
            "        p[key] = p[key] - rate * g * min(1, 0.1 / np.linalg.norm(g))"
        },
        "weight decay": {"p[key] - rate": "0.99 * p[key] - rate"},
        "Adam": {UPDATE: ADAM},
        "dropout": DROPOUT | {"(1 - A1**2)": "D * (1 - np.tanh(Z1) ** 2)"},
        "its own activation": {"np.tanh(Z1)": "np.arctan(Z1)", "* (1 - A1**2)": "/ (1 + Z1**2)"},
        "a leak": {
            "np.tanh(Z1)": "np.maximum(Z1, 0.2 * Z1)",
            "(1 - A1**2)": "np.where(Z1 > 0, 1, 0.2)",
        },
        "a scalar bias": {"np.zeros((n_y, 1))": "0", "dZ2.sum(axis=1, keepdims=True)": "dZ2.sum()"},
        "a cache that is overwritten": {"    return grads": "    A1 *= 0\n    return grads"},
        "a wrong helper that nothing calls": {
            DRIVER: f"def tanh_slope(a):\n    return a\n{DRIVER}"
        },
        "a broken statement that nothing needs": {DRIVER: f"def plot(:\n    pass\n{DRIVER}"},
        "zeros offered beside random weights": {
            "def forward": "def initialise_zeros(n_x, n_h, n_y):\n"
            "    return {k: np.zeros(v.shape) for k, v in initialise(n_x, n_h, n_y).items()}\n"
            "def forward"
        },
        "a float of a table": {"return cost": "return float(np.array([[cost]]))"},
        "a penalty on one layer, in cost and gradient": {
            'np.sum(p["W1"] ** 2) + ': "",
            ' + lambd / m * p["W1"]': "",
        },
        "standardised inputs": {
            "    p = initialise": "    X = (X - X.mean(1, keepdims=True)) / 3\n    p = initialise"
        },
    },
    "in_place": {
        "as it is": {},
        "momentum": MOMENTUM,
        "one example at a time": ONLINE,
        "a factor on every step": {"/ len(x)": "* 2"},
        "labels from one": {"np.eye(3)[y]": "np.eye(3)[y - 1]"},
        "labels that are one-hot": {"np.eye(3)[y]": "y"},
        "a data frame": {
            "        out = self": "        x, y = x.values, y.to_numpy()\n        out = self"
        },
        "pixels": {"        out = self": "        x = x / 255\n        out = self"},
        "a squared error to watch": {
            "        top = (": "        print(np.mean((out - np.eye(3)[y]) ** 2))\n        top = ("
        },
        "examples held out, and whole batches only": {
            "table = pd": "def fit(net, x, y, batch_size=64):\n"
            "    for epoch in range(9):\n"
            "        for i in range(int(0.8 * len(x)) // batch_size):\n"
            "            some = slice(i * batch_size, (i + 1) * batch_size)\n"
            "            net.learn(x[some], y[some])\n"
            "            print(net.predict(x[int(0.8 * len(x)) :]))\n"
            "table = pd",
            "for epoch in range(100000):\n    net.learn(": "fit(net, ",
        },
        "weights from SciPy": {
            "import pandas as pd": "import pandas as pd\nfrom scipy.stats import truncnorm",
            "np.random.randn(sizes[0], sizes[1])": "truncnorm(-1, 1).rvs((sizes[0], sizes[1]))",
        },
        "a command line": {
            "net = Net([8, 5, 3])": "import argparse\nparser = argparse.ArgumentParser()\n"
            "parser.add_argument('--width', type=int, default=5)\n"
            "net = Net([8, parser.parse_args().width, 3])"
        },
        "a random batch": {
            "    net.learn(features, labels)": "    pick = np.random.choice(len(features), 32)\n"
            "    net.learn(features[pick], labels[pick])"
        },
        "a batch of one beside a cost of all": {
            "    net.learn(features, labels)": "    p = net.predict(features)\n"
            "    print(-np.log(p[range(len(p)), labels]).mean())\n"
            "    i = np.random.randint(len(features))\n"
            "    net.learn(features[[i]], labels[[i]])"
        },
        "no biases": {
            " + self.c": "",
            " + self.d": "",
            "        self.d -= self.lr * top.sum(axis=0)\n": "",
            "        self.c -= self.lr * mid.sum(axis=0)\n": "",
        },
    },
    "inline": {
        "as it is": {},
        "matrices": {
            "y = np.array": "y = np.matrix",
            "(y - l2) * l2 * (1 - l2)": "np.multiply(y - l2, l2 * (1 - l2))",
            "top.dot(w1.T) * l1 * (1 - l1)": "np.multiply(top.dot(w1.T), l1 * (1 - l1))",
        },
        "one example at a time": ONE_ROW,
        "cross-entropy with no cost": {" * l2 * (1 - l2)": ""},
        "an absolute error to watch": {
            "    top =": "    loss = np.mean(np.abs(y - l2))\n    top ="
        },
        "a bias for each example": {
            "for j": "b = np.zeros((5, 4))\nfor j",
            "-X.dot(w0)": "-X.dot(w0) - b",
            "    w1 +=": "    b += mid\n    w1 +=",
        },
        "a constant bias": {"-X.dot(w0)": "-X.dot(w0) - bias", "for j": "bias = 0.35\nfor j"},
    },
    "layers": {
        "as it is": {},
        "batch normalisation": BATCH_NORM,
        "a root mean square to watch": {
            "np.mean((out - y) ** 2)": "np.sqrt(np.mean((out - y) ** 2))"
        },
        "an absolute error": ABSOLUTE,
        "RMSprop": {
            "lr * self.dW": "lr * self.dW / np.sqrt(0.1 * self.dW**2 + 1e-8)",
            "lr * self.db": "lr * self.db / np.sqrt(0.1 * self.db**2 + 1e-8)",
        },
        "totals that are cleared": {
            "self.dW = self.x": "self.dW += self.x",
            "lr * self.db": "lr * self.db\n        self.dW *= 0",
        },
    },
}
WRONG = {
    "any_depth": {"right only for one layer": {'* grads[f"dW{l}"]': '* grads["dW1"]'}},
    "functions": {
        "a wrong slope": {"1 - A1**2": "1 - Z1**2"},
        "a wrong slope with no driver": {"1 - A1**2": "A1 * (1 - A1)", DRIVER: ""},
        "a wrong slope with no cost": {"1 - A1**2": "1 - A1"} | NO_COST,
        "no mean": {"m = X.shape[1]": "m = 1"},
        "m from the features, twice": {
            "Y.shape[1]": 'p["W1"].shape[1]',
            "X.shape[1]": "X.shape[0]",
        },
        "a penalty only in the cost": {' + lambd / m * p["W1"]': "", ' + lambd / m * p["W2"]': ""},
        "a penalty only in the gradient": {"    cost += lambd": "    _ = lambd"},
        "a penalty that skips a layer": {' + lambd / m * p["W1"]': ""},
        "a penalty without its 1/m": {'lambd / m * p["W2"]': 'lambd * p["W2"]'},
        "an option that is not passed on": {
            "Y, p, lambd)\n        g": "Y, p, 0)\n        g",
            "p, lambd)\n        p": "p, 0)\n        p",
        },
        "dropout only in forward": DROPOUT | {"(1 - A1**2)": "(1 - np.tanh(Z1) ** 2)"},
        "dropout that crashes when it is on": DROPOUT
        | {
            "    grads = {}": "    if (D != 1).any():\n        dZ2 = dZ2 @ D\n    grads = {}",
        },
        "a bias summed over all axes": {"dZ1.sum(axis=1, keepdims=True)": "dZ1.sum()"},
        "a bias that spreads": {"dZ1.sum(axis=1, keepdims=True)": "dZ1.sum(axis=1)"},
        "a cost with no minus": {"cost = -np.sum": "cost = np.sum"},
        "a cost that is not finite": {"log(1 - A2)": "log(A2 - 1)"},
        "a cost that is always zero": {"np.log(A2) + (1 - Y)": "np.log(A2) * (1 - Y)"},
        "a cost that lacks a term": {" + (1 - Y) * np.log(1 - A2)": ""},
        "the slope of the output applied twice": {"dZ2 = A2 - Y": "dZ2 = (A2 - Y) * A2 * (1 - A2)"},
        "labels added": {"dZ2 = A2 - Y": "dZ2 = A2 + Y"},
        "labels ignored": {"dZ2 = A2 - Y": "dZ2 = A2"},
        "an update that climbs": {"p[key] - rate": "p[key] + rate"},
        "an update that multiplies": {"p[key] - rate": "p[key] * rate"},
        "an update that forgets the weights": {"p[key] - rate": "-rate"},
        "an update that skips a layer": {"for key in p:": 'for key in ["W2", "b2"]:'},
        "an update that is thrown away": {UPDATE: 'new = p[key] - rate * grads["d" + key]'},
        "Adam on a wrong gradient": {UPDATE: ADAM, "1 - A1**2": "1 + A1**2"},
        "weights that start at zero": {"* 0.1": "* 0"},
        "weights that start equal": {
            "np.random.randn(n_h, n_x)": "np.ones((n_h, n_x))",
            "np.random.randn(n_y, n_h)": "np.ones((n_y, n_h))",
        },
        "a sigmoid with no brackets": {"1 / (1 + np.exp(-Z))": "1 / 1 + np.exp(-Z)"},
        "a sigmoid turned round": {"np.exp(-Z)": "np.exp(Z)"},
        "a tuple for a shape": {"randn(n_h, n_x)": "randn((n_h, n_x))"},
        "a shape with no tuple": {"zeros((n_h, 1))": "zeros(n_h, 1)"},
        "weights the wrong way round": {'p["W2"].T @ dZ2': 'p["W2"] @ dZ2'},
        "an update that divides": {'rate * grads["d" + key]': 'rate / grads["d" + key]'},
        "a bias that forward leaves out": {' + p["b1"]': ""},
        "an unknown name": {"dZ2 @ A1.T": "dZ2 @ A_1.T"},
        "a syntax error": {"dZ2 = A2 - Y": "dZ2 = A2 - (Y"},
        "a blank in a template": {"dZ2 = A2 - Y": "dZ2 = None"},
    },
    "in_place": {
        "weights read after their update": {
            "        mid = top.dot(self.V.T) * (self.h > 0)\n": "",
            "self.U -=": "mid = top.dot(self.V.T) * (self.h > 0)\n        self.U -=",
        },
        "no mask": {" * (self.h > 0)": ""},
        "no mask, one example at a time": {" * (self.h > 0)": ""} | ONLINE,
        "no mask under momentum": {" * (self.h > 0)": ""} | MOMENTUM,
        "a mean for biases and a sum for weights": {".sum(axis=0)": ".mean(axis=0)"},
        "softmax over the examples": {"axis=1, keepdims": "axis=0, keepdims"},
        "softmax over everything": {"e.sum(axis=1, keepdims=True)": "e.sum()"},
        "the diagonal of the softmax": {"/ len(x)": "* out * (1 - out)"},
        "a maximum that only one example survives": {"max(axis=1, keepdims=True)": "max(axis=1)"},
        "a sign": {"self.c -=": "self.c +="},
        "one example's bias gradient": {"mid.sum(axis=0)": "mid[0]"},
        "momentum that never fades": MOMENTUM | {"0.9 * self.vU": "self.vU"},
    },
    "inline": {
        "a cost that is no loss": {"    top =": "    cost = np.mean((l2 + y) ** 2)\n    top ="},
        "every sign": {"y - l2": "l2 - y"},
        "the error sent back before its slope": {"mid = top.dot": "mid = (y - l2).dot"},
        "a slope of the wrong layer": {"* l1 * (1 - l1)": "* l2 * (1 - l2)"},
        "a slope that is right only for the label 1": ONE_ROW | {"(1 - l2)": "(t - l2)"},
        "a wrong slope of the only output, of one example": ONE_ROW | {"(1 - l2)": "(1 + l2)"},
        "a layer that is never updated": {"    w0 += X.T.dot(mid)\n": ""},
    },
    "layers": {
        "a total that is never cleared": {"self.dW = self.x": "self.dW += self.x"},
        "an option that is wrong": {"(self.a > 0)": "(self.a >= 0)"},
        "a cost that crashes after the step": {
            "np.mean((out - y) ** 2)": "np.mean((out - y) ** 2, axis=2)",
            "            layer.step(lr)": "            layer.step(lr)\n        loss(out, y)",
        },
        "an absolute error, and a wrong slope": ABSOLUTE | {"1 - self.a**2": "1 - self.a"},
        "a missing 2": {"g = 2 * (out": "g = (out"},
        "normalisation only in forward": BATCH_NORM
        | {" - g.mean(axis=0) - self.n * (g * self.n).mean(axis=0)": ""},
    },
}
UNKNOWABLE = {
    "functions": {
        "a prompt": {"    dZ2 = A2 - Y": "    input('go on?')\n    dZ2 = A2 - Y"},
        "an exit": {"    dZ2 = A2 - Y": "    raise SystemExit\n    dZ2 = A2 - Y"},
        "an endless loop": {"    dZ2 = A2 - Y": "    while True:\n        pass\n    dZ2 = A2 - Y"},
        "targets of its own and no cost": {
            "A2 - Y": "A2 - T",
            "    Z1, A1 =": "    T = 0.8 * Y + 0.1\n    Z1, A1 =",
        }
        | NO_COST,
        "an absent activation": {"import load": "import load, bend", "np.tanh(Z1)": "bend(Z1)"},
        "an absent slope": {"import load": "import load, slope", "(1 - A1**2)": "slope(Z1)"},
    },
}


@each_case({"pass": RIGHT, "fail": WRONG, "inconclusive": UNKNOWABLE})
def test_a_program_gets_its_verdict(tmp_path, program, edits, verdict):
    audit = audited(written(tmp_path, program, edits))
    assert audit.verdict == verdict, audit.findings


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["name"])
def test_a_sample_gets_its_verdict(sample):
    assert audited(DATA / "submissions" / sample["name"]).verdict == sample["verdict"]


@pytest.mark.parametrize(
    ("sample", "old", "new"),
    [("f06/brain.py", "gB.insert(0", "gB.insert(1"), ("c06/digits.py", "// 2", "// 3")],
    ids=["in the wrong order", "too few"],
)
def test_right_gradients_that_the_update_crashes_on_fail(tmp_path, sample, old, new):
    (tmp_path / "net.py").write_text((DATA / "submissions" / sample).read_text().replace(old, new))
    assert audited(tmp_path / "net.py").findings[0].code == "crash"


def test_one_factor_is_forgiven_on_request(tmp_path):
    path = written(tmp_path, "functions", WRONG["functions"]["no mean"])
    audit = audited(path, forgive_factor=True)
    assert audit.verdict == "pass"
    assert [finding.code for finding in audit.findings] == ["wrong-factor"]


def test_each_network_of_a_file_is_judged(tmp_path):
    path = written(tmp_path, "inline", WRONG["inline"]["every sign"])
    path.write_text(path.read_text() + (DATA / "programs/in_place.py").read_text())
    assert [(network.name, network.verdict) for network in audited(path).networks] == [
        ("the training loop (net.py, line 8)", "fail"),
        ("the training loop (net.py, line 49)", "pass"),
    ]


def test_a_frameworks_autodiff_is_not_passed(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\nW = torch.randn(3, 1, requires_grad=True)\nfor _ in range(9):\n"
        "    (torch.randn(4, 3) @ W).sum().backward()\n    W.data -= 0.1 * W.grad\n"
    )
    audit = audited(tmp_path / "net.py")
    assert (audit.verdict, audit.findings[0].code) == ("inconclusive", "framework-autodiff")


def test_jax_overrules_a_reply_whose_numbers_are_wrong(tmp_path):
    reply = examine(read(written(tmp_path, "functions", {})), Settings())
    reply["claims"][0]["gradients"]["W1"][0] += 1
    assert decide("", reply, Settings()).verdict == "inconclusive"
