import numpy as np
from loader import load


def sigmoid(Z):
    return 1 / (1 + np.exp(-Z))


def initialise(n_x, n_h, n_y):
    return {
        "W1": np.random.randn(n_h, n_x) * 0.1,
        "b1": np.zeros((n_h, 1)),
        "W2": np.random.randn(n_y, n_h) * 0.1,
        "b2": np.zeros((n_y, 1)),
    }


def forward(X, p):
    Z1 = p["W1"] @ X + p["b1"]
    A1 = np.tanh(Z1)
    A2 = sigmoid(p["W2"] @ A1 + p["b2"])
    return A2, (Z1, A1)


def compute_cost(A2, Y, p, lambd):
    m = Y.shape[1]
    cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m
    cost += lambd / (2 * m) * (np.sum(p["W1"] ** 2) + np.sum(p["W2"] ** 2))
    return cost


def backward(X, Y, A2, cache, p, lambd):
    m = X.shape[1]
    Z1, A1 = cache
    dZ2 = A2 - Y
    dZ1 = p["W2"].T @ dZ2 * (1 - A1**2)
    grads = {}
    grads["dW2"] = dZ2 @ A1.T / m + lambd / m * p["W2"]
    grads["db2"] = dZ2.sum(axis=1, keepdims=True) / m
    grads["dW1"] = dZ1 @ X.T / m + lambd / m * p["W1"]
    grads["db1"] = dZ1.sum(axis=1, keepdims=True) / m
    return grads


def update(p, grads, rate):
    for key in p:
        p[key] = p[key] - rate * grads["d" + key]
    return p


def train(X, Y, rate=0.01, lambd=0, epochs=100000):
    p = initialise(X.shape[0], 4, 1)
    for i in range(epochs):
        A2, cache = forward(X, p)
        cost = compute_cost(A2, Y, p, lambd)
        grads = backward(X, Y, A2, cache, p, lambd)
        p = update(p, grads, rate)
    return p


X, Y = load("absent.h5")
train(X, Y)
