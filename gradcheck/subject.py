"""The one seam: any network, described in the course's notation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import refnn

Array = NDArray[np.float64]
Params = dict[str, Array]
Sizes = tuple[int, ...]
Masks = Sequence[Array | None]
Labels = Literal["binary", "one-hot", "real"]


def course_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Return the shapes of W1, b1, ... for layer sizes (n_x, ..., n_y)."""
    shapes: dict[str, tuple[int, ...]] = {}
    for l in range(1, len(sizes)):
        shapes[f"W{l}"], shapes[f"b{l}"] = (sizes[l], sizes[l - 1]), (sizes[l], 1)
    return shapes


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A network under test. Examples are columns: X is (n_x, m) and Y is (n_y, m).

    forward: (params, X) -> the output, (n_y, m).
    cost: (params, X, Y) -> a number.
    gradients: (params, X, Y) -> an array for each parameter, under `W1` or `dW1`.
    step: (params, X, Y) -> the parameters after one update.
    initialise: sizes -> fresh parameters.
    activations: name -> (g, g'), both functions of Z.
    sizes: the layer sizes it accepts, with None for a free width. None accepts any depth.
    outputs: the only number of output units it accepts, at whatever depth.
    examples: the only batch size it accepts, if there is one.
    labels: what Y holds.
    shapes: sizes -> the shape of each parameter, where they are not the course's.
    unroll: images (m, height, width, channels) -> X.
    dropout: whether it drops units at random, even with a fixed seed.
    options: name -> the same network with that option switched on, such as "lambd=0.7".
    name: what to call it in reports.
    """

    forward: Callable[[Params, Array], Array]
    cost: Callable[[Params, Array, Array], Any] | None = None
    gradients: Callable[[Params, Array, Array], Mapping[str, Any]] | None = None
    step: Callable[[Params, Array, Array], Params] | None = None
    initialise: Callable[[Sizes], Params] | None = None
    activations: Mapping[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = field(
        default_factory=dict
    )
    sizes: tuple[int | None, ...] | None = None
    outputs: int | None = None
    examples: int | None = None
    labels: Labels = "binary"
    shapes: Callable[[Sizes], Mapping[str, tuple[int, ...]]] = course_shapes
    unroll: Callable[[Array], Array] | None = None
    dropout: bool = False
    options: Mapping[str, "Subject"] = field(default_factory=dict)
    name: str = "network"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis and IPython show this in place of a page of functions."""
        printer.text(f"<Subject {self.name}>")


def gradient_of(gradients: Mapping[str, Any], name: str) -> Any:
    """Return the gradient of a parameter, kept under `dW1` or `W1`, or None."""
    return gradients.get(f"d{name}", gradients.get(name))


def reference(network: refnn.Network, initialiser: str = "he") -> Subject:
    """Return refnn as a Subject."""

    def cost(params: Params, X: Array, Y: Array) -> float:
        return refnn.cost(network, params, refnn.forward(network, params, X)[1], Y)

    def gradients(params: Params, X: Array, Y: Array) -> Params:
        grads = refnn.backward(network, params, refnn.forward(network, params, X)[1], Y)
        return {f"d{name}": grads[f"d{name}"] for name in params}

    labels: Labels = "real" if network.loss == "squared_error" else "binary"
    if network.loss == "categorical_cross_entropy" or network.activations[-1] == "softmax":
        labels = "one-hot"
    penalised = {} if network.lambd else {"lambd=0.7": replace(network, lambd=0.7)}
    return Subject(
        forward=lambda params, X: refnn.forward(network, params, X)[0],
        cost=cost,
        gradients=gradients,
        step=lambda params, X, Y: refnn.update(params, gradients(params, X, Y), 0.01),
        initialise=lambda sizes: refnn.initialise(sizes, initialiser),
        activations={g: network.activation(g) for g in network.activations if g != "softmax"},
        sizes=(None,) * (len(network.activations) + 1),
        labels=labels,
        unroll=refnn.unroll,
        options={option: reference(other, initialiser) for option, other in penalised.items()},
        name=f"reference({network!r}, {initialiser!r})",
    )
