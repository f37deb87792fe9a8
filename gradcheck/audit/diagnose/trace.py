"""Follow a step's values, and find each statement's first one that is none of the true ones."""

import ast
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from gradcheck.audit.bind.instrument import tag
from gradcheck.audit.bind.monitor import Event, Taps
from gradcheck.audit.bind.probe import Place, place
from gradcheck.audit.bind.trial import Trial
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.readings import Gauge
from gradcheck.audit.diagnose.truths import VISITS, Match, Truths
from gradcheck.audit.diagnose.units import Unit
from gradcheck.subject import Array

_BLANK, _ARITHMETIC = re.compile("zeros|ones|full"), re.compile(r"[-+*/%<>=]")


@dataclass(eq=False)
class Record:
    """What a statement computed: its `first` new value, its first `wrong` one, and the right ones.

    A statement with no new value only counts, or passes values on. `passed` holds those.
    """

    unit: Unit
    visits: int = 1
    first: Event | None = None
    wrong: Event | None = None
    when: float = math.inf
    counts: bool = False
    matches: list[tuple[Match, Event]] = field(default_factory=list)
    passed: list[Event] = field(default_factory=list)

    def visit(self, event: Event) -> int:
        """Return which run of the statement an event belongs to."""
        return min(event.visit, self.visits - 1)


@dataclass(frozen=True)
class Trace:
    """The statements that a step ran, in order, and the names of the true values among theirs."""

    records: list[Record]
    seen: set[str]
    order: list[tuple[int, Unit, int]]  # when each statement ran, and which visit that was
    times: dict[Place, int]
    end: int  # when the update is done
    claims: list[Array]  # each slot's gradient, or else its step

    @property
    def depth(self) -> int:
        """How many of the backward pass's true values there are."""
        return sum(name.startswith(("dZ", "dW", "db")) for name in self.seen)


def trace(bench: Bench, gauge: Gauge, truths: Truths) -> Trace:
    """Run the step of the installed code, and hold each value against the truths."""
    probe, cost, sites = gauge.wiring.probe, gauge.cost, bench.program.sites
    bench.budget.spend(3 * gauge.work)
    trial = probe.run() if bench.edited else probe.trial
    events = trial.events
    visits = dict(trial.visits)
    ends = [i for i, e in enumerate(events) if any(_same(e, u) for u in probe.updates)]
    cut = ends[-1] + 1 if ends else len(events)
    if cost and (cost.undone or cost.tail):
        later = probe.run(taps=probe.undoing(probe.values) if cost.undone else {}, tail=cost.tail)
        events, visits = events[:cut] + later.events[cut:], dict(later.visits)
    records: dict[Unit, Record] = {}
    at: dict[int, Record] = {}
    for number, count in visits.items():
        site = sites[number]
        if unit := bench.units.of(site.source, site.statement):
            at[number] = record = records.setdefault(unit, Record(unit))
            record.visits = count if site.kind != "part" else record.visits
    order, seen, known = (
        list[tuple[int, Unit, int]](),
        set[str](),
        {value.tobytes() for value in probe.values},
    )
    stored: dict[int, Array] = {}
    times = {place(event): when for when, event in enumerate(events)}
    for when, event in enumerate(events):
        site, value = sites[event.site], event.value
        last = event.visit + 1 == visits.get(event.site)
        if (found := at.get(event.site)) is None or not (last or event.visit < VISITS):
            continue
        order.append((when, found.unit, found.visit(event)))
        if site.kind == "part" and (site.node not in found.unit.results or _adds(found.unit)):
            continue
        if value.size <= 1 and place(event) not in probe.on_parameters:
            found.counts = True
            found.passed.append(event)
            continue
        if "empty" in found.unit.written.expression:  # whatever was in the memory
            continue
        at_place = place(event)
        if at_place not in probe.on_parameters and (value == value.round()).all():
            binary = ((value == 0) | (value == 1)).all()
            if at_place in probe.on_labels if binary else value.min() >= 0:  # labels, or indices
                continue
        if value.size > 1 and value.min() == value.max():
            text = bench.version(found.unit).expression
            if _BLANK.search(text) or not _ARITHMETIC.search(text):
                found.passed.append(event)
                continue
        elif (
            (data := value.tobytes()) in known and found.first is None and not _computes(found.unit)
        ):
            found.passed.append(event)
            continue
        else:
            known.add(data)
        if found.first is None:
            found.first, found.when = event, when
        match = truths.match(value)
        match = match if not match or at_place in probe.on_labels else match.unlabelled()
        if site.kind == "store":
            match = match or (None if last else _entry(truths, stored.get(event.site), value))
            stored[event.site] = value
        if match := _plain(truths, match):
            seen |= match.names
            found.matches.append((match, event))
        elif not found.wrong and (last or not _adds(found.unit) or found.visits < truths.m):
            # A sum that was never right is needed from its first term on.
            total = _adds(found.unit) and value.size == 1 and not found.matches
            # With one output unit, a wrong error may have passed as a multiple of the true one.
            errors = ((m, e) for m, e in found.matches if m.name.startswith(("dA", "dZ")))
            chance = (each for match, each in errors if truths.is_chance(match))
            found.wrong = next(chance, event) if not _adds(found.unit) else event
            found.when = found.when if total else times[place(found.wrong)]
    return Trace(
        sorted(records.values(), key=lambda record: record.when),
        seen,
        order,
        times,
        cut,
        _claims(gauge, trial),
    )


def _claims(gauge: Gauge, trial: Trial) -> list[Array]:
    wiring = gauge.wiring
    if wiring.gradients:
        with suppress(KeyError):  # an edit has changed the way through the code
            return wiring.gradients.read(trial)
    pairs = zip(wiring.probe.values, trial.after or (), strict=False)
    return [old - new if old.shape == new.shape else new for old, new in pairs]


def _entry(truths: Truths, before: Array | None, value: Array) -> Match | None:
    """Judge an array that a loop is still filling by the one entry that has just changed."""
    if before is None or before.shape != value.shape:
        return None
    changed = value[value != before]
    return truths.match(changed) if changed.size == 1 else None


def _same(event: Event, other: Event | None) -> bool:
    return other is not None and (event.site, event.visit) == (other.site, other.visit)


def _plain(truths: Truths, match: Match | None) -> Match | None:
    """A multiple of a gradient is a matter of convention. A multiple of a slope is wrong."""
    if match and match.name.startswith(("part", "loss")) and truths.is_chance(match):
        return None
    fixed = match and match.name.startswith(("slope", "Z", "A")) and match.name != "A0"
    return None if match and fixed and abs(match.factor - 1) > 1e-2 else match


def _computes(unit: Unit) -> bool:
    """Tell whether a statement does arithmetic, and does not only pass a value on."""
    waiting = [getattr(unit.node, unit.part)]
    while waiting:
        if isinstance(node := waiting.pop(), ast.BinOp) or tag(node) == "product":
            return True
        waiting += [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node)
    return False


def _adds(unit: Unit) -> bool:
    """Tell whether a statement adds to a total."""
    if isinstance(unit.node, ast.AugAssign):
        return True
    target = unit.target
    return bool(target) and unit.written.expression.startswith((f"{target} +", f"{target}+"))


def nudged(event: Event, *, alone: bool = False) -> Taps:
    """Return the tap that changes an event's value a little. It raises if that cannot be done.

    With `alone`, the array keeps its value under its other names.
    """

    def tap(whole: Any) -> Any:
        fresh = isinstance(whole, np.ndarray) and (alone or whole.dtype.kind != "f")
        if fresh or isinstance(whole, float):
            return whole * 0.9 + 0.01
        value = reduce(getitem, event.path, whole)
        value *= 0.9
        value[...] += 0.01
        return whole

    return {(event.site, event.visit): tap}
