"""Finite-difference checks of any function. Nothing here knows of networks."""

from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.rules import check_jvp, check_vjp
from gradcheck.numeric.scalar import assert_gradients, check, check_entries

__all__ = [
    "ArrayResult",
    "Mismatch",
    "Result",
    "assert_gradients",
    "check",
    "check_entries",
    "check_jvp",
    "check_vjp",
]
