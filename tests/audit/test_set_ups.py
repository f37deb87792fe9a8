"""Settings, options and side calculations around a network change nothing about its verdict."""

import pytest

from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import read
from gradcheck.audit.obstacles import obstacles
from tests.audit.programs import DRIVER, audited, each_case, written

WRONG_SLOPE = {"(1 - A1**2)": "(1 - A1)"}
STALE = {"        back = g @ self.W.T\n": "", "return back": "return g @ self.W.T"}
DRIVEN = {
    "g = part.backward(g, rate)\n": """g = part.backward(g, rate)
net = Stack()
net.add(Dense(2, 3))
net.add(Squash(tanh, tanh_prime))
net.add(Dense(3, 1))
net.use(mse, mse_prime)
net.fit(np.random.rand(9, 2), np.random.rand(9, 1), 100, 0.1)"""
}
RELU = {
    "class Stack:": """class Relu:
    def forward(self, z):
        self.z = z
        return np.maximum(z, 0)

    def backward(self, g, rate):
        return g * (self.z < 0)


class Stack:"""
}
GIVEN_A_LIST = {"def __init__(self):": "def __init__(self, layers):", "= []": "= layers"}
GIVEN_A_LIST |= {"self.parts.append(part)": "pass"}
CONFIGURED = {
    "def train(X, Y, rate=0.01, lambd=0, epochs=100000):": "def train(X, Y, config, lambd=0):",
    "X.shape[0], 4, 1": 'X.shape[0], config["n_hidden"], 1',
    "range(epochs)": 'range(config["epochs"])',
    "p = update(p, grads, rate)": 'p = update(p, grads, config["learning_rate"])',
    DRIVER: "",
}
RECORD = {
    "def train(X, Y, rate": "def train(data, rate",
    "    p = initialise(": '    X, Y = data["x_train"], data["y_train"]\n    p = initialise(',
    DRIVER: "",
}
EVALUATED = {
    "def forward(X, p):": "def forward(X, p, training=True):",
    '    A2 = sigmoid(p["W2"] @ A1 ': "    D = (np.random.rand(*A1.shape) < 0.8) / 0.8 if training"
    ' else 1\n    A2 = sigmoid(p["W2"] @ (A1 * D) ',
    "(Z1, A1)": "(D, A1)",
    "Z1, A1 = cache": "D, A1 = cache",
    "@ dZ2 * (1": "@ dZ2 * D * (1",
    "dZ2 @ A1.T": "dZ2 @ (A1 * D).T",
    "        cost = compute_cost(A2, Y, p, lambd)\n": "",
    "grads, rate)\n    return p": "grads, rate)\n"
    "        cost = compute_cost(forward(X, p, False)[0], Y, p, lambd)\n    return p",
}
DIFFERENCES = {
    DRIVER: DRIVER
    + """
def num_grads(X, Y, p):
    before = forward(X, p)
    p["b2"] += 1e-6
    return forward(X, p) - before
num_grads(X, Y, initialise(3, 4, 1))"""
}
TASKS = {
    "def forward(X, p):": "def forward(X, p, output):",
    'A2 = sigmoid(p["W2"] @ A1 + p["b2"])': 'A2 = p["W2"] @ A1 + p["b2"]\n'
    '    if output == "sigmoid":\n        A2 = sigmoid(A2)\n'
    '    elif output == "linear":\n        pass',
    "def compute_cost(A2, Y, p, lambd):": "def compute_cost(A2, Y, task):\n"
    '    if task == "classes":\n'
    "        return -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2))\n"
    "    else:\n        return np.mean((A2 - Y) ** 2) / 2\ndef unused(A2, Y, p, lambd):",
    "lambd=0, epochs": 'task="classes", output="sigmoid", epochs',
    "= forward(X, p)": "= forward(X, p, output)",
    "= compute_cost(A2, Y, p, lambd)": "= compute_cost(A2, Y, task)",
    "= backward(X, Y, A2, cache, p, lambd)": "= backward(X, Y, A2, cache, p, 0)",
}
TABLE = {
    "def forward(X, p):": """def relu(Z):
    return np.maximum(Z, 0)
def tanh(Z):
    return np.tanh(Z)
CURVES = {"tanh": (tanh, lambda A: 1 - A**2), "relu": (relu, lambda A: A > 0)}
def forward(X, p, kinds):""",
    "A1 = np.tanh(Z1)": "A1 = CURVES[kinds[0]][0](Z1)",
    "(Z1, A1)": "(kinds, A1)",
    "Z1, A1 = cache": "kinds, A1 = cache",
    "(1 - A1**2)": "CURVES[kinds[0]][1](A1)",
    "= forward(X, p)": "= forward(X, p, kinds)",
    "def train(X, Y, ": "def train(X, Y, kinds, ",
    "\ntrain(X, Y)": '\ntrain(X, Y, ["tanh", "logistic"])',
}
ADDED = {
    "dZ2 = A2 - Y": "dZ2 = Y - A2",
    "p[key] - rate": "p[key] + rate",
    "+ lambd / m": "- lambd / m",
    "def update(p, grads, rate):": "def learn(p, grads, rate):",
    "def train(": "'''",
    DRIVER: "'''",
}
PIXELS = {
    "X = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 0]])": (
        'images = np.load("absent.npy")\nX = images / 2'
    ),
    "((3, 4))": "((images.shape[1], 4))",
}
ONE_UNIT = {
    "w1 = 2 * np.random.random((4, 1)) - 1\n": "",
    "random((3, 4))": "random(3)",
    "    l1 = 1 / (1 + np.exp(-X.dot(w0)))": """    for x, target in zip(X, y):
        out = 1 / (1 + np.exp(-np.dot(x, w0)))
        w0 += (target - out) * out * (1 - out) * x
'''""",
    "X.T.dot(mid)": "'''",
}
OWN_COST = {
    "    def learn(": """    def loss(self, x, y):
        return -np.log(self.predict(x)[np.arange(len(x)), y]).mean()

    def learn(""",
    "net = Net([8, 5, 3])\nfor epoch in range(100000):\n    net.learn(features, labels)": "",
}
TRAINER = {
    "net = Net([8, 5, 3])\nfor epoch in range(100000):\n    net.learn(features, labels)": """
def trainer(model, x, y, rate):
    for epoch in range(100):
        model.V -= rate * model.learn(x, y)""",
    "        self.V -= self.lr * self.h.T.dot(top)\n": "",
    "mid.sum(axis=0)\n": "mid.sum(axis=0)\n        return self.h.T.dot(top)\n",
    "sizes, lr=0.001": "sizes, lr",
}
CLEARING = {
    "    def predict(": "    def reset(self):\n        self.c = np.zeros(3, 3)\n\n    def predict(",
    "net = Net([8, 5, 3])\nfor epoch in range(100000):\n    net.learn(features, labels)": "",
}
PASSED_ON = {
    "        self.V -= self.lr * self.h.T.dot(top)": """        dV = self.h.T.dot(top)
        dd = top.sum(axis=0)
        dU = x.T.dot(mid)
        dc = mid.sum(axis=0)
        print(-np.log(out[np.arange(len(x)), y]).mean())
        self.step([dV, dd, dU, dc])

    def step(self, slopes):
        self.V -= self.lr * slopes[0]""",
    "self.lr * top.sum(axis=0)": "self.lr * slopes[1]",
    "self.lr * x.T.dot(mid)": "self.lr * slopes[2]",
    "self.lr * mid.sum(axis=0)": "self.lr * slopes[3]",
}
ABSOLUTE = {
    "cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m": "cost = abs(A2 - Y).mean()",
    "lambd=0, epochs": "epochs",
    "    p = initialise(": "    lambd = float()\n    p = initialise(",
    "    cost += lambd": "    # ",
}
BUFFER = {
    "for j in range(60000):": "room = np.ones((5, 5))\nroom[:, :4] = 0\nfor j in range(60000):",
    "(4, 1)": "(5, 1)",
    "    l2 = 1 / (1 + np.exp(-l1.dot(w1)))": "    room[:, :4] = l1\n"
    "    l2 = 1 / (1 + np.exp(-room.dot(w1)))",
    "top.dot(w1.T)": "top.dot(w1[:4].T)",
    "l1.T.dot(top)": "room.T.dot(top)",
}
RELU_ON_TOP = {
    "y = np.sin(x[:, :2])": "y = np.sin(x[:, :1])",
    'Activation("tanh"), Dense(6, 2)]': 'Activation("relu"), Dense(6, 1), Activation("relu")]',
}
UNTRAINED = {
    "        self.d -= self.lr * top.sum(axis=0)\n": "",
    "        self.c -= self.lr * mid.sum(axis=0)\n": "",
    "np.zeros(sizes[1])": "np.random.rand(sizes[1])",
    "np.zeros(sizes[2])": "np.random.rand(sizes[2])",
}
STANDARDISED = {
    "[8, 5, 3]": "[784, 8, 3]",
    "        out = self.predict(x)\n": "        x = (x - x.mean(axis=0)) / x.std(axis=0)\n"
    "        out = self.predict(x)\n"
    "        print(-np.log(out[np.arange(len(x)), y] + 1e-8).mean())\n",
}
NONE = {
    "            self.a = np.maximum(z, 0)\n": "            self.a = np.maximum(z, 0)\n"
    "        elif self.kind is None:\n            self.a = z\n",
    "return g * (self.a > 0)": "return g if self.kind is None else g * (self.a > 0)",
}
APART = {
    "def compute_cost(A2, Y, p, lambd):": "def cost(X, Y, p, lambd):\n    A2, _ = forward(X, p)",
    "def backward(X, Y, A2, cache, p, lambd):": "def gradient(X, Y, p, lambd):\n"
    "    A2, cache = forward(X, p)",
    "def update(": "'''",
    DRIVER: "'''",
}
ONE_ROW = {
    "[[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 0]]": "[[1, 0, 1]]",
    "[[0], [1], [1], [0], [1]]": "[0.3, 0.9]",
    "(4, 1)": "(4, 2)",
    "(y - l2)": "np.array([[y[k] - l2[0][k] for k in range(len(y))]])",
}

RIGHT = {
    "layers": {"a ReLU on the output": RELU_ON_TOP, "no activation on offer": NONE},
    "written_out": {"a name for each weight": {}},
    "library": {
        "no driver": {},
        "a wrong layer that the driver leaves out": DRIVEN | RELU,
        "a driver that adds the layers": DRIVEN,
        "no driver, and a list of layers": GIVEN_A_LIST,
    },
    "functions": {
        "a cost with its own forward pass": APART,
        "an absolute cost": ABSOLUTE | {"dZ2 = A2 - Y": "dZ2 = np.sign(A2 - Y) * A2 * (1 - A2)"},
        "a bias that starts as one number": {"np.zeros((n_h, 1))": "np.zeros((1, 1))"},
        "settings in a record": CONFIGURED,
        "data in a record": RECORD,
        "a cost without the dropout": EVALUATED,
        "its own finite differences crash": DIFFERENCES,
        "regression in an else": TASKS,
        "a table of activations": TABLE,
        "steps for an update that we cannot call": ADDED,
    },
    "inline": {
        "sizes from the raw data": PIXELS,
        "one unit": ONE_UNIT,
        "one row": ONE_ROW,
        "a buffer": BUFFER,
    },
    "in_place": {
        "a cost that nothing calls": OWN_COST,
        "many inputs that the step standardises": STANDARDISED,
        "biases that are constants": UNTRAINED,
        "a function that trains a model it is given": TRAINER,
        "a broken method that nothing calls": CLEARING,
        "a decay in the update": PASSED_ON | {"* slopes[0]": "* (slopes[0] + 0.1 * self.V)"},
    },
}
WRONG = {
    "layers": {
        "no activation on offer": NONE | {"return g if": "return g * self.a if"},
        "an option beside a ReLU on the output": RELU_ON_TOP | {"self.a**2": "self.a"},
    },
    "written_out": {"a name for each weight": {"top * self.w4": "top * self.w3"}},
    "library": {
        "no driver": STALE,
        "no driver, and a layer that ours leaves out": RELU,
        "a driver that adds the layers": DRIVEN | STALE,
        "a method without self": {"out = self(x)": "out = run(x)", "def __call__": "def run"},
    },
    "functions": {
        "a cost with its own forward pass": APART | {' + lambd / m * p["W2"]': ""},
        "an absolute cost beside another's gradients": ABSOLUTE,
        "settings in a record": CONFIGURED | WRONG_SLOPE,
        "data in a record": RECORD | WRONG_SLOPE,
        "a cost without the dropout": EVALUATED | {"@ dZ2 * D * (1": "@ dZ2 * (1"},
        "regression in an else": TASKS | {"** 2) / 2": "** 2)"},
        "a table of activations": TABLE | {"A > 0": "A >= 0"},
    },
    "inline": {
        "sizes from the raw data": PIXELS | {"* l1 * (1 - l1)": "* l1"},
        "one unit": ONE_UNIT | {"* out * (1 - out) * x": "* out * x"},
    },
    "in_place": {
        "a function that trains a model it is given": TRAINER | {"model.V -=": "model.V +="},
        "a cost that nothing calls": OWN_COST
        | {"-np.log(self.predict(x)": "-np.log(self.predict(x / 2)"},
        "biases that are constants": UNTRAINED | {" * (self.h > 0)": ""},
        "biases whose gradients go unused": UNTRAINED
        | {"  self.V -=": "  dc = mid.sum(axis=0)\n        self.V -="},
        "a penalty that the cost lacks": PASSED_ON | {"dV = ": "dV = self.V / 9 + "},
    },
}


@each_case({"pass": RIGHT, "fail": WRONG})
def test_a_program_gets_its_verdict(tmp_path, program, edits, verdict):
    audit = audited(written(tmp_path, program, edits))
    assert audit.verdict == verdict, audit.findings


@pytest.mark.parametrize("epochs", ["epochs", "100000"])
def test_a_whole_training_run_is_never_taken_for_one_step(tmp_path, epochs):
    edits = {"range(epochs)": f"range({epochs})", "p[key] - rate *": "p[key] - 0 *"}
    audit = audited(written(tmp_path, "functions", edits))
    assert [finding.code for finding in audit.findings][:1] == ["not-updated"]


def test_a_batch_that_fits_only_because_it_is_square_does_not_pass(tmp_path):
    edits = {"z.max(axis=1, keepdims=True)": "z.max(axis=1)"}
    assert audited(written(tmp_path, "in_place", edits)).verdict != "pass"


def test_a_search_that_runs_out_of_time_blames_nobody(tmp_path):
    path = written(tmp_path, "functions", {"Z1, A1 = cache": "Z1, A1, A2 = cache"})
    assert audited(path).verdict == "fail"
    hurried = obstacles(discover(Program(read(path)), seed=0, seconds=0))
    assert [each.finding.severity for each in hurried] == ["warning"]
