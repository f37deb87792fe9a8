"""The user's functions, seen as functions of one flat float64 vector."""

import math
import reprlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradcheck.numeric import tree
from gradcheck.numeric.result import ArrayResult
from gradcheck.numeric.tree import Array, Tree
from gradcheck.numeric.vectors import EPS, norm, rms
from gradcheck.verdict import Verdict

Where = slice | Array
Function = Callable[[Tree], Any]


class Problem:
    """Calls `f` and `grad`, each time on fresh arrays, and keeps what is learnt about `f`.

    noise: the largest rounding or noise found in `f`.
    swing: the largest change seen in `f`.
    refuted: whether some array has already been proved wrong.
    """

    def __init__(self, f: Function, grad: Function, x: Tree, seed: int) -> None:
        self._f, self._grad, self._like = f, grad, x
        leaves = list(tree.walk(x))
        self._build = tree.builder(x)
        self.paths = [path for path, _ in leaves]
        arrays = [tree.real(leaf, path) for path, leaf in leaves]
        self.shapes = [a.shape for a in arrays]
        ends = accumulate((a.size for a in arrays), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self._numbers = [k for k, (_, leaf) in enumerate(leaves) if np.isscalar(leaf)]
        self._declared = {
            k: a.dtype for k, a in enumerate(arrays) if a.dtype.kind == "f" and a.itemsize < 8
        }
        self._narrow = False
        self._x = np.concatenate([a.ravel() for a in arrays] or [np.empty(0)], dtype=np.float64)
        self.rng = np.random.default_rng(seed)
        self.evaluations = 0
        self.noise = 0.0
        self.swing = 0.0
        self.refuted = False

    def origin(self) -> "Site":
        """Evaluate at the user's point: in float64 if the functions take it, else as declared."""
        __tracebackhide__ = True
        if not self._declared:
            return self.visit(self._x)
        site = None
        with suppress(Exception):
            site = self.visit(self._x)
        self._narrow = True
        if site is None:
            return self.visit(self._x)
        with suppress(Exception):  # float64 must not hide an overflow that the user would meet
            declared = self.visit(self._x).claim
            np.copyto(site.claim, declared, where=~np.isfinite(declared))
        self._narrow = False
        return site

    def visit(self, x: Array) -> "Site":
        """Call `f` and then `grad`, in that order because `grad` may use what `f` stored."""
        __tracebackhide__ = True
        value = self.value(x.copy())
        gradients = self._grad(self._unpack(x.copy()))
        claim, misfits = np.empty(x.size), {}
        for k, path in enumerate(self.paths):
            found = tree.follow(gradients, self._like, path)
            if found is None or isinstance(found, dict):
                misfits[k] = "`grad` returned nothing for it"
            elif (array := tree.real(found, path, "the gradient of ")).shape != self.shapes[k]:
                misfits[k] = f"its gradient has shape {array.shape}, not {self.shapes[k]}"
            else:
                claim[self.spans[k]].reshape(array.shape)[...] = array
                continue
            claim[self.spans[k]] = 0
        return Site(self, x, value, claim, misfits)

    def value(self, x: Array) -> float:
        """Return f(x). `f` may overwrite `x`."""
        __tracebackhide__ = True
        self.evaluations += 1
        value = self._f(self._unpack(x))
        if isinstance(value, float):
            return float(value)
        if isinstance(value, tuple | dict) or np.size(value) != 1:
            msg = (
                f"`f` must return one number, but it returned {reprlib.repr(value)}; "
                "for a function that returns arrays, use `check_vjp` or `check_jvp`"
            )
            raise TypeError(msg)
        return float(tree.real(value, ("f",), "the value of ").item())

    def attempt(self, x: Array) -> float:
        """Return f(x), or NaN outside the domain of `f`, however `f` signals that."""
        try:
            value = self.value(x)
        except Exception:  # noqa: BLE001
            return math.nan
        return value if math.isfinite(value) else math.nan

    def result(self, k: int, verdict: Verdict, note: str = "") -> ArrayResult:
        """Return a verdict on array number `k`, with no figures yet."""
        return ArrayResult(self.paths[k], self.shapes[k], verdict, note=note)

    def _unpack(self, x: Array) -> Tree:
        leaves = [
            x[span].reshape(shape) for span, shape in zip(self.spans, self.shapes, strict=True)
        ]
        if self._narrow:
            for k, dtype in self._declared.items():
                leaves[k] = leaves[k].astype(dtype)
        for k in self._numbers:
            leaves[k] = leaves[k][()]
        return self._build(iter(leaves))


@dataclass(frozen=True, eq=False)
class Site:
    """A point, with the value and the claimed gradient there.

    `misfits` says, by the number of an array, why its gradient is missing or of no use.
    """

    problem: Problem
    x: Array
    value: float
    claim: Array
    misfits: dict[int, str]

    def moved(self, where: Where, direction: Array, step: float) -> Array:
        """Return a copy of the point with the entries at `where` moved along `direction`."""
        if isinstance(where, slice):
            x = np.empty_like(self.x)
            x[: where.start], x[where.stop :] = self.x[: where.start], self.x[where.stop :]
            part = np.multiply(direction, step, out=x[where], dtype=np.float64)
            part += self.x[where]
        else:
            x = self.x.copy()
            x[where] += np.multiply(direction, step, dtype=np.float64)
        return x

    def neighbour(self, x: Array) -> "Site | None":
        """Evaluate both functions at another point. Return None outside their domain."""
        try:
            site = self.problem.visit(x)
        except Exception:  # noqa: BLE001
            return None
        for k in self.misfits:
            site.claim[self.problem.spans[k]] = 0
        usable = math.isfinite(site.value) and math.isfinite(norm(site.claim))
        return site if usable and site.misfits.keys() <= self.misfits.keys() else None

    @cached_property
    def scales(self) -> list[float]:
        """The typical size of an entry of each array. Zeros borrow it from the other arrays."""
        own = [rms(self.x[span]) for span in self.problem.spans]
        return own if all(own) else [scale or max(own) or 1.0 for scale in own]

    @cached_property
    def leverage(self) -> float:
        """The claimed change in `f` when every entry changes by its own size, at random."""
        return rms(self.claim * self.x) * math.sqrt(self.x.size)

    @cached_property
    def claim_eps(self) -> float:
        """The precision that the claim was computed in, as its digits show."""
        sample = self.claim[:: self.claim.size // 512 + 1]
        mantissa = np.frexp(sample)[0]
        single = not np.any(mantissa * 2**24 % 1) and np.any(mantissa * 2**12 % 1)
        return 2.0**-23 if single else EPS
