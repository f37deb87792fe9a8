"""Follow a step's values, and find each statement's first one that is none of the true ones."""

import ast
import math
import re
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from gradcheck.audit.bind.monitor import Event, Taps
from gradcheck.audit.bind.probe import place
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.readings import Gauge
from gradcheck.audit.diagnose.truths import VISITS, Match, Truths
from gradcheck.audit.diagnose.units import Unit
from gradcheck.subject import Array

_BLANK, _ARITHMETIC = re.compile("zeros|ones|full"), re.compile(r"[-+*/%<>=]")


@dataclass(eq=False)
class Record:
    """What a statement computed: its `first` new value, its first `wrong` one, and the right ones.

    A statement with no new value only counts, or passes values on.
    """

    unit: Unit
    visits: int = 1
    first: Event | None = None
    wrong: Event | None = None
    when: float = math.inf
    counts: bool = False
    matches: list[tuple[Match, Event]] = field(default_factory=list)


@dataclass(frozen=True)
class Trace:
    """The statements that a step ran, and the names of all the true values that it computed."""

    records: list[Record]
    seen: set[str]
    order: list[tuple[int, Unit, int]]  # when each statement ran, and which visit that was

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
    if cost and (cost.undone or cost.tail):
        later = probe.run(taps=probe.undoing(probe.values) if cost.undone else {}, tail=cost.tail)
        ends = [i for i, e in enumerate(events) if any(_same(e, u) for u in probe.updates)]
        cut = ends[-1] + 1 if ends else len(events)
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
    for when, event in enumerate(events):
        site, value = sites[event.site], event.value
        last = event.visit + 1 == visits.get(event.site)
        if (found := at.get(event.site)) is None or not (last or event.visit < VISITS):
            continue
        order.append((when, found.unit, min(event.visit, found.visits - 1)))
        if site.kind == "part" and (site.node not in found.unit.results or _adds(found.unit)):
            continue
        if value.size <= 1 and place(event) not in probe.on_parameters:
            found.counts = True
            continue
        if "empty" in found.unit.written.expression:  # whatever was in the memory
            continue
        at_place = place(event)
        labels = at_place in probe.on_labels and at_place not in probe.on_parameters
        if labels and ((value == 0) | (value == 1)).all():
            continue
        if value.size > 1 and value.min() == value.max():
            text = bench.version(found.unit).expression
            if _BLANK.search(text) or not _ARITHMETIC.search(text):
                continue
        elif (
            (data := value.tobytes()) in known and found.first is None and not _computes(found.unit)
        ):
            continue
        else:
            known.add(data)
        if found.first is None:
            found.first, found.when = event, when
        match = truths.match(value)
        if site.kind == "store":
            match = match or (None if last else _entry(truths, stored.get(event.site), value))
            stored[event.site] = value
        if match := _plain(match):
            seen |= match.names
            found.matches.append((match, event))
        elif not found.wrong and (last or not _adds(found.unit) or found.visits < truths.m):
            # A sum that was never right is needed from its first term on.
            total = _adds(found.unit) and value.size == 1 and not found.matches
            found.wrong, found.when = event, found.when if total else when
    return Trace(list(records.values()), seen, order)


def _entry(truths: Truths, before: Array | None, value: Array) -> Match | None:
    """Judge an array that a loop is still filling by the one entry that has just changed."""
    if before is None or before.shape != value.shape:
        return None
    changed = value[value != before]
    return truths.match(changed) if changed.size == 1 else None


def _same(event: Event, other: Event | None) -> bool:
    return other is not None and (event.site, event.visit) == (other.site, other.visit)


def _plain(match: Match | None) -> Match | None:
    """A multiple of a gradient is a matter of convention. A multiple of a slope is wrong."""
    fixed = match and match.name.startswith(("slope", "Z", "A")) and match.name != "A0"
    return None if match and fixed and abs(match.factor - 1) > 1e-2 else match


def _computes(unit: Unit) -> bool:
    """Tell whether a statement that passes on the result of a call works out its argument."""
    value = getattr(unit.node, unit.part)
    return any(isinstance(node, ast.BinOp) for node in getattr(value, "args", ()))


def _adds(unit: Unit) -> bool:
    """Tell whether a statement adds to a total."""
    if isinstance(unit.node, ast.AugAssign):
        return True
    target = unit.written.head.partition("=")[0].strip()
    return bool(target) and unit.written.expression.startswith((f"{target} +", f"{target}+"))


def nudged(event: Event) -> Taps:
    """Return the tap that changes an event's value a little. It raises if that cannot be done."""

    def tap(whole: Any) -> Any:
        if isinstance(whole, float) or (isinstance(whole, np.ndarray) and whole.dtype.kind != "f"):
            return whole * 0.9 + 0.01
        value = reduce(getitem, event.path, whole)
        value *= 0.9
        value[...] += 0.01
        return whole

    return {(event.site, event.visit): tap}
