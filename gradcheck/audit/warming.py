"""Audit a small network of our own, so that a server's children inherit what that prepares.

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


def warm_up() -> None:
    """Take every stage of an audit once."""
    examine(read("warming.py", content=_FAULTY), Settings(hints="cause"))
