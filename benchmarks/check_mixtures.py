"""Right/wrong pairs that mix difficulties at random: kinks, edges, scales, offsets, rounding."""

from zlib import crc32

import numpy as np


def _near(rng, n):
    """Draw ordinary numbers, the first of which may be at or very near zero."""
    u = rng.uniform(0.2, 1.5, n) * rng.choice([-1, 1], n)
    u[0] *= rng.choice([1, 0, 10 ** rng.uniform(-13, -2)])
    return u


def _positive(rng, n):
    return np.abs(rng.normal(size=n)) * np.append(10 ** rng.uniform(-9, 0), np.ones(n - 1))


TERMS = {  # name: the function, its slope, and where to take it
    "sin": (np.sin, np.cos, _near),
    "exp": (np.exp, np.exp, _near),
    "square": (np.square, lambda u: 2 * u, _near),
    "abs": (lambda u: np.abs(u) + u * u, lambda u: np.sign(u) + 2 * u, _near),
    "relu": (lambda u: np.maximum(u, 0) + u / 4, lambda u: (u > 0) + 0.25, _near),
    "log": (np.log, np.reciprocal, _positive),
    "sqrt": (np.sqrt, lambda u: 0.5 / np.sqrt(u), _positive),
    "ripple": (lambda u: np.sin(300 * u) / 300, lambda u: np.cos(300 * u), _near),
}


def mixture(rng):
    """Return a name, `f`, its gradient, a wrong gradient, the point, and the wrong entries.

    Each array has its own term, unit, origin and weights. The cost has one kind of rounding.
    """
    arrays, x = {}, {}
    for key in "abc"[: rng.integers(1, 4)]:
        n, name = int(rng.choice([1, 3, 8, 40])), str(rng.choice([*TERMS]))
        unit = rng.choice([1, 1, 10 ** rng.uniform(-8, 8)]) * 10 ** (
            rng.choice([0, 0, 0, 5]) * rng.uniform(-1, 1, n)
        )
        origin = unit * rng.choice([0, 0, 1, 30])
        weight = rng.choice([1, 1, 1, 10 ** rng.uniform(-8, 2)]) * rng.uniform(0.5, 2, n)
        arrays[key] = name, unit, origin, weight
        x[key] = origin + unit * TERMS[name][2](rng, n)
    scale = rng.choice([1, 10 ** rng.uniform(-12, 12)])
    offset = rng.choice([0, 0, 10 ** rng.uniform(0, 9)])
    blur, level = (
        rng.choice(["none", "none", "none", "single", "round", "noise"]),
        rng.integers(6, 13),
    )

    def inner(p, key):
        _, unit, origin, _ = arrays[key]
        return ((p[key] - origin) / unit).astype(np.float32 if blur == "single" else float)

    def f(p):
        total = sum(w @ TERMS[name][0](inner(p, k)) for k, (name, _, _, w) in arrays.items())
        if blur == "noise":
            total += 0.1**level * (crc32(b"".join(p[k].tobytes() for k in p)) / 2**31 - 1)
        return scale * (offset + (round(total, level) if blur == "round" else total))

    def good(p):
        return {
            k: scale * w / unit * TERMS[name][1](inner(p, k))
            for k, (name, unit, _, w) in arrays.items()
        }

    key = str(rng.choice([*x]))
    wrong = (
        np.arange(x[key].size) == rng.integers(x[key].size)
        if rng.random() < 0.5
        else x[key] * 0 == 0
    )
    factor = rng.choice([0, -1, 2, 1.01, 1.0005])

    def bad(p):
        g = good(p)
        return g | {key: g[key] * np.where(wrong, factor, 1)}

    name = "+".join(array[0] for array in arrays.values())
    return f"{name},{blur}", f, good, bad, x, {key: wrong}
