"""`check_jax` judges custom rules, and leaves JAX as it found it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gradcheck import check_jax

X = np.linspace(-1, 1.2, 4, dtype=np.float32)


def custom_vjp(factor):
    f = jax.custom_vjp(lambda x: jnp.sin(x))
    f.defvjp(lambda x: (jnp.sin(x), x), lambda x, dy: (factor * jnp.cos(x) * dy,))
    return f


def custom_jvp(factor):
    f = jax.custom_jvp(lambda x: jnp.sin(x))
    f.defjvp(lambda xs, dxs: (jnp.sin(*xs), factor * jnp.cos(*xs) * dxs[0]))
    return f


def forward_only(factor):
    step = custom_jvp(factor)
    return lambda x: jax.lax.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, step(s[1])), (0, x)
    )


def single_only(factor):
    return lambda x: custom_vjp(factor)(jax.lax.add(x, np.ones(4, np.float32)))


@pytest.mark.parametrize("make", [custom_vjp, custom_jvp, forward_only, single_only])
def test_a_right_rule_passes_and_a_slightly_wrong_one_fails(make):
    assert check_jax(make(1), jnp.asarray(X)).verdict == "pass"
    assert check_jax(make(1.002), jnp.asarray(X)).verdict == "fail"


def test_arguments_are_named_and_only_chosen_floats_are_differentiated():
    def loss(params, data, labels, mode):
        assert mode == "train"
        return (custom_vjp(2)(params["w"][0]) * params["b"] * jax.lax.stop_gradient(data))[labels]

    args = ({"w": [X], "b": 0.5}, X, np.array([0, 2]), "train")
    result = check_jax(loss, *args, wrt=0)
    verdicts = {array.path: array.verdict for array in result.arrays}
    assert verdicts == {("params", "b"): "pass", ("params", "w", 0): "fail"}
    assert result.mismatches[0].path == ("params", "w", 0)
    assert check_jax(loss, *args).arrays[-1].path == ("data",)


def test_an_argument_that_the_rule_declares_static_is_left_out():
    @partial(jax.custom_vjp, nondiff_argnums=(0,))
    def scale(by, x):
        return by * x

    scale.defvjp(lambda by, x: (by * x, None), lambda by, _, dy: (by * dy,))
    assert [(a.path, a.verdict) for a in check_jax(scale, 3.0, X).arrays] == [(("x",), "pass")]


def test_a_step_function_has_a_gradient_of_zero():
    assert check_jax(jnp.floor, X + 0.1).verdict == "pass"


@pytest.mark.parametrize("used_before", [False, True])
def test_a_jit_that_closes_over_numpy_still_works_in_float32_afterwards(used_before):
    weights = np.linspace(1, 2, 4)
    f = jax.jit(lambda x: jnp.tanh(weights * x))
    if used_before:
        f(X)
    assert check_jax(f, X).verdict == "pass"
    assert f(X).dtype == jax.grad(lambda x: f(x).sum())(X).dtype == np.float32
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("args", "options", "error", "message"),
    [
        ((X * 1j,), {}, TypeError, "`x` is complex"),
        ((np.arange(3),), {}, ValueError, "nothing to differentiate"),
        ((X,), {"wrt": 1}, ValueError, "`wrt` is 1, but must hold positions among the 1"),
    ],
)
def test_bad_arguments_are_refused(args, options, error, message):
    with pytest.raises(error, match=message):
        check_jax(lambda x: x * 2.0, *args, **options)
