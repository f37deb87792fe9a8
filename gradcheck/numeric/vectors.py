"""Norms that survive any scale, and random directions."""

import math

import numpy as np

from gradcheck.numeric.tree import Array

EPS = 2.0**-52
SPREAD = 0.76  # root mean square of an entry of `direction`


def norm(a: Array) -> float:
    """Return the 2-norm of a vector, also where its square would overflow or underflow."""
    square = float(a.dot(a))
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    peak = float(np.abs(a).max(initial=0))
    if not 0 < peak < math.inf:
        return peak
    scaled = a / peak
    return peak * math.sqrt(scaled.dot(scaled))


def rms(a: Array) -> float:
    """Return the root mean square of a vector, with infinite entries counted as zero."""
    size = norm(a)
    if not math.isfinite(size):
        size = norm(a[np.isfinite(a)])
    return size / math.sqrt(a.size or 1)


def direction(rng: np.random.Generator, n: int) -> Array:
    """Draw `n` numbers of random sign and of size 0.5 to 1, so that no entry is left out.

    Random bits under a fixed exponent cost a third of what `rng.uniform` does.
    """
    bits = rng.bit_generator.random_raw((n + 1) // 2)
    bits &= np.uint64(0x807FFFFF_807FFFFF)
    bits |= np.uint64(0x3F000000_3F000000)
    return bits.view(np.float32)[:n]


def dot(a: Array, b: Array) -> float:
    """Return a . b in float64, without a float64 copy of either."""
    return float(a.dot(b) if a.size < 4096 else np.einsum("i,i", a, b))


def allowance(probes: int) -> float:
    """Return how far an error must exceed a bound to show in one of several random probes.

    A probe sees less than 1 / k of an error with chance 0.8 / k. All do so once in 10,000 checks.
    """
    return float(0.8 * 1e4 ** (1 / probes))
