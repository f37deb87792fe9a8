"""Each loss, summed over the output units and examples, beside its derivative.

Cross-entropy needs log(a), which is -inf once a rounds to 0. Behind a sigmoid or a softmax it is
therefore computed from Z, where it stays finite.
"""

import numpy as np

from refnn.activations import log_sigmoid, log_softmax, sigmoid
from refnn.arrays import Array

LOSSES = ("binary_cross_entropy", "categorical_cross_entropy", "squared_error")


def total_loss(loss: str, output: str, Z: Array, A: Array, Y: Array) -> float:
    """Return the sum of the examples' losses, where A = output(Z). All arrays are (n_y, m)."""
    if loss == "squared_error":
        return float(np.sum((A - Y) ** 2) / 2)
    total = -np.sum(Y * _log_yes(output, Z, A))
    if loss == "binary_cross_entropy":
        total -= np.sum((1 - Y) * _log_no(output, Z, A))
    return float(total)


def loss_slope(loss: str, A: Array, Y: Array) -> Array:
    """Return dA, the derivative of each example's loss."""
    if loss == "squared_error":
        return A - Y
    tiny = np.finfo(float).tiny  # where a has rounded to 0 or 1, dA is huge but not infinite
    dA: Array = -Y / np.maximum(A, tiny)
    if loss == "binary_cross_entropy":
        dA += (1 - Y) / np.maximum(1 - A, tiny)
    return dA


def cross_entropy_backward(loss: str, output: str, Z: Array, A: Array, Y: Array) -> Array:
    """Return dZ behind a sigmoid or a softmax, whose slope cancels the division in dA."""
    if output == "sigmoid":
        return A - Y if loss == "binary_cross_entropy" else -Y * sigmoid(-Z)
    dZ: Array = A * Y.sum(axis=0) - Y  # a - y, for one-hot labels
    if loss == "binary_cross_entropy":
        # The derivative of -log(1 - a_k) by z_j is a_j - (the softmax without unit k)_j.
        for k in range(len(Z)):
            others = np.arange(len(Z)) != k
            dZ += (1 - Y[k]) * A
            dZ[others] -= (1 - Y[k]) * np.exp(log_softmax(Z[others]))
    return dZ


def _log_yes(output: str, Z: Array, A: Array) -> Array:
    """Return log(a)."""
    if output == "sigmoid":
        return log_sigmoid(Z)
    return log_softmax(Z) if output == "softmax" else _log(A, output)


def _log_no(output: str, Z: Array, A: Array) -> Array:
    """Return log(1 - a)."""
    if output == "sigmoid":
        return log_sigmoid(-Z)
    if output == "softmax" and len(Z) > 1:  # 1 - a is the sum of the other units
        log_A = log_softmax(Z)
        return np.array([np.logaddexp.reduce(np.delete(log_A, k, axis=0)) for k in range(len(Z))])
    return _log(1 - A, output)


def _log(P: Array, output: str) -> Array:
    if np.any(P <= 0):
        msg = f"cross-entropy needs outputs strictly between 0 and 1, and {output} gave others"
        raise ValueError(msg)
    return np.log(P)
