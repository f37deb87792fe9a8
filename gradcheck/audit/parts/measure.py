"""Hold a part's backward code against finite differences of its forward code.

Names and behaviour say how it may be called. It is wrong only if it is wrong in every such way.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.roles import role, stem
from gradcheck.audit.parts.calls import INPUT, N_IN, N_OUT, Calls, M, Unfit, is_seen, signature
from gradcheck.audit.parts.find import label_of
from gradcheck.numeric import check
from gradcheck.subject import Array, Params
from gradcheck.verdict import Verdict

# A gradient this small from above is not clipped, and a step along it leaves the weights in place.
_SMALL = 1e-6
# Relative errors. An epsilon of 1e-5 stays under the first; a forgotten leak of 0.01 is over both.
_RIGHT, _WRONG = 2e-4, 2e-3

Claim = Callable[[Params], Params]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one part showed. "fused" is a backward pass that leaves its slope to the loss.

    `again` repeats a backward pass that computes a multiple of `culprit`, the wrong array.
    `excusable` marks a fault that a driver could avoid, as by taking one example at a time.
    """

    status: Literal["right", "fused", "wrong", "unsure"]
    message: str = ""
    culprit: Array | None = None
    again: Callable[[], object] | None = None
    excusable: bool = False
    weighted: bool = False
    calls: Calls | None = None


def measure(forms: Iterable[Calls]) -> Outcome:
    """Return the outcome of a part over the forms of data in which it runs, batches first."""
    faults: list[Outcome] = []
    weighted, axes = False, set()
    for calls in forms:
        axes.add(calls.values[INPUT].ndim)
        weighted = len(calls.values) > 1
        for reading in _readings(calls):
            with suppress(Exception):
                found = replace(reading(), weighted=weighted, calls=calls)
                if found.status != "wrong":
                    # Right for one example alone may be all that its author needs.
                    return replace(found, status="unsure") if weighted and faults else found
                # Code for matrices runs on a vector too, and three axes may mean a sequence.
                if not calls.guessed and calls.values[INPUT].ndim == max(axes & {1, 2}, default=0):
                    if weighted and found.excusable and not faults:
                        return found
                    faults.append(found)
    return faults[0] if faults else Outcome("unsure", weighted=weighted)


def _readings(calls: Calls) -> Iterator[Callable[[], Outcome]]:
    """Yield a check for each meaning that the backward function's arguments may have."""
    if label_of([*calls.given]):
        yield partial(_loss, calls)
        return
    required = signature(getattr(calls.holder(), calls.part.backward.name))[0]
    if len(calls.values) > 1:
        yield partial(_layer, calls, "input")
        return
    if label_of(required) and not calls.part.is_slope:
        return  # it is fused with a loss that we do not know
    free = [name for name in required if name not in calls.given]
    points = all(is_seen(name, calls.first) or role(name) == "cache" for name in free)
    for sees in ("input", "output")[: 2 if len(free) > 1 or points or calls.part.is_slope else 1]:
        if len(free) > 1 or (free and not calls.part.is_slope) or role("".join(free)) == "grads":
            yield partial(_layer, calls, sees)
        if len(free) <= 1 and (points or calls.part.is_slope):
            yield partial(_slope, calls, sees)


def _probe(calls: Calls) -> tuple[Array, Callable[[Params], float]]:
    """Return a gradient from above, and the number whose gradient the backward pass then owes."""
    output = calls.forward(calls.values)[1]
    U = np.random.default_rng(2).uniform(-1, 1, output.shape)
    G = U + np.copysign(0.3, U)
    return G, lambda values: float(np.sum(G * calls.forward(values)[1]))


def _factors(f: Callable[[Params], float], claim: Claim, at: Params) -> dict[str, float | None]:
    """Return the multiple that each claimed array is of the true one, or None if it is none."""
    factors = {}
    for name, array in claim(at).items():
        size = float(np.linalg.norm(array))
        above, below = (f(at | {name: at[name] + h * array / size}) for h in (1e-6, -1e-6))
        factors[name] = size * 2e-6 / (above - below) if above != below else 1.0
    result = check(
        lambda some: f(at | some),
        lambda some: {k: v / factors[k] for k, v in claim(at | some).items()},
        {name: at[name] for name in factors},
    )
    found: dict[str, float | None] = {}
    for each in result.arrays:
        name, failed = str(each.path[0]), each.verdict is Verdict.FAIL
        if each.verdict or (failed and each.error is not None and each.error < _RIGHT):
            found[name] = factors[name]
        elif failed and each.error is not None and each.error > _WRONG:
            found[name] = None
        else:
            raise Unfit
    return found


def _near(a: float, *others: float) -> bool:
    return any(abs(a - b) <= _WRONG * abs(b) for b in others)


def parallel(a: Array, b: Array) -> bool:
    """Tell whether one array is a multiple of the other."""
    norms = float(np.linalg.norm(a) * np.linalg.norm(b))
    return a.size == b.size and norms > 0 and abs(float(np.vdot(a, b))) > (1 - 1e-7) * norms


def _jolted(calls: Calls) -> Array:
    """Return how the output moves with the first entry of the input. Raise for a staircase."""
    X, base = calls.values[INPUT], calls.forward(calls.values)[1]
    if np.array_equal(calls.forward(calls.values | {INPUT: X * (1 + 1e-7)})[1], base):
        raise Unfit
    moved = X.copy()
    moved.flat[0] += 0.1
    return calls.forward(calls.values | {INPUT: moved})[1] - base


def _slope(calls: Calls, sees: str) -> Outcome:
    """Check a function that gives g'(Z), from Z or from A."""
    G, f = _probe(calls)
    if G.shape != calls.values[INPUT].shape or _jolted(calls).ravel()[1:].any():
        raise Unfit

    def slope(values: Params) -> Array:
        (found,) = (
            v for k, v in calls.backward(values, None, sees=sees).items() if _is_returned(k)
        )
        return np.broadcast_to(found, G.shape)

    claimed = slope(calls.values)
    factor = _factors(f, lambda values: {INPUT: G * slope(values)}, calls.values)[INPUT]
    if factor and _near(factor, 1):
        return Outcome("right")
    if (claimed == 1).all() and _squashes(calls):
        return Outcome("fused")
    if _is_affine(calls) or role("".join(calls.part.backward.parameters[:1])) == "grads":
        raise Unfit  # `scale` and `dscale`, or `clip` and `clip_grad`, are no pair
    message = f"it is not the slope of `{calls.part.forward.name}`, whether it is given Z or A"
    # A caller may put the sign right, or the scale.
    return Outcome("wrong", message, claimed, lambda: slope(calls.values), excusable=bool(factor))


def _is_returned(name: str) -> bool:
    return name.startswith("returned ")


def _is_affine(calls: Calls) -> bool:
    X = calls.values[INPUT]
    low, middle, high = (calls.forward(calls.values | {INPUT: k * X})[1] for k in (-0.5, 0.5, 1.5))
    return bool(np.allclose(low + high, 2 * middle))


def _squashes(calls: Calls) -> bool:
    """Tell whether the output may be probabilities, or their logarithms."""
    output = calls.forward(calls.values)[1]
    return bool(((output > 0) & (output < 1)).all() or (output < 0).all())


def _responses(calls: Calls, values: Params, G: Array, sees: str) -> Params:
    """Return the part of each array that follows from G. A penalty or a decay does not."""
    moved, still = (calls.backward(values, g * G, sees=sees) for g in (_SMALL, 0.0))
    same = (k for k in moved if k in still and moved[k].shape == still[k].shape)
    return {k: found for k in same if (found := (moved[k] - still[k]) / _SMALL).any()}


def _spellings(name: str) -> set[str]:
    last = re.split("[ ./]", name)[-1]
    return {last.lower(), stem(last)}


def _source(name: str, value: Array, responses: Params, G: Array) -> str:
    """Return which array is the gradient of `name`: by its own change, its name or its shape."""
    if name in responses:
        return name
    shape = value.squeeze().shape
    fitting = [k for k, v in responses.items() if v.squeeze().shape == shape]
    if name == INPUT:
        fitting = [k for k in fitting if _is_returned(k)] or fitting
        changed = [k for k in fitting if not np.allclose(responses[k].ravel()[:2], G.ravel()[:2])]
        fitting = changed or fitting
    else:
        named = [k for k in responses if _spellings(k) & _spellings(name)]
        fitting = [k for k in named if k in fitting or responses[k].size == 1] or fitting
    if not fitting or any(not np.array_equal(responses[k], responses[fitting[0]]) for k in fitting):
        raise Unfit
    return fitting[0]


def _layer(calls: Calls, sees: str) -> Outcome:
    """Check a backward pass that takes the gradient from above."""
    values, (G, f) = calls.values, _probe(calls)
    _jolted(calls)
    responses, opposite = (_responses(calls, values, g, sees) for g in (G, -2 * G))
    sources = {name: _source(name, value, responses, G) for name, value in values.items()}
    linear = all(np.allclose(opposite[k], -2 * responses[k], 1e-3, 1e-7) for k in sources.values())
    if len({*sources.values()}) < len(sources):
        raise Unfit
    if not linear or calls.backward(values, 0 * G, sees=sees)[sources[INPUT]].any():
        raise Unfit  # that argument is no gradient, or the update is adaptive
    updates = any(name == source for name, source in sources.items())
    if updates:
        stepped, kept = (calls.backward(values, G, rate=r)[sources[INPUT]] for r in (0.5, 1e-9))
        if not np.allclose(stepped, kept, rtol=_WRONG, atol=_WRONG):
            message = "the gradient of the input is computed from weights that were already updated"
            return Outcome("wrong", message, stepped, lambda: calls.backward(values, G, rate=0.5))

    def claim(at: Params) -> Params:
        found = _responses(calls, at, G, sees)
        arrays = {name: found[k] * (-1 if k == name else 1) for name, k in sources.items()}
        return {k: np.resize(array, values[k].shape) for k, array in arrays.items()}

    factors = _factors(f, claim, values)
    if len(values) == 1:
        if excuse := _excuse(calls, factors[INPUT], responses[sources[INPUT]], G):
            return excuse
    elif None in factors.values() and _shares_its_slope(calls, claim, factors):
        return Outcome("unsure")
    if fault := next(_faults(calls, factors, updates=updates), None):
        name, message, excusable = fault
        said = f"the gradient of {name if name == INPUT else f'`{name}`'} {message}"
        again = partial(calls.backward, values, _SMALL * G, sees=sees)
        return Outcome("wrong", said, responses[sources[name]], again, excusable)
    # Any other factor or sign may be put right by the loss, or by the update.
    first = next((factor for name, factor in factors.items() if name != INPUT and factor), 1.0)
    return Outcome("right" if _near(first, 1, 1 / M) or (updates and first > 0) else "unsure")


def _excuse(calls: Calls, factor: float | None, claimed: Array, G: Array) -> Outcome | None:
    """Return the outcome of a layer without parameters, if it may have reason to be off."""
    if factor and _near(factor, 1):
        return None
    if parallel(claimed, G) and _squashes(calls):
        return Outcome("fused")
    if factor and _near(1 / factor, *G.shape, G.size):
        return Outcome("unsure")  # a last layer may hold the 1/m of the whole network
    unchanged = np.array_equal(calls.forward(calls.values)[1], calls.values[INPUT])
    if (unchanged and factor) or (not calls.part.layer and _is_affine(calls)):
        return Outcome("unsure")  # it may be there to change the gradient, or to undo a scaling
    return None


def _faults(
    calls: Calls, found: dict[str, float | None], *, updates: bool
) -> Iterator[tuple[str, str, bool]]:
    """Yield the name of each wrong array, what is wrong with it, and whether that is excusable."""
    names = [name for name in found if name != INPUT]
    for name in (name for name in (*names, INPUT) if found[name] is None):
        # A loss may bypass the backward pass of a softmax, or be made to fit it.
        mixes = not names and bool(_jolted(calls).ravel()[1:].any())
        yield name, "does not match finite differences", mixes
    factors = {name: factor for name, factor in found.items() if factor}
    if not _near(through := factors[INPUT], 1):
        yield INPUT, f"is {through:.4g} times the true one", _near(through, 1 / M)
    # Beside code that divides by m, the odd one out is the array that is not divided.
    divides = any(isinstance(node, ast.Div) for node in ast.walk(calls.part.backward.node))
    usual = 1 / M if divides else 1.0
    names.sort(key=lambda name: (factors[name] < 0, not _near(factors[name], usual)))
    for name in names[1:]:
        if not _near(ratio := factors[name] / factors[names[0]], 1):
            message = f"is {ratio:.4g} times as large, for its true one, as that of `{names[0]}`"
            yield name, message, _near(ratio, M, 1 / M)
    batch = names and not updates and M in calls.values[INPUT].shape
    if batch and _near(first := factors[names[0]], 1 / N_IN, 1 / N_OUT):
        yield names[0], f"is divided by {1 / first:.0f}, but the batch has {M} examples", True


def _shares_its_slope(calls: Calls, claim: Claim, factors: dict[str, float | None]) -> bool:
    """Tell whether a slope may be applied by the layer's neighbour, or for it by the loss."""
    values, X = calls.values, calls.values[INPUT]

    here, there = claim(values), claim(values | {INPUT: -0.5 * X})
    if _is_affine(calls):
        alone = all(factor for name, factor in factors.items() if name != INPUT)
        return alone and not np.allclose(here[INPUT], there[INPUT], 1e-4)
    flipped = claim({k: v if k == INPUT else -v for k, v in values.items()})
    names = [name for name in values if name != INPUT]
    deep = (
        sum(min(values[name].shape, default=0) > 1 and values[name].ndim > 1 for name in names) > 1
    )
    slopeless = all(np.allclose(here[name], flipped[name], 1e-4) for name in names)
    return deep or (slopeless and not any(factors[name] for name in names))


def _loss(calls: Calls) -> Outcome:
    """Check the derivative of a loss. Any positive factor will do: the 1/m may be elsewhere."""
    A = calls.values[INPUT]
    (Y,) = (value for value in calls.given.values() if isinstance(value, np.ndarray))
    before = {a.tobytes() for a in _held(calls)}

    def derivative(values: Params) -> Array:
        found = {k: v for k, v in calls.backward(values, None).items() if v.shape == A.shape}
        if key not in found:
            raise Unfit
        return found[key]

    arrays = {k: v for k, v in calls.backward(calls.values, None).items() if v.shape == A.shape}
    new = [k for k in arrays if _is_returned(k)] or [
        k for k, v in arrays.items() if v.tobytes() not in before
    ]
    (key,) = new
    claimed = arrays[key]

    def f(values: Params) -> float:
        return float(calls.forward(values)[1].sum())

    _jolted(calls)
    factor = _factors(f, lambda values: {INPUT: derivative(values)}, calls.values)[INPUT]
    if factor:
        return Outcome("right" if factor > 0 else "unsure")
    if Y.shape != A.shape:
        Y = np.eye(N_OUT)[Y] if len(A) == M else np.eye(N_OUT)[Y].T
    # What the usual losses give through a sigmoid or a softmax, or need in order to give it.
    fusions = (A - Y, (A - Y) * A * (1 - A), (A - Y) / (A * (1 - A)), 1 - Y / A)
    if any(parallel(claimed, fused) for fused in fusions):
        return Outcome("fused")
    message = f"it is no multiple of the derivative of `{calls.part.forward.name}`"
    return Outcome("wrong", message, claimed, lambda: derivative(calls.values))


def _held(calls: Calls) -> list[Array]:
    holder = calls.forward(calls.values)[0]
    return [array for _, _, array in state.leaves(holder, objects=True)] if calls.part.owner else []
