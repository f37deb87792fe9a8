"""Find the numbers that a running program holds, wherever it keeps them, and set them."""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gradcheck.audit.bind.absent import Absent
from gradcheck.subject import Array

Path = tuple[Any, ...]
NUMBERS = (float, int, np.floating, np.integer)
_OPAQUE = (str, bytes, ModuleType, FunctionType, Absent, range, type(None))
_WIDEST, _DEEPEST = 1024, 8
_LARGEST = 1 << 22  # entries; an array beyond this holds data, and no weights


@dataclass
class Slot:
    """An array, number or nested list of numbers, with every path that leads to it.

    A path starts with the depth of a frame, 0 for the globals, and goes on by keys and attributes.
    """

    paths: list[Path]
    value: Array
    held: Any = field(repr=False)

    @property
    def name(self) -> str:
        """The last name on the shortest path, with the indices after it: `weights[0]`."""
        return label(min(self.paths, key=lambda path: (-path[0], len(path)))[1:])

    @property
    def family(self) -> object:
        """What it shares with its like in a list, such as the weights of each unit of a layer."""
        path = self.paths[0]
        last = max(i for i, key in enumerate(path) if isinstance(key, int))
        return path[:last], path[last + 1 :], self.value.shape


def label(path: Path) -> str:
    """Spell a path as the author would know it."""
    keys = [key for key in path if key != "self"]
    while len(keys) > 1 and isinstance(keys[0], str) and isinstance(keys[1], str):
        keys.pop(0)
    text = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)
    return text.lstrip(".")


def as_array(value: Any) -> Array | None:
    """Return a float copy of an array, a number or a regular nested list of numbers."""
    if isinstance(value, np.ndarray):
        return np.array(value, dtype=float) if value.dtype.kind in "fiub" else None
    first = value
    while type(first) is list and first:
        first = first[0]
    if isinstance(first, NUMBERS) and not isinstance(first, bool):
        try:
            return np.array(value, dtype=float)
        except (ValueError, TypeError, OverflowError):
            return None
    return None


def is_huge(value: Any) -> bool:
    """Tell an array that is not worth copying or keeping."""
    return isinstance(value, np.ndarray) and value.size > _LARGEST


def _children(value: Any, objects: bool) -> Any:
    if isinstance(value, dict):
        return value.items() if len(value) <= _WIDEST else ()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return enumerate(value) if len(value) <= _WIDEST else ()
    if objects and getattr(value, "__module__", "").startswith("<"):
        return getattr(value, "__dict__", {}).items()
    return ()


def leaves(
    value: Any, path: Path = (), *, objects: bool = False, above: tuple[int, ...] = ()
) -> Iterator[tuple[Path, Any, Array]]:
    """Yield the path, the object and a copy of each numeric leaf, through the author's objects."""
    if isinstance(value, _OPAQUE) or len(path) > _DEEPEST or id(value) in above:
        return
    if is_huge(value):
        return
    if (array := as_array(value)) is not None:
        yield path, value, array
        return
    for key, child in _children(value, objects):
        if not isinstance(child, _OPAQUE) and not (type(key) is str and key.startswith("__")):
            yield from leaves(child, (*path, key), objects=objects, above=(*above, id(value)))


def scopes(frames: Sequence[FrameType]) -> list[Any]:
    """Return the globals of the outermost frame, then the locals of each frame inside it."""
    return [frames[0].f_globals, *(frame.f_locals for frame in frames[1:])]


def snapshot(frames: Sequence[FrameType]) -> list[Slot]:
    """Return all that the frames can reach."""
    found: dict[Any, Slot] = {}
    for depth, scope in enumerate(scopes(frames)):
        for name, value in scope.items():
            if name.startswith("__"):
                continue
            for path, held, array in leaves(value, (depth, name), objects=True):
                # Equal numbers are one object, so a number is known by its owner instead.
                owner = _follow(value, path[2:-1]) if len(path) > 2 else scope
                key = (id(owner), path[-1]) if isinstance(held, NUMBERS) else id(held)
                found.setdefault(key, Slot([], array, held)).paths.append(path)
    return list(found.values())


def _follow(value: Any, keys: Path) -> Any:
    for key in keys:
        indexed = isinstance(value, dict | list | tuple | np.ndarray)
        value = value[key] if indexed else getattr(value, key)
    return value


def _fetch(places: list[Any], path: Path) -> Any:
    try:
        return _follow(places[path[0]][path[1]], path[2:])
    except (LookupError, AttributeError, TypeError):
        return None


def read(places: list[Any], paths: Sequence[Path], before: Array) -> Array:
    """Return a slot's present value: the first that differs from `before`, on any path."""
    for path in paths:
        now = as_array(_fetch(places, path))
        if now is not None and (now.shape != before.shape or now.tobytes() != before.tobytes()):
            return now
    return before


def write(frames: Sequence[FrameType], places: list[Any], paths: list[Path], value: Array) -> None:
    """Set a slot, in place where possible so that every reference to it follows."""
    done: Any = None
    for path in paths:
        held = _fetch(places, path)
        if held is done:
            continue
        if isinstance(held, np.ndarray) and held.dtype == float and held.shape == value.shape:
            held[...], done = value, held
        elif type(held) is list:
            held[:], done = value.tolist(), held
        else:
            _rebind(frames, places, path, value.copy() if value.ndim else value[()])


def _rebind(frames: Sequence[FrameType], places: list[Any], path: Path, value: Any) -> None:
    if len(path) > 2:
        owner = _fetch(places, path[:-1])
    else:  # a frame takes its locals back only once for each time that they were asked for
        owner = frames[path[0]].f_locals if path[0] else places[0]
    if len(path) == 2 or isinstance(owner, dict | list | np.ndarray):
        owner[path[-1]] = value
    elif not isinstance(owner, tuple):
        setattr(owner, path[-1], value)
    if len(path) == 2 and path[0] and sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frames[path[0]]), ctypes.c_int(0))
