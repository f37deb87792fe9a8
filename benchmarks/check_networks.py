"""Check random networks, right and with a planted fault. Writes reports/check_networks.md."""

import sys
from collections import Counter, defaultdict

import numpy as np

import refnn
from benchmarks.check_report import table, write
from benchmarks.pairs import Net, cast
from gradcheck import check
from gradcheck.autodiff import oracle
from gradcheck.textbook import Model

NETWORKS = 10_000
FORCED_EVERY = 100  # float32 arithmetic needs a hundred times the evaluations


def draw(rng, precision):
    """Return the cost, gradient and parameters of a random network, and JAX's gradient."""
    depth, m, loss = int(rng.integers(1, 5)), int(rng.integers(1, 9)), str(rng.choice(refnn.LOSSES))
    hidden = [str(name) for name in rng.choice([*refnn.ACTIVATIONS], depth - 1)]
    outputs = {"squared_error": [*refnn.ACTIVATIONS], "binary_cross_entropy": ["sigmoid"]}
    output = str(rng.choice(outputs.get(loss, ["softmax"])))
    sizes = rng.integers(1, 7, depth + 1)
    sizes[-1] += output == "softmax"
    if precision == "float32 inside":
        hidden, output, loss, sizes[-1] = hidden[:1] * (depth - 1), "sigmoid", refnn.LOSSES[0], 1
    model = Model((*hidden, output), loss)
    p = refnn.initialise(
        sizes.tolist(), str(rng.choice(["he", "xavier"])), seed=rng.integers(2**31)
    )
    spread = rng.choice([0, 0.1, 0.5])
    p = {k: v + spread * rng.normal(size=v.shape) * (k[0] == "b") for k, v in p.items()}
    X = rng.normal(size=(sizes[0], m)).astype(np.float32)
    Y = rng.integers(0, 2, (sizes[-1], m)).astype(np.float32)
    if output == "softmax":
        Y = np.eye(sizes[-1])[:, rng.integers(0, sizes[-1], m)]
    p = p if precision == "float64" else cast(p, np.float32)
    exact = oracle.gradients(model, cast(p, float), X.astype(float), Y.astype(float))
    network = model.network
    if precision == "float32 inside":
        activation = network.activation([*hidden, "tanh"][0])
        net = Net(X, Y, *(lambda z, g=g: g(z).astype(np.float32) for g in activation))
        f, grad = (lambda p, g=g: g(cast(p, np.float32)) for g in (net.loss, net.grad))
        return f, grad, p, exact

    def cost(p):
        return refnn.cost(network, p, refnn.forward(network, p, X)[1], Y)

    def gradient(p):
        found = refnn.backward(network, p, refnn.forward(network, p, X)[1], Y)
        return {k: found[f"d{k}"] for k in p}

    return cost, gradient, p, exact


def plant(rng, grad, p, exact):
    """Return `grad` with a fault in one array, of a relative size from 1e-9 to 1, and its key."""
    key = str(rng.choice([k for k in p if exact[f"d{k}"].any()] or [*p]))
    size, shape = 10 ** rng.uniform(-9, 0), p[key].shape
    kind, error = rng.choice(["factor", "entry", "row", "scatter", "penalty"]), np.zeros(shape)
    if kind == "entry":
        error.flat[rng.integers(error.size)] = 1
    elif kind == "row":
        error[rng.integers(shape[0])] = rng.normal(size=shape[1])
    elif kind != "factor":
        error = (
            p[key].astype(float) if kind == "penalty" and p[key].any() else rng.normal(size=shape)
        )
    error *= size * (np.linalg.norm(exact[f"d{key}"]) or 1) / (np.linalg.norm(error) or 1)

    def bad(p):
        g = grad(p)
        return g | {key: (g[key] * (1 + size * (kind == "factor")) + error).astype(g[key].dtype)}

    return bad, key


def main(networks: int = NETWORKS) -> None:
    """Write the report."""
    counts, sharpness = Counter(), defaultdict(list)
    kinds = ("float64", "float32", "float32 inside")
    for seed in range(networks):
        rng = np.random.default_rng(seed)
        precision = kinds[2 if seed % FORCED_EVERY == 0 else seed % 2]
        f, grad, p, exact = draw(rng, precision)
        result = check(f, grad, p, seed=seed)
        counts[precision, "right", result.verdict] += 1
        if result:
            sharpness[precision].append(max(array.sharpness for array in result.arrays))
        bad, key = plant(rng, grad, p, exact)
        wrong = check(f, bad, p, seed=seed)
        counts[precision, "wrong", wrong.verdict] += 1
        array = wrong.arrays[[*p].index(key)]
        error = np.linalg.norm(bad(cast(p, float))[key] - exact[f"d{key}"])
        size = 1 if "absolute" in array.note else np.linalg.norm(exact[f"d{key}"])
        missed = bool(array.verdict) and error > array.sharpness * size
        blamed = any(mismatch.path != (key,) for mismatch in wrong.mismatches)
        counts["missed"] += missed
        counts["blamed"] += blamed
        if missed or blamed or result.verdict == "fail":
            print(f"seed {seed}, fault in {key}", result, wrong, sep="\n", file=sys.stderr)
    failed = sum(counts[kind, "right", "fail"] for kind in kinds)
    median = np.median(sharpness["float64"])
    targets = [
        (f"{networks:,} right networks: no fail", f"{failed} failed", not failed),
        (
            "One fault each: no pass where JAX shows it to exceed the stated sharpness",
            f"{counts['missed']} passed",
            not counts["missed"],
        ),
        ("No right array is blamed for it", f"{counts['blamed']} blamed", not counts["blamed"]),
        ("Median sharpness in float64: 1e-6 or better", f"{median:.1e}", median <= 1e-6),
    ]
    verdicts = ("pass", "inconclusive", "fail")
    rows = [
        [kind]
        + [" / ".join(str(counts[kind, twin, v]) for v in verdicts) for twin in ("right", "wrong")]
        + [f"{q:.0e}" for q in np.quantile(sharpness[kind], [0.5, 0.9, 0.99])]
        for kind in kinds
    ]
    write(
        "check_networks",
        "Verdicts on random networks",
        targets,
        "Networks have 1 to 4 layers of 1 to 7 units, 1 to 8 examples, any activations and loss,"
        " and zero biases a third of the time. `float32` declares the parameters so; `float32"
        " inside` also forces the arithmetic. A fault is a factor, one entry, one row, scatter or a"
        " penalty term in one array. Its relative size is log-uniform from 1e-9 to 1, so many are"
        " below the sharpness and rightly pass. Counts are pass / inconclusive / fail. A network's"
        " sharpness is that of its bluntest array.",
        table(["Precision", "Right", "With a fault", "Sharpness: median", "90%", "99%"], rows),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
