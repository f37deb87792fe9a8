"""Checks of array-valued functions, by their backward rule or their forward rule.

Both weigh the outputs at random into one number, and hand that to `check`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.numeric import tree
from gradcheck.numeric.problem import Function
from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.scalar import check
from gradcheck.numeric.tree import Array, Tree
from gradcheck.numeric.vectors import direction, norm, rms
from gradcheck.verdict import Verdict

Rule = Callable[[Tree, Tree], Tree]

BLOCKS = 32  # a forward rule is called at most this often for an array, at each point


def check_vjp(f: Function, vjp: Rule, x: Tree, *, seed: int = 0) -> Result:
    """Tell whether `vjp(x, dy)` is the backward rule of `f` at `x`.

    `dy` has the structure of `f(x)`, and the rule returns the structure of `x`. Mismatches are
    entries of that gradient, for one random `dy`.

    >>> check_vjp(np.tanh, lambda x, dy: dy * (1 - np.tanh(x) ** 2), np.eye(2)).verdict
    <Verdict.PASS: 'pass'>
    """
    __tracebackhide__ = True
    weighed = _Weighed(f, np.random.default_rng([seed, 1]))
    return check(weighed, lambda x: vjp(x, weighed.weights()), x, seed=seed)


def check_jvp(f: Function, jvp: Rule, x: Tree, *, seed: int = 0) -> Result:
    """Tell whether `jvp(x, dx)` is the forward rule of `f` at `x`.

    `dx` has the structure of `x`, and the rule returns the structure of `f(x)`. A mismatch names
    an entry of `x` whose effect on the outputs the rule gets wrong. With a gradient as `f`, this
    checks a Hessian-vector product.

    >>> check_jvp(np.sin, lambda x, dx: np.cos(x) * dx, np.eye(2)).verdict
    <Verdict.PASS: 'pass'>
    """
    __tracebackhide__ = True
    forward = _Forward(f, jvp, x, seed)
    try:
        result = forward.check([np.arange(a.size) for a in forward.arrays])
        arrays = [forward.name_entries(k, array) for k, array in enumerate(result.arrays)]
    except _WrongShapeError as error:
        note = str(error)
        arrays = [
            ArrayResult(path, a.shape, Verdict.FAIL, note=note, mismatches=(Mismatch(path, None),))
            for path, a in zip(forward.paths, forward.arrays, strict=True)
        ]
    return Result.of(arrays, forward.weighed.calls)


class _WrongShapeError(Exception):
    """The forward rule's answer does not have the shape of the output."""


class _Weighed:
    """A random weighted sum of the outputs of `f`. The first call draws the weights."""

    def __init__(self, f: Function, rng: np.random.Generator) -> None:
        self._f, self._rng = f, rng
        self._first: list[Array] = []
        self.calls = 0

    def __call__(self, x: Tree) -> float:
        __tracebackhide__ = True
        self.calls += 1
        output = self._f(x)
        leaves = [tree.real(y, path, "the output ") for path, y in tree.walk(output)]
        if not self._first:
            self._begin(output, leaves)
        # Outputs that did not move cancel exactly. The offset keeps their rounding in view.
        change = 0.0
        for y, first, u in zip(leaves, self._first, self._weights, strict=True):
            change += float(np.sum(u * (y - first), where=(y != first) | (u != 0)))
        return self._offset + change

    def _begin(self, output: Tree, leaves: list[Array]) -> None:
        if not leaves:
            msg = f"`f` must return an array, or a nest of them, but it returned {output!r}"
            raise TypeError(msg)
        self._like, self._build = output, tree.builder(output)
        self._first = [y.astype(float) for y in leaves]
        self._weights = []
        sizes = [np.abs(y[np.isfinite(y) & (y != 0)]) for y in self._first]
        typical = [float(np.median(size)) if size.size else 1.0 for size in sizes]
        for y, middle in zip(self._first, typical, strict=True):
            u = _draw(self._rng, y.size)
            # A huge output gets a small weight, or its rounding would swamp the others.
            limit = 100 * min(middle, 100 * max(min(typical), 1e-3))
            self._weights.append(u.reshape(y.shape) / np.maximum(np.abs(y) / limit, 1))
        shares = (
            np.nan_to_num(u * y).ravel() for u, y in zip(self._weights, self._first, strict=True)
        )
        self._offset = norm(np.array([norm(share) for share in shares]))

    def weights(self) -> Tree:
        """Return fresh copies of the weights, in the structure of the output."""
        return self._build(u.copy() if np.ndim(u) else u for u in self._weights)

    def apply(self, tangent: Tree) -> float:
        """Return the same weighted sum of a change in the output."""
        total = 0.0
        for (path, _), u in zip(tree.walk(self._like), self._weights, strict=True):
            found = tree.follow(tangent, self._like, path)
            if found is None or np.shape(found) != np.shape(u):
                got = "nothing" if found is None else f"shape {np.shape(found)}"
                msg = f"the rule returned {got} for `{tree.name(path, 'f(x)')}`, not {np.shape(u)}"
                raise _WrongShapeError(msg)
            total += float(np.sum(u * tree.real(found, path, "the tangent of ")))
        return total


class _Forward:
    """A forward rule, which gives one slope a call, made into a gradient with few entries."""

    def __init__(self, f: Function, jvp: Rule, x: Tree, seed: int) -> None:
        self._jvp, self._seed, self._build = jvp, seed, tree.builder(x)
        self._rng = np.random.default_rng([seed, 1])
        self.weighed = _Weighed(f, self._rng)
        self.paths = [path for path, _ in tree.walk(x)]
        self.arrays = [tree.real(leaf, path) for path, leaf in tree.walk(x)]
        self._numbers = [np.isscalar(leaf) for _, leaf in tree.walk(x)]
        self._moves = [_draw(self._rng, a.size) for a in self.arrays]
        self._scales = [rms(a.ravel().astype(float)) or 1.0 for a in self.arrays]

    def check(self, supports: list[Array]) -> Result:
        """Check the entries in `supports`: each by itself if they are few, else in blocks.

        A block has one variable, of the array's scale, that moves it in a random direction.
        """
        __tracebackhide__ = True
        blocks = [np.array_split(s, min(s.size, BLOCKS)) if s.size else [] for s in supports]
        start = [
            a.flat[s] if s.size <= BLOCKS else np.full(BLOCKS, scale, np.result_type(a, 1.0))
            for a, s, scale in zip(self.arrays, supports, self._scales, strict=True)
        ]

        def point(variables: list[Array]) -> Iterator[Array]:
            for k, (values, support) in enumerate(zip(variables, supports, strict=True)):
                flat = self.arrays[k].astype(values.dtype).ravel()
                if support.size <= BLOCKS:
                    flat[support] = values
                else:
                    shifts = np.repeat(values - start[k], [block.size for block in blocks[k]])
                    flat[support] += shifts * self._moves[k][support]
                yield flat

        def slope(variables: list[Array], k: int, block: Array) -> float:
            __tracebackhide__ = True
            tangent = [
                np.zeros(a.size, v.dtype) for a, v in zip(self.arrays, variables, strict=True)
            ]
            tangent[k][block] = self._moves[k][block]
            answer = self._jvp(self._nest(point(variables)), self._nest(tangent))
            unit = self._moves[k][block[0]] if supports[k].size <= BLOCKS else 1.0
            return self.weighed.apply(answer) / float(unit)

        def gradient(variables: list[Array]) -> list[Array]:
            __tracebackhide__ = True
            return [
                np.array([slope(variables, k, b) for b in some]) for k, some in enumerate(blocks)
            ]

        return check(lambda v: self.weighed(self._nest(point(v))), gradient, start, seed=self._seed)

    def name_entries(self, k: int, found: ArrayResult) -> ArrayResult:
        """Translate the result for array `k` from blocks to entries, narrowing a wrong block."""
        path, shape = self.paths[k], self.arrays[k].shape
        support, inner = np.arange(self.arrays[k].size), found
        while inner.mismatches and support.size > BLOCKS:
            support = np.array_split(support, BLOCKS)[_position(inner.mismatches[0])]
            supports = [support if j == k else support[:0] for j in range(len(self.arrays))]
            inner = self.check(supports).arrays[k]
        mismatches = [
            replace(m, path=path, index=_index(support[_position(m)], shape))
            for m in inner.mismatches
        ]
        if found.mismatches and not mismatches:  # too faint to narrow further
            mismatches = [Mismatch(path, _index(support[0], shape))]
        in_blocks = self.arrays[k].size > BLOCKS
        note = "" if in_blocks and ("entry" in found.note or "L2" in found.note) else found.note
        return replace(found, path=path, shape=shape, note=note, mismatches=tuple(mismatches))

    def _nest(self, flats: Any) -> Tree:
        leaves = zip(flats, self.arrays, self._numbers, strict=True)
        return self._build(v[0] if number else v.reshape(a.shape) for v, a, number in leaves)


def _draw(rng: np.random.Generator, n: int) -> Array:
    """Draw derivatives to feed a rule. The first is negative, to show a rule that drops signs."""
    values = direction(rng, n).astype(float)
    values[:1] = -np.abs(values[:1])
    return values


def _position(mismatch: Mismatch) -> int:
    return mismatch.index[0] if mismatch.index else 0


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))
