"""Array-valued functions, by their backward and forward rules."""

import numpy as np
import pytest
from scipy.optimize import rosen_der, rosen_hess_prod

from gradcheck import check_jvp, check_vjp

RNG = np.random.default_rng(0)
LAYER = {"W": RNG.normal(size=(3, 4)), "A": RNG.normal(size=(4, 5))}


def layer(p):
    return {"Z": p["W"] @ p["A"], "total": p["W"].sum()}


def softmax(z):
    return np.exp(z) / np.exp(z).sum()


def test_a_backward_rule_is_judged_array_by_array():
    def backward(p, dy, weight=1):
        return {"dW": dy["Z"] @ p["A"].T + weight * dy["total"], "dA": p["W"].T @ dy["Z"]}

    assert check_vjp(layer, backward, LAYER).verdict == "pass"
    result = check_vjp(layer, lambda p, dy: backward(p, dy, 0), LAYER)
    assert [array.verdict for array in result.arrays] == ["fail", "pass"]


def test_a_softmax_rule_without_its_cross_terms_fails():
    z = np.arange(4.0)
    assert check_vjp(softmax, lambda z, dy: softmax(z) * (dy - dy @ softmax(z)), z)
    assert check_vjp(softmax, lambda z, dy: softmax(z) * (1 - softmax(z)) * dy, z).verdict == "fail"


@pytest.mark.parametrize("checker", [check_vjp, check_jvp])
@pytest.mark.parametrize("misuse", [np.ones_like, np.abs])
def test_a_rule_that_misuses_the_incoming_derivative_fails(checker, misuse):
    for seed in range(4):
        assert checker(np.sin, lambda x, d: np.cos(x) * d, 0.3, seed=seed).verdict == "pass"
        assert checker(np.sin, lambda x, d: np.cos(x) * misuse(d), 0.3, seed=seed).verdict == "fail"


def test_a_huge_output_does_not_hide_an_error_in_a_small_one():
    x, off = np.array([40.0, 0.1, 0.2, 0.3]), np.array([1, 1, 1.001, 1])
    assert check_vjp(np.exp, lambda x, dy: dy * np.exp(x), x)
    assert check_vjp(np.exp, lambda x, dy: dy * np.exp(x) * off, x).mismatches[0].index == (2,)


def test_a_rule_may_work_in_place_on_a_kink():
    def backward(x, dy):
        dy[x <= 0] = 0
        return dy

    assert check_vjp(lambda x: np.maximum(x, 0, out=x), backward, np.array([-1.0, 0, 1]))


def test_outputs_that_are_always_minus_infinity_are_left_out():
    x, mask = np.array([0.1, 0.2]), np.array([0, -np.inf])
    live = np.isfinite(mask)
    assert check_vjp(lambda x: x**2 + mask, lambda x, dy: 2 * x * dy, x).verdict == "pass"
    assert check_vjp(lambda x: x**2 + mask, lambda x, dy: x * dy * live, x).verdict == "fail"


@pytest.mark.parametrize("n", [5, 2000])
def test_a_hessian_vector_product_is_checked_down_to_the_entry(n):
    x, off = np.random.default_rng(1).normal(size=n), np.where(np.arange(n) == n - 2, 1.01, 1)
    assert check_jvp(rosen_der, rosen_hess_prod, x).verdict == "pass"
    result = check_jvp(rosen_der, lambda x, p: rosen_hess_prod(x, p * off), x)
    assert [(m.path, m.index) for m in result.mismatches] == [((), (n - 2,))]


def test_a_forward_rule_of_the_wrong_shape_fails():
    result = check_jvp(np.sin, lambda x, dx: (np.cos(x) * dx)[:, None], np.ones(3))
    assert result.verdict == "fail"
    assert "shape (3, 1) for `f(x)`, not (3,)" in result.reason
