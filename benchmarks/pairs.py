"""The form of a right/wrong pair, and the functions from which many are built.

Twins share the function and the point and differ only in `grad`. They share no
state, but some cases change their argument: draw fresh cases for each checker.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

Tree = Any  # an array, or a nested dict/list/tuple of arrays
Fn = Callable[[Tree], Any]
Rng = np.random.Generator


@dataclass(frozen=True)
class Case:
    """A claim that `grad(x)` is the gradient of `f` at `x`, and whether it holds.

    With `decidable=False`, real values of `f` cannot settle the claim, so
    "inconclusive" is as good as the true verdict.
    """

    name: str
    family: str
    f: Fn
    grad: Fn
    x: Tree
    right: bool
    decidable: bool = True


@dataclass(frozen=True)
class Pair:
    f: Fn
    good: Fn
    bad: Fn
    x: Tree
    decidable: tuple[bool, bool] = (True, True)  # right twin, wrong twin


class Collection:
    """Builders of pairs, by family and name. A builder takes a generator and returns a `Pair`.

    `key` spells the text from which each pair's generator is seeded.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._builders: dict[tuple[str, str], Callable[[Rng], Pair]] = {}

    def cases(self, seed: int = 0) -> Iterator[Case]:
        """Yield every right case, each followed by its wrong twin."""
        for (family, name), build in self._builders.items():
            key = zlib.crc32(self._key.format(family=family, name=name).encode())
            for right in (True, False):
                p = build(np.random.default_rng([seed, key]))
                label = f"{family}/{name}/{'right' if right else 'wrong'}"
                grad, decidable = (p.good, p.decidable[0]) if right else (p.bad, p.decidable[1])
                yield Case(label, family, p.f, grad, p.x, right, decidable)

    def variants(self, family: str, **variants: dict[str, Any]) -> Callable[[Any], None]:
        """Register a builder under its own name, or once for each named set of options."""

        def register(build: Any) -> None:
            for name, options in (variants or {build.__name__[1:]: {}}).items():
                self._builders[family, name] = partial(build, **options)

        return register

    def each(self, family: str, *values: Any) -> Callable[[Any], None]:
        """Register a builder once for each value of its second argument."""

        def register(build: Any) -> None:
            for value in values:
                name = f"{build.__name__[1:]}({value})"
                self._builders[family, name] = lambda rng, value=value: build(rng, value)

        return register


def times(grad: Fn, factor: float, key: str | None = None) -> Fn:
    """Scale a whole gradient, or one named array of it."""

    def scaled(x: Tree) -> Tree:
        g = grad(x)
        if not isinstance(g, dict):
            return g * factor
        return {k: v * factor if key in (None, k) else v for k, v in g.items()}

    return scaled


def cast(p: Tree, dtype: Any) -> Tree:
    return {k: v.astype(dtype) for k, v in p.items()}


def sigmoid(z: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * z)


_ACTIVATIONS: dict[str, tuple[Fn, Fn]] = {
    "tanh": (lambda z: np.tanh(z), lambda z: 1 - np.tanh(z) ** 2),
    "sigmoid": (sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
    "relu": (lambda z: np.where(z > 0, z, 0), lambda z: z > 0),
    "leaky": (lambda z: np.where(z > 0, z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
}


@dataclass(frozen=True)
class Net:
    """A binary classifier with mean cross-entropy; examples are columns."""

    data: np.ndarray
    labels: np.ndarray
    act: Fn
    slope: Fn
    l2: float = 0.0
    mask: Any = 1.0  # dropout factors for the hidden layers

    def forward(self, p: Tree) -> tuple[list[Any], list[Any]]:
        zs, activations = [], [self.data]
        for i in range(1, len(p) // 2 + 1):
            if zs:
                activations.append(self.act(zs[-1]) * self.mask)
            zs.append(p[f"W{i}"] @ activations[-1] + p[f"b{i}"])
        return zs, activations

    def loss(self, p: Tree) -> Any:
        z = self.forward(p)[0][-1]
        penalty = sum(np.sum(v**2) for k, v in p.items() if k[0] == "W")
        return np.mean(np.logaddexp(0, z) - self.labels * z) + self.l2 / 2 * penalty

    def grad(self, p: Tree) -> Tree:
        zs, activations = self.forward(p)
        dz, g = (sigmoid(zs[-1]) - self.labels) / self.labels.size, {}
        for i in range(len(zs), 0, -1):
            g[f"W{i}"] = dz @ activations[i - 1].T + self.l2 * p[f"W{i}"]
            g[f"b{i}"] = dz.sum(axis=1, keepdims=True)
            if i > 1:
                dz = (p[f"W{i}"].T @ dz) * self.mask * self.slope(zs[i - 2])
        return {k: g[k] for k in p}


def random_net(
    rng: Rng, sizes: tuple[int, ...] = (4, 5, 3, 1), act: str = "tanh", m: int = 7
) -> tuple[Net, Tree]:
    """A network and its parameters. The data is float32, so the parameters set the precision."""
    p = {}
    for i in range(1, len(sizes)):
        p[f"W{i}"] = rng.normal(size=(sizes[i], sizes[i - 1])) / sizes[i - 1] ** 0.5
        p[f"b{i}"] = 0.1 * rng.normal(size=(sizes[i], 1))
    data = rng.normal(size=(sizes[0], m)).astype(np.float32)
    labels = (np.arange(m) % 3 == 0).astype(np.float32)[None]
    return Net(data, labels, *_ACTIVATIONS[act]), p


def waves(rng: Rng, shape: Any = 8, rate: Any = 1.0) -> Pair:
    """A weighted sum of sin(rate * x) with no slope near zero; the bad gradient is 1% high."""
    w = rng.uniform(0.5, 2, shape)

    def grad(x: Tree) -> Tree:
        return w * rate * np.cos(rate * x)

    x = rng.uniform(0.2, 1.2, shape) / rate
    return Pair(lambda x: np.sum(w * np.sin(rate * x)), grad, times(grad, 1.01), x)
