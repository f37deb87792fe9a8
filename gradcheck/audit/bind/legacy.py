"""What code may rely on that old Python, old NumPy or a data frame gave it, and we do not."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np


def number(value: Any) -> Any:
    """Return an array of one entry as that entry, and anything else as it is."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def entry(array: Any, value: Any) -> Any:
    """Return `value` in a form that `array[i] = value` takes."""
    return number(value) if isinstance(array, np.ndarray) and array.dtype != object else value


def quotient(above: Any, below: Any) -> Any:
    """Divide as Python 2 code means it: whole numbers stay whole where they can."""
    whole = type(above) is type(below) is int and below and not above % below
    return above // below if whole else above / below


def framed(value: Any) -> Any:
    """Let our arrays answer to what code asks of a data frame only to get at its numbers."""
    if not isinstance(value, np.ndarray):
        return value
    return SimpleNamespace(
        values=value,
        iloc=value,
        to_numpy=value.copy,
        as_matrix=value.copy,
        iterrows=lambda: enumerate(value),
        sample=lambda n=None, **_: value[:n],  # the order of the examples is ours to choose
    )


def on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of numbers that takes arrays of one entry too."""
    return lambda *args, **kwargs: function(*map(number, args), **kwargs)


def _ragged(make: Callable[..., Any]) -> Callable[..., Any]:
    def array(parts: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return make(parts, *args, **kwargs)
        except ValueError:
            if not isinstance(parts, list | tuple) or not all(np.ndim(part) for part in parts):
                raise
        holder = np.empty(len(parts), object)
        for position, part in enumerate(parts):
            holder[position] = part
        return holder

    return array


def _reshape(a: Any, shape: Any = None, order: Any = "C", **options: Any) -> Any:
    return np.reshape(a, options.pop("newshape", shape), "F" if order == 1 else order, **options)


NUMPY: dict[str, Any] = {
    "int": int, "float": float, "bool": bool, "object": object, "str": str, "math": math,
    "float_": np.float64, "Inf": np.inf, "infty": np.inf, "NaN": np.nan, "NINF": -np.inf,
    "mat": np.asmatrix, "product": np.prod, "round_": np.round, "row_stack": np.vstack,
    "integer": np.int64, "alltrue": np.all, "in1d": np.isin, "asscalar": number,
    "asfarray": lambda a, dtype=float: np.asarray(a, float),
    "array": _ragged(np.array), "asarray": _ragged(np.asarray), "reshape": _reshape,
    "matlib": SimpleNamespace(repmat=lambda a, m, n: np.tile(np.atleast_2d(a), (m, n))),
}  # fmt: skip
MATH = {
    name: on_numbers(f) if callable(f) else f for name, f in vars(math).items() if name[0] != "_"
}
HOOKS = {"_gc_number": number, "_gc_entry": entry, "_gc_quotient": quotient, "_gc_framed": framed}
