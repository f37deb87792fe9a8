"""Find the statements that gather the examples' gradients, where a fault is in the gathering."""

import ast
import math
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.audit.bind.roles import role
from gradcheck.audit.diagnose.scope import Idea, Stopped
from gradcheck.audit.diagnose.symptoms import Symptoms
from gradcheck.audit.diagnose.units import Unit, soft
from gradcheck.audit.diagnose.unread import is_unread


def uncleared(known: Symptoms) -> Unit | None:
    """Return the statement that adds to a total of gradients which is never cleared.

    If it is cleared before a loop, and applied on every turn of that loop, return the update.
    """
    updates = [*_updates(known)]
    for record in known.trace.records:
        unit = record.unit
        if unit in updates or not _accumulates(unit):
            continue
        events = (*record.passed, *(event for _, event in record.matches))
        matches = filter(None, (known.truths.match(event.value) for event in events))
        if not any(n.startswith(("dW", "db", "bare", "step")) for m in matches for n in m.names):
            continue
        cleared = any(
            other.target == unit.target
            and other.function is unit.function
            and not _accumulates(other)
            and set(other.around) < set(unit.around)
            for other in known.bench.units
        )
        beside = (u for u in updates if u.block is unit.block and _reads(u, unit.target))
        return next(beside, unit) if cleared else unit
    return None


def overwritten(known: Symptoms) -> Unit | None:
    """Return the statement whose right gradient for one example is lost to the next example's."""
    m = known.gauge.case.m
    if m == 1 or known.agrees or not known.odd:
        return None
    for record in known.trace.records:
        events = [event for match, event in record.matches if match.name.startswith("dW")]
        if record.wrong or record.visits < m or len(events) < 2 or _accumulates(record.unit):
            continue
        known.bench.install({})
        first = known.effect(events[0])
        last = known.effect(events[-1]) if first and not first.moved else None
        if last and last.moved & known.odd:
            return record.unit
    return None


def undivided(known: Symptoms) -> dict[Unit, str]:
    """Return the sums in a function that counts the examples in vain, each with that count."""
    if not math.isclose(known.factor, known.gauge.case.m):
        return {}
    units = (record.unit for record in known.trace.records)
    counts = {u.function: u.target for u in units if role(u.target) == "m" and is_unread(u)}
    return {
        record.unit: counts[record.unit.function]
        for record in known.trace.records
        if record.unit.function in counts and record.unit.target
        if any(match.name.startswith(("dW", "db")) for match, _ in record.matches)
    }


def means(here: Stopped, known: Symptoms) -> Iterator[Idea]:
    """Divide all such sums at once, since one alone would put the gradients out of proportion."""
    patch = {
        unit: replace(old, expression=f"{soft(old.expression)} / {m}")
        for unit, m in undivided(known).items()
        for old in [known.bench.version(unit)]
    }
    if version := patch.pop(here.unit, None):
        yield Idea("missing-mean", (0, len(here.text)), version, patch)


def _updates(known: Symptoms) -> Iterator[Unit]:
    probe = known.wiring.probe
    sites = (probe.site(event) for event in probe.updates if event)
    units = (known.bench.units.of(site.source, site.statement) for site in sites)
    yield from sorted(filter(None, units), key=lambda unit: unit.start)


def _reads(unit: Unit, text: str) -> bool:
    wanted = "".join(text.split())
    parts = (n for n in ast.walk(getattr(unit.node, unit.part)) if hasattr(n, "ctx"))
    return any("".join(ast.unparse(node).split()) == wanted for node in parts)


def _accumulates(unit: Unit) -> bool:
    if isinstance(unit.node, ast.AugAssign):
        return isinstance(unit.node.op, ast.Add | ast.Sub)
    adds = any(isinstance(getattr(node, "op", None), ast.Add | ast.Sub) for node in unit.results)
    return bool(unit.target) and adds and _reads(unit, unit.target)
