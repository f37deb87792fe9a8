"""Time `check` beside torch's fast mode, and measure its memory. Writes reports/check_speed.md."""

import time
import tracemalloc

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.check_report import table, write
from benchmarks.pairs import random_net
from benchmarks.peers import torch_checker
from gradcheck import check

SMALL, MEDIUM = (4, 5, 3, 1), (64, 96, 28, 1)
MILLION, TEN_MILLION = (784, 700, 640, 1), (2500, 2200, 2040, 1)


def network(sizes, m, seed=0):
    """Return the cost, gradient and parameters of a ReLU network in float64."""
    net, p = random_net(np.random.default_rng(seed), sizes, "relu", m)
    net = type(net)(net.data.astype(float), net.labels.astype(float), net.act, net.slope)

    def f(p):  # without the zoo's penalty term, which would make `f` look slower
        z = net.forward(p)[0][-1]
        return np.mean(np.logaddexp(0, z) - net.labels * z)

    def grad(p):
        zs, activations = net.forward(p)
        dz, g = (0.5 + 0.5 * np.tanh(zs[-1] / 2) - net.labels) / m, {}
        for i in range(len(zs), 0, -1):
            g[f"W{i}"], g[f"b{i}"] = dz @ activations[i - 1].T, dz.sum(axis=1, keepdims=True)
            if i > 1:
                dz = (p[f"W{i}"].T @ dz) * (zs[i - 2] > 0)
        return g

    return f, grad, p


def planted(grad, p):
    """Return `grad` with its median entry of W1 made 1% too large, and the index of that entry."""
    sizes = np.abs(grad(p)["W1"])
    index = np.unravel_index(np.argsort(sizes, axis=None)[sizes.size // 2], sizes.shape)

    def bad(p):
        g = grad(p)
        g["W1"][index] *= 1.01
        return g

    return bad, index


def seconds(call, repeats):
    """Return the median time of `call(seed)`, and what the calls returned."""
    times, answers = [], []
    for seed in range(repeats):
        start = time.process_time()
        answers.append(call(seed))
        times.append(time.process_time() - start)
    return float(np.median(times)), answers


def count(p):
    return sum(v.size for v in p.values())


def right(sizes, m, repeats, *, peer=True):
    """Time a right network: `check`, torch, and one `grad` plus two `f`."""
    f, grad, p = network(sizes, m)
    ours, results = seconds(lambda seed: check(f, grad, p, seed=seed), repeats)
    bare, _ = seconds(lambda _: len(grad(p)) + f(p) + f(p), repeats)
    theirs = _torch_first_pass(f, grad, p, repeats) if peer else np.nan
    return {"n": count(p), "m": m, "ours": ours, "torch": theirs, "bare": bare, "ok": all(results)}


def _torch_first_pass(f, grad, p, repeats):
    """Time torch, stopping it if it rejects the network and starts on every entry."""
    calls = 0

    def limited(p):
        nonlocal calls
        calls += 1
        if calls > 50:
            raise TimeoutError
        return f(p)

    run = torch_checker(limited, grad, p, fast_mode=True)

    def once(_):
        nonlocal calls
        calls = 0
        try:
            return run()
        except TimeoutError:
            return False

    taken, accepted = seconds(once, repeats)
    return taken if all(accepted) else np.nan


def wrong(sizes, m, repeats):
    """Return the time and the most evaluations to name one wrong entry, and how often it was."""
    f, grad, p = network(sizes, m)
    bad, index = planted(grad, p)
    taken, results = seconds(lambda seed: check(f, bad, p, seed=seed), repeats)
    named = sum([(e.path, e.index) for e in r.mismatches] == [(("W1",), index)] for r in results)
    return taken, max(r.evaluations for r in results), named == repeats


def memory(sizes, m):
    """Return the peak extra memory of a passing and a failing check, over the parameters' size."""
    f, grad, p = network(sizes, m)
    peaks = []
    for claim in (grad, planted(grad, p)[0]):
        tracemalloc.start()
        verdict = check(f, claim, p).verdict
        peaks.append((tracemalloc.get_traced_memory()[1] / (8 * count(p)), verdict))
        tracemalloc.stop()
    return peaks


def main() -> None:
    """Write the report."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    rows = [right(SMALL, 8, 301), right(MEDIUM, 32, 101)]
    rows += [right(MILLION, m, 15) for m in (128, 32, 512)]
    rows += [right(TEN_MILLION, 128, 5, peer=False)]
    small, medium, million, *_, huge = rows
    targets = [
        (
            f"{row['n']:,} right parameters: at least 3 times faster than torch's fast mode",
            f"{row['torch'] / row['ours']:.1f} times",
            row["ok"] and row["torch"] >= 3 * row["ours"],
        )
        for row in (small, medium, million)
    ]
    overhead = million["ours"] / million["bare"]
    found, _, named = wrong(MEDIUM, 32, 11)
    f, grad, p = network(MEDIUM, 32)
    run = torch_checker(f, planted(grad, p)[0], p, fast_mode=True)
    theirs, (accepted,) = seconds(lambda _: run(), 1)
    slow, _ = seconds(lambda _: torch_checker(f, planted(grad, p)[0], p, fast_mode=False)(), 1)
    rival = slow if accepted else theirs
    _, evaluations, named_too = wrong(MILLION, 128, 5)
    growth = huge["ours"] / million["ours"] / (huge["n"] / million["n"])
    (passing, passed), (failing, failed) = memory(TEN_MILLION, 32)
    targets += [
        (
            "A million: at most twice one `grad` plus two `f`",
            f"{overhead:.2f} times",
            overhead <= 2,
        ),
        (
            "One entry 1% off among 9,000: named at least 100 times faster than torch",
            f"{rival / found:.0f} times ({found * 1e3:.1f} ms against {rival:.2f} s)",
            named and rival >= 100 * found,
        ),
        (
            "One entry 1% off among a million: named within 150 evaluations of `f`",
            f"{evaluations} at most, over 5 seeds",
            named_too and evaluations <= 150,
        ),
        (
            "Ten million: time grows linearly (within 1.5 times the time per parameter)",
            f"{growth:.2f} times that at a million",
            huge["ok"] and growth <= 1.5,
        ),
        (
            "Ten million: extra memory under 8 times the parameters'",
            f"{passing:.1f} times for a {passed}, {failing:.1f} for a {failed}",
            (passed, failed) == ("pass", "fail") and max(passing, failing) < 8,
        ),
    ]
    times = [
        [f"{row['n']:,}", row["m"]]
        + ["-" if np.isnan(row[k]) else f"{row[k] * 1e3:.2f}" for k in ("ours", "torch", "bare")]
        for row in rows
    ]
    write(
        "check_speed",
        "Speed and memory of `check`",
        targets,
        "Right ReLU networks with two hidden layers, on one thread; median CPU times in ms. Both"
        " checkers call the same NumPy functions. The targets at a million use 128 examples; the"
        " other batch sizes show how the share of `check`'s own work depends on the cost of `f`.",
        table(["Parameters", "Examples", "`check`", "torch, fast", "`grad` + 2 `f`"], times),
        "The wrong entry is the one of median size in `W1`. Torch's fast mode "
        + ("accepted it, so the time is its full mode's." if accepted else "rejected it.")
        + " Memory is the peak that `tracemalloc` sees, and includes what `grad` returns.",
    )


if __name__ == "__main__":
    main()
