"""Check the derivative that torch computes for a function or a module."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gradcheck.autodiff import arguments
from gradcheck.numeric import Result, check_vjp, tree
from gradcheck.numeric.tree import Array, Path

if TYPE_CHECKING:  # torch is optional, and `from gradcheck import *` loads this module
    from torch import Tensor


def check_torch(
    f: Callable[..., Any], *args: Any, wrt: int | Sequence[int] | None = None, seed: int = 0
) -> Result:
    """Tell whether torch's backward pass of `f(*args)` is right. `f` may be an `nn.Module`.

    The tensors differentiated are those in the arguments at the positions `wrt`; or else those
    that require a gradient; or else, if none does, all floating-point ones. A module's trainable
    parameters are added. The check runs on copies, in float64 unless `f` cannot, and gives every
    call the same random numbers, so that dropout repeats.
    """
    import torch

    __tracebackhide__ = True
    call = _Call(f, args, wrt)
    with torch.random.fork_rng(devices=[]):
        with suppress(Exception):  # `f` may insist on float32; its own faults are raised below
            return call.check(seed, wide=True)
        return call.check(seed, wide=False)


def _is_inexact(leaf: Any) -> bool:
    import torch

    return isinstance(leaf, torch.Tensor) and bool(leaf.is_floating_point() or leaf.is_complex())


def _to_numpy(tensor: "Tensor") -> Array:
    dense = tensor.detach().to_dense().cpu()
    array: Array = (dense.resolve_conj() if dense.is_complex() else dense.double()).numpy()
    return array


class _Call:
    """`f` as a function of a flat list of the chosen tensors."""

    def __init__(
        self, f: Callable[..., Any], args: tuple[Any, ...], wrt: int | Sequence[int] | None
    ) -> None:
        import torch

        module = f if isinstance(f, torch.nn.Module) else None
        self._f = f
        state = (
            {**dict(module.named_parameters()), **dict(module.named_buffers())}
            if module is not None
            else {}
        )
        self._build = tree.builder((args, state))
        keyed: list[tuple[Any, Any]] = list(tree.walk((args, state)))
        self._leaves = [leaf for _, leaf in keyed]
        names = arguments.names(f if module is None else module.forward, len(args))
        chosen = arguments.positions(wrt, len(args))
        marked = wrt is None and any(_is_inexact(t) and t.requires_grad for _, t in tree.walk(args))
        self._paths: dict[int, Path] = {}
        for i, ((in_state, key, *rest), leaf) in enumerate(keyed):
            if not _is_inexact(leaf):
                continue
            if leaf.requires_grad if in_state or marked else key in chosen:
                self._paths[i] = (key if in_state else names[key], *rest)
                tree.real(_to_numpy(leaf), self._paths[i])

    def check(self, seed: int, *, wide: bool) -> Result:
        import torch

        __tracebackhide__ = True

        def like(leaf: torch.Tensor, values: Any) -> torch.Tensor:
            dtype = torch.float64 if wide and leaf.is_floating_point() else leaf.dtype
            return torch.as_tensor(values).detach().to(leaf.device, dtype, copy=True)

        def run(x: list[Array]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
            __tracebackhide__ = True
            inputs = {
                i: like(self._leaves[i], a).requires_grad_()
                for i, a in zip(self._paths, x, strict=True)
            }
            # Every tensor is a copy, so `f` may work in place and update running statistics.
            args, state = self._build(
                inputs[i].clone() if i in inputs else like(t, t) if torch.is_tensor(t) else t
                for i, t in enumerate(self._leaves)
            )
            torch.default_generator.manual_seed(seed)
            if isinstance(self._f, torch.nn.Module):
                output = torch.func.functional_call(self._f, state, args)
            else:
                output = self._f(*args)
            return list(inputs.values()), [y for _, y in tree.walk(output) if _is_inexact(y)]

        def value(x: list[Array]) -> list[Array]:
            __tracebackhide__ = True
            return [_to_numpy(y) for y in run(x)[1]]

        def vjp(x: list[Array], dy: list[Array]) -> list[Array]:
            __tracebackhide__ = True
            inputs, outputs = run(x)
            pairs = zip(outputs, dy, strict=True)
            live = [(y, torch.as_tensor(u).to(y)) for y, u in pairs if y.requires_grad]
            if not live:  # cut off from the graph, which claims a gradient of zero
                return [0 * a for a in x]
            ys, us = zip(*live, strict=True)
            found = torch.autograd.grad(ys, inputs, us, materialize_grads=True)
            return [_to_numpy(gradient) for gradient in found]

        x = [_to_numpy(self._leaves[i]) for i in self._paths]
        with torch.enable_grad():  # type: ignore[no-untyped-call,unused-ignore]
            result = check_vjp(value, vjp, x, seed=seed)
        return arguments.labelled(result, list(self._paths.values()))
