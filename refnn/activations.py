"""Each activation g beside its slope g'. Both are functions of Z."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from refnn.arrays import Array


class Activation(NamedTuple):
    """A function applied to each entry of Z, and its derivative."""

    function: Callable[[Array], Array]
    slope: Callable[[Array], Array]


def log_sigmoid(Z: Array) -> Array:
    """Return log(1 / (1 + e^-z)), without overflow."""
    return -np.logaddexp(0.0, -Z)


def sigmoid(Z: Array) -> Array:
    """Return 1 / (1 + e^-z)."""
    return np.exp(log_sigmoid(Z))


def leaky_relu(leak: float) -> Activation:
    """Return z above zero and leak * z below. At the kink itself we take the slope `leak`."""
    return Activation(lambda Z: np.where(Z <= 0, leak * Z, Z), lambda Z: np.where(Z > 0, 1.0, leak))


ACTIVATIONS = {
    # sigmoid(-z) is 1 - a, with no digits lost when a is near 1.
    "sigmoid": Activation(sigmoid, lambda Z: sigmoid(Z) * sigmoid(-Z)),
    "tanh": Activation(np.tanh, lambda Z: 1 - np.tanh(Z) ** 2),
    "relu": Activation(lambda Z: np.maximum(Z, 0.0), lambda Z: np.where(Z > 0, 1.0, 0.0)),
    "leaky_relu": leaky_relu(0.01),
    "identity": Activation(np.copy, np.ones_like),
    "tan": Activation(np.tan, lambda Z: 1 + np.tan(Z) ** 2),
}


def log_softmax(Z: Array) -> Array:
    """Return the log of the softmax of each column, without overflow."""
    shifted = Z - Z.max(axis=0, keepdims=True)
    log_A: Array = shifted - np.log(np.exp(shifted).sum(axis=0, keepdims=True))
    return log_A


def softmax(Z: Array) -> Array:
    """Return e^z / sum(e^z) down each column. It couples the units, so it has no slope."""
    return np.exp(log_softmax(Z))


def softmax_backward(dA: Array, A: Array) -> Array:
    """Return dZ, through the whole Jacobian diag(a) - a a^T of each column."""
    mean: Array = (A * dA).sum(axis=0, keepdims=True)
    return A * (dA - mean)
