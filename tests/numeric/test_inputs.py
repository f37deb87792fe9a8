"""What `check` accepts, what it refuses, and what it leaves alone."""

import subprocess
import sys
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

from gradcheck import check

Layer = namedtuple("Layer", "W b")


def squares(p):
    return sum(np.sum(v**2) for v in p.values())


def test_nests_keep_their_types_and_a_mismatch_has_its_path():
    x = OrderedDict(layers=[Layer(np.ones((2, 3)), 0.5)], unused=None)

    def f(p):
        assert isinstance(p, OrderedDict)
        assert isinstance(p["layers"][0].b, float)
        return p["layers"][0].W.sum() * p["layers"][0].b

    result = check(f, lambda p: {"layers": [(np.full((2, 3), p["layers"][0].b), 7.0)]}, x)
    assert [(m.path, m.index) for m in result.mismatches] == [(("layers", 0, 1), ())]


def test_keys_are_matched_by_name_with_or_without_a_d():
    x = {"W1": np.ones(2), "b1": np.full(2, 3.0)}
    assert check(squares, lambda p: {"dZ": 0, "b1": 2 * p["b1"], "dW1": 2 * p["W1"]}, x)


def test_a_parameter_called_dx_is_not_taken_for_the_gradient_of_x():
    assert check(squares, lambda p: {k: 2 * v for k, v in p.items()}, {"x": 1.0, "dx": 3.0})


@pytest.mark.parametrize("claim", [None, np.ones(2), np.ones((1, 2)), 2.0, {}])
def test_a_missing_or_misshapen_gradient_fails_alone(claim):
    x = {"W": np.ones((2, 2)), "b": np.ones((2, 1))}
    result = check(squares, lambda p: {"W": 2 * p["W"], "b": claim}, x)
    assert [array.verdict for array in result.arrays] == ["pass", "fail"]
    assert [(m.path, m.index) for m in result.mismatches] == [(("b",), None)]


def test_a_list_of_gradients_of_the_wrong_length_fails():
    assert check(sum, lambda x: [1.0, 1.0, 1.0], [1.0, 2.0]).verdict == "fail"


def test_nothing_to_check_is_inconclusive():
    assert check(lambda p: 0.0, lambda p: {}, {}).verdict == "inconclusive"


def test_the_callers_arrays_and_settings_are_untouched():
    x = np.array([1e-9, 1.0])
    x.flags.writeable = False

    def f(x):
        return np.log(x, out=x).sum()

    with np.errstate(all="raise"):
        assert check(f, np.reciprocal, x)
        assert np.geterr()["invalid"] == "raise"
    assert x.tolist() == [1e-9, 1.0]


def test_a_function_that_insists_on_float32_gets_it():
    def f(x):
        return np.sin(x, dtype=np.float32, casting="no").sum()

    x = np.linspace(0, 1, 5, dtype=np.float32)
    assert check(f, np.cos, x).verdict == "pass"
    assert check(f, lambda x: 1.01 * np.cos(x), x).verdict == "fail"


def test_a_gradient_that_overflows_only_in_the_declared_precision_fails():
    def softplus(x):
        return np.logaddexp(0, x).sum()

    def sigmoid(x):
        return np.exp(x) / (1 + np.exp(x))

    assert check(softplus, sigmoid, np.array([1.0, 100.0])).verdict == "pass"
    assert check(softplus, sigmoid, np.float32([1, 100])).mismatches[0].index == (1,)


def test_the_same_seed_gives_the_same_result():
    first, second, other = (check(np.sum, np.cos, np.ones(4), seed=seed) for seed in (1, 1, 2))
    assert first == second != other


@pytest.mark.parametrize(
    ("f", "grad", "x", "message"),
    [
        (np.sum, np.sign, {"z": np.ones(2) * 1j}, "`z` is complex, which is not supported"),
        (np.sum, lambda x: x * 1j, np.ones(2), "the gradient of `x` is complex"),
        (lambda x: 1j * x, np.sign, 1.0, "the value of `f` is complex"),
        (np.sum, np.sign, {"mode": "relu"}, "`mode` must hold real numbers, but it is 'relu'"),
        (np.sin, np.cos, np.ones(2), "must return one number.*`check_vjp`"),
        (lambda x: (1.0, {}), np.cos, 1.0, "must return one number"),
        (lambda x: None, np.cos, 1.0, "the value of `f` must hold real numbers, but it is None"),
    ],
)
def test_bad_input_is_refused_with_its_cause(f, grad, x, message):
    with pytest.raises(TypeError, match=message):
        check(f, grad, x)


def test_a_nest_that_contains_itself_is_refused():
    x = []
    x.append(x)
    with pytest.raises(ValueError, match="contains itself"):
        check(sum, list, x)


def test_an_error_at_the_callers_own_point_is_raised():
    with pytest.raises(KeyError, match="V"):
        check(lambda p: p["V"], dict, {"W": 1.0})


def test_importing_loads_nothing_heavy_and_checking_loads_no_framework():
    code = (
        "import sys, gradcheck; assert 'numpy' not in sys.modules;"
        "assert gradcheck.check(abs, lambda x: 1.0, 2.0) and gradcheck.check_torch;"
        "assert not {'jax', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
