"""The ways in which programs want their data laid out."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from gradcheck.audit.bind.absent import Absent
from gradcheck.subject import Array

Layout = Literal["rows", "columns", "single", "stack", "row-stack", "images"]
Coding = Literal["matrix", "flat", "upright", "flat-1", "upright-1", "rows", "columns", "single"]
Packing = Literal["pairs", "tuple", "table", "label-first", "record"]

LAYOUTS: dict[Layout, str] = {
    "rows": "examples in rows",
    "columns": "examples in columns",
    "single": "one example at a time",
    "stack": "examples as a list of columns",
    "row-stack": "examples as a list of rows",
    "images": "examples as square images",
}


@dataclass(frozen=True)
class Form:
    """How X (n_x, m) and Y (n_y, m) are handed over.

    A "matrix" of labels is laid out like X, and "rows", "columns" or "single" otherwise.
    The other codings give a class number for each example, from 0 or from 1, in a "flat" vector
    or an "upright" two-dimensional array. `packing` says how one variable holds both X and Y.
    `hidden` gives the widths to use where the program leaves them to its caller.
    `lists` gives plain lists for arrays, and `ones` a leading feature that is always 1.
    `scale` multiplies the inputs, for a program that divides its pixels by 255. `halved` sets a
    batch size to half of m, for a program that holds some examples out.
    """

    layout: Layout
    n_x: int
    n_y: int
    m: int
    coding: Coding = "matrix"
    packing: Packing = "pairs"
    hidden: tuple[int, ...] = (5, 4)
    lists: bool = False
    ones: bool = False
    scale: float = 1.0
    halved: bool = False

    @property
    def batch(self) -> int:
        """The batch size to set, where the program has one."""
        return max(self.m // 2, 1) if self.halved else self.m

    def inputs(self, X: Array) -> Any:
        """Return X as the program wants it."""
        X = np.vstack([np.ones_like(X[:1]), X]) if self.ones else X * self.scale
        if self.layout == "images":
            side = math.isqrt(self.n_x)
            return X.T.reshape(-1, side, side).copy()
        return _laid_out(X, self.layout).tolist() if self.lists else _laid_out(X, self.layout)

    def labels(self, Y: Array) -> Any:
        """Return Y as the program wants it."""
        coded = self._coded(Y)
        return np.asarray(coded).tolist() if self.lists else coded

    def _coded(self, Y: Array) -> Any:
        if self.coding == "matrix":
            return _laid_out(Y, self.layout)
        if self.coding in ("rows", "columns", "single"):
            return _laid_out(Y, self.coding)
        classes = Y.argmax(axis=0) if self.n_y > 1 else Y[0].astype(int)
        classes = classes + self.coding.endswith("-1")
        if self.coding.startswith("upright"):
            return _laid_out(classes[None], self.layout)
        return int(classes[0]) if self.layout == "single" else classes

    def together(self, X: Array, Y: Array) -> Any:
        """Return X and Y as one value."""
        if self.packing == "record":  # its fields are filled in as they are asked for
            return Absent("the data")
        x, y = self.inputs(X), self.labels(Y)
        if self.packing == "tuple" or self.layout == "single":
            return x, y
        if self.packing != "pairs":
            rows = zip(*((x, y) if self.packing == "table" else (y, x)), strict=False)
            table = [[*np.ravel(a).tolist(), *np.ravel(b).tolist()] for a, b in rows]
            return table if self.lists else np.array(table)
        return list(zip(x, y, strict=False))

    @lru_cache(maxsize=64)  # noqa: B019 - forms are small, and nobody changes a batch
    def draw(self, seed: int, *, shift: bool = False) -> tuple[Array, Array]:
        """Return a batch, and with `shift` the same one under other labels.

        The last class is always there, since code often counts the classes by it.
        """
        U = np.random.default_rng([seed, 1]).uniform(-1.2, 1.2, (self.m, self.n_x)).T
        count = max(self.n_y, 2)
        classes = -(np.arange(self.m) + 1) % count
        if shift:
            classes = np.roll(classes, 1) if 1 < self.m < count else (classes - 1) % count
        wanted = np.arange(self.n_y)[:, None] if self.n_y > 1 else 1
        return U + np.copysign(0.2, U), np.atleast_2d(classes == wanted).astype(float)


def _laid_out(M: Any, layout: Layout) -> Any:
    match layout:
        case "columns":
            return M.copy()
        case "single":
            return M[:, 0].copy()
        case "stack":
            return M.T[:, :, None].copy()
        case "row-stack":
            return M.T[:, None, :].copy()
        case _:
            return M.T.copy()
