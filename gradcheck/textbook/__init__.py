"""The textbook family of networks, and which member a Subject behaves like. NumPy only."""

from gradcheck.textbook.activations import match_activations
from gradcheck.textbook.costs import fit_cost, identify
from gradcheck.textbook.model import Model, cost, forward, gradients, rounding

__all__ = [
    "Model",
    "cost",
    "fit_cost",
    "forward",
    "gradients",
    "identify",
    "match_activations",
    "rounding",
]
