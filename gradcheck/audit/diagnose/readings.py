"""Measure a wired step under an edit, against the truth that the judge has already found."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradcheck import textbook
from gradcheck.audit.bind.bound import Bound, Translator, bound
from gradcheck.audit.bind.monitor import Event, Taps
from gradcheck.audit.diagnose.bench import Budget
from gradcheck.audit.judge.gradients import measure
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.judge.objectives import Objective, textbook_objectives
from gradcheck.cases import Case
from gradcheck.subject import Array, Params
from gradcheck.textbook import Model

_STEP = 1e-7  # one-sided, so slopes come out to about 1e-6


@dataclass(frozen=True, eq=False)
class _Known(Objective):
    known: Params = field(default_factory=dict)

    def truth(self, network: Bound, case: Case) -> Params:
        return self.known


@dataclass(frozen=True, eq=False)
class Reading:
    """What one step showed. `step` is how far each parameter fell. `events` were watched."""

    output: Array | None
    cost: float | None
    gradients: Params
    step: Params
    events: Sequence[Event] = ()


def differs(a: Any, b: Any) -> bool:
    """Tell whether two arrays, or dicts of arrays, differ by more than rounding."""
    if isinstance(a, dict):
        return a.keys() != b.keys() or any(differs(a[name], b[name]) for name in a)
    if a is None or b is None:
        return a is not b
    if np.shape(a) != np.shape(b):
        return True
    gap = np.abs(a - b).max(initial=0)
    if math.isnan(gap):
        return np.asarray(a).tobytes() != np.asarray(b).tobytes()
    return bool(gap > 1e-12 * np.abs(a).max(initial=0))


def is_halved(model: Model | None) -> bool:
    """Tell whether a sigmoid's cross-entropy has only the term for the labels that are 1."""
    return model is not None and (model.activations[-1], model.loss) == (
        "sigmoid",
        "categorical_cross_entropy",
    )


class Gauge:
    """Takes readings on the case that failed, of whatever code is installed."""

    def __init__(self, judgement: Judgement, budget: Budget, *, forgiving: bool) -> None:
        network, found = judgement.network, judgement.measure
        assert network.wiring is not None
        assert found is not None
        self.network, self.wiring, self.found = network, network.wiring, found
        self.budget, self.forgiving, self.case = budget, forgiving, found.case
        self.calls, probe = Translator(self.wiring), self.wiring.probe
        size = sum(value.size for value in probe.values)
        self.work = min(1 + sum(probe.trial.visits.values()) / 400 + size / 8000, 10)
        first, own = found.objective, found.objective.own
        self.objectives = [_Known(first.function, first.model, first.loss, own, found.truth)]
        self.exact = own.scales if own and network.handed and not forgiving else ()
        if not (own and (own.logarithmic or self.exact)):
            self.objectives += [
                _Known(each.function, each.model, each.loss, None, each.truth(network, self.case))
                for each in self._textbook
                if each.model and (own or each.loss != first.loss)
            ]
        last = f"W{len(network.sizes) - 1}"
        if len(self.objectives) > 1 and last in found.truth:
            # The loss that the author means is the one that the output layer descends.
            claimed = found.claimed[last]
            meant = [each for each in self.objectives if self.ratio(claimed, each.known[last])]
            rate = self.wiring.runner.options.get("rate", 1) if found.stepped else 1
            usual = {round(k * c, 6) for k in (1, 2) for c in (1, rate, *network.constants)}
            ratios = {each: abs(self.ratio(claimed, each.known[last])) for each in meant}
            meant = [each for each in meant if round(ratios[each], 6) in usual] or meant
            # Failing that, a sigmoid network with no cross-entropy is after squared error.
            squared = [each for each in self.objectives if each.loss == "squared_error"]
            softmax = bool(network.layers) and "softmax" in (network.layers or [()])[0]
            unsaid = bool(meant) or "log(" not in self.wiring.runner.plan.draft.source.text
            if len({each.loss for each in meant}) != 1 and unsaid and not softmax:
                meant = squared
            self.objectives = meant or self.objectives
        costs = self.wiring.costs
        self.cost = costs[network.costs.index(own)] if own else costs[0] if costs else None
        output, gradients = self.wiring.output, self.wiring.gradients
        places = [*(output.places if output else ())]
        places += [at for each in (gradients.places if gradients else ()) for at in each]
        self.watch = {at[0] for at in places} | {cost.site for cost in costs}

    @cached_property
    def _textbook(self) -> list[Objective]:
        if not self.network.layers:
            return []
        bounded = self.network.layers[0][-1] in ("sigmoid", "softmax")
        every = textbook_objectives(self.network, self.case)
        return [each for each in every if bounded or each.loss == "squared_error"]

    @cached_property
    def models(self) -> list[Model]:
        """The textbook networks that the code may be meant as."""
        fitted = [each.model for each in self.objectives if each.model]
        if any(map(is_halved, fitted)):
            return [replace(model, loss="binary_cross_entropy") for model in fitted]
        if fitted or not self.network.layers:
            return fitted
        (*hidden, last), leak = self.network.layers
        models = [each.model for each in self._textbook if each.model]
        if self.cost and self.cost.logarithmic:
            models = [model for model in models if model.loss != "squared_error"]
        if self.cost and self.cost.logarithmic and last == "identity":  # the loss takes logits
            models = [Model((*hidden, "sigmoid"), leak=leak)]
            models += [Model((*hidden, "softmax"), "categorical_cross_entropy", leak)]
        runner, m = self.wiring.runner, self.case.m
        lambd = runner.options.get("penalty", 0.0)
        strengths = dict.fromkeys(lambd * factor for factor in (1, 2, m, 2 * m))
        return [
            replace(model, lambd=each)
            for model in models
            for each in (*strengths, *self._decay(model))
        ]

    def _decay(self, model: Model) -> Iterator[float]:
        """Yield the penalty, if any, that would make the last layer's claim this model's."""
        case, name = self.case, f"W{len(model.activations)}"
        claimed, W = self.found.claimed.get(name), case.params[name]
        if claimed is None or claimed.shape != W.shape or W.size < 3:
            return
        bare = textbook.gradients(model, case.params, case.X, case.Y, self.network.masks)
        terms = np.column_stack([bare[f"d{name}"].ravel(), W.ravel() / case.m])
        if np.isfinite(terms).all() and np.isfinite(claimed).all():
            factor, pull = weights = np.linalg.lstsq(terms, claimed.ravel())[0]
            if self.ratio(claimed.ravel(), terms @ weights) and pull / factor > 1e-6:
                yield float(pull / factor)

    def read(
        self,
        params: Params | None = None,
        *,
        taps: Taps | None = None,
        m: int = 0,
        sites: Collection[int] = (),
    ) -> Reading | None:
        """Take a step, on the first `m` examples if given. Return None if it fails."""
        self.budget.spend(self.work)
        wiring, cost, taps = self.wiring, self.cost, taps or {}
        params, X, Y = params or self.case.params, self.case.X, self.case.Y
        X, Y = X[:, : m or None], Y[:, : m or None]
        watch = {*self.watch, *sites, *(site for site, _ in taps)}
        try:
            trial = last = self.calls.run(params, X, Y, watch=watch, taps=taps)
            after = self.calls.named(trial.after or []) if wiring.moves else {}
            given = self.calls.named(wiring.gradients.read(trial)) if wiring.gradients else {}
            if cost and (cost.undone or cost.tail):
                undo = wiring.probe.undoing(self.calls.values(params)) if cost.undone else {}
                watch |= {site for site, _ in undo}
                last = self.calls.run(
                    params, X, Y, watch=watch, taps={**taps, **undo}, tail=cost.tail
                )
            output = wiring.output.read(trial) if wiring.output and wiring.output.places else None
            step = {k: params[k] - v if v.shape == params[k].shape else v for k, v in after.items()}
            return Reading(output, cost.read(last) if cost else None, given, step, trial.events)
        except Exception:  # noqa: BLE001 - most edits break the code
            return None

    def is_multiple(self, reading: Reading) -> bool:
        """Tell whether every array is some multiple of the true one."""
        claimed, truth = reading.gradients or reading.step, self.found.truth
        return all(self.ratio(claimed[name], true) for name, true in truth.items())

    def is_uneven(self, reading: Reading) -> bool:
        """Tell whether the steps are multiples of the gradients, and not all the same one."""
        truth = self.found.truth
        ratios = [self.ratio(step, truth[name]) for name, step in reading.step.items()]
        if not ratios or not all(ratios) or not self.network.calls.isdisjoint(("norm", "clip")):
            return False
        return bool(np.ptp(ratios) > 30 * self.found.tolerance * np.abs(ratios).max())

    def merit(self, reading: Reading) -> tuple[int, set[str]]:
        """Count what is right about the arrays, and name those with something wrong."""
        return max((self._merit(reading, each) for each in self.objectives), key=lambda m: m[0])

    def _merit(self, reading: Reading, objective: _Known) -> tuple[int, set[str]]:
        total, odd, truth = 0, set[str](), objective.known
        sign = -1 if objective.model and objective.model.scale < 0 else 1
        for claimed in filter(None, (reading.gradients, reading.step)):
            ratios = {k: sign * r for k in truth if (r := self.ratio(claimed[k], truth[k]))}
            wanted = free = [*ratios.values()]
            if claimed is reading.gradients and self.exact:
                wanted = [side * scale for scale in self.exact for side in (1, -1)]
            if claimed is reading.step or not reading.step:
                wanted = [ratio for ratio in wanted if ratio > 0]
            close = 30 * self.found.tolerance
            groups, loose = (
                [{k for k, r in ratios.items() if abs(r / w - 1) < close} for w in factors]
                for factors in (wanted, free)
            )
            right = max(
                groups, key=lambda g: (len(g), sum(truth[k].size for k in g)), default=set()
            )
            telling = {name for name in ratios if truth[name].size > 1}
            right = right if right & telling or self.exact else set()
            total += len(right) + len(telling)
            # The error starts at the output, so where its arrays agree they set the scale.
            last = {name for name in truth if name[1:] == str(len(self.network.sizes) - 1)}
            right = next((group for group in groups if group >= last and len(last) > 1), right)
            if not right and len(ratios) < len(truth):  # the scale is the lesser fault
                weighty = (g & telling for g in loose if any(k[0] == "W" for k in g & telling))
                right = max(weighty, key=len, default=right)
            odd = odd or truth.keys() - right
        return total, odd

    def ratio(self, claimed: Array, true: Array) -> float:
        """Return what multiple of the truth a claim is, or 0 if it is none."""
        if claimed.shape != true.shape:
            return 0.0
        known = np.isfinite(true)
        ours, theirs = true[known], claimed[known]
        ratio = float(theirs @ ours / (ours @ ours)) if ours.any() else 0.0
        gap = np.abs(theirs - ratio * ours).max(initial=0)
        return ratio if gap <= 10 * self.found.tolerance * np.abs(theirs).max(initial=0) else 0.0

    def passes(self) -> bool:
        """Tell whether the judge would now find the gradients and the update right."""
        self.budget.spend(2 * self.work)
        network = bound(self.wiring)
        try:
            return any(self._passes(network, each) for each in self.objectives)
        except Exception:  # noqa: BLE001 - the edit broke the code
            return False

    def _passes(self, network: Bound, known: _Known) -> bool:
        """One example has one label, and where that is 0, A does as well as A - Y."""
        plain = Objective(known.function, known.model, known.loss, known.own)
        others = ((plain, replace(self.case, Y=Y)) for Y in (network.Y, *network.other_labels))
        trials = [(known, self.case), *(t for t in others if differs(t[1].Y, self.case.Y))]
        forgiving = self.forgiving or not known.own
        return all(measure(network, *trial, forgiving=forgiving).verdict for trial in trials)

    def consistent(self, reading: Reading) -> bool:
        """Tell whether a changed cost has the claimed slope, up to a factor, in two directions."""
        claimed, params = reading.gradients or reading.step, self.case.params
        rng, ratios = np.random.default_rng(0), []
        if any(np.shape(claimed.get(name, ())) != value.shape for name, value in params.items()):
            return False
        for _ in range(2):
            way = {name: rng.normal(size=value.shape) for name, value in params.items()}
            if not (other := self.read({k: v + _STEP * way[k] for k, v in params.items()})):
                return False
            slopes = (np.array([*self._costs(other)]) - [*self._costs(reading)]) / _STEP
            ratios.append(sum(np.vdot(claimed[k], way[k]) for k in params) / slopes)
            close = 1e-3 + 10 * self.found.tolerance
            if self.exact and not any(abs(abs(ratios[0][0]) / s - 1) < close for s in self.exact):
                return False
        return bool((abs(ratios[0] / ratios[1] - 1) < close).any())

    def _costs(self, reading: Reading) -> Iterator[float]:
        if reading.cost is not None:
            yield reading.cost
        output, Y = reading.output, self.case.Y
        if not (self.exact or (self.cost and self.cost.logarithmic)) and output is not None:
            A = output.reshape(Y.shape) if output.size == Y.size else Y * np.nan
            yield from (np.sum((A - Y) ** 2), np.sum(Y * np.log(A)))
            yield np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A))
