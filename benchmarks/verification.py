"""Verify refnn against JAX, finite differences and scikit-learn. Writes reports/verification.md."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

import refnn
from examples import digits
from gradcheck import textbook
from gradcheck.autodiff import oracle
from gradcheck.cases import Case, draw
from gradcheck.compare import differences
from gradcheck.subject import reference

REPORT = Path(__file__).parents[1] / "reports" / "verification.md"
WIDTHS = (5, 6, 4, 7, 5, 6)
HEADS = [
    *product(("sigmoid", "softmax"), refnn.LOSSES),
    *((g, "squared_error") for g in refnn.ACTIVATIONS if g != "sigmoid"),
]


@dataclass(frozen=True)
class Trial:
    """`error` is the worst array's gap to JAX beyond its rounding floor, relative to its size."""

    network: refnn.Network
    initialiser: str
    seed: int
    error: float
    raw_error: float
    verdict: str


def networks() -> Iterator[refnn.Network]:
    """Every hidden activation under every output and loss, at depths 1 to 6. Half have L2."""
    for number, (output, loss) in enumerate(HEADS):
        yield refnn.Network((output,), loss, lambd=0.7 * (number % 2))
        for (i, hidden), L in product(enumerate(refnn.ACTIVATIONS), range(2, 7)):
            lambd = 0.7 * ((number + i + L) % 2)
            yield refnn.Network((hidden,) * (L - 1) + (output,), loss, lambd=lambd)


def verify(network: refnn.Network, initialiser: str, seed: int) -> Trial:
    """Compare refnn's gradients, at its own starting parameters, with both oracles."""
    subject, sizes = reference(network), (*WIDTHS[: len(network.activations)], 3)
    case = draw(subject, sizes, 7, seed)
    case = replace(case, params=refnn.initialise(sizes, initialiser, seed=seed))
    model = textbook.Model(network.activations, network.loss, network.leak, lambd=network.lambd)
    ours, exact = subject.gradients(*case.arguments()), oracle.gradients(model, *case.arguments())
    floors = textbook.rounding(model, *case.arguments())
    errors, raw_errors = [0.0], [0.0]
    for key, true in exact.items():
        gap, size = np.abs(ours[key] - true).max(), np.abs(true).max()
        errors.append(0.0 if gap <= floors[key] else (gap - floors[key]) / size)
        raw_errors.append(gap / size if size > 100 * floors[key] else 0.0)
    verdict = str(differences(subject, case).verdict)
    return Trial(
        network, initialiser, seed, float(np.max(errors)), float(np.max(raw_errors)), verdict
    )


def gap_to_scikit_mlp(hidden: str, output: str) -> float:
    """Return the largest relative gap to the gradients of scikit-learn's MLP, on our weights."""
    losses = {"sigmoid": "binary_cross_entropy", "softmax": "categorical_cross_entropy"}
    network = refnn.Network(
        (hidden, hidden, output), losses.get(output, "squared_error"), lambd=0.7
    )
    n_y = 3 if output == "softmax" else 1
    case = draw(reference(network), (5, 4, 6, n_y), 9)
    options = {"activation": hidden.replace("sigmoid", "logistic"), "alpha": network.lambd}
    # One step of plain descent at rate 1 changes each parameter by exactly its gradient.
    options |= {"solver": "sgd", "momentum": 0, "learning_rate_init": 1.0, "random_state": 0}
    labels = case.Y.argmax(axis=0) if output == "softmax" else case.Y[0]
    if output == "identity":
        mlp = MLPRegressor(hidden_layer_sizes=(4, 6), **options).partial_fit(case.X.T, labels)
    else:
        mlp = MLPClassifier(hidden_layer_sizes=(4, 6), **options)
        mlp.partial_fit(case.X.T, labels, classes=np.unique(labels))
    theirs = {f"W{l}": W.T for l, W in enumerate(mlp.coefs_, start=1)}
    theirs |= {f"b{l}": b[:, None] for l, b in enumerate(mlp.intercepts_, start=1)}
    for name, view in theirs.items():
        view[...] = case.params[name]
    mlp.partial_fit(case.X.T, labels)
    ours = reference(network).gradients(*case.arguments())
    return max(
        np.abs(case.params[k] - view - ours[f"d{k}"]).max() / np.abs(ours[f"d{k}"]).max()
        for k, view in theirs.items()
    )


def gap_to_scikit_logistic() -> float:
    """Return the largest gap between our coefficients and LogisticRegression's."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 200))
    Y = (rng.logistic(size=(1, 200)) < np.array([[1, -2, 0.5, 0]]) @ X + 0.3).astype(float)
    case = Case(refnn.initialise((4, 1), "zeros"), X, Y)
    ours, _ = refnn.descend(refnn.Network(("sigmoid",), lambd=1.0), *case.arguments(), alpha=2.0)
    theirs = LogisticRegression(tol=1e-12, solver="newton-cg").fit(X.T, Y[0])  # lambd is 1 here
    gaps = np.append(ours["W1"] - theirs.coef_, ours["b1"] - theirs.intercept_)
    return float(np.abs(gaps).max())


def _table(title: str, trials: list[Trial], key) -> list[str]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    header = "Networks | Gap to JAX above the floor | Whole gap | pass | inconclusive | fail"
    lines = ["", f"| {title} | {header} |", "|---" * 7 + "|"]
    for name, group in groups.items():
        counts = (sum(t.verdict == v for t in group) for v in ("pass", "inconclusive", "fail"))
        gaps = f"{max(t.error for t in group):.0e} | {max(t.raw_error for t in group):.0e}"
        lines.append(f"| {name} | {len(group)} | {gaps} | {' | '.join(map(str, counts))} |")
    return lines


def main() -> None:
    """Write the report."""
    grid = networks(), refnn.INITIALISERS
    trials = [
        verify(network, initialiser, seed)
        for (seed, network), (i, initialiser) in product(*map(enumerate, grid))
        if not initialiser.startswith("small") or (seed + i) % 2
    ]
    error, failed = np.max([t.error for t in trials]), sum(t.verdict == "fail" for t in trials)
    scaled = [t for t in trials if t.initialiser in ("xavier", "he")]
    unpassed = [t for t in scaled if t.verdict != "pass"]
    pairs = product(("sigmoid", "tanh", "relu", "identity"), ("sigmoid", "softmax", "identity"))
    mlp, logistic = max(gap_to_scikit_mlp(*pair) for pair in pairs), gap_to_scikit_logistic()
    accuracy = digits.main()
    targets = [
        ("Agrees with JAX to 1e-12 above the rounding floor", f"{error:.0e}", error <= 1e-12),
        ("Never fails `check`", f"{failed} of {len(trials)} fail", not failed),
        (
            "Passes `check` with Xavier and He",
            f"{len(unpassed)} of {len(scaled)} do not",
            not unpassed,
        ),
        ("Gradients equal those of scikit-learn's MLP, to 1e-12", f"{mlp:.0e}", mlp <= 1e-12),
        (
            "Reaches `LogisticRegression`'s coefficients, to 1e-6",
            f"{logistic:.0e}",
            logistic <= 1e-6,
        ),
        ("95% held-out accuracy on the digits", f"{accuracy:.1%}", accuracy >= 0.95),
    ]
    lines = [
        "# Verification of refnn",
        "",
        "Written by `python -m benchmarks.verification`.",
        "",
        "| Target | Measured | |",
        "|---|---|---|",
        *(
            f"| {what} | {found} | {'met' if met else '**missed**'} |"
            for what, found, met in targets
        ),
        "",
        "Every hidden activation is tried under every output and loss that is defined on it, at",
        "depths 1 to 6, from every initialiser, on 7 examples. Half the networks have L2.",
        "The two small initialisers, which are slow to difference, take turns.",
        "A gap is an array's largest error over its largest entry. The floor is the bound on",
        "rounding from `textbook.rounding`; the whole gap covers arrays over 100 times their",
        "floor. At a kink both sides take the slope below zero. The last three columns count",
        "the verdicts of `check`.",
        *_table("Initialiser", trials, lambda t: t.initialiser),
        *_table("Hidden activation", trials, lambda t: (*t.network.activations[:-1], "none")[0]),
        *_table(
            "Output and loss", trials, lambda t: f"{t.network.activations[-1]}, {t.network.loss}"
        ),
        *_table("Depth", trials, lambda t: len(t.network.activations)),
    ]
    if misses := [t for t in trials if t.verdict == "fail" or t in unpassed]:
        lines += ["", "## Misses", ""]
        lines += [f"- {t.verdict}: `{t.network}`, {t.initialiser}, seed {t.seed}" for t in misses]
    REPORT.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
