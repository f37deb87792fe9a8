"""How a network is set up, fed and driven does not hide its verdict."""

import pytest

from tests.audit.programs import DRIVER, audited, each_case, written

LOOP = "for epoch in range(100000):\n    net.learn(features, labels)"
TABLE = 'table = pd.read_csv("absent.csv").values\nfeatures, labels = table[:, 1:], table[:, 0]\n'
NO_DRIVER = {TABLE: "", "net = Net([8, 5, 3])\n": "", LOOP: ""}
NO_MASK = {" * (self.h > 0)": ""}
BACKWARD = """def backward(X, Y, A2, cache, p, lambd):
    dZ2 = (A2 - Y) / X.shape[1]
    dZ1 = p["W2"].T @ dZ2 * SLOPE
    pull = {k: lambd / X.shape[1] * p[k] for k in p}
    return {"dW2": dZ2 @ cache[1].T + pull["W2"], "db2": dZ2.sum(1, keepdims=True),
            "dW1": dZ1 @ X.T + pull["W1"], "db1": dZ1.sum(1, keepdims=True)}"""
WALK_THROUGH = {"for j in range(60000):": "", "\n    ": "\n"}
LABEL_FIRST = {
    TABLE: 'import random\ndata = load_rows("absent.csv")\n',
    "import pandas as pd": "from files import load_rows",
    "net.learn(features, labels)": "for row in random.sample(data, 300):\n"
    "        net.learn(np.array([row[1:]]), [int(row[0])])",
}
ASKED = {
    "w0 = 2": "largura = int(input())\npasso = float(input())\nvoltas = int(input())\nw0 = 2",
    "(3, 4)": "(3, largura)",
    "(4, 1)": "(largura, 1)",
    "range(60000)": "range(voltas)",
    "+= l1": "+= passo * l1",
    "+= X": "+= passo * X",
}
PASSED_IN = NO_DRIVER | {
    "class Net:": "class Tanh:\n    def value(self, z):\n        return np.tanh(z)\n\n"
    "    def slope(self, a):\n        return 1 - a**2\n\n\nclass Net:",
    "sizes, lr=0.001):": "sizes, activation, lr=0.001):\n        self.g = activation",
    "np.maximum(x.dot(self.U) + self.c, 0)": "self.g.value(x.dot(self.U) + self.c)",
    "(self.h > 0)": "self.g.slope(self.h)",
}
LISTED = NO_DRIVER | {
    "class Net:": "def apply(name, z):\n    if name == 'relu':\n        return np.maximum(z, 0)\n"
    "    if name == 'softmax':\n        return softmax(z)\n\n\nclass Net:",
    "sizes, lr=0.001):": "sizes, activations, lr=0.001):\n        self.names = activations",
    "np.maximum(x.dot(self.U) + self.c, 0)": "apply(self.names[0], x.dot(self.U) + self.c)",
    "return softmax(self.h": "return apply(self.names[-1], self.h",
}
MATRICES = {
    "np.array": "np.matrix",
    "w0 = 2 * np.random.random((3, 4))": "w0 = 2 * np.mat(np.random.random((3, 4)))",
    "X.dot(w0)": "X * w0",
    "l1.dot(w1)": "l1 * w1",
    "(y - l2) * l2 * (1 - l2)": "np.multiply(y - l2, np.multiply(l2, 1 - l2))",
    "top.dot(w1.T) * l1 * (1 - l1)": "np.multiply(top * w1.T, np.multiply(l1, 1 - l1))",
    "l1.T.dot(top)": "l1.T * top",
    "X.T.dot(mid)": "X.T * mid",
}
SEPARATE_OPTIONS = {
    DRIVER: """
def forward_dropout(X, p, keep_prob=0.5):
    D = (np.random.rand(len(p["W1"]), X.shape[1]) < keep_prob) / keep_prob
    T = np.tanh(p["W1"] @ X + p["b1"])
    return sigmoid(p["W2"] @ (T * D) + p["b2"]), (T, D)

def backward_dropout(X, Y, A2, cache, p, keep_prob):
    (T, D), dZ2 = cache, (A2 - Y) / X.shape[1]
    dZ1 = p["W2"].T @ dZ2 * D * (1 - T**2)
    return {"dW2": dZ2 @ (T * D).T, "db2": dZ2.sum(1, keepdims=True),
            "dW1": dZ1 @ X.T, "db1": dZ1.sum(1, keepdims=True)}
""",
    ", p)": ", parameters)",
    ", p,": ", parameters,",
    "(p,": "(parameters,",
    "p[": "parameters[",
    "p = ": "parameters = ",
    "in p:": "in parameters:",
    "return p": "return parameters",
    "def train(": "def plot(",
}

RIGHT = {
    "any_depth": {
        "ten classes in an assertion": {
            "    return caches[-1]": "    assert caches[-1].shape == (10, X.shape[1])\n"
            "    return caches[-1]"
        },
        "a cache named like the labels": {"caches": "layer_outputs"},
        "an output named like the inputs": {
            "AL": "xL",
            "return caches[-1],": "xL = caches[-1]\n    return xL,",
        },
        "sizes that only their use explains": {"layer_dims": "dim", "dim[1:]": "dim[1:len(dim)]"},
    },
    "functions": {
        "a penalty and dropout in functions of their own": SEPARATE_OPTIONS,
        "a penalty that is added on the way out": {
            "    cost += lambd": "    total = cost + lambd",
            "return cost": "return total",
            "cost = compute_cost(": "worth(",
            "compute_cost": "worth",
        },
        "a fixed number of features": {"randn(n_h, n_x)": "randn(n_h, 784)"},
        "an epoch's mean of means": {
            "A2, cache = f": "total = 0\n        for _ in [0]:\n         A2, cache = f",
            "        cost = compute": "         cost = compute",
            "        grads = backward": "         total += cost\n         grads = backward",
            "        p = update(p, grads, rate)": "         p = update(p, grads, rate)\n"
            "        cost_avg = total / X.shape[1]",
        },
        "a cost that gets its minus last": {
            "cost = -np.sum": "cost = np.sum",
            "cost += lambd": "cost -= lambd",
            "return cost": "return -cost",
        },
        "a right backward pass defined again": {
            DRIVER: f"{DRIVER}\n" + BACKWARD.replace("SLOPE", "(1 - cache[1] ** 2)")
        },
        "zeros chosen by a word, beside random weights": {
            "def forward": "def initialise_zeros(n_x, n_h, n_y):\n"
            "    return {'W1': np.zeros((n_h, n_x)), 'b1': np.zeros((n_h, 1)),\n"
            "            'W2': np.zeros((n_y, n_h)), 'b2': np.zeros((n_y, 1))}\n"
            "def forward",
            "lambd=0,": "lambd=0, start='random',",
            "    p = initialise(X.shape[0], 4, 1)": "    if start == 'random':\n"
            "        p = initialise(X.shape[0], 4, 1)\n    elif start == 'zeros':\n"
            "        p = initialise_zeros(X.shape[0], 4, 1)",
        },
    },
    "in_place": {
        "a sample of rows with the label first": LABEL_FIRST,
        "a loader that our data would break": {
            TABLE: "def read(path):\n    data = pd.read_csv(path)\n"
            "    return data.drop('y', axis=1), data.y\n",
            "net = Net([8, 5, 3])\n" + LOOP: "def run(epochs):\n    x, y = read('absent.csv')\n"
            "    net = Net([8, 5, 3])\n    for epoch in range(epochs):\n        net.learn(x, y)\n"
            "run(9)",
        },
        "a tally of errors beside layers with no bias": {
            " + self.d": "",
            "self.d -= self.lr * top.sum(axis=0)": "self.missed += (top**2).sum(axis=0)",
            "self.d = np": "self.missed = np",
        },
        "one bias for all of a softmax": {
            "np.zeros(sizes[2])": "0",
            "top.sum(axis=0)": "top.sum()",
        },
        "labels through pandas": {"np.eye(3)[y]": "pd.get_dummies(y).values"},
        "a list of activations": LISTED,
        "three classes written in, and no driver": NO_DRIVER,
        "an activation that is passed in": PASSED_IN,
        "labels through scikit-learn": {
            "import pandas as pd": "import pandas as pd\n"
            "from sklearn.preprocessing import LabelBinarizer",
            "np.eye(3)[y]": "LabelBinarizer().fit_transform(y)",
        },
        "a square of predicted classes": {
            "top = (": "cost = np.sum((out.argmax(axis=1) - y) ** 2)\n        top = ("
        },
        "a switch from the command line": {
            "sizes, lr=0.001):": "sizes, mode, lr=0.001):\n        assert mode == 1 or mode == 2",
            "net = Net([8, 5, 3])": "import sys\nmode = int(sys.argv[1])\n"
            "net = Net([8, 5, 3], mode)",
        },
        "whole batches of a size written in": {
            "    net.learn(features, labels)": "    for i in range(features.shape[0] // 29):\n"
            "        net.learn(features[29 * i : 29 * i + 29], labels[29 * i : 29 * i + 29])"
        },
        "a layer of no width, tried afterwards": {
            LOOP: "def fit(net, x, y):\n    for epoch in range(9):\n        net.learn(x, y)\n"
            "fit(net, features, labels)\nnet = Net([8, 0, 3])\nfit(net, features, labels)"
        },
        "an update by name": {"self.c -=": "self.c = getattr(self, 'c') -"},
    },
    "layers": {
        "an accuracy that is returned, and made from the cost": {
            "print(epoch, loss(out, y))": "pass\n        cost = loss(out, y)",
            "range(5000)": "range(1)",
            "layer.step(lr)": "layer.step(lr)\n    return 100 * (1 - cost)",
        },
        "target minus output, stored and added, with no factor": {
            "2 * (out - y) / out.size": "(y - out) / len(y)",
            "-= lr": "+= lr",
            "np.sin(x[:, :2])": "np.sin(x[:, :1])",
            "Dense(6, 2)": "Dense(6, 1)",
        },
        "terms of a cost whose mean is printed": {
            "print(epoch, loss(out, y))": "cost = (out - y) ** 2 / y.size\n"
            "            print(np.average(cost))"
        },
    },
    "inline": {
        "one step written out": WALK_THROUGH,
        "sizes that are asked for, in another language": ASKED,
        "two biases that start as plain zeros, inside a function": {
            "\n    ": "\n        ",
            "for j": "def train(X, y, w0, w1):\n    b0 = b1 = 0\n    for j",
            "-X.dot(w0)": "-X.dot(w0) - b0",
            "-l1.dot(w1)": "-l1.dot(w1) - b1",
            "X.T.dot(mid)": "X.T.dot(mid)\n        b0, b1 = b0 + mid.sum(0), b1 + top.sum(0)\n"
            "train(X, y, w0, w1)",
        },
        "a star for every product": MATRICES,
    },
}
WRONG = {
    "any_depth": {
        "sizes that fit only one layer": {
            "zip(layer_dims[1:], layer_dims)": "((layer_dims[1], n) for n in layer_dims[:-1])"
        },
    },
    "functions": {
        "first weights turned round": {"randn(n_h, n_x)": "randn(n_x, n_h)"},
        "first weights that ignore the features": {"randn(n_h, n_x)": "randn(n_h, n_h)"},
        "weights that forward leaves out": {'p["W1"] @ X + ': "0 * X[:1] + "},
        "a total that is never started": {
            "    cost = -": "    cost += -",
            DRIVER: "",
            "def train(": "def plot(",
        },
        "a wrong slope, and no import": {"import numpy as np": "", "1 - A1**2": "1 - A1"},
        "a cost with its arguments swapped": {
            "compute_cost(A2, Y, p, lambd)\n        g": "compute_cost(Y, A2, p, lambd)\n        g",
            "log(A2)": "log(A2 + 1e-9)",
            "log(1 - A2)": "log(1 - A2 + 1e-9)",
        },
        "a ReLU that changes nothing": {
            "def forward": "def relu(Z):\n    return 0 if Z.any() < 0 else Z\ndef forward",
            "np.tanh(Z1)": "relu(Z1)",
            " * (1 - A1**2)": "",
        },
        "new parameters that a script's loop throws away": {
            "p[key] = p[key] - rate": "new = p[key] - rate",
            "def train(": "def plot(",
            DRIVER: "X, Y = load()\np = initialise(3, 4, 1)\nfor i in range(20):\n"
            "    A2, cache = forward(X, p)\n"
            "    p = update(p, backward(X, Y, A2, cache, p, 0), 0.1)",
        },
        "a training function that is still a template": {
            "        p = update(p, grads, rate)": "        # TODO: your code here\n        pass",
            "grads = backward(": "grads = slopes(",
            "def backward(": "def slopes(",
        },
        "a bias for each feature": {"zeros((n_h, 1))": "zeros((n_x, 1))"},
        "a flat bias beside columns": {"zeros((n_h, 1))": "zeros(n_h)"},
        "no sigmoid under a cross-entropy": {
            'sigmoid(p["W2"] @ A1 + p["b2"])': 'p["W2"] @ A1 + p["b2"]'
        },
        "a training loop that never runs": {"range(epochs)": "range(0)"},
        "an update loop that never runs": {"for key in p:": "for key in ():"},
        "a wrong backward pass defined again": {
            DRIVER: f"{DRIVER}\n" + BACKWARD.replace("SLOPE", "cache[1]")
        },
        "dropout that is never passed on": {
            "def forward(X, p):": "def forward(X, p, keep_prob=1, on=False):",
            "    A2 = sig": "    if on:\n        A1 = A1 / keep_prob\n    A2 = sig",
            "lambd=0,": "lambd=0, keep_prob=1,",
        },
    },
    "in_place": {
        "a bias that forward leaves out, whatever its name": {" + self.c": ""},
        "a total applied after each example": {
            "self.c -= self.lr * mid.sum(axis=0)": "self.total += mid.sum(axis=0)\n"
            "        self.c -= self.lr * self.total",
            "    net.learn(features, labels)": "    net.total = 0\n"
            "    for i in range(len(features)):\n        net.learn(features[[i]], labels[[i]])",
        },
        "a wrong slope in a list of activations": LISTED | {"(self.h > 0)": "self.h"},
        "batches that only one example survives": NO_DRIVER
        | {
            "max(axis=1, keepdims=True)": "max(axis=1)",
            "np.eye(3)[y]": "y",
            "    def learn(": "    def fit(self, X, y, batch_size=64):\n"
            "        for at in range(0, len(X), batch_size):\n"
            "            self.learn(X[at : at + batch_size], y[at : at + batch_size])\n\n"
            "    def learn(",
        },
        "an option of a network that a function builds": {
            "sizes, lr=0.001):": "sizes, lr=0.001, dropout_rate=0):\n        self.p = dropout_rate",
            "return softmax(": "self.h += self.p * self.h**2\n        return softmax(",
            "net = Net([8, 5, 3])\n" + LOOP: "def run(X, y):\n    net = Net([8, 5, 3])\n"
            "    for epoch in range(9):\n        net.learn(X, y)\nrun(features, labels)",
        },
        "no mask, with the label first": LABEL_FIRST | NO_MASK,
        "a wrong slope that is passed in": PASSED_IN | {"1 - a**2": "1 - a"},
    },
    "inline": {
        "a wrong step written out": WALK_THROUGH | {"l1 * (1 - l1)": "l1"},
        "a wrong slope, with sizes that are asked for": ASKED | {"l1 * (1 - l1)": "l1"},
    },
    "layers": {
        "a bias that the layer leaves out": {"x @ self.W + self.b": "x @ self.W"},
        "labels added in the cost of one example": {
            "np.mean((out - y) ** 2)": "np.mean((out + y) ** 2)",
            "randn(200, 3)": "randn(1, 3)",
        },
        "an offered activation that crashes": {"np.maximum(z, 0)": "max(z, 0)"},
        "a cost that crashes in a progress report": {
            "return np.mean((out - y) ** 2)": "return np.mean((out - y) ** 2) / out.shape[2]",
            "(epoch + 1) % 100": "epoch % 100",
            "            layer.step(lr)": "            layer.step(lr)\n        loss(out, y)",
            "print(epoch, loss(out, y))": "print(epoch)",
        },
    },
}


@each_case({"pass": RIGHT, "fail": WRONG})
def test_a_program_gets_its_verdict(tmp_path, program, edits, verdict):
    audit = audited(written(tmp_path, program, edits))
    assert audit.verdict == verdict, audit.findings


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("out = None\n    # TODO: your code here\n    pass\n    return out", "fail"),
        ("grad = np.zeros(x.shape)\n    pass\n    return grad", "fail"),
        (
            "out = None\n    # TODO: your code here\n    out = np.maximum(x, 0)\n    return out",
            "inconclusive",
        ),
    ],
    ids=["a blank", "only zeros", "filled in"],
)
def test_a_template_fails_only_while_it_is_blank(tmp_path, body, verdict):
    (tmp_path / "net.py").write_text(f"import numpy as np\ndef relu_forward(x):\n    {body}\n")
    assert audited(tmp_path / "net.py").verdict == verdict
