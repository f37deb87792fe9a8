"""The forward pass, the cost and the backward pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refnn.activations import ACTIVATIONS, Activation, leaky_relu, softmax, softmax_backward
from refnn.arrays import Array, Named, require_shape
from refnn.losses import LOSSES, cross_entropy_backward, loss_slope, total_loss

Masks = Sequence[Array | None]


@dataclass(frozen=True)
class Network:
    """An activation for each layer, a loss, the slope of leaky ReLU and the L2 coefficient.

    `Network(("sigmoid",))` is logistic regression, and `Network(("identity",), "squared_error")`
    is linear regression. Layer sizes are read from the parameters.
    """

    activations: tuple[str, ...]
    loss: str = "binary_cross_entropy"
    leak: float = 0.01
    lambd: float = 0.0

    def __post_init__(self) -> None:
        *hidden, output = self.activations or [None]
        if not set(hidden) <= set(ACTIVATIONS) or output not in (*ACTIVATIONS, "softmax"):
            known = f"{', '.join(ACTIVATIONS)}, or softmax at the output"
            msg = f"activations must name one of {known}, for each layer; got {self.activations!r}"
            raise ValueError(msg)
        if self.loss not in LOSSES:
            msg = f"unknown loss {self.loss!r}; choose from {', '.join(LOSSES)}"
            raise ValueError(msg)

    def activation(self, name: str) -> Activation:
        """Return the named function and slope, with this network's leak."""
        return leaky_relu(self.leak) if name == "leaky_relu" else ACTIVATIONS[name]


def forward(network: Network, params: Named, X: Array, masks: Masks = ()) -> tuple[Array, Named]:
    """Return the output AL (n_y, m), and the cache of A0, Z1, A1, ...

    `masks` is for dropout: a factor D{l} (n_l, m), or None, on each hidden A{l}.
    """
    L = len(network.activations)
    if set(params) != {f"{kind}{l}" for l in range(1, L + 1) for kind in "Wb"}:
        msg = f"a network of {L} layers needs W1, b1 to W{L}, b{L}; got {', '.join(params)}"
        raise ValueError(msg)
    if np.ndim(X) != 2 or np.size(X) == 0:
        msg = f"X has shape {np.shape(X)}, but must have shape (n_x, m): one example a column"
        raise ValueError(msg)
    A = np.asarray(X, dtype=float)
    cache = {"A0": A}
    for l, name in enumerate(network.activations, start=1):
        W, b = params[f"W{l}"], params[f"b{l}"]
        n = len(np.atleast_2d(W))
        require_shape(f"W{l}", W, (n, len(A)), f"its input has shape {A.shape}")
        require_shape(f"b{l}", b, (n, 1), "one bias a unit")
        Z = W @ A + b
        A = softmax(Z) if name == "softmax" else network.activation(name).function(Z)
        if l < L and masks and (D := masks[l - 1]) is not None:
            require_shape(f"D{l}", D, A.shape, f"one factor for each entry of A{l}")
            cache[f"D{l}"], A = D, A * D
        cache[f"Z{l}"], cache[f"A{l}"] = Z, A
    return A, cache


def cost(network: Network, params: Named, cache: Named, Y: Array) -> float:
    """Return J: the mean loss, plus lambd / (2m) times the sum of the squared weights."""
    Z, A, Y = _output(network, cache, Y)
    J = total_loss(network.loss, network.activations[-1], Z, A, Y)
    if network.lambd:
        J += network.lambd / 2 * sum(np.sum(W**2) for key, W in params.items() if key[0] == "W")
    return float(J / Y.shape[1])


def backward(network: Network, params: Named, cache: Named, Y: Array) -> Named:
    """Return dW{l} and db{l}, with the dZ{l} and dA{l} on the way, down to dA0."""
    Z, A, Y = _output(network, cache, Y)
    L, m = len(network.activations), Y.shape[1]
    dA = loss_slope(network.loss, A, Y)
    grads = {f"dA{L}": dA}
    for l in range(L, 0, -1):
        name, W = network.activations[l - 1], params[f"W{l}"]
        Z, A, A_prev = cache[f"Z{l}"], cache[f"A{l}"], cache[f"A{l - 1}"]
        if l == L and name in ("sigmoid", "softmax") and network.loss != "squared_error":
            dZ = cross_entropy_backward(network.loss, name, Z, A, Y)
        elif name == "softmax":
            dZ = softmax_backward(dA, A)
        else:
            dZ = dA * cache.get(f"D{l}", 1.0) * network.activation(name).slope(Z)
        # The cost is a mean over examples. The course puts that 1/m here, not in dZ.
        dW = (dZ @ A_prev.T + network.lambd * W) / m
        db = dZ.sum(axis=1, keepdims=True) / m
        dA = W.T @ dZ
        grads |= {f"dZ{l}": dZ, f"dW{l}": dW, f"db{l}": db, f"dA{l - 1}": dA}
    return grads


def _output(network: Network, cache: Named, Y: Array) -> tuple[Array, Array, Array]:
    """Return the last layer's Z and A, and labels of the same shape."""
    L = len(network.activations)
    require_shape("Y", Y, cache[f"A{L}"].shape, "one label for each output")
    return cache[f"Z{L}"], cache[f"A{L}"], np.asarray(Y, dtype=float)
