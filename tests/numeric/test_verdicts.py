"""Hard right and wrong gradients get the true verdict, and a named entry is really wrong."""

import numpy as np
import pytest

import refnn
from benchmarks.check_families import FAMILIES
from benchmarks.check_mixtures import mixture
from benchmarks.zoo import ZOO
from gradcheck import check
from gradcheck.cases import draw
from gradcheck.numeric.tree import follow
from gradcheck.subject import reference


def twins(source, seed):
    cases = list(source.cases(seed))
    return [
        pytest.param(right, wrong, id=f"{right.name.removesuffix('/right')}-{seed}")
        for right, wrong in zip(cases[::2], cases[1::2], strict=True)
    ]


@pytest.mark.parametrize(("right", "wrong"), twins(ZOO, 0) + twins(FAMILIES, 0))
def test_both_twins_get_the_true_verdict(right, wrong):
    for case, truth in ((right, "pass"), (wrong, "fail")):
        result = check(case.f, case.grad, case.x)
        assert result.verdict in ((truth,) if case.decidable else (truth, "inconclusive")), result
        assert bool(result.mismatches) == (result.verdict == "fail")


@pytest.mark.parametrize(("right", "wrong"), twins(ZOO, 1))
def test_a_named_entry_is_one_where_the_twins_differ(right, wrong):
    for mismatch in check(wrong.f, wrong.grad, wrong.x).mismatches[:1]:
        good, bad = (np.array(follow(c.grad(c.x), c.x, mismatch.path)) for c in (right, wrong))
        if mismatch.index is None:
            assert good.shape != bad.shape
        else:
            assert good[mismatch.index] != bad[mismatch.index]


@pytest.mark.parametrize("seed", [*range(60), 135, 236, 238, 361, 515, 569, 666, 790, 1025, 2422])
def test_mixed_difficulties_never_get_a_right_entry_blamed(seed):
    _, f, good, bad, x, wrong = mixture(np.random.default_rng(seed))
    assert check(f, good, x, seed=seed).verdict != "fail"
    for mismatch in check(f, bad, x, seed=seed).mismatches:
        assert wrong[mismatch.path[0]][mismatch.index]


@pytest.mark.parametrize("seed", range(20))
def test_an_error_of_ten_times_the_stated_sharpness_fails(seed):
    rng = np.random.default_rng(seed)
    x, error = rng.normal(size=(2, 200))
    (array,) = check(lambda x: np.sin(x).sum(), np.cos, x, seed=seed).arrays
    assert array.sharpness < 1e-6
    error *= 10 * array.sharpness * np.linalg.norm(np.cos(x)) / np.linalg.norm(error)
    assert check(lambda x: np.sin(x).sum(), lambda x: np.cos(x) + error, x).verdict == "fail"


def test_an_array_too_small_to_measure_is_inconclusive_beside_one_that_passes():
    result = check(
        lambda p: np.sin(p[0]) + 1e-25 * np.sin(p[1]),
        lambda p: [np.cos(p[0]), 1e-25 * np.cos(p[1])],
        [0.5, 0.5],
    )
    assert [array.verdict for array in result.arrays] == ["pass", "inconclusive"]
    assert "too small" in result.reason


def test_a_function_that_is_constant_but_for_rounding_has_a_zero_gradient():
    def total(x):
        return (np.exp(x) / np.exp(x).sum()).sum()

    x = np.linspace(-1, 2, 5)
    assert check(total, lambda x: 0 * x + 1 - total(x), x).verdict == "pass"
    assert check(total, lambda x: 0 * x + 1e-9, x).verdict == "fail"


def test_a_zero_claim_does_not_pass_when_f_is_swamped():
    assert check(lambda x: 1e20 + np.sin(x).sum(), np.zeros_like, np.ones(3)).verdict != "pass"


def test_long_steps_over_a_bounded_term_do_not_sharpen_a_zero():
    def f(p):
        return np.sin(p[0]) + 3e-17 * np.sin(p[1])

    _, faint = check(f, lambda p: [np.cos(p[0]), 0.0], [0.5, 0.1]).arrays
    assert faint.sharpness > 3e-17


def test_a_constant_f_may_be_rounded_so_no_finer_slope_is_judged():
    def f(x):
        return round(1e-9 * np.sin(x).sum(), 6)

    x = np.ones(3)
    assert check(f, lambda x: 1e-9 * np.cos(x), x).verdict == "inconclusive"
    assert check(f, np.zeros_like, x).arrays[0].sharpness > 1e-9


@pytest.mark.parametrize("factor", [1, 0])
def test_a_pole_does_not_make_the_other_gradients_look_like_zero(factor):
    network = refnn.Network(("tan",) * 5 + ("softmax",), "categorical_cross_entropy", lambd=0.7)
    subject, sizes = reference(network), (5, 6, 4, 7, 5, 6, 3)
    _, X, Y = draw(subject, sizes, 7, 154).arguments()

    def grad(params):
        grads = subject.gradients(params, X, Y)
        return grads | {"dW3": factor * grads["dW3"]}

    result = check(lambda p: subject.cost(p, X, Y), grad, refnn.initialise(sizes, seed=154))
    W3 = result.arrays[4]
    assert "is zero" not in W3.note
    assert W3.verdict != ("fail" if factor else "pass")
    assert "too rough" in result.reason or not factor


@pytest.mark.parametrize("steps", [55, 65, 80])
@pytest.mark.parametrize("seed", range(6))
def test_chaos_neither_fails_a_right_gradient_nor_passes_a_truncated_one(steps, seed):
    def logistic(r, cut=None):
        x, slope = 0.3, 0.0
        for step in range(steps):
            x, slope = r * x * (1 - x), x * (1 - x) + r * (1 - 2 * x) * slope * (step != cut)
        return x, slope

    r = 3.9 + 0.05 * np.random.default_rng(seed).random()
    for cut, untrue in ((None, "fail"), (steps // 2, "pass")):
        result = check(lambda r: logistic(r)[0], lambda r, c=cut: logistic(r, c)[1], r, seed=seed)
        assert result.verdict != untrue


@pytest.mark.parametrize("seed", [483, 575, 1002, 1197])
def test_a_pass_from_nearby_points_is_as_sharp_as_any_other(seed):
    _, f, good, _, x, _ = mixture(np.random.default_rng([7, seed]))
    for array in check(f, good, x, seed=seed).arrays:
        assert not array.verdict or array.sharpness <= 0.25


def test_a_function_that_does_not_repeat_is_inconclusive_and_says_so():
    rng = np.random.default_rng(0)
    result = check(lambda x: x @ x + 1e-6 * rng.random(), lambda x: 2 * x, np.ones(3))
    assert result.verdict == "inconclusive"
    assert "`f` does not repeat" in result.reason


def test_a_pass_on_a_kink_names_it():
    result = check(lambda x: np.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), np.array([0.0, 1.0]))
    assert result.verdict == "pass"
    assert "kink" in result.reason


def test_an_infinite_slope_is_inconclusive_but_a_false_infinity_fails():
    x = np.array([0.0, 1.0])
    assert (
        check(lambda x: np.sqrt(x).sum(), lambda x: 0.5 / np.sqrt(x), x).verdict == "inconclusive"
    )
    assert check(np.sum, np.reciprocal, x).mismatches[0].index == (0,)


def test_a_nan_cost_is_inconclusive():
    result = check(np.log, np.reciprocal, -1.0)
    assert result.verdict == "inconclusive"
    assert "`f` is nan" in result.reason


@pytest.mark.parametrize(("n", "most"), [(50, 5), (200_000, 3)])
def test_a_right_gradient_costs_a_few_evaluations(n, most):
    x = np.random.default_rng(0).uniform(-1, 1, n)
    result = check(lambda x: np.sin(x).sum(), np.cos, x)
    assert result.verdict == "pass"
    assert result.evaluations <= most


def test_one_wrong_entry_among_many_is_named_in_few_evaluations():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 500))
    off = np.ones_like(x)
    off[123, 456] = 1.01
    result = check(lambda x: np.sin(x).sum(), lambda x: np.cos(x) * off, x)
    assert [mismatch.index for mismatch in result.mismatches] == [(123, 456)]
    assert result.evaluations < 100
