"""One student's answer: a tanh layer and a sigmoid output, under the assignment's own names."""

import numpy as np


def predict(net, X):
    A1 = np.tanh(net["W1"] @ X + net["b1"])
    A2 = 1 / (1 + np.exp(-(net["W2"] @ A1 + net["b2"])))
    return A2, (X, A1, A2)


def penalty(A2, Y):
    return -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2))


def blame(net, memo, Y):
    X, A1, A2 = memo
    dZ2 = (A2 - Y) / Y.shape[1]
    dZ1 = net["W2"].T @ dZ2 * (1 - A1**2)
    return {
        "dW1": dZ1 @ X.T,
        "db1": dZ1.sum(axis=1, keepdims=True),
        "dW2": dZ2 @ A1.T,
        "db2": dZ2.sum(axis=1, keepdims=True),
    }
