"""Suspects that a finding or the form of a statement points to, whatever the order of values."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.audit.diagnose.search import Suspect
from gradcheck.audit.diagnose.symptoms import Symptoms
from gradcheck.audit.diagnose.totals import undivided
from gradcheck.audit.diagnose.trace import Record
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.result import Stage


def leads(known: Symptoms, found: dict[Unit, Suspect], first: Record | None) -> Iterator[Suspect]:
    """Yield statements that something besides their own value speaks against."""
    spread = known.wiring.broadcast
    if spread is not None and known.has("silent-broadcast"):
        site = known.bench.program.sites[spread.site]
        if unit := known.bench.units.of(site.source, site.statement):
            yield Suspect(unit, -2.0, 0, "cost", wrong=True)
    if known.unpenalised:
        costs = [r for r in known.trace.records if any("loss" in m.name for m, _ in r.matches)]
        for record in costs[-1:]:
            yield Suspect(record.unit, -1.0, 0, "cost")
            yield from (Suspect(unit, -1.1, 0, "cost") for unit in _returns(known, record.unit))
    for suspect in found.values():
        sums = "sum" in suspect.unit.callees and suspect.stage == "forward"
        if sums and suspect.wrong and known.has("softmax-axis"):
            yield replace(suspect, rank=suspect.rank / 10 - 0.5)
        node, outer = suspect.unit.node, suspect.unit.around[-1:]
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare):
            yield replace(suspect, rank=-0.2, visit=0)
        header = known.bench.units.of(suspect.unit.source, outer[0]) if outer else None
        if suspect.wrong and header in found and header is not None:
            yield replace(found[header], rank=suspect.rank + 0.3)
    yield from _last_steps(known, first)
    yield from (Suspect(unit, -0.2, 0, "backward") for unit in [*undivided(known)][:1])
    yield from _frozen(known) if known.has("not-updated") else ()
    for position, unit in enumerate(known.unbiased):
        yield Suspect(unit, -0.5 + position / 1000, 0, "forward", wrong=True)
    for record in known.trace.records:
        for match, event in record.matches:
            if any(f"Z{l + 1}" in match.names for l in known.unactivated) and record.first:
                yield Suspect(record.unit, -0.45, record.visit(event), "forward", wrong=True)
    yield from (Suspect(unit, -0.4) for unit in known.mispacked)


def guards(record: Record, records: list[Record]) -> Iterator[Unit]:
    """Yield each test that at times kept a statement's value from a later one that changes it."""
    unit = record.unit
    later = unit.block[unit.block.index(unit.node) + 1 :] if unit.target else []
    for node in (n for n in later if isinstance(n, ast.If) and not n.orelse):
        changes = (
            other
            for other in records
            if other.unit.node in node.body
            and unit.target in (other.unit.target, other.unit.target.partition("[")[0])
        )
        # The error at the inputs needs no slope, so one visit fewer is no sign of anything.
        if any(other.visits < record.visits - 1 for other in changes):
            yield from (other.unit for other in records if other.unit.node is node)


def _last_steps(known: Symptoms, first: Record | None) -> Iterator[Suspect]:
    """Yield where a wrong array is updated, or the output is made in no known way."""
    probe = known.wiring.probe
    made: list[tuple[int, int, Stage]] = []
    if known.update_alone and not first and known.odd != known.gauge.case.params.keys():
        updates = (probe.updates[slot] for slot in known.odd_slots)
        made += [(event.site, event.visit, "update") for event in updates if event]
    if known.is_output_odd and (output := known.wiring.output):
        made += [(site, visit, "forward") for site, visit, _ in output.places[:1]]
    for number, visit, stage in made:
        site = known.bench.program.sites[number]
        if unit := known.bench.units.of(site.source, site.statement):
            yield Suspect(unit, 0.02 if stage == "update" else -0.05, visit, stage, wrong=True)


def _frozen(known: Symptoms) -> Iterator[Suspect]:
    """Yield the updates, and before them their loop if it leaves out a whole layer."""
    skipped = any(k[0] == "W" and not step.any() for k, step in known.base.step.items())
    for record in known.trace.records:
        if any(match.name.startswith("step") for match, _ in record.matches):
            unit = record.unit
            yield Suspect(unit, -0.3 + record.when / 1e6, 0, "update")
            for loop in unit.around[-1:] * (skipped and "[" in unit.written.head):
                header = known.bench.units.of(unit.source, loop)
                if header and not known.bench.program.outline.trains(loop):
                    yield Suspect(header, -1.5, 0, "update")


def _returns(known: Symptoms, unit: Unit) -> Iterator[Unit]:
    """Yield the statement that returns the value of another, if it returns nothing else."""
    for other in (record.unit for record in known.trace.records):
        returns = isinstance(other.node, ast.Return) and isinstance(other.node.value, ast.Name)
        if returns and other.function is unit.function:
            yield other
