"""Check outside derivatives, as they are and with a fault. Writes reports/check_outside.md."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import rosen, rosen_der, rosen_hess_prod
from sklearn.neural_network import MLPClassifier

from benchmarks.check_report import table, write
from gradcheck import check, check_jax, check_jvp, check_torch

FAULT = 1.001
MATRIX, IMAGE = (4, 6), (2, 2, 4, 4)
LABELS = [0, 3, 5, 1]


def _unary(module, names):
    return {name: (getattr(module, name), MATRIX) for name in names.split()}


TORCH = {
    **_unary(F, "relu relu6 elu selu celu gelu silu mish leaky_relu hardtanh hardswish softplus"),
    **_unary(F, "softsign tanhshrink softshrink hardshrink logsigmoid glu normalize dropout pdist"),
    "softmax": (partial(F.softmax, dim=1), MATRIX),
    "log_softmax": (partial(F.log_softmax, dim=0), MATRIX),
    "linear": (F.linear, MATRIX, (3, 6), (3,)),
    "bilinear": (F.bilinear, MATRIX, (4, 2), (3, 6, 2)),
    "conv2d": (F.conv2d, IMAGE, (3, 2, 2, 2), (3,)),
    "conv_transpose2d": (F.conv_transpose2d, IMAGE, (2, 3, 2, 2)),
    "max_pool2d": (partial(F.max_pool2d, kernel_size=2), IMAGE),
    "avg_pool2d": (partial(F.avg_pool2d, kernel_size=2), IMAGE),
    "interpolate": (partial(F.interpolate, scale_factor=1.5, mode="bicubic"), IMAGE),
    "grid_sample": (partial(F.grid_sample, align_corners=False), IMAGE, (2, 3, 3, 2)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (6,), w, b), MATRIX, (6,), (6,)),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), IMAGE),
    "group_norm": (partial(F.group_norm, num_groups=1), IMAGE),
    "cross_entropy": (lambda x: F.cross_entropy(x, torch.tensor(LABELS)), MATRIX),
    "embedding": (lambda w: F.embedding(torch.tensor(LABELS), w), (6, 3)),
    "mse_loss": (F.mse_loss, MATRIX, MATRIX),
    "huber_loss": (F.huber_loss, MATRIX, MATRIX),
    "cosine_similarity": (F.cosine_similarity, MATRIX, MATRIX),
    "scaled_dot_product_attention": (F.scaled_dot_product_attention, IMAGE, IMAGE, IMAGE),
}
JAX = {
    **_unary(jax.nn, "relu relu6 elu selu celu gelu silu mish leaky_relu hard_tanh softplus glu"),
    **_unary(jax.nn, "sigmoid log_sigmoid soft_sign softmax log_softmax logsumexp standardize"),
    **_unary(jnp, "tanh tan sinc arctan expm1 abs reciprocal cumsum max std prod sort"),
    "log": (lambda x: jnp.log(x * x), MATRIX),
    "matmul": (jnp.matmul, MATRIX, (6, 4)),
    "logaddexp": (jnp.logaddexp, MATRIX, MATRIX),
    "arctan2": (jnp.arctan2, MATRIX, MATRIX),
    "linalg.norm": (jnp.linalg.norm, MATRIX),
    "linalg.inv": (jnp.linalg.inv, (3, 3)),
}


class _TorchFault(torch.autograd.Function):
    """The identity, with a backward pass that is slightly too strong."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, dy):
        return FAULT * dy


_jax_fault = jax.custom_vjp(lambda x: x)
_jax_fault.defvjp(lambda x: (x, None), lambda _, dy: (FAULT * dy,))


def framework(functions, checker, convert, fault):
    """Yield each function's results on float32 inputs: as it is, and with a fault on the first."""
    rng = np.random.default_rng(0)
    for name, (f, *shapes) in functions.items():
        args = [convert(rng.normal(size=shape).astype(np.float32)) for shape in shapes]
        yield name, checker(f, *args), checker(lambda x, *r, f=f: f(fault(x), *r), *args)


def scientific():
    """Yield results for scikit-learn's backprop and SciPy's Rosenbrock derivatives."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 5)), np.arange(20) % 3
    for activation in ("relu", "tanh", "logistic", "identity"):
        mlp = MLPClassifier((6, 4), activation=activation, alpha=0.1, random_state=0)
        mlp.partial_fit(X, y, classes=[0, 1, 2])

        def both(p, mlp=mlp):
            mlp.coefs_, mlp.intercepts_ = p
            buffers = [X, None, None, None], [None] * 3, [None] * 3, [None] * 3
            loss, *gradients = mlp._backprop(X, np.eye(3)[y], None, *buffers)
            return loss, gradients

        def faulty(p):
            gradients = both(p)[1]
            gradients[0][1] *= FAULT
            return gradients

        run = partial(check, lambda p: both(p)[0], x=[mlp.coefs_, mlp.intercepts_])
        yield f"MLPClassifier, {activation}", run(lambda p: both(p)[1]), run(faulty)
    x = rng.normal(size=50)
    off = np.where(np.arange(50) == 17, FAULT, 1)
    yield "rosen_der", check(rosen, rosen_der, x), check(rosen, lambda x: rosen_der(x) * off, x)
    yield (
        "rosen_hess_prod",
        check_jvp(rosen_der, rosen_hess_prod, x),
        check_jvp(rosen_der, lambda x, p: rosen_hess_prod(x, p * off), x),
    )


def main() -> None:
    """Write the report."""
    torch.set_num_threads(1)
    sources = {
        "scikit-learn and SciPy": scientific(),
        "torch.nn.functional": framework(TORCH, check_torch, torch.tensor, _TorchFault.apply),
        "jax.nn and jax.numpy": framework(JAX, check_jax, jnp.asarray, _jax_fault),
    }
    targets, rows = [], []
    for source, results in sources.items():
        found = [
            (
                source,
                name,
                good.verdict,
                f"{max(a.sharpness or 0 for a in good.arrays):.0e}",
                bad.verdict,
            )
            for name, good, bad in results
        ]
        right = sum((row[2], row[4]) == ("pass", "fail") for row in found)
        what = f"{source}: passes, and fails with a fault"
        targets.append((what, f"{right} of {len(found)}", right == len(found)))
        rows += found
    write(
        "check_outside",
        "Verdicts on outside code",
        targets,
        f"The fault multiplies one array's gradient, or one entry for SciPy, by {FAULT}.",
        table(["Source", "Function", "As it is", "Sharpness", "With a fault"], rows),
    )


if __name__ == "__main__":
    main()
