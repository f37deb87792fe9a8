"""Gradient descent, and the steps before and after it."""

import numpy as np

from refnn.arrays import Array, Named, require_shape
from refnn.network import Network, backward, cost, forward


def unroll(images: Array) -> Array:
    """Turn m images (m, height, width, ...) into X, with one image a column.

    >>> unroll(np.zeros((5, 64, 64, 3))).shape
    (12288, 5)
    """
    return np.reshape(images, (len(images), -1)).T


def update(params: Named, grads: Named, alpha: float) -> Named:
    """Return the parameters after one step of size alpha against the gradient."""
    for name, value in params.items():
        require_shape(f"d{name}", grads[f"d{name}"], value.shape, f"that of {name}")
    return {name: value - alpha * grads[f"d{name}"] for name, value in params.items()}


def descend(
    network: Network, params: Named, X: Array, Y: Array, *, alpha: float = 0.1, steps: int = 10_000
) -> tuple[Named, list[float]]:
    """Step until the cost stops falling, at most `steps` times.

    Return the best parameters, and the costs from the first to theirs.
    """
    _, cache = forward(network, params, X)
    costs = [cost(network, params, cache, Y)]
    for _step in range(steps):
        moved = update(params, backward(network, params, cache, Y), alpha)
        _, cache = forward(network, moved, X)
        J = cost(network, moved, cache, Y)
        if not costs[-1] > J:
            break
        params = moved
        costs.append(J)
    return params, costs


def predict(network: Network, params: Named, X: Array) -> Array:
    """Return predictions laid out like Y: 0 or 1, one-hot, or for squared error the output."""
    AL, _ = forward(network, params, X)
    if network.loss == "binary_cross_entropy":
        return np.where(AL > 0.5, 1.0, 0.0)
    if network.loss == "categorical_cross_entropy":
        return np.where(np.arange(len(AL))[:, None] == AL.argmax(axis=0), 1.0, 0.0)
    return AL
