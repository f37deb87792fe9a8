"""A reference multilayer perceptron in NumPy, in the notation of deeplearning.ai's first course.

Examples are columns: X is (n_x, m) and Y is (n_y, m). W{l} is (n_l, n_{l-1}), b{l} is (n_l, 1),
and Z{l} and A{l} are (n_l, m). dW and db are derivatives of the cost J, the mean loss. dZ and dA
are per example: m times the derivative of J.
"""

from refnn.activations import ACTIVATIONS, Activation, leaky_relu, softmax
from refnn.initialisers import INITIALISERS, initialise
from refnn.losses import LOSSES
from refnn.network import Network, backward, cost, forward
from refnn.training import descend, predict, unroll, update

__all__ = [
    "ACTIVATIONS",
    "INITIALISERS",
    "LOSSES",
    "Activation",
    "Network",
    "backward",
    "cost",
    "descend",
    "forward",
    "initialise",
    "leaky_relu",
    "predict",
    "softmax",
    "unroll",
    "update",
]
