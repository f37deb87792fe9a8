"""Finite-difference checks of any function. Nothing here knows of networks."""

from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.scalar import assert_gradients, check

__all__ = ["ArrayResult", "Mismatch", "Result", "assert_gradients", "check"]
