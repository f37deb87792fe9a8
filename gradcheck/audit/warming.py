"""Audit two small networks of our own, so that a server's children inherit what that prepares.

Compiled patterns, NumPy's lazy imports and specialised bytecode are a fifth of a cold audit.
"""

from gradcheck.audit.examine import examine
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

_FAULTY = """
import numpy as np

def initialize(n_x, n_h, n_y):
    return {"W1": np.random.randn(n_h, n_x), "W2": np.random.randn(n_y, n_h)}

def forward(X, parameters):
    A1 = np.tanh(parameters["W1"] @ X)
    A2 = 1 / (1 + np.exp(-np.dot(parameters["W2"], A1)))
    return A2, {"A1": A1, "A2": A2}

def compute_cost(A2, Y):
    return -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2))

def backward(X, Y, parameters, cache):
    dZ2 = (cache["A2"] - Y) / Y.shape[1]
    dZ1 = parameters["W2"].T @ dZ2 * (1 - cache["A1"])
    return {"dW1": dZ1 @ X.T, "dW2": dZ2 @ cache["A1"].T}

def train(X, Y, learning_rate=0.1):
    parameters = initialize(len(X), 4, len(Y))
    for i in range(1000):
        A2, cache = forward(X, parameters)
        cost = compute_cost(A2, Y)
        grads = backward(X, Y, parameters, cache)
        for key in parameters:
            parameters[key] -= learning_rate * grads["d" + key]
    return parameters
"""
_CRASHING = """
import numpy as np
from data import load

class Dense:
    def __init__(self, n_in, n_out):
        self.W = np.random.randn(n_in, n_out)

    def forward(self, x):
        self.x = x
        return x.dot(self.W)

    def backward(self, error, rate):
        self.W -= rate * self.x.T.dot(error)
        return error.dot(self.W)

X, y = load()
layers = [Dense(4, 5), Dense(5, 3)]
for epoch in xrange(100):
    output = layers[1].forward(layers[0].forward(X))
    layers[0].backward(layers[1].backward(output - y, 0.1), 0.1)
    print "loss", ((output - y) ** 2).mean()
"""


def warm_up() -> None:
    """Take every stage of an audit once."""
    for text in (_FAULTY, _CRASHING):
        examine(read("warming.py", content=text), Settings(hints="cause"))
