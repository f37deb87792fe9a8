"""Check the gradient of a scalar function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradcheck.numeric import tree
from gradcheck.numeric.result import ArrayResult, Mismatch, Result
from gradcheck.numeric.tree import Tree
from gradcheck.verdict import Verdict, worst


def check(
    f: Callable[[Tree], Any], grad: Callable[[Tree], Tree], x: Tree, *, seed: int = 0
) -> Result:
    """Tell whether `grad(x)` is the gradient of the scalar function `f` at `x`."""
    rng = np.random.default_rng(seed)
    paths = [path for path, _ in tree.walk(x)]
    base = [tree.real(leaf, tree.name(path)).astype(float) for path, leaf in tree.walk(x)]
    build = tree.builder(x)
    claims = grad(build(leaf.copy() for leaf in base))

    def slope(k: int, direction: Any) -> tuple[float, float]:
        def at(t: float) -> float:
            moved = (a + t * direction if i == k else a.copy() for i, a in enumerate(base))
            return float(np.asarray(f(build(moved))).item())

        best = (0.0, np.inf)
        for h in (1e-5, 1e-7):
            a, b, c, d = at(h), at(-h), at(2 * h), at(-2 * h)
            near, far = (a - b) / (2 * h), (c - d) / (4 * h)
            bar = abs(near - far) + 1e-15 * max(abs(a), 1) / h
            best = (near, bar) if bar < best[1] else best
            if bar < 1e-6 * abs(near):
                break
        return best

    arrays, mismatches = [], []
    for k, (path, leaf) in enumerate(zip(paths, base, strict=True)):
        claim = tree.follow(claims, x, path)
        if claim is None or np.shape(claim) != leaf.shape:
            arrays.append(ArrayResult(path, leaf.shape, Verdict.FAIL, note="wrong shape"))
            mismatches.append(Mismatch(path, None))
            continue
        claim = np.asarray(claim)
        direction = rng.uniform(0.5, 1, leaf.shape) * rng.choice([-1, 1], leaf.shape)
        measured, bar = slope(k, direction)
        gap = abs(measured - float(np.sum(claim * direction)))
        size = max(float(np.linalg.norm(claim)), abs(measured), 1e-300)
        verdict = Verdict.PASS if gap <= 10 * bar else Verdict.FAIL
        if verdict and bar > 1e-3 * size and claim.any():
            verdict = Verdict.INCONCLUSIVE
        arrays.append(ArrayResult(path, leaf.shape, verdict, gap / size, 10 * bar / size))
        if verdict is Verdict.FAIL:
            units = np.eye(leaf.size).reshape(-1, *leaf.shape)
            true = np.array([slope(k, unit)[0] for unit in units])
            i = int(np.argmax(np.abs(true - claim.ravel())))
            index = tuple(int(j) for j in np.unravel_index(i, leaf.shape))
            mismatches.append(Mismatch(path, index, float(claim.flat[i]), float(true[i]), bar))
    verdict = worst(array.verdict for array in arrays)
    names = ", ".join(tree.name(a.path) for a in arrays if a.verdict is verdict)
    return Result(verdict, f"{verdict}: {names}", tuple(arrays), tuple(mismatches))


def assert_gradients(
    f: Callable[[Tree], Any], grad: Callable[[Tree], Tree], x: Tree, *, seed: int = 0
) -> None:
    """Raise AssertionError unless `check` passes."""
    __tracebackhide__ = True
    result = check(f, grad, x, seed=seed)
    if not result:
        raise AssertionError(str(result))
