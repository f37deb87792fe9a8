"""The array types, and the guard that keeps NumPy from broadcasting a mistake."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Named = dict[str, Array]


def require_shape(name: str, array: Array, shape: tuple[int, ...], reason: str) -> None:
    """Raise a ValueError that names both shapes, unless `array` has exactly `shape`."""
    if np.shape(array) != shape:
        msg = f"{name} has shape {np.shape(array)}, but must have shape {shape}: {reason}"
        raise ValueError(msg)
