"""Nested dicts, lists and tuples of arrays, matched by path and never by position."""

import copy
import reprlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tree = Any
Path = tuple[Hashable, ...]
Array = NDArray[Any]

MAX_DEPTH = 100


def name(path: Path, root: str = "x") -> str:
    """Spell a path for people: `W1`, `layers[0].bias`, or `x` for a bare array."""
    text = "".join(f".{key}" if isinstance(key, str) else f"[{key!r}]" for key in path)
    return text[1:] if text.startswith(".") else root + text


def walk(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each leaf with its path, in the tree's own order. `None` holds no leaf."""
    if len(path) > MAX_DEPTH:
        msg = f"the input is nested more than {MAX_DEPTH} levels deep, or contains itself"
        raise ValueError(msg)
    if isinstance(tree, Mapping):
        for key, child in tree.items():
            yield from walk(child, (*path, key))
    elif isinstance(tree, list | tuple):
        for key, child in enumerate(tree):
            yield from walk(child, (*path, key))
    elif tree is not None:
        yield path, tree


def builder(tree: Tree) -> Callable[[Iterator[Any]], Tree]:
    """Return a function that builds the same nesting around new leaves, given in `walk` order."""
    if isinstance(tree, Mapping):
        keyed = [(key, builder(child)) for key, child in tree.items()]
        if type(tree) is dict or not isinstance(tree, dict):
            return lambda leaves: {key: build(leaves) for key, build in keyed}

        def subclass(leaves: Iterator[Any]) -> Tree:
            new = copy.copy(tree)
            for key, build in keyed:
                new[key] = build(leaves)
            return new

        return subclass
    if isinstance(tree, list | tuple):
        children = [builder(child) for child in tree]
        make = getattr(tree, "_make", list if isinstance(tree, list) else tuple)
        return lambda leaves: make([build(leaves) for build in children])
    return (lambda _: None) if tree is None else next


def follow(tree: Tree, like: Tree, path: Path) -> Any:
    """Return what a gradient holds for the leaf of `like` at `path`, or None if it holds nothing.

    The key `dW1` stands for `W1`, unless `dW1` is a parameter too.
    """
    for key in path:
        if isinstance(tree, Mapping):
            alias = f"d{key}"
            aliased = alias in tree and not (isinstance(like, Mapping) and alias in like)
            tree = tree.get(alias if aliased else key)
        elif isinstance(like, Mapping) or not isinstance(key, int):
            return None
        elif isinstance(tree, list | tuple) or (hasattr(tree, "ndim") and tree.ndim):
            tree = tree[key] if len(tree) == len(like) else None
        else:
            return None
        like = like[key]
    return tree


def real(value: Any, path: Path, role: str = "") -> Array:
    """Return `value` as an array of real numbers, or say why it is not one."""
    __tracebackhide__ = True
    array = np.asarray(value)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        problem = "is complex, which is not supported; pass the real and imaginary parts apart"
    elif array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    else:
        problem = f"must hold real numbers, but it is {reprlib.repr(value)}"
    msg = f"{role}`{name(path)}` {problem}"
    raise TypeError(msg)
