"""A Subject's dW and db beside finite differences and JAX. Only `compare` imports JAX."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck import textbook
from gradcheck.cases import Case, copied, draw
from gradcheck.numeric import Result, check
from gradcheck.numeric.result import aligned
from gradcheck.subject import Array, Params, Subject, gradient_of
from gradcheck.verdict import Score, Verdict, worst

# Right float64 code agrees to 1e-15, but right code may also use float32 or an epsilon of 1e-8.
TOLERANCE = 1e-6
_CLEARLY = 100  # a failure exceeds the tolerance and the floor this many times
_FLOAT32 = 2.0**29  # the rounding error of float32 over that of float64


@dataclass(frozen=True, eq=False)
class Row:
    """One gradient array: as claimed, as JAX has it, and each oracle's score.

    `entry` holds an index, and the claimed, differenced and JAX values there. It is the entry
    that is furthest off.
    """

    name: str
    verdict: Verdict
    claimed: Array | None
    exact: Array | None
    differences: Score
    jax: Score | None
    entry: tuple[tuple[int, ...], float, float, float | None] | None


@dataclass(frozen=True)
class Comparison:
    """Every gradient beside both oracles. `model` is None where no textbook network fits."""

    verdict: Verdict
    model: textbook.Model | None
    rows: tuple[Row, ...]

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def __str__(self) -> str:
        about = "no textbook model fits, so JAX has no say"
        if self.model:
            about = f"{', '.join(self.model.activations)}; {self.model.loss.replace('_', ' ')}"
        table = [["", "entry", "yours", "differences", "JAX", "by differences", "by JAX"]]
        for row in self.rows:
            index, *values = row.entry or (None, None, None, None)
            numbers = ("-" if value is None else f"{value:.6g}" for value in values)
            place = "-" if index is None else str(list(index))
            table.append([row.name, place, *numbers, _shown(row.differences), _shown(row.jax)])
        return "\n".join([f"{self.verdict}: {about}", *aligned(table)])


def compare(
    subject: Subject,
    case: Case | None = None,
    *,
    model: textbook.Model | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare a subject's gradients with finite differences of its cost, and with JAX.

    `seed` draws the case if none is given. JAX differentiates `model`, which by default is the
    textbook network that behaves like the subject's forward pass and cost.

    >>> import refnn
    >>> from gradcheck.subject import reference
    >>> print(compare(reference(refnn.Network(("tanh", "sigmoid")))).verdict)
    pass
    """
    if subject.gradients is None:
        msg = "the subject has no gradients to compare; pass gradients=... to Subject"
        raise ValueError(msg)
    case = case or draw(subject, (6, 5, 4, 1 if subject.labels == "binary" else 3), 7, seed)
    model = model or textbook.identify(subject, case)
    claimed = claimed_gradients(subject, case)
    result = differences(subject, case)
    measured = {f"d{a.path[0]}": Score(a.verdict, a.error) for a in result.arrays if a.path}
    exact, scores = against_jax(claimed, model, case) if model else ({}, {})
    rows = []
    for name in case.params:
        key = f"d{name}"
        by_differences = measured.get(key, Score(Verdict.INCONCLUSIVE))
        verdict = decide(by_differences, scores.get(key), model.epsilon if model else 0.0)
        yours, true = claimed.get(key), exact.get(key)
        entry = _entry(subject, case, name, yours, true, result)
        rows.append(Row(key, verdict, yours, true, by_differences, scores.get(key), entry))
    return Comparison(worst(row.verdict for row in rows), model, tuple(rows))


def claimed_gradients(subject: Subject, case: Case) -> Params:
    """Return copies of the subject's gradients, under dW1, db1, ..., leaving out missing ones."""
    given = subject.gradients(*case.arguments()) if subject.gradients else {}
    claimed = {}
    for name, value in case.params.items():
        if (gradient := gradient_of(given, name)) is not None:
            gradient = np.array(gradient)
            fits = gradient.squeeze().shape == np.squeeze(value).shape  # (n,) will do for (n, 1)
            claimed[f"d{name}"] = gradient.reshape(np.shape(value)) if fits else gradient
    return claimed


def differences(subject: Subject, case: Case) -> Result:
    """Check the subject's gradients against finite differences of its own cost."""
    if (cost := subject.cost) is None:
        return Result(Verdict.INCONCLUSIVE, "there is no cost to difference")
    return check(
        lambda params: cost(copied(params), case.X.copy(), case.Y.copy()),
        lambda params: claimed_gradients(subject, Case(params, case.X, case.Y)),
        case.params,
    )


def against_jax(
    claimed: Params, model: textbook.Model, case: Case
) -> tuple[Params, dict[str, Score]]:
    """Return JAX's gradients of the model, and the score of each claimed array against them."""
    from gradcheck.autodiff import oracle

    exact = oracle.gradients(model, case.params, case.X, case.Y)
    floors = textbook.rounding(model, case.params, case.X, case.Y)
    values = textbook.forward(model, case.params, case.X)
    layers = enumerate(model.activations, start=1)
    on_kink = any(g.endswith("relu") and not values[f"Z{l}"].all() for l, g in layers)
    scores = {}
    for key, true in exact.items():
        found = score(claimed.get(key), true, floor=floors[key], epsilon=model.epsilon)
        # Any slope is right at a kink, and a rounded cost can hide a small penalty from the model.
        size = max(np.abs(true).max(), floors[key])
        hidden = found.error is not None and found.error * size < 10 * model.coarseness
        excused = found.verdict is Verdict.FAIL and (on_kink or hidden)
        scores[key] = Score(Verdict.INCONCLUSIVE, found.error) if excused else found
    return exact, scores


def score(claimed: Any, exact: Array, *, floor: float = 1e-14, epsilon: float = 0.0) -> Score:
    """Score an array by its largest error, relative to the largest exact entry.

    `floor` is the rounding error of an entry: the default suits values of order 1, and
    `textbook.rounding` gives a bound. `epsilon` is the model's. An array too near the floor to show
    an error is inconclusive. One that is missing, misshapen or not finite fails.
    """
    if not np.isfinite(exact).all():
        return Score(Verdict.INCONCLUSIVE)
    if claimed is None or np.squeeze(claimed).shape != np.squeeze(exact).shape:
        return Score(Verdict.FAIL)
    claimed = np.asarray(claimed, dtype=float).reshape(np.shape(exact))
    if not np.isfinite(claimed).all():
        return Score(Verdict.FAIL)
    gap, size = float(np.abs(claimed - exact).max()), float(np.abs(exact).max())
    tolerance = _tolerance(epsilon) * size
    with np.errstate(over="ignore"):
        if claimed.any() and np.array_equal(claimed, claimed.astype(np.float32)):
            # The float64 bound is a worst case. Scaled up whole, it would hide real errors.
            floor = max(floor, min(floor * _FLOAT32, 1e-5 * size + 1e-8))
    error = gap / max(size, floor) if max(size, floor) else None
    if gap > min(_CLEARLY * tolerance, size / 10) + _CLEARLY * floor:
        return Score(Verdict.FAIL, error)
    if gap <= tolerance + floor and _CLEARLY * floor < size / 10:
        return Score(Verdict.PASS, error)
    return Score(Verdict.INCONCLUSIVE, error)


def decide(by_differences: Score, by_jax: Score | None, epsilon: float = 0.0) -> Verdict:
    """Combine the oracles' scores of one array. One suffices, unless the other contradicts it."""
    verdicts = {by_differences.verdict, by_jax.verdict if by_jax else Verdict.INCONCLUSIVE}
    verdicts.discard(Verdict.INCONCLUSIVE)
    if len(verdicts) < 2:
        return worst(verdicts)
    # An epsilon in the logarithm moves the cost's slope a little, and the code is still right.
    slight = (by_differences.error or 1.0) <= _tolerance(epsilon)
    return Verdict.PASS if by_jax and by_jax.verdict and slight else Verdict.INCONCLUSIVE


def _tolerance(epsilon: float) -> float:
    """An epsilon in log(a + epsilon) changes dZ by epsilon / a; allow for a down to 0.02."""
    return TOLERANCE + 50 * epsilon


def _entry(
    subject: Subject, case: Case, name: str, yours: Array | None, true: Array | None, result: Result
) -> tuple[tuple[int, ...], float, float, float | None] | None:
    """Pick the entry to show, and difference it. This is for the eye: no verdict rests on it."""
    if yours is None or yours.shape != np.shape(case.params[name]) or subject.cost is None:
        return None
    flat = np.argmax(np.abs(yours if true is None else yours - true))
    largest = tuple(int(i) for i in np.unravel_index(flat, yours.shape))
    located = (wrong.index for wrong in result.mismatches if wrong.path == (name,) and wrong.index)
    index = next(located, largest) if true is None else largest
    costs = []
    for step in (1e-5, -1e-5):
        params, X, Y = case.arguments()
        params[name][index] += step
        costs.append(np.asarray(subject.cost(params, X, Y)).item())
    slope = (costs[0] - costs[1]) / 2e-5
    return index, float(yours[index]), slope, None if true is None else float(true[index])


def _shown(found: Score | None) -> str:
    if found is None:
        return "-"
    return f"{found.verdict}" + ("" if found.error is None else f" {found.error:.0e}")
