"""The textbook cost written afresh in JAX, and differentiated by JAX in float64.

JAX compiles once for each shape, which takes a thousand times longer than a run. So a network is
padded to one of a few sizes, and its activations are data: one program serves all small networks
with the same kind of output. Padded layers are the identity, and padded units feed nothing.
"""

from contextlib import suppress
from functools import cache
from operator import le
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from gradcheck.subject import Array, Masks, Params
from gradcheck.textbook import Model

# Every activation of refnn's but the straight ones. These must share no code with refnn's.
_CURVES = {"sigmoid": lax.logistic, "tanh": lax.tanh, "tan": lax.tan}
_ROOMS = ((16, 16, 16), (1024, 32, 32))  # the networks that fit one of these share a program
_SMALL_DEPTH = 8
# Compiling takes longer than all the runs together, so the optimiser is switched off.
_UNOPTIMISED = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
_QUICK_TO_COMPILE = (_UNOPTIMISED | {"xla_cpu_use_fusion_emitters": False}, _UNOPTIMISED)


class _Weights(NamedTuple):
    """The first layer, which may be very wide, and the later ones stacked."""

    W1: Any
    b1: Any
    W: Any
    b: Any


class _Data(NamedTuple):
    """`curves` and `leaks` choose each layer's activation. `units` and `examples` mark the real.

    `Y_not` weighs log(1 - a): it is 1 - Y in binary cross-entropy, and otherwise 0.
    """

    X: Any
    Y: Any
    Y_not: Any
    curves: Any
    leaks: Any
    masks: Any
    units: Any
    examples: Any


def gradients(
    model: Model, params: Params, X: Array, Y: Array, masks: Masks | None = None
) -> Params:
    """Return dW1, db1, ..., shaped like the parameters. The caller's JAX settings are left alone.

    At the kink of ReLU or leaky ReLU the slope is the one below zero.
    """
    L, m = len(model.activations), X.shape[1]
    weights, data = _padded(model, params, X, Y, masks)
    output = model.activations[-1]
    fused = output == "softmax" or (output == "sigmoid" and model.loss != "squared_error")
    loss = "cross_entropy" if fused and output == "sigmoid" else model.loss
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
    ):
        found = _program()(weights, data, loss, output if fused else "other")
        dW1, db1, dW, db = map(np.array, found)
    layers = {"W1": dW1, "b1": db1}
    for l in range(2, L + 1):
        layers[f"W{l}"], layers[f"b{l}"] = dW[l - 2], db[l - 2]
    grads = {}
    for name, value in params.items():
        grads[f"d{name}"] = np.zeros(np.shape(value))
        if name in layers:
            n, n_prev = np.shape(params[f"W{name[1:]}"])
            real = layers[name][:n, :n_prev]
            real = real.sum() if np.size(value) == 1 else real  # a bias that its layer shares
            grads[f"d{name}"] += model.scale * np.reshape(real, np.shape(value))
            grads[f"d{name}"] += model.penalty(name) / m * np.asarray(value, dtype=float)
    return grads


def _padded(
    model: Model, params: Params, X: Array, Y: Array, masks: Masks | None
) -> tuple[_Weights, _Data]:
    L, (n_x, m) = len(model.activations), X.shape
    sizes = [n_x, *(len(params[f"W{l}"]) for l in range(1, L + 1))]
    shapes = [np.shape(params[f"W{l}"]) for l in range(1, L + 1)]
    if [n_prev for _, n_prev in shapes] != sizes[:-1] or np.shape(Y) != (sizes[-1], m):
        msg = f"weights of shapes {shapes} do not lead from X {X.shape} to Y {np.shape(Y)}"
        raise ValueError(msg)
    inputs, width, batch = _room(n_x, max(sizes[1:]), m)
    later = max(L, _SMALL_DEPTH if width <= 64 else 2) - 1
    weights = _Weights(
        _grown(params["W1"], width, inputs),
        np.zeros((width, 1)),
        np.tile(np.eye(width), (later, 1, 1)),
        np.zeros((later, width, 1)),
    )
    curves, leaks = np.zeros(later + 1, dtype=np.int32), np.ones(later + 1)
    factors = np.ones((later, width, batch))
    for l, name in enumerate(model.activations, start=1):
        bias = weights.b1 if l == 1 else weights.b[l - 2]
        bias[: sizes[l], 0] = np.ravel(params.get(f"b{l}", 0.0))
        if l > 1:
            weights.W[l - 2] = _grown(params[f"W{l}"], width, width)
        if l < L and masks and (mask := masks[l - 1]) is not None:
            factors[l - 1, : sizes[l], :m] = mask
        slot = l - 1 if l < L else later  # the output's activation comes after the padded layers
        curves[slot], leaks[slot] = _encoded(name, model.leak)
    units, examples = np.arange(width)[:, None] < sizes[-1], np.arange(batch)[None, :] < m
    X, Y = _grown(X, inputs, batch), _grown(Y, width, batch)
    Y_not = (1 - Y) * (model.loss == "binary_cross_entropy")
    return weights, _Data(X, Y, Y_not, curves, leaks, factors, units, examples)


def _encoded(name: str, leak: float) -> tuple[int, float]:
    """Return the arguments with which `_activate` is this activation. Softmax comes after it."""
    if name in _CURVES:
        return [*_CURVES].index(name) + 1, 1.0
    leaks = {"relu": 0.0, "leaky_relu": leak, "identity": 1.0, "softmax": 1.0}
    if name not in leaks:
        msg = f"the oracle has no activation {name!r}; add it to `_CURVES` in {__name__}"
        raise ValueError(msg)
    return 0, leaks[name]


def _room(*sizes: int) -> list[int]:
    """Round the inputs, the width and the batch up to a shared size, or else to powers of two."""
    shared = next((room for room in _ROOMS if all(map(le, sizes, room))), _ROOMS[0])
    return [max(least, 1 << (n - 1).bit_length()) for n, least in zip(sizes, shared, strict=True)]


def _grown(array: Array, rows: int, columns: int) -> Array:
    grown = np.zeros((rows, columns))
    grown[: array.shape[0], : array.shape[1]] = array
    return grown


def _activate(Z: Any, curve: Any, leak: Any) -> Any:
    straight = lax.select(Z > 0, Z, leak * Z)
    return lax.select_n(curve, straight, *(g(Z) for g in _CURVES.values()))


def _mean_loss(weights: _Weights, data: _Data, loss: str, output: str) -> Any:
    def layer(Z: Any, row: tuple[Any, ...]) -> tuple[Any, None]:
        W, b, curve, leak, mask = row
        return W @ (mask * _activate(Z, curve, leak)) + b, None

    rows = (weights.W, weights.b, data.curves[:-1], data.leaks[:-1], data.masks)
    Z, _ = lax.scan(layer, weights.W1 @ data.X + weights.b1, rows)
    real = data.units & data.examples
    return jnp.where(real, _losses(Z, data, loss, output), 0.0).sum() / data.examples.sum()


def _losses(Z: Any, data: _Data, loss: str, output: str) -> Any:
    """Return the loss of each output unit on each example."""
    Y, binary = data.Y, loss == "binary_cross_entropy"
    if output == "sigmoid":
        return Y * jax.nn.softplus(-Z) + data.Y_not * jax.nn.softplus(Z)
    if output == "other":
        A = _activate(Z, data.curves[-1], data.leaks[-1])
        if loss == "squared_error":
            return (A - Y) ** 2 / 2
        A = jnp.where(data.units & data.examples, A, 0.5)
        return -Y * jnp.log(A) - (data.Y_not * jnp.log1p(-A) if binary else 0.0)
    log_total = _log_sum_exp(Z, data.units)
    log_A = jnp.where(data.units, Z - log_total, -1.0)
    if loss == "squared_error":
        return (jnp.exp(log_A) - Y) ** 2 / 2
    if not binary:
        return -Y * log_A
    # Only the likeliest unit can be near 1. There, 1 - a is the sum of the others.
    top = jnp.arange(len(Z))[:, None] == jnp.where(data.units, Z, -jnp.inf).argmax(axis=0)
    others = _log_sum_exp(Z, data.units & ~top) - log_total
    log_rest = jnp.where(top, others, jnp.log1p(-jnp.exp(jnp.where(top, -1.0, log_A))))
    return -Y * log_A - data.Y_not * log_rest


def _log_sum_exp(Z: Any, counted: Any) -> Any:
    Z = jnp.where(counted, Z, -jnp.inf)
    largest = lax.stop_gradient(Z).max(axis=0, keepdims=True)
    return largest + jnp.log(jnp.exp(Z - largest).sum(axis=0, keepdims=True))


@cache
def _program() -> Any:
    """Return the jitted gradient, with the first set of options that this version of XLA knows."""
    options: dict[str, Any] = {}
    for wanted in _QUICK_TO_COMPILE:
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda x: x, compiler_options=wanted).lower(0.0).compile()
            options = wanted
            break
    return jax.jit(jax.grad(_mean_loss), static_argnums=(2, 3), compiler_options=options)
