"""The one seam: any network, described in the course's notation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Params = dict[str, Array]
Sizes = tuple[int, ...]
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
    examples: the only batch size it accepts, if there is one.
    labels: what Y holds.
    shapes: sizes -> the shape of each parameter, where they are not the course's.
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
    examples: int | None = None
    labels: Labels = "binary"
    shapes: Callable[[Sizes], Mapping[str, tuple[int, ...]]] = course_shapes
