import numpy as np


def initialize(layer_dims):
    pairs = enumerate(zip(layer_dims[1:], layer_dims), start=1)
    return {f"W{l}": np.random.randn(*shape) for l, shape in pairs}


def forward(X, parameters):
    caches = [X]
    for W in parameters.values():
        caches.append(1 / (1 + np.exp(-W @ caches[-1])))
    return caches[-1], caches


def backward(AL, Y, caches, parameters):
    grads, dZ = {}, AL - Y
    for l in range(len(parameters), 0, -1):
        grads[f"dW{l}"] = dZ @ caches[l - 1].T / Y.shape[1]
        dZ = parameters[f"W{l}"].T @ dZ * caches[l - 1] * (1 - caches[l - 1])
    return grads


def update(parameters, grads, learning_rate):
    for l in range(1, len(parameters) + 1):
        parameters[f"W{l}"] -= learning_rate * grads[f"dW{l}"]
    return parameters
