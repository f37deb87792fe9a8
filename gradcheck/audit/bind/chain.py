"""Recognise the layers of a forward pass among the numbers that it produced.

Every parameter entry has been given a random value, so a number in the trace can only equal an
entry of W @ A + b if the program really computed that. Names, layouts and loops play no part.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import refnn
from gradcheck.audit.bind.monitor import Event
from gradcheck.subject import Array

Index = NDArray[np.intp]
OWN = "own"  # an activation that is not in the textbook
_HIDDEN = ("sigmoid", "tanh", "relu", "identity")
_CURVES = [name for name in refnn.ACTIVATIONS if name != "leaky_relu"]


class Seen:
    """A set of numbers, with membership to within a relative tolerance."""

    def __init__(self, arrays: Iterable[Array], tolerance: float = 1e-10) -> None:
        self.values = np.sort(np.concatenate([[np.inf], *(array.ravel() for array in arrays)]))
        self.tolerance = tolerance

    def has(self, wanted: Array) -> NDArray[np.bool_]:
        """Tell, for each entry, whether it was seen."""
        slack = self.tolerance * (np.abs(wanted) + 1e-3)
        above = np.minimum(np.searchsorted(self.values, wanted - slack), len(self.values) - 1)
        return np.asarray(np.abs(self.values[above] - wanted) <= slack)


@dataclass(frozen=True)
class Block:
    """Where a matrix in the course's notation lies in theta, the vector of all slots' entries."""

    index: Index
    sign: float = 1.0

    def of(self, theta: Array) -> Array:
        """Return the matrix."""
        return np.asarray(self.sign * theta[self.index])


@dataclass(frozen=True)
class Layer:
    """One layer, with its values in columns. `mask` is the factor that dropout puts on A."""

    W: Block
    b: Block | None
    Z: Array
    A: Array | None = None
    activation: str = OWN
    leak: float = 0.01
    mask: Array | None = None


@dataclass(frozen=True)
class Chain:
    """The layers found, and which of the examples went through them."""

    layers: tuple[Layer, ...]
    used: NDArray[np.bool_]


def in_columns(events: Sequence[Event], n: int, m: int) -> Iterator[tuple[list[Event], Array]]:
    """Yield each way to read some events as an (n, m) matrix: one whole, or one a column."""
    columns: dict[Any, list[Event]] = {}
    for event in events:
        if event.value.size == n * m:
            if event.value.squeeze().shape == (n, m) or min(n, m) == 1:
                yield [event], event.value.reshape(n, m)
            if event.value.squeeze().shape == (m, n):
                yield [event], event.value.reshape(m, n).T
        elif event.value.size == n:
            columns.setdefault((event.site, event.path), []).append(event)
    for group in columns.values():
        stride = max(len(group) // m, 1)
        for start in range(stride if len(group) >= m else 0):
            for some in {0: group[start::stride][:m], 1: group[start * m :][:m]}.values():
                yield some, np.stack([event.value.ravel() for event in some], axis=1)


def recognise(
    events: Sequence[Event],
    values: Sequence[Array],
    X: Array,
    families: Sequence[object],
    among: NDArray[np.bool_],
) -> Iterator[Chain]:
    """Yield the layers that lead on from X, one more each time. The last has no activation yet."""
    theta = np.concatenate([value.ravel() for value in values])
    starts = np.cumsum([0, *(value.size for value in values)])
    slots = [
        np.arange(s, s + v.size).reshape(v.shape) for s, v in zip(starts, values, strict=False)
    ]
    # A layer may be kept unit by unit, in a slot for each.
    units: dict[object, list[Index]] = {}
    for slot, family in zip(slots, families, strict=True):
        units.setdefault(family, []).extend([slot.ravel()] if slot.squeeze().ndim < 2 else [])
    slots += [np.stack(rows) for rows in units.values() if len(rows) > 1]
    matrices, vectors = _blocks(events, slots, theta)
    widest = max([len(X), *(max(index.shape) for index in matrices)]) + 1
    small = [event for event in events if event.value.size <= widest * X.shape[1]]
    finder = _Finder(Seen(event.value for event in small), theta, matrices, vectors)
    if (first := finder.layer(X, every=False)) is None:
        return
    used = among & finder.seen.has(first.Z).all(axis=0)
    if not used.any():
        return
    layers = [replace(first, Z=first.Z[:, used])]
    yield Chain(tuple(layers), used)
    while finder.spend(layers[-1]):
        for A, activated in _activations(layers[-1], small):
            if (np.ptp(A) or (A.size == 1 and A.any())) and (following := finder.layer(A)):
                layers[-1:] = activated or _unmasked(explained(layers[-1], A), small), following
                yield Chain(tuple(layers), used)
                break
        else:
            return


def _blocks(
    events: Sequence[Event], slots: list[Index], theta: Array
) -> tuple[list[Index], list[Index]]:
    """Return the candidates for W and for b: the slots, and pieces of long ones in the trace."""
    pieces = list(slots)
    long = [slot.ravel() for slot in slots if slot.size > 5 and slot.squeeze().ndim != 2]
    if long:
        entries = np.concatenate(long)
        entries = entries[np.argsort(theta[entries])]
        ordered, known = theta[entries], set(theta[entries].tolist())
        shapes = set()
        for value in (event.value for event in events):
            if value.ndim in (1, 2) and 0 < value.size < len(entries) and value.flat[0] in known:
                at = np.minimum(np.searchsorted(ordered, value), len(entries) - 1)
                if (key := (value.shape, at.flat[0])) not in shapes and (
                    ordered[at] == value
                ).all():
                    shapes.add(key)
                    pieces.append(entries[at])
    matrices = [np.atleast_2d(p.squeeze()) for p in pieces if p.squeeze().ndim <= 2 and p.size]
    return matrices, [p.reshape(-1, 1) for p in pieces if p.squeeze().ndim <= 1 and p.size]


_Table = tuple[list[tuple[Block, Block | None]], Array, Array]


@dataclass
class _Finder:
    seen: Seen
    theta: Array
    matrices: list[Index]
    vectors: list[Index]
    _tables: dict[int, _Table] = field(default_factory=dict)

    def spend(self, layer: Layer) -> bool:
        """Strike off a layer's weights. Return whether any matrix that is left could follow it."""
        taken = np.zeros(len(self.theta), bool)
        for block in filter(None, (layer.W, layer.b)):
            taken[block.index] = True
        self.matrices = [index for index in self.matrices if not taken[index].any()]
        self._tables.clear()
        return any({len(layer.Z), len(layer.Z) + 1} & {*index.shape} for index in self.matrices)

    def layer(self, A: Array, *, every: bool = True) -> Layer | None:
        """Return a layer whose Z was seen for the input A, for every example or for some."""
        if len(A) not in self._tables:
            self._tables[len(A)] = self._table(len(A))
        pairs, rows, firsts = self._tables[len(A)]
        # The first unit alone rules out nearly every candidate.
        units = rows @ (A[:, :1] if every else A) + firsts
        for i in np.flatnonzero(self.seen.has(units).any(axis=1)):
            W, b = pairs[i]
            Z = W.of(self.theta) @ A + (b.of(self.theta) if b else 0.0)
            found = self.seen.has(Z).all(axis=0)
            if found.all() if every else found.any():
                return Layer(W, b, Z)
        return None

    def _table(self, n_prev: int) -> _Table:
        """Return each W and b that could take this many inputs, and its first unit's numbers."""
        weights = list(self._weights(n_prev))
        pairs: list[tuple[Block, Block | None]] = [(W, b) for W, some in weights for b in some]
        pairs += [(W, None) for W, _ in weights]
        rows = np.array([W.index[0] for W, _ in pairs], np.intp).reshape(-1, n_prev)
        firsts = [b.sign * self.theta[b.index[0, 0]] if b else 0.0 for _, b in pairs]
        return pairs, self.theta[rows], np.reshape(firsts, (-1, 1))

    def _weights(self, n_prev: int) -> Iterator[tuple[Block, list[Block]]]:
        for matrix in self.matrices:
            for index in (matrix, matrix.T):
                if index.shape[1] == n_prev:
                    fitting = [b for b in self.vectors if len(b) in (len(index), 1)]
                    yield Block(index), [Block(b, sign) for sign in (1, -1) for b in fitting]
                elif index.shape[1] == n_prev + 1:
                    for W, b in ((index[:, 1:], index[:, :1]), (index[:, :-1], index[:, -1:])):
                        yield Block(W), [Block(b), Block(b, -1)]


def textbook_activations(layer: Layer, names: Sequence[str]) -> Iterator[Layer]:
    """Yield the layer with each named activation."""
    for name in names:
        function = refnn.softmax if name == "softmax" else refnn.ACTIVATIONS[name].function
        yield replace(layer, A=function(layer.Z), activation=name)


def _activations(layer: Layer, events: Sequence[Event]) -> Iterator[tuple[Array, Layer | None]]:
    """Yield what the layer's output might be: first the textbook's, named, then the trace's."""
    for named in textbook_activations(layer, _HIDDEN):
        yield np.asarray(named.A), named
    n, m = layer.Z.shape
    padded = (rest for _, A in in_columns(events, n + 1, m) for rest in (A[1:], A[:-1]))
    for A in {
        A.tobytes(): A for A in (*(A for _, A in in_columns(events, n, m)), *padded)
    }.values():
        yield A, None


def explained(layer: Layer, A: Array) -> Layer:
    """Return the layer with output A, named as an activation under a dropout mask if it is one."""
    Z, kept = layer.Z, A != 0
    below = kept & (Z < 0)
    scale = np.median(A[kept & ~below] / Z[kept & ~below]) if (kept & ~below).any() else 1.0
    leak = float(f"{(A[below] / Z[below])[0] / scale:.10g}") if below.any() else 0.01
    leaky = replace(layer, A=np.where(Z > 0, Z, leak * Z), activation="leaky_relu", leak=leak)
    for named in (*textbook_activations(layer, _CURVES), leaky):
        assert named.A is not None
        ratios = A[kept] / named.A[kept]
        if (
            ratios.size > 1
            and np.isfinite(ratios).all()
            and np.ptp(ratios) < 1e-10 * abs(ratios[0])
        ):
            mask = np.where(kept | (named.A == 0), ratios[0], 0.0)
            return replace(named, A=A, mask=None if abs(mask - 1).max() < 1e-10 else mask)
    return replace(layer, A=A)


def _unmasked(layer: Layer, events: Sequence[Event]) -> Layer:
    """Complete a dropout mask from the trace: behind a dead unit, A does not show it."""
    if layer.mask is None or layer.activation != "relu":
        return layer
    alive, factor = layer.Z > 0, layer.mask.max()
    for _, D in in_columns(events, *layer.Z.shape):
        agrees = np.array_equal(D[alive] != 0, layer.mask[alive] != 0)
        if agrees and len(np.unique(D)) <= 2 and D[~alive].any():
            return replace(layer, mask=(D != 0) * factor)
    return layer
