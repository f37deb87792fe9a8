"""Starting values for the parameters."""

from collections.abc import Callable, Sequence

import numpy as np

from refnn.arrays import Array, Named

# Each draws one W of shape (n, n_prev).
INITIALISERS: dict[str, Callable[[np.random.Generator, int, int], Array]] = {
    "zeros": lambda rng, n, n_prev: np.zeros((n, n_prev)),
    "constant": lambda rng, n, n_prev: np.full((n, n_prev), 0.1),
    "small_normal": lambda rng, n, n_prev: rng.normal(0, 0.01, (n, n_prev)),
    "small_uniform": lambda rng, n, n_prev: rng.uniform(-0.01, 0.01, (n, n_prev)),
    "xavier": lambda rng, n, n_prev: rng.normal(0, np.sqrt(1 / n_prev), (n, n_prev)),
    "he": lambda rng, n, n_prev: rng.normal(0, np.sqrt(2 / n_prev), (n, n_prev)),
}


def initialise(sizes: Sequence[int], initialiser: str = "he", *, seed: int = 0) -> Named:
    """Return W1, b1, ... for layer sizes (n_x, ..., n_y). Biases start at zero.

    >>> {name: value.shape for name, value in initialise((4, 3)).items()}
    {'W1': (3, 4), 'b1': (3, 1)}
    """
    if initialiser not in INITIALISERS:
        msg = f"unknown initialiser {initialiser!r}; choose from {', '.join(INITIALISERS)}"
        raise ValueError(msg)
    if len(sizes) < 2 or min(sizes) < 1:
        msg = f"sizes must hold at least n_x and n_y, all positive, not {tuple(sizes)}"
        raise ValueError(msg)
    rng = np.random.default_rng(seed)
    params = {}
    for l in range(1, len(sizes)):
        params[f"W{l}"] = INITIALISERS[initialiser](rng, sizes[l], sizes[l - 1])
        params[f"b{l}"] = np.zeros((sizes[l], 1))
    return params
