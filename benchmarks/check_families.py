"""More right/wrong pairs in the zoo's form, written to break `check` where the zoo does not."""
# ruff: noqa: E731

from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np

from benchmarks.pairs import Collection, Fn, Pair, Rng, cast, random_net, sigmoid, times, waves

FAMILIES = Collection("{family}/{name}")


def _entry(grad: Fn, index: int, factor: float) -> Fn:
    def bad(x: Any) -> Any:
        g = np.array(grad(x), dtype=float)
        g.flat[index] *= factor
        return g

    return bad


def _summed(term: Fn, slope: Fn, x: Any, index: int = 0, factor: float = 1.01) -> Pair:
    return Pair(lambda x: np.sum(term(x)), slope, _entry(slope, index, factor), x)


def _single(net: Any, p: Any, factor: float) -> Pair:
    """A network in float32 behind a float64 front."""

    def grad(p: Any) -> Any:
        return cast(net.grad(cast(p, np.float32)), float)

    f = lambda p: float(net.loss(cast(p, np.float32)))
    return Pair(f, grad, times(grad, factor, "W1"), p)


@FAMILIES.each("kinks", 1e-4, 1e-6, 1e-10, -1e-11, 1e-12)
def _abs_wrong_side(rng: Rng, gap: float) -> Pair:
    c = rng.normal(size=6)
    x = c + np.append(gap, rng.normal(size=5))
    return _summed(lambda x: np.abs(x - c) + x**2, lambda x: np.sign(x - c) + 2 * x, x, 0, 0)


@FAMILIES.each("kinks", 0, 1e-15, 1e-13, 1e-11, 1e-8)
def _subtle_error_beside_a_kink(rng: Rng, gap: float) -> Pair:
    x = np.append(1 + gap, rng.uniform(1.2, 2, 9))
    return _summed(lambda x: abs(x - 1) + x**2, lambda x: np.sign(x - 1) + 2 * x, x, 4, 1.0005)


@FAMILIES.each("kinks", 0.0, 0.5, 1.0)
def _zero_biases_with_slope(rng: Rng, at_zero: float) -> Pair:
    net, p = random_net(rng, (4, 3, 3, 3, 1), "relu", m=9)
    net.data[:, :2] = 0
    net = replace(net, slope=lambda z: (z > 0) + at_zero * (z == 0))
    p = {k: v * (k[0] == "W") for k, v in p.items()}
    return Pair(net.loss, net.grad, times(net.grad, 1.001, "b4"), p)


@FAMILIES.each("kinks", 2, 3, 40)
def _tied_maxima_all_get_the_slope(rng: Rng, rows: int) -> Pair:
    x, w = rng.normal(size=(rows, 4)), rng.uniform(0.5, 2, (rows, 1))
    x[:, 1] = x[:, 3] = x.max(axis=1) + 1
    first = lambda x: w * (np.arange(4) == x.argmax(axis=1)[:, None])
    every = lambda x: w * (x == x.max(axis=1, keepdims=True))
    return Pair(lambda x: w[:, 0] @ x.max(axis=1), first, every, x, (True, False))


@FAMILIES.variants("kinks")
def _l1_forgotten_at_zero(rng: Rng) -> Pair:
    c = rng.normal(size=7)
    f = lambda x: np.sum((x - c) ** 2 / 2 + 0.3 * np.abs(x))
    return Pair(f, lambda x: x - c + 0.3 * np.sign(x), lambda x: x - c, np.zeros(7))


@FAMILIES.variants("kinks")
def _norm_at_zero(rng: Rng) -> Pair:
    good = lambda x: x / (np.linalg.norm(x) or 1)
    return Pair(np.linalg.norm, good, times(good, 2), np.zeros(4))


@FAMILIES.variants("kinks")
def _huber_and_hinge_at_their_joints(rng: Rng) -> Pair:
    term = lambda x: np.where(np.abs(x) < 1, x**2 / 2, np.abs(x) - 0.5) + np.maximum(x, 0) ** 2
    slope = lambda x: np.clip(x, -1, 1) + 2 * np.maximum(x, 0)
    return _summed(term, slope, np.append([1, -1, 0], rng.normal(size=4)))


@FAMILIES.variants("kinks")
def _dead_units_claimed_alive(rng: Rng) -> Pair:
    x = -rng.uniform(0.1, 2, 5)
    return Pair(lambda x: np.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), np.ones_like, x)


@FAMILIES.each("kinks", 1e-9, 1e-4)
def _near_a_step(rng: Rng, gap: float) -> Pair:
    x = np.append(1 + gap, rng.uniform(1.2, 1.8, 4))
    return _summed(lambda x: x**2 + np.floor(x), lambda x: 2 * x, x, 2)


@FAMILIES.each("precision", "tanh", "sigmoid", "relu")
def _single_subtle(rng: Rng, act: str) -> Pair:
    return _single(*random_net(rng, (4, 6, 1), act), 1.0005 if act == "tanh" else 1.01)


@FAMILIES.each("precision", "tanh", "relu")
def _single_large(rng: Rng, act: str) -> Pair:
    return _single(*random_net(rng, (30, 40, 20, 1), act, m=32), 1.01)


@FAMILIES.variants("precision")
def _single_on_a_kink(rng: Rng) -> Pair:
    net, p = random_net(rng, (3, 5, 1), "relu")
    net.data[:, 0], p["b1"][:] = 0, 0
    return _single(net, p, 1.02)


@FAMILIES.variants("precision")
def _single_ties(rng: Rng) -> Pair:
    good = lambda x: 1.0 * (x.astype("f4") > 1) + np.cos(x.astype("f4"))
    term = lambda x: np.maximum(x.astype("f4"), 1) + np.sin(x.astype("f4"))
    return _summed(term, good, np.append(rng.uniform(0, 0.8, 3), np.ones(5)), 1, 1.05)


@FAMILIES.each("precision", 1e-4, 0.1)
def _single_plus_double_penalty(rng: Rng, l2: float) -> Pair:
    base = _single(*random_net(rng), 1.0)
    good = lambda p: {k: g + 2 * l2 * p[k] for k, g in base.good(p).items()}
    f = lambda p: base.f(p) + l2 * sum(np.sum(v**2) for v in p.values())
    return Pair(f, good, times(good, 1.01, "W2"), base.x)


@FAMILIES.each("precision", "f", "grad", "x")
def _single_only_in(rng: Rng, part: str) -> Pair:
    net, p = random_net(rng)
    single = _single(net, p, 1.0)
    rounded = lambda p: net.loss({**p, "W1": p["W1"].astype("f4").astype(float)})
    good = single.good if part == "grad" else net.grad
    f = {"f": single.f, "grad": net.loss, "x": rounded}[part]
    return Pair(f, good, times(good, 1.005, "W1"), p)


@FAMILIES.variants("precision")
def _half(rng: Rng) -> Pair:
    base = waves(rng)
    f = lambda x: base.f(x.astype("f2").astype(float))
    return replace(base, f=f, bad=times(base.good, 1.5), decidable=(False, True))


@FAMILIES.each("rounded", 3, 4, 6, 8, 10, 13)
def _decimals(rng: Rng, digits: int) -> Pair:
    base = waves(rng)
    bad = _entry(base.good, 3, 1.01 if digits > 4 else 2)
    return replace(base, f=lambda x: round(base.f(x), digits), bad=bad)


@FAMILIES.each("rounded", 2, 5, 9)
def _zero_claim_on_a_tread(rng: Rng, digits: int) -> Pair:
    base = waves(rng)
    f = lambda x: round(base.f(x), digits)
    return replace(base, f=f, bad=np.zeros_like, decidable=(digits > 2, True))


@FAMILIES.each("rounded", 4, 6)
def _rounded_plus_penalty(rng: Rng, digits: int) -> Pair:
    base = waves(rng)
    good = lambda x: base.good(x) + x
    return Pair(lambda x: round(base.f(x), digits) + x @ x / 2, good, times(good, 1.1), base.x)


@FAMILIES.each("rounded", 1e-13, 1e-10, 1e-7, 1e-5)
def _repeatable_noise(rng: Rng, level: float) -> Pair:
    base = waves(rng)
    return replace(base, f=lambda x: base.f(x) + level * (crc32(x.tobytes()) / 2**31 - 1))


@FAMILIES.each("rounded", 1e4, 1e8, 1e11)
def _offset_taken_off_again(rng: Rng, c: float) -> Pair:
    base = waves(rng)
    return replace(base, f=lambda x: (c + base.f(x)) - c)


@FAMILIES.each("scales", 1e-200, 1e-30, 1e30, 1e200)
def _cost_times(rng: Rng, scale: float) -> Pair:
    base = waves(rng)
    good = times(base.good, scale)
    return Pair(lambda x: scale * base.f(x), good, _entry(good, 2, 1.0005), base.x)


@FAMILIES.each("scales", (1e-4, 1.01), (1e-7, 1.01), (1e-10, 1.1), (1e-10, 0))
def _one_tiny_slope(rng: Rng, option: tuple[float, float]) -> Pair:
    w = np.append(option[0], rng.uniform(0.5, 2, 7))
    x = rng.uniform(0.2, 1.2, 8)
    return _summed(lambda x: w * np.sin(x), lambda x: w * np.cos(x), x, 0, option[1])


@FAMILIES.each("scales", 0, 5, 11)
def _graded_slopes(rng: Rng, index: int) -> Pair:
    w, x = np.logspace(4, -7, 12), rng.uniform(0.2, 1.2, 12)
    return _summed(lambda x: w * np.sin(x), lambda x: w * np.cos(x), x, index, 1.5)


@FAMILIES.each("scales", 0, 4, 8)
def _graded_logs(rng: Rng, index: int) -> Pair:
    x = np.logspace(-12, 12, 9) * rng.uniform(1, 2, 9)
    return _summed(np.log, np.reciprocal, x, index, 1.001)


@FAMILIES.each("scales", 1.001, 0)
def _tiny_entry_with_a_plain_slope(rng: Rng, factor: float) -> Pair:
    return _summed(np.exp, np.exp, np.append(1e-14, rng.normal(size=6)), 0, factor)


@FAMILIES.each("scales", 1e4, 1e9)
def _far_from_the_origin(rng: Rng, c: float) -> Pair:
    return _summed(lambda x: np.sin(x - c), lambda x: np.cos(x - c), c + rng.uniform(0, 1, 5))


@FAMILIES.each("scales", 1.01, 0, -1)
def _faint_array(rng: Rng, factor: float) -> Pair:
    f = lambda p: np.sin(p["a"]).mean() + 1e-10 * np.sin(p["b"]).sum()
    good = lambda p: {"a": np.cos(p["a"]) / 5, "b": 1e-10 * np.cos(p["b"])}
    p = {"a": rng.normal(size=5), "b": rng.uniform(0, 1, 4)}
    return Pair(f, good, times(good, factor, "b"), p)


@FAMILIES.each("edges", 1e-3, 1e-7, 1e-11)
def _log_near_one(rng: Rng, gap: float) -> Pair:
    x = 1 - np.append(gap, rng.uniform(0.2, 0.8, 5))
    return _summed(lambda x: np.log(1 - x), lambda x: 1 / (x - 1), x, 3)


@FAMILIES.each("edges", 0, 1e-12, 1e-6)
def _box_that_raises(rng: Rng, gap: float) -> Pair:
    def term(x: Any) -> Any:
        if np.any((x < 2) | (x > 3)):
            raise ValueError(x)
        return np.sin(x)

    return _summed(term, np.cos, np.array([2 + gap, 3 - gap, 2.5, 3 - gap, 2 + gap, 2.2]), 1)


@FAMILIES.each("edges", 0, 1e-20)
def _power_at_zero(rng: Rng, gap: float) -> Pair:
    x = np.append(rng.uniform(0.5, 2, 3), [gap] * 3)
    return _summed(lambda x: x**1.5 + x, lambda x: 1.5 * x**0.5 + 1, x)


@FAMILIES.variants("edges")
def _entropy_with_a_guard_in_the_gradient(rng: Rng) -> Pair:
    x = np.append(1e-10, rng.uniform(0.1, 0.9, 4))
    return Pair(lambda x: x @ np.log(x), lambda x: np.log(x) + 1, lambda x: np.log(x + 1e-9) + 1, x)


@FAMILIES.variants("edges")
def _masked_logits(rng: Rng) -> Pair:
    good = lambda x: np.exp(x) / np.exp(x).sum()
    x = np.append(rng.normal(size=4), -np.inf)
    return Pair(lambda x: np.log(np.exp(x).sum()), good, _entry(good, 1, 1.01), x)


@FAMILIES.each("curvature", 1e3, 1e6, 1e8)
def _ripple_forgotten(rng: Rng, rate: float) -> Pair:
    good = lambda x: 2 * x + np.cos(rate * x)
    f = lambda x: np.sum(x**2 + np.sin(rate * x) / rate)
    return Pair(f, good, lambda x: 2 * x, rng.uniform(0.5, 1.5, 5))


@FAMILIES.each("curvature", 1e4, 1e9)
def _steep_step(rng: Rng, rate: float) -> Pair:
    x = np.append(1 + 0.3 / rate, rng.uniform(2, 3, 4))
    term = lambda x: x + np.tanh(rate * (x - 1)) / rate
    return _summed(term, lambda x: 2 - np.tanh(rate * (x - 1)) ** 2, x, 0, 0.9)


@FAMILIES.each("curvature", 5, 300)
def _exponentials(rng: Rng, rate: float) -> Pair:
    x = np.append(2, rng.uniform(-2, 2, 5))
    return _summed(lambda x: np.exp(rate * x), lambda x: rate * np.exp(rate * x), x, 0, 1.0005)


@FAMILIES.each("zero", 2, 3, 4)
def _power_at_its_root(rng: Rng, power: int) -> Pair:
    c = rng.normal(size=4)
    good = lambda x: power * (x - c) ** (power - 1)
    return Pair(lambda x: np.sum((x - c) ** power), good, lambda x: good(x) + 1e-5, c.copy())


@FAMILIES.each("zero", 0.0, 3.0)
def _constant(rng: Rng, value: float) -> Pair:
    return Pair(lambda x: value, np.zeros_like, lambda x: 0 * x + 0.01, rng.normal(size=3))


@FAMILIES.each("zero", "f8", "f4")
def _bias_before_centring(rng: Rng, dtype: str) -> Pair:
    data, y = rng.normal(size=(2, 3, 8)).astype(dtype)

    def out(p: Any) -> Any:
        z = p["W"].astype(dtype) @ data + p["b"].astype(dtype)
        return np.tanh(z - z.mean(axis=1, keepdims=True))

    def grad(p: Any, centred: bool = True) -> Any:
        d = y * (1 - out(p) ** 2)
        dz = d - d.mean(axis=1, keepdims=True)
        return {"W": dz @ data.T, "b": (dz if centred else d).sum(axis=1, keepdims=True)}

    p = {"W": rng.normal(size=(3, 3)) / 2, "b": rng.normal(size=(3, 1))}
    return Pair(lambda p: np.sum(y * out(p)), grad, lambda p: grad(p, False), p)


@FAMILIES.each("zero", "tanh", "relu")
def _all_parameters_zero(rng: Rng, act: str) -> Pair:
    net, p = random_net(rng, act=act)
    return Pair(net.loss, net.grad, times(net.grad, 1.01), {k: 0 * v for k, v in p.items()})


@FAMILIES.each("zero", 1e-6, 1e-9, 1e-12)
def _nearly_converged(rng: Rng, gap: float) -> Pair:
    c = rng.normal(size=5)
    good = lambda x: np.sinh(x - c)
    x = c + gap * rng.normal(size=5)
    return Pair(lambda x: np.cosh(x - c).sum(), good, lambda x: good(x) + 1e-6, x)


@FAMILIES.variants("zero")
def _skipped_where_zero(rng: Rng) -> Pair:
    x = np.append(0, rng.normal(size=5))
    return Pair(lambda x: np.exp(x).sum(), np.exp, lambda x: np.exp(x) * (x != 0), x)


@FAMILIES.variants("zero")
def _step_function(rng: Rng) -> Pair:
    w = rng.uniform(0.5, 2, 4)
    x = rng.integers(-3, 3, 4) + rng.uniform(0.2, 0.8, 4)
    return Pair(lambda x: w @ np.floor(x), np.zeros_like, lambda x: w, x, (True, False))


@FAMILIES.each("entries", 1.0005, 0)
def _one_of_5000(rng: Rng, factor: float) -> Pair:
    base = waves(rng, (50, 100))
    return replace(base, bad=_entry(base.good, int(rng.integers(5000)), factor))


@FAMILIES.variants("entries")
def _saturated_beside_live(rng: Rng) -> Pair:
    x = np.append(rng.normal(size=3), [-20, -30, -36, -50, 40])
    return _summed(lambda x: np.logaddexp(0, x), sigmoid, x)


@FAMILIES.variants("entries")
def _list_of_numbers(rng: Rng) -> Pair:
    base = waves(rng, 30)
    good = lambda x: base.good(np.array(x))
    return Pair(lambda x: base.f(np.array(x)), good, _entry(good, 17, 1.001), base.x.tolist())


@FAMILIES.variants("state")
def _grad_reads_the_cache_of_f(rng: Rng) -> Pair:
    cache = {}

    def f(x: Any) -> Any:
        cache["a"] = np.tanh(x)
        return cache["a"].sum()

    return Pair(f, lambda x: 1 - cache["a"] ** 2, lambda x: 1 - cache["a"], rng.normal(size=5))


@FAMILIES.variants("state")
def _one_array_twice(rng: Rng) -> Pair:
    w, out = rng.normal(size=4), np.zeros((2, 4))

    def good(p: Any) -> Any:
        out[:] = p[1] ** 2, 2 * p[0] * p[1]
        return list(out)

    return Pair(lambda p: p[0] @ p[1] ** 2, good, lambda p: [3 * p[0] ** 2] * 2, [w, w])
