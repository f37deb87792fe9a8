"""Tell what one of the author's small functions is, by calling it."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

import refnn
from gradcheck.audit.diagnose.scope import is_function

CURVES = frozenset(("sigmoid", "tanh", "relu"))
SLOPE_NAME = re.compile(r"(?i)der|prime|grad|slope|_d$|^d_?(sig|tanh|relu)")
_Z = np.array([[-1.3, -0.4], [0.6, 1.7]])


def _gives(function: Any, given: Any, wanted: Any) -> bool:
    try:
        return is_function(function) and np.allclose(function(given.copy()), wanted)
    except Exception:  # noqa: BLE001 - it is some other kind of function
        return False


def _is_slope(function: Any, name: str) -> bool:
    curve = refnn.ACTIVATIONS[name]
    return any(_gives(function, given, curve.slope(_Z)) for given in (_Z, curve.function(_Z)))


def is_curve(function: Any, names: Collection[str]) -> bool:
    """Tell whether a function is one of some activations, or its slope in terms of Z or of A."""
    return any(
        _gives(function, _Z, refnn.ACTIVATIONS[name].function(_Z)) or _is_slope(function, name)
        for name in CURVES.intersection(names)
    )


def is_false_slope(function: Any) -> bool:
    """Tell whether a function maps an array entry by entry, and is no activation's slope."""
    try:
        result = np.asarray(function(_Z.copy()), dtype=float)
    except Exception:  # noqa: BLE001 - it is some other kind of function
        return False
    varies = result.shape == _Z.shape and bool(np.ptp(result) > 0)
    return varies and not any(_is_slope(function, name) for name in CURVES)
