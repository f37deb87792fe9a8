"""What the child tells the parent: numbers from which JAX can confirm each verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.result import Audit
from gradcheck.cases import Case, draw
from gradcheck.subject import Array, Sizes, Subject
from gradcheck.textbook import Model

Matrix = tuple[tuple[float, ...], ...]
_ENTRIES = 512


@dataclass(frozen=True)
class Claim:
    """The gradients of one network at `entries`, less its factor and decay, on a seeded case.

    `network` indexes the audit's networks. `shown` is False for an option that has no row there.
    """

    network: int
    shown: bool
    model: Model
    sizes: Sizes
    shapes: dict[str, tuple[int, ...]]
    seed: int
    Y: Matrix
    masks: tuple[Matrix | None, ...]
    gradients: dict[str, tuple[float, ...]]
    right: dict[str, bool]
    tolerance: float


@dataclass(frozen=True)
class Evidence:
    """The child's reply."""

    audit: Audit
    claims: tuple[Claim, ...] = ()


def case_of(shapes: Mapping[str, tuple[int, ...]], sizes: Sizes, Y: Array, seed: int) -> Case:
    """Return the case that a seed stands for. Child and parent each draw it for themselves."""
    outline = Subject(forward=lambda _, X: X, sizes=sizes, shapes=lambda _: shapes)
    return replace(draw(outline, sizes, Y.shape[1], seed), Y=Y)


def entries(array: Array) -> Array:
    """Return all entries of a small array, and an even spread of those of a large one."""
    flat = np.ravel(array)
    return (
        flat if flat.size <= _ENTRIES else flat[np.linspace(0, flat.size - 1, _ENTRIES, dtype=int)]
    )
