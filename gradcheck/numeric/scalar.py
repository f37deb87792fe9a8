"""Checks of the gradient of a scalar function."""

from dataclasses import replace

import numpy as np

from gradcheck.numeric.judge import judge
from gradcheck.numeric.problem import Function, Problem
from gradcheck.numeric.result import Result
from gradcheck.numeric.tree import Tree
from gradcheck.numeric.vectors import norm

COURSE_STEP = 1e-7


def check(f: Function, grad: Function, x: Tree, *, seed: int = 0) -> Result:
    """Tell whether `grad(x)` is the gradient of the scalar function `f` at `x`.

    `x` is an array, a number, or nested dicts, lists and tuples of them, and is never changed.
    `grad(x)` has the same structure, in which the key `dW1` may stand for `W1`.

    >>> check(lambda x: (x**2).sum(), lambda x: 2.001 * x, np.array([1.0, -2.0])).reason
    'wrong gradient for `x`: the gradient is 1.0005 times the true one'
    """
    __tracebackhide__ = True
    return judge(Problem(f, grad, x, seed))


def assert_gradients(f: Function, grad: Function, x: Tree, *, seed: int = 0) -> None:
    """Raise AssertionError unless `check` passes.

    >>> assert_gradients(np.sin, np.cos, 0.3)
    """
    __tracebackhide__ = True
    check(f, grad, x, seed=seed).require()


def check_entries(f: Function, grad: Function, x: Tree, *, seed: int = 0) -> Result:
    """Like `check`, but measure every entry by itself and list every wrong one.

    The result's `difference` is the course's figure, |claimed - measured| over
    |claimed| + |measured| with a step of 1e-7. It is for show, and does not decide the verdict.

    >>> check_entries(np.sin, np.cos, 0.3).difference < 2e-7
    True
    """
    __tracebackhide__ = True
    problem = Problem(f, grad, x, seed)
    result = judge(problem, exhaustive=True)
    with np.errstate(all="ignore"):
        site = problem.origin()
        measured = np.zeros(site.x.size)
        for i in range(measured.size):
            above, below = (
                problem.attempt(site.moved(slice(i, i + 1), np.ones(1), step))
                for step in (COURSE_STEP, -COURSE_STEP)
            )
            measured[i] = (above - below) / (2 * COURSE_STEP)
        difference = norm(site.claim - measured) / (norm(site.claim) + norm(measured) or 1.0)
    shown = None if any(m.index is None for m in result.mismatches) else difference
    return replace(result, difference=shown, evaluations=problem.evaluations)
