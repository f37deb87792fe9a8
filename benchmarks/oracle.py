"""Time the JAX oracle, compilation included. Writes reports/oracle.md.

Each measurement runs in a fresh process, and starts once JAX is imported.
"""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import refnn
from gradcheck import compare, textbook
from gradcheck.autodiff import oracle
from gradcheck.cases import draw
from gradcheck.subject import reference

ROOT = Path(__file__).parents[1]
SMALL = refnn.Network(("relu", "tanh", "sigmoid"))
LARGE = [(784, 30, 10), (12288, 20, 7, 5, 1)]


def plain() -> float:
    """Return the seconds to jit and run the gradient of one small network, written directly."""
    arguments = draw(reference(SMALL), (4, 3, 5, 1), 7).arguments()

    def cost(p, X, Y):
        A2 = jax.numpy.tanh(p["W2"] @ jax.nn.relu(p["W1"] @ X + p["b1"]) + p["b2"])
        A3 = jax.nn.sigmoid(p["W3"] @ A2 + p["b3"])
        return -(Y * jax.numpy.log(A3) + (1 - Y) * jax.numpy.log(1 - A3)).mean()

    start = time.perf_counter()
    with jax.enable_x64(True):
        jax.block_until_ready(jax.jit(jax.grad(cost))(*arguments))
    return time.perf_counter() - start


def call(sizes: tuple[int, ...] = (4, 3, 5, 1), m: int = 7) -> float:
    """Return the seconds for one call of the oracle."""
    activations = ("relu",) * (len(sizes) - 2) + ("sigmoid",)
    arguments = draw(reference(refnn.Network(activations)), sizes, m).arguments()
    start = time.perf_counter()
    oracle.gradients(textbook.Model(activations), *arguments)
    return time.perf_counter() - start


def thousand() -> float:
    """Return the mean seconds to run a random small network and score it against JAX."""
    rng, seconds = np.random.default_rng(0), 0.0
    for seed in range(1000):
        L, loss = rng.integers(1, 7), str(rng.choice(refnn.LOSSES))
        outputs = [*refnn.ACTIVATIONS] if loss == "squared_error" else ["sigmoid"]
        names = [*rng.choice([*refnn.ACTIVATIONS], L - 1), rng.choice([*outputs, "softmax"])]
        model = textbook.Model(tuple(map(str, names)), loss)
        subject = reference(model.network)
        case = draw(subject, tuple(rng.integers(1, 13, L + 1).tolist()), rng.integers(1, 13), seed)
        start = time.perf_counter()
        _, scores = compare.against_jax(compare.claimed_gradients(subject, case), model, case)
        seconds += time.perf_counter() - start
        assert all(score.verdict != "fail" for score in scores.values()), (model, seed)
    return seconds / 1000


def _fresh(expression: str):
    code = f"from benchmarks.oracle import *; print(*[{expression}])"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def main() -> None:
    """Write the report."""
    runs = [(*_fresh("plain()"), *_fresh("call()")) for _ in range(7)]
    direct, first = np.median(runs, axis=0)
    (mean,) = _fresh("thousand()")
    targets = [
        (
            "The first call costs no more than jitting one plain gradient (median of 7)",
            f"{first:.2f} s against {direct:.2f} s",
            first <= direct,
        ),
        (
            "1,000 random networks are run and scored in under 5 ms each, compilation included",
            f"{mean * 1e3:.1f} ms",
            mean < 5e-3,
        ),
    ]
    lines = [
        "# Cost of the JAX oracle",
        "",
        f"Written by `python -m benchmarks.oracle`, with JAX {jax.__version__} on {os.cpu_count()}",
        f"{platform.machine()} cores. Each figure comes from a fresh process, after importing JAX.",
        "",
        "| Target | Measured | |",
        "|---|---|---|",
        *(f"| {what} | {got} | {'met' if met else '**missed**'} |" for what, got, met in targets),
        "",
        "The random networks have 1 to 6 layers of 1 to 12 units, 1 to 12 examples, and any",
        "activations and loss.",
        "",
        "| Large network | First call, m = 7 | Next call, m = 12 |",
        "|---|---|---|",
    ]
    for sizes in LARGE:
        cold, warm = _fresh(f"call({sizes}), call({sizes}, 12)")
        lines.append(f"| {'-'.join(map(str, sizes))} | {cold:.2f} s | {warm * 1e3:.1f} ms |")
    (ROOT / "reports" / "oracle.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
