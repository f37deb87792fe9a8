"""Train refnn on scikit-learn's 8 x 8 digits, and score it on a quarter that it never saw."""

import numpy as np
from sklearn.datasets import load_digits

import refnn


def main() -> float:
    """Print and return the held-out accuracy."""
    digits = load_digits()
    X, Y = refnn.unroll(digits.images) / 16, np.eye(10)[:, digits.target]
    order = np.random.default_rng(0).permutation(X.shape[1])
    test, train = np.split(order, [len(order) // 4])

    network = refnn.Network(("tanh", "softmax"), "categorical_cross_entropy", lambd=0.1)
    start = refnn.initialise((64, 32, 10), "xavier")
    params, costs = refnn.descend(network, start, X[:, train], Y[:, train], alpha=0.4, steps=500)

    accuracy = np.all(refnn.predict(network, params, X[:, test]) == Y[:, test], axis=0).mean()
    print(f"cost {costs[0]:.3f} -> {costs[-1]:.3f} in {len(costs) - 1} steps")
    print(f"held-out accuracy {accuracy:.1%} on {len(test)} images")
    return float(accuracy)


if __name__ == "__main__":
    main()
