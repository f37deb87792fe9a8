"""A textbook network, with its true values from refnn."""

from dataclasses import dataclass

import numpy as np

import refnn
from gradcheck.subject import Array, Masks, Params

STRAIGHT = ("identity", "relu", "leaky_relu")  # z above zero, and a multiple of z below


@dataclass(frozen=True)
class Model:
    """J = scale * mean loss + lambd / (2m) * sum(W**2) + bias_lambd / (2m) * sum(b**2).

    Names are refnn's, and squared error is halved. A summed cost has scale = m, so a fitted model
    holds for one batch size. `epsilon` records the guard found inside the author's logarithms, and
    `coarseness` the step to which their cost is rounded; neither is part of J.
    `Model(**json.loads(json.dumps(asdict(model))))` gives the model back.
    """

    activations: tuple[str, ...]
    loss: str = "binary_cross_entropy"
    leak: float = 0.01
    scale: float = 1.0
    lambd: float = 0.0
    bias_lambd: float = 0.0
    epsilon: float = 0.0
    coarseness: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "activations", tuple(self.activations))

    @property
    def network(self) -> refnn.Network:
        """The same layers and loss in refnn, with no scale or penalty."""
        return refnn.Network(self.activations, self.loss, self.leak)

    def penalty(self, name: str) -> float:
        """Return the L2 coefficient of the parameter `W1`, `b1`, ..."""
        return self.lambd if name[0] == "W" else self.bias_lambd


def in_columns(params: Params, depth: int) -> Params:
    """Return W1, b1, ... as refnn takes them.

    A bias may be absent, flat, a row, or one number that its layer shares. Other names are dropped.
    """
    columns = {}
    for l in range(1, depth + 1):
        W = columns[f"W{l}"] = np.asarray(params[f"W{l}"], dtype=float)
        b = np.asarray(params.get(f"b{l}", 0.0), dtype=float).reshape(-1, 1)
        columns[f"b{l}"] = b.repeat(len(W), axis=0) if len(b) == 1 else b
    return columns


def forward(model: Model, params: Params, X: Array, masks: Masks | None = None) -> Params:
    """Return A0, Z1, A1, ... `masks` holds a factor on each hidden A, or None: dropout."""
    columns = in_columns(params, len(model.activations))
    return refnn.forward(model.network, columns, X, masks or ())[1]


def cost(model: Model, params: Params, X: Array, Y: Array, masks: Masks | None = None) -> float:
    """Return J."""
    loss = refnn.cost(model.network, params, forward(model, params, X, masks), Y)
    names = in_columns(params, len(model.activations)).keys() & params.keys()
    penalty = sum(model.penalty(name) * np.sum(params[name] ** 2) for name in sorted(names))
    return float(model.scale * loss + penalty / (2 * X.shape[1]))


def gradients(
    model: Model, params: Params, X: Array, Y: Array, masks: Masks | None = None
) -> Params:
    """Return dW1, db1, ..., shaped like the parameters, and every dZ and dA.

    dZ and dA are per example, as in the course: m times the derivative of J.
    """
    columns = in_columns(params, len(model.activations))
    grads = refnn.backward(model.network, columns, forward(model, params, X, masks), Y)
    found = {key: model.scale * value for key, value in grads.items() if key[1] in "ZA"}
    for name, value in params.items():
        found[f"d{name}"] = np.zeros(np.shape(value))
        if name in columns:
            found[f"d{name}"] += model.scale * _like(value, grads[f"d{name}"])
            found[f"d{name}"] += model.penalty(name) / X.shape[1] * value
    return found


def rounding(
    model: Model, params: Params, X: Array, Y: Array, masks: Masks | None = None
) -> dict[str, float]:
    """Return, under dW1, db1, ..., how far float64 rounding may move an entry of each gradient.

    Each E is a first-order bound on the error of a value, in units of the last place of 1.
    """
    L, m = len(model.activations), X.shape[1]
    columns, cache = in_columns(params, L), forward(model, params, X, masks)
    size = {
        k: abs(v) for k, v in (cache | refnn.backward(model.network, columns, cache, Y)).items()
    }
    E_A, E_Z, slope = {0: size["A0"]}, {}, {}
    for l, name in enumerate(model.activations, start=1):
        E_Z[l] = abs(columns[f"W{l}"]) @ E_A[l - 1] + abs(columns[f"b{l}"])
        if name == "softmax":
            slope[l], E_Z[l] = size[f"A{l}"], E_Z[l] + E_Z[l].max(axis=0)
        else:
            slope[l] = abs(model.network.activation(name).slope(cache[f"Z{l}"]))
        E_A[l] = slope[l] * size.get(f"D{l}", 1.0) * E_Z[l] + size[f"A{l}"]
    ulp = 2 * float(np.finfo(float).eps) * abs(model.scale)  # one error for each side compared
    floors = {f"d{name}": 0.0 for name in params}
    E_dA = E_A[L] + abs(Y)
    for l in range(L, 0, -1):
        name, dZ = model.activations[l - 1], size[f"dZ{l}"]
        E_dZ = E_dA * slope[l] * size.get(f"D{l}", 1.0) + dZ
        if name not in STRAIGHT:  # these slopes move with Z, and cancel
            E_dZ += dZ * (1 + 2 * size[f"A{l}"]) * E_Z[l]
            E_dZ += E_dA if l == L and model.loss != "squared_error" else size[f"dA{l}"]
        E_dW = E_dZ @ size[f"A{l - 1}"].T + dZ @ E_A[l - 1].T
        floors[f"dW{l}"] = ulp * float(E_dW.max()) / m
        floors[f"db{l}"] = ulp * float(E_dZ.sum(axis=1).max()) / m
        if l > 1:
            E_dA = abs(columns[f"W{l}"]).T @ E_dZ
    return floors


def _like(parameter: Array, gradient: Array) -> Array:
    """Undo `in_columns`: a shared bias collects the gradients of all its copies."""
    total = gradient.sum() if np.size(parameter) == 1 else gradient
    return np.reshape(total, np.shape(parameter))
