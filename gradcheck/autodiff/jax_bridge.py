"""Check the derivative that JAX computes for a function, custom rules included."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradcheck.autodiff import arguments
from gradcheck.numeric import Result, check_jvp, check_vjp
from gradcheck.numeric.tree import Array, Path, real


def check_jax(
    f: Callable[..., Any], *args: Any, wrt: int | Sequence[int] | None = None, seed: int = 0
) -> Result:
    """Tell whether JAX's derivative of `f(*args)` is right, as with `custom_vjp` or `custom_jvp`.

    Every floating-point array in the arguments is differentiated, or only those in the arguments
    at the positions `wrt`. Anything else is passed as it is. The check runs in float64 unless `f`
    cannot, and leaves JAX's settings alone.

    >>> check_jax(jax.nn.softmax, jnp.arange(3.0)).verdict
    <Verdict.PASS: 'pass'>
    """
    __tracebackhide__ = True
    call = _Call(f, args, arguments.positions(wrt, len(args)))
    # `f` may insist on float32, and a fault of its own is raised again below. A live `jit` would
    # pin the precision of any NumPy array that it closes over.
    with suppress(Exception), jax.enable_x64(True), jax.disable_jit():
        return call.check(seed, wide=True)
    return call.check(seed, wide=False)


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or jnp.issubdtype(getattr(leaf, "dtype", bool), jnp.floating)


def _path(keys: Sequence[Any]) -> Path:
    return tuple(getattr(k, "key", getattr(k, "idx", getattr(k, "name", k))) for k in keys)


class _Call:
    """`f` as a function of a flat list of the chosen arrays."""

    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...], wrt: Sequence[int]) -> None:
        self._f = f
        keyed, self._structure = jax.tree_util.tree_flatten_with_path(args)
        self._leaves = [leaf for _, leaf in keyed]
        names = arguments.names(f, len(args))
        static = getattr(f, "nondiff_argnums", ())
        self._paths: dict[int, Path] = {}
        for i, (keys, leaf) in enumerate(keyed):
            position: Any
            position, *rest = _path(keys)
            path = (names[position], *rest)
            if position not in wrt or position in static:
                continue
            if _is_float(leaf):
                self._paths[i] = path
            elif isinstance(leaf, complex | np.ndarray | jax.Array) and jnp.iscomplexobj(leaf):
                real(leaf, path)

    def check(self, seed: int, *, wide: bool) -> Result:
        __tracebackhide__ = True
        leaves = [
            jnp.asarray(leaf, float)
            if wide and hasattr(leaf, "dtype") and _is_float(leaf)
            else leaf
            for leaf in self._leaves
        ]
        dtypes = [jnp.result_type(float if wide else leaves[i]) for i in self._paths]

        def cast(x: list[Array]) -> list[jax.Array]:
            return [jnp.asarray(a, dtype) for a, dtype in zip(x, dtypes, strict=True)]

        def run(x: list[jax.Array]) -> list[jax.Array]:
            __tracebackhide__ = True
            new = dict(zip(self._paths, x, strict=True))
            args = jax.tree.unflatten(self._structure, (dict(enumerate(leaves)) | new).values())
            outputs = map(jnp.asarray, jax.tree.leaves(self._f(*args)))
            return [y for y in outputs if jnp.issubdtype(y.dtype, jnp.inexact)]

        def vjp(x: list[Array], dy: list[Array]) -> Any:
            __tracebackhide__ = True
            outputs, backward = jax.vjp(run, cast(x))
            return backward([jnp.asarray(u, y.dtype) for u, y in zip(dy, outputs, strict=True)])[0]

        def jvp(x: list[Array], dx: list[Array]) -> Any:
            return jax.jvp(run, (cast(x),), (cast(dx),))[1]

        x = [np.array(self._leaves[i], float) for i in self._paths]
        try:
            result = check_vjp(lambda x: run(cast(x)), vjp, x, seed=seed)
        except (NotImplementedError, ValueError) as error:
            if "transpose" not in str(error).lower() and "Reverse-mode" not in str(error):
                raise
            result = check_jvp(lambda x: run(cast(x)), jvp, x, seed=seed)
        return arguments.labelled(result, list(self._paths.values()))
