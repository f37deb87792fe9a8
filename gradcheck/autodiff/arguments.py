"""What the bridges share: the names of a function's arguments, and which to differentiate."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gradcheck.numeric import Result
from gradcheck.numeric.tree import Path


def names(f: Callable[..., Any], count: int) -> list[str]:
    """Name the first `count` positional arguments of `f`, as its signature does if it has one."""
    try:
        parameters = inspect.signature(f).parameters.values()
    except (TypeError, ValueError):
        return [f"args[{i}]" for i in range(count)]
    known = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [known[i] if i < len(known) else f"args[{i}]" for i in range(count)]


def positions(wrt: int | Sequence[int] | None, count: int) -> Sequence[int]:
    """Return the positions that `wrt` selects among `count` arguments; None selects all."""
    chosen = range(count) if wrt is None else [wrt] if isinstance(wrt, int) else wrt
    if any(i not in range(count) for i in chosen):
        msg = f"`wrt` is {wrt!r}, but must hold positions among the {count} arguments, from 0"
        raise ValueError(msg)
    return chosen


def labelled(result: Result, paths: list[Path]) -> Result:
    """Give the result of checking a flat list of arrays the paths that the user knows them by."""
    if not paths:
        msg = "there is nothing to differentiate: no chosen argument holds floating-point numbers"
        raise ValueError(msg)
    arrays = [
        replace(array, path=path, mismatches=tuple(replace(m, path=path) for m in array.mismatches))
        for array, path in zip(result.arrays, paths, strict=True)
    ]
    return Result.of(arrays, result.evaluations)
