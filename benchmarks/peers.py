"""Today's gradient checkers, behind the thin adapters that a user would write.

Each takes a case and tells whether it accepts the gradient.
"""

import jax
import numpy as np
import scipy.optimize
import torch
from jax.test_util import check_grads


def flat(tree):
    return np.concatenate([np.ravel(v) for v in jax.tree.leaves(tree)])


def rebuild(vector, like):
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(vector, np.cumsum([v.size for v in leaves])[:-1])
    return structure.unflatten([p.reshape(v.shape) for p, v in zip(parts, leaves, strict=True)])


def torch_checker(f, grad, x, *, fast_mode):
    """Return a call of `torch.autograd.gradcheck` on NumPy functions, ready to be timed."""
    leaves, structure = jax.tree.flatten(x)

    def tree(tensors):
        return structure.unflatten([t.detach().numpy() for t in tensors])

    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *tensors):
            ctx.save_for_backward(*tensors)
            return torch.tensor(np.asarray(f(tree(tensors))))

        @staticmethod
        def backward(ctx, upstream):
            grads = jax.tree.leaves(grad(tree(ctx.saved_tensors)))
            return tuple(upstream * torch.tensor(g) for g in grads)

    torch.manual_seed(0)
    # from_numpy gives an empty array zero strides, which gradcheck would refuse
    inputs = [torch.from_numpy(v) if v.size else torch.zeros(v.shape).double() for v in leaves]
    inputs = tuple(t.requires_grad_() for t in inputs)
    return lambda: torch.autograd.gradcheck(
        Wrapped.apply, inputs, fast_mode=fast_mode, raise_exception=False
    )


def jax_accepts(case):
    """Run `check_grads`, eagerly, so that it can call NumPy and nothing is compiled."""
    dtype = np.result_type(np.float32, *jax.tree.leaves(case.x))

    def host(fn, x):
        return jax.tree.map(lambda v: np.array(v, dtype), fn(jax.tree.map(np.array, x)))

    @jax.custom_vjp
    def f(x):
        return host(case.f, x)

    def backward(x, upstream):
        return (jax.tree.map(lambda g: np.asarray(upstream) * g, host(case.grad, x)),)

    f.defvjp(lambda x: (host(case.f, x), x), backward)
    try:
        with jax.enable_x64(True):
            check_grads(f, (case.x,), order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


def scipy_accepts(case):
    """The absolute 2-norm of the error of a forward difference, against 1e-5."""
    error = scipy.optimize.check_grad(
        lambda v: case.f(rebuild(v, case.x)),
        lambda v: flat(case.grad(rebuild(v, case.x))),
        flat(case.x),
    )
    return error <= 1e-5


def course_accepts(case, eps=1e-7):
    """The norm-relative difference. The course tests `> 2e-7`, so a NaN passes."""
    claimed, x = flat(case.grad(case.x)), flat(case.x)
    numeric = np.zeros(x.size)
    for i in range(x.size):
        values = np.zeros(2)
        for k, step in enumerate((eps, -eps)):
            moved = x.copy()
            moved[i] += step
            values[k] = case.f(rebuild(moved, case.x))
        numeric[i] = (values[0] - values[1]) / (2 * eps)
    norm = np.linalg.norm
    return not norm(claimed - numeric) / (norm(claimed) + norm(numeric)) > 2e-7


def cs231n_accepts(case, h=1e-5):
    """The largest |a - n| / max(1e-8, |a| + |n|), against 1e-4, perturbing x in place."""
    errors = []
    grads = jax.tree.leaves(case.grad(case.x))
    for leaf, claimed in zip(jax.tree.leaves(case.x), grads, strict=True):
        numeric = np.zeros_like(leaf)
        for i in np.ndindex(leaf.shape):
            old = leaf[i]
            leaf[i] = old + h
            above = case.f(case.x)
            leaf[i] = old - h
            below = case.f(case.x)
            leaf[i] = old
            numeric[i] = (above - below) / (2 * h)
        ratio = abs(claimed - numeric) / np.maximum(1e-8, abs(claimed) + abs(numeric))
        errors.append(np.max(ratio, initial=0))
    return np.max(errors) <= 1e-4


PEERS = {
    "torch": lambda case: torch_checker(case.f, case.grad, case.x, fast_mode=False)(),
    "torch, fast": lambda case: torch_checker(case.f, case.grad, case.x, fast_mode=True)(),
    "JAX": jax_accepts,
    "SciPy": scipy_accepts,
    "course": course_accepts,
    "cs231n": cs231n_accepts,
}
