"""Find the author's cost by data flow: nudge a logarithm or a square, and see what follows."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradcheck.audit.bind.chain import Seen
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.monitor import Event, Taps
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.output import Output
from gradcheck.audit.bind.probe import Place, Probe, place
from gradcheck.audit.bind.roles import role, words
from gradcheck.audit.bind.trial import Trial
from gradcheck.subject import Array

_COST = re.compile(r"cost|loss|objective|entropy|^j($|_)")
_COST_FUNCTION = re.compile(r"(?i)^mse$|(cost|loss)$")
_ABSOLUTE = ("abs", "absolute", "fabs")
_BOOKKEEPING = re.compile(r"(?i)prev|old|last|best|min(?!i)|smooth|diff|delta|change|running|ema")


@dataclass(frozen=True)
class Cost:
    """Where a cost appears: the `back`-th last visit to a site, or with 0 the sum of all visits.

    `scales` are the multiples of it that the author also treats as the cost; there are none if it
    is only a step towards some other figure. `undone` says that it comes after the update, which
    must then be cancelled, and `tail` that it comes after the whole step.
    """

    site: int
    back: int
    path: tuple[object, ...]
    logarithmic: bool
    scales: tuple[float, ...]
    undone: bool
    tail: bool

    def read(self, trial: Trial) -> float:
        """Return the cost in another run."""
        found = [e.value for e in trial.events if e.site == self.site and e.path == self.path]
        return float(found[-self.back].sum() if self.back else sum(map(np.sum, found)))


class _Moved(NamedTuple):
    """An event that followed a nudge, and by how much its sum moved."""

    event: Event
    site: Site
    change: float


@np.errstate(all="ignore")
def find_costs(
    probe: Probe, output: Output | None, Y: Array, *, tail: bool, handed: bool
) -> list[Cost]:
    """Return the costs that the step reports: at most one from a logarithm, one from a square.

    An absolute error is more often only watched, so it counts only beside gradients `handed` out.
    """
    taps = probe.undoing(probe.values)
    base = probe.run(taps=taps, tail=tail)
    if tail and (base.error or base.after is None):
        base, tail = probe.run(taps=taps), False
    events = base.events
    if not all(map(np.array_equal, base.after or (), probe.values)):
        # The update cannot be cancelled, so only what comes before it counts.
        base, taps, tail = probe.trial, {}, False
        events = base.events[: _first_store(probe)]
    updates = {place(event) for event in probe.updates if event}
    updated = next((i for i, e in enumerate(events) if place(e) in updates), len(events))
    position = {place(event): i for i, event in enumerate(base.events)}
    plain = set(map(place, probe.trial.events))
    (n, m), costs = Y.shape, []
    for logarithmic in (True, False):
        cost = None
        for seed in _seeds(probe, events, output, Y, logarithmic=logarithmic):
            # Of many passes over the examples, perhaps only one adds its terms up.
            passes = m > 2 and base.visits[seed.site] > 2 * m
            nudged = range(base.visits[seed.site]) if passes else [seed.visit]
            nudge = {(seed.site, visit): lambda value: value * 1.25 for visit in nudged}
            moved = _moved(probe, events, probe.run(taps={**taps, **nudge}, tail=tail).events)
            if output and _is_activation(output, moved):
                continue
            # What is worked out for each example or unit in turn is only a term of the cost.
            turns = min(count for count in (m, n, 10**9) if count > 2)
            total = [e for e in moved if not e.event.visit + 1 < base.visits[e.event.site] >= turns]
            total = [e for e in total if not passes or base.visits[e.event.site] < turns]
            whole = _chosen(total, plain, logarithmic=logarithmic)
            if found := whole or _chosen(moved, plain, logarithmic=logarithmic):
                event, scales = found
                visits = [e for e in base.events if (e.site, e.path) == (event.site, event.path)]
                back = sum(visit.visit >= event.visit for visit in visits)
                back, scales = (back, scales) if whole else (0, scales and (1.0, 1 / m))
                late = place(visits[-1]) not in plain
                undone = late or position[place(event if whole else visits[-1])] > updated
                here = Cost(event.site, back, event.path, logarithmic, scales, undone, late)
                if probe.site(event).kind == "return" or _is_called_cost(probe.site(event)):
                    cost = here
                    break
                cost = cost or here  # it may be a side calculation, so look on
        if not cost and logarithmic and (nan := _undefined(probe, events)):
            late = place(nan) not in plain
            cost = Cost(nan.site, 1, nan.path, logarithmic, (1.0,), late, late)
        costs += [cost] if cost else []
    return costs if costs or not handed else _absolute(probe, events, taps, tail=tail)


def _absolute(probe: Probe, events: Sequence[Event], taps: Taps, *, tail: bool) -> list[Cost]:
    """Return an absolute error, if a function that is called the cost returns it."""
    inside = (e for e in events if _COST_FUNCTION.search(probe.site(e).function or ""))
    calls = (e for e in inside if isinstance(probe.site(e).node, ast.Call) and e.value.size > 1)
    seed = next((e for e in calls if callee(probe.site(e).node) in _ABSOLUTE), None)
    if seed is None or place(seed) not in probe.on_labels:
        return []
    nudged = probe.run(taps={**taps, (seed.site, seed.visit): lambda v: v * 1.25}, tail=tail)
    moved = (each for each in _moved(probe, events, nudged.events) if each.event.value.size == 1)
    returns = (each.event for each in moved if each.site.kind == "return")
    return [Cost(e.site, 1, e.path, False, (1.0,), bool(taps), False) for e in returns][:1]


def sees_the_masks(probe: Probe, output: Output | None, cost: Cost) -> bool:
    """Tell whether a cost is of the pass that dropped units, and not of one for evaluation."""
    draws = (e for e in probe.trial.events if probe.site(e).tag == "noise" and e.value.size > 1)
    if not output or not output.places or (first := next(draws, None)) is None:
        return True
    undo = probe.undoing(probe.values) if cost.undone else {}
    other = {**undo, (first.site, first.visit): np.flip}
    one, two = (probe.run(taps=taps, tail=cost.tail) for taps in (undo, other))
    try:
        return cost.read(one) != cost.read(two) or bool(
            (output.read(one) == output.read(two)).all()
        )
    except LookupError:
        return True


def named_costs(probe: Probe) -> list[Cost]:
    """Return the figures that only their names show to be costs: a hinge, an absolute error."""
    plain = set(map(place, probe.trial.events))
    whole = probe.run(taps=probe.undoing(probe.values), tail=True)
    found = {
        event.site: Cost(event.site, 1, event.path, False, (), True, place(event) not in plain)
        for event in (() if whole.error or whole.after is None else whole.events)
        if event.value.size == 1 and _is_called_cost(probe.site(event))
    }
    return [*found.values()][:4]


def _undefined(probe: Probe, events: Sequence[Event]) -> Event | None:
    """Return a cost that is NaN, infinite or 0. No nudge moves it, but a logarithm is beside it."""
    logs = {probe.site(event).function for event in events if probe.site(event).tag == "log"}
    for event in events:
        site = probe.site(event)
        stated = site.function in logs and (site.kind == "return" or _is_called_cost(site))
        computed = isinstance(getattr(site.node, "value", None), ast.BinOp)
        vanishes = computed and _is_called_cost(site) and event.value.size == 1 and not event.value
        follows = site.function in logs and "log" in ast.unparse(site.node) if vanishes else False
        if stated and (follows or not np.isfinite(event.value).all()):
            return event
    return None


def _first_store(probe: Probe) -> int | None:
    """Return the position of the first event that writes into a parameter."""
    for position, event in enumerate(probe.trial.events):
        if probe.site(event).kind == "store":
            alike = (value for value in probe.values if value.shape == event.value.shape)
            if any(
                (value == event.value).any() and (value != event.value).any() for value in alike
            ):
                return position
    return None


def _moved(probe: Probe, events: Sequence[Event], nudged: Sequence[Event]) -> list[_Moved]:
    values = {place(event): event.value for event in nudged}
    pairs = ((event, values.get(place(event), event.value)) for event in events)
    return [
        _Moved(event, probe.site(event), float(np.sum(value - event.value)))
        for event, value in pairs
        if value.shape == event.value.shape and value.tobytes() != event.value.tobytes()
    ]


def _is_activation(output: Output, moved: list[_Moved]) -> bool:
    """Tell a logarithm inside an activation from one in a log-softmax, which is a cost's too."""
    feeds = any(place(each.event) in output.places for each in moved)
    return feeds and not np.allclose(output.value.sum(axis=0), 1)


def _seeds(
    probe: Probe, events: Sequence[Event], output: Output | None, Y: Array, *, logarithmic: bool
) -> Iterator[Event]:
    """Yield the first logarithms, or squares, that might be part of a loss."""
    n, m = Y.shape
    known = set(map(place, probe.trial.events))
    residual = (output.value - Y) ** 2 if output else np.zeros(1)
    squares = Seen([residual, residual.sum(keepdims=True), residual.sum(axis=0)], 1e-6)
    tried: set[int] = set()
    for event in events:
        tag, value = probe.site(event).tag, event.value
        if not tag or event.site in tried or value.size not in (1, n, m, n * m, m * m, n * m * m):
            continue
        labelled = place(event) not in known or place(event) in probe.on_labels
        if logarithmic:
            fits = tag == "log" and (
                place(event) not in known
                or place(event) in probe.on_parameters
                or role(probe.site(event).function or "") == "cost"
            )
        elif tag in ("square", "product") and (squares.has(value) | squares.has(value**2)).all():
            fits = labelled and bool(value.any()) and (tag == "square" or value.size == 1)
        else:  # a square of something else, unless it is the square of a gradient
            in_cost = value.size == n and _COST_FUNCTION.search(probe.site(event).function or "")
            sizes = {1, *(each.size for each in probe.values)}
            shaped = value.size not in sizes and place(event) in probe.on_labels
            fits = tag == "square" and (shaped or bool(in_cost and labelled and value.any()))
        if fits and len(tried) < 12:
            tried.add(event.site)
            yield event


def _chosen(
    moved: list[_Moved], in_step: set[Place], *, logarithmic: bool
) -> tuple[Event, tuple[float, ...]] | None:
    """Pick the cost among what followed a nudge, and the multiples of it that count too."""
    node = moved[0].site.node if moved else None
    rooted = isinstance(node, ast.Call) and callee(node) == "norm"
    kept = []
    for each in moved:
        if each.site.tag == "root" and (each.event.value.size == 1 or not logarithmic):
            rooted = True
            break
        rooted = rooted and (each.site.tag != "square" or each is moved[0])
        if np.isfinite(each.change) and each.change:
            kept += [] if _BOOKKEEPING.search(" ".join(each.site.names)) else [each]
    scalars = [each for each in kept if each.event.value.size == 1]
    returned = [each for each in scalars or kept if each.site.kind == "return"]
    if not scalars:
        return (returned[-1].event, (1.0, 1 / returned[-1].event.value.size)) if returned else None
    named = [each for each in scalars if _is_called_cost(each.site)]
    stated = [each for each in scalars if each.site.kind != "part"]
    terms = [each for each in kept if each.event.value.size > 1 and _is_called_cost(each.site)]
    if terms and not stated and not rooted:  # what is only printed says less than what has the name
        shown = abs(scalars[-1].change / terms[-1].change)
        return terms[-1].event, (1.0, 1 / terms[-1].event.value.size, shown)
    cost = (named or returned or stated or scalars)[-1]
    if place(cost.event) not in in_step:  # an epoch's average says less than the step's own cost
        alike = (e for e in named if e.change * cost.change > 0 and _in_proportion(e, cost))
        own = (each for each in alike if place(each.event) in in_step)
        cost = [cost, *own][-1]
    for each in returned:
        cost = each if _completes(each, cost) else cost
    if rooted and not (named or returned):
        return cost.event, ()
    others = (cost, *returned[:1], scalars[-1], *stated[-1:])
    return cost.event, tuple({abs(other.change / cost.change): None for other in others})


def _completes(result: _Moved, cost: _Moved) -> bool:
    """Tell whether a function gives its cost a minus, or adds a penalty, on the way out."""
    if (
        result.site.function != cost.site.function
        or result.site.node.lineno <= cost.site.node.lineno
    ):
        return False
    if _in_proportion(result, cost):
        return result.change * cost.change < 0
    return math.isclose(result.change, cost.change, rel_tol=1e-6)


def _in_proportion(one: _Moved, other: _Moved) -> bool:
    """Tell whether one figure is a multiple of the other."""
    scaled = other.event.value.item() * one.change / other.change
    return math.isclose(one.event.value.item(), scaled, rel_tol=1e-6)


def _is_called_cost(site: Site) -> bool:
    names = (site.function or "",) if site.kind == "return" else site.names
    return site.kind != "part" and any(_COST.search(words(name)) for name in names)
