"""Rank a step's statements: first the one that makes a wrong value out of right ones."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradcheck.audit.bind.monitor import Event
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.probe import place
from gradcheck.audit.diagnose.curves import CURVES, Helpers
from gradcheck.audit.diagnose.leads import guards, leads
from gradcheck.audit.diagnose.search import Suspect
from gradcheck.audit.diagnose.symptoms import Symptoms
from gradcheck.audit.diagnose.tokens import MASK
from gradcheck.audit.diagnose.trace import Record
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.result import Stage

_VETTED = 24  # wrong values whose effect is tried, at one run each
_LEADING = 4  # of those, how many get a rank of their own
_LOOK_BACK = 6  # statements before the first wrong value
_SOUND = 2.6  # the rank of a statement that something true is made from
_UNLIKELY = 3.5  # the rank of a statement whose effects were all seen to be right
_OF_A_COST = re.compile(r"(?i)log\(|^(cost|loss|J)\b")
_COUNT = re.compile(r"[\w.]+\.shape\[-?\d\]|len\([\w.]+\)")
_COPY = re.compile(r"\w+(\.copy\(\)| ?\* ?1\.?0?)?|\w+\.(array|copy)\(\w+(, ?copy ?= ?True)?\)")


class Ranking:
    """Every statement that may be at fault. `suspects` has the likeliest first.

    `scaled` holds those whose value is a strange multiple of a true one. `false_slope` is the
    first wrong statement, if it is in a helper that is no slope whatever it is given.
    """

    def __init__(self, known: Symptoms) -> None:
        self.known, self.bench, self.truths = known, known.bench, known.truths
        self.records = known.trace.records
        self.scaled: set[Unit] = set()
        self._helpers = Helpers(known.bench, known.wiring.probe)
        found, self._first = self._wrong([record for record in self.records if record.wrong])
        behind = 0.9 * bool(self._first and self.truths.complete)
        for position, record in enumerate(r for r in self.records if not r.wrong):
            found[record.unit] = suspect = self._unproved(record)
            suspect.rank += position / 1000 + behind * (suspect.stage not in known.doubted)
        for unit in self._counted_early() - found.keys():
            found[unit] = Suspect(unit, 0.3 + 2 * behind + unit.node.lineno / 1e5, None)
        entries = (r for r in self.records if r.wrong and found[r.unit].rank <= 1)
        first = self._first or next(entries, None)
        hints = [*leads(known, found, self._first), *(self._before(first, found) if first else ())]
        for hint in (*hints, *self._misdelivered(first)):
            if hint.unit not in found or hint.rank < found[hint.unit].rank:
                found[hint.unit] = hint
        foremost = [s.unit for s in sorted(found.values(), key=lambda s: s.rank)[:1] if s.wrong]
        self.false_slope = next(filter(self._is_false_slope, foremost), None)
        for suspect in found.values():
            if suspect.unit.written.expression.startswith("print") and suspect.stage != "cost":
                suspect.rank = 2 * _UNLIKELY
            elif self.false_slope and suspect.unit.function is not self.false_slope.function:
                # An edit here would only go round the helper.
                calls = self.calls_false_slope(suspect.unit)
                suspect.rank = min(suspect.rank, 0.5) + 1.5 if calls else suspect.rank + 3
        self.suspects = sorted(found.values(), key=lambda suspect: suspect.rank)

    def likeliest(self) -> Suspect:
        """Return whom to blame if no edit helps. An unusual activation may well be meant."""
        known, suspects = self.known, self.suspects
        finite = known.base.output is not None and bool(np.isfinite(known.base.output).all())
        finite &= not known.is_output_odd  # an unusual output seldom is
        meant = finite and known.wiring.quality[0] and not known.laws and not known.unfinished
        later = (s for s in suspects if s.stage == "backward" and s.wrong and s.rank < 1.25)
        # A statement that only counts has no stage, and only a repair can convict it.
        shown = (s for s in suspects if s.wrong or s.stage not in ("forward", None))
        first = next(shown, suspects[0])
        unproved = first.stage == "forward" or not (
            known.agrees or (first.wrong and first.stage != "cost")
        )
        return next(later, first) if meant and unproved else first

    def calls_false_slope(self, unit: Unit) -> bool:
        """Tell whether a statement calls the helper that is no slope."""
        helper = self.false_slope and self.false_slope.function
        return bool(helper and helper is not unit.function and helper.name in unit.callees)

    def _wrong(self, records: list[Record]) -> tuple[dict[Unit, Suspect], Record | None]:
        """Rank wrong values in their order, passing over those that cannot be the cause."""
        found, leading, complete = {}, list[Record](), self.truths.complete
        for position, record in enumerate(records):
            assert record.wrong is not None
            stage, rank = None, 2.2
            if not leading and not np.isfinite(record.wrong.value).all():
                rank, leading = 0.0, [record]
            elif position < _VETTED and (len(leading) < _LEADING or not complete):
                stage, excuse = self._vetted(record.unit, record.wrong)
                turn = 0.55 * len(leading) if complete else min(0.2 * len(leading), 0.6)
                rank = 0.3 * bool(leading) if stage == "cost" and not excuse else excuse or turn
                leading += [record] * (stage != "cost" and not excuse)
            visit = record.visit(record.wrong)
            found[record.unit] = Suspect(record.unit, rank, visit, stage, wrong=rank != _SOUND)
        return found, leading[0] if leading else None

    def _vetted(self, unit: Unit, event: Event) -> tuple[Stage | None, float]:
        """Return the stage of a wrong value, and its rank if something speaks for it."""
        known, complete = self.known, self.truths.complete
        layers = known.judgement.network.layers
        if self._helpers.is_curve(unit, layers[0] if layers else CURVES):
            return None, _SOUND  # a right activation or slope, given the wrong argument
        if (match := self.truths.match(event.value)) and match.name.startswith("slope"):
            return "backward", 0.0  # a multiple of a slope, though two such may cancel
        if (effect := known.effect(event)) is None:
            return None, 1.2
        stage, moved, base, params = effect.stage, effect.moved, known.base, known.gauge.case.params
        if stage in ("forward", "cost") and stage not in known.doubted:
            return stage, _UNLIKELY
        if effect.vouched and stage != "forward":
            return stage, _SOUND
        if stage in ("forward", "cost"):
            # Where no layers were recognised, a value is unknown more than it is wrong.
            chain = known.wiring.chain
            if stage == "cost" and known.is_output_odd:
                return stage, 0.5  # no cost of such an output is among the truths
            unknown = known.wiring.extra or not (chain and chain.layers[1:])
            if unknown and len(known.odd) < len(params):
                return stage, 0.0 if layers or stage == "cost" else 1.5
            return stage, 0.5 * (known.agrees and not layers)
        if not all(np.isfinite(v).all() for v in (*base.gradients.values(), *base.step.values())):
            return stage, 0.0
        if stage == "update" and base.gradients and not known.update_alone:
            return stage, 1.1
        if not moved & (known.odd or moved):
            return stage, _SOUND if stage == "update" else _UNLIKELY if stage else 2 * _UNLIKELY
        if known.adrift:
            return stage, 0.0
        if stage != "update" and known.odd and any(params[k].size > 1 for k in moved - known.odd):
            return stage, 1.3  # an array that is right depends on it
        arrays = any(params[name].size > 1 for name in known.odd) and any(
            r.first and r.first.value.size > 1 and r.matches for r in self.records
        )
        # One number does not show whether it is only off by a factor.
        if event.value.size == 1 and arrays and complete and not self._scales_by_chance(event):
            return stage, 1.0
        return stage, 0.5 * (known.agrees and not complete)

    def _scales_by_chance(self, event: Event) -> bool:
        """Tell whether the next array after a number is a true error, times a strange factor."""
        times = self.known.trace.times
        later = (
            (times[place(each)], match)
            for record in self.records
            for match, each in record.matches
            if times[place(each)] > times[place(event)] and each.value.size > 1
        )
        _, match = min(later, key=lambda pair: pair[0], default=(0, None))
        return bool(match and match.name.startswith(("dA", "dZ")) and self.truths.is_chance(match))

    def _is_false_slope(self, unit: Unit) -> bool:
        layers = self.known.judgement.network.layers
        usual = layers and CURVES.issuperset(layers[0][:-1]) and self.truths.complete
        return bool(usual) and self._helpers.is_false_slope(unit)

    def _unproved(self, record: Record) -> Suspect:
        """Rank a statement with no wrong value: it may count wrongly, or be off by a factor."""
        known, unit = self.known, record.unit
        text = unit.written.head + unit.written.expression
        if "cost" in known.doubted and _OF_A_COST.search(text) and not _is_literal(unit):
            return Suspect(unit, -1.0 if known.halved and "log(" in text else 0.1, 0, "cost")
        if "forward" in known.doubted and " if " in text and not record.matches:
            return Suspect(unit, -0.1, 0, "forward")
        if isinstance(unit.node, ast.Return) and unit.written.expression in ("0", "0.0"):
            return Suspect(unit, 0.2, 0, "backward")  # whatever it multiplies is lost
        if not record.matches:
            sized = record.counts and re.search(r"shape|len\(|size", text)
            return Suspect(unit, 0.2 if sized else 1.0 if record.counts or unit.header else 0.8)
        if known.is_settled(record):
            return Suspect(unit, _SOUND)
        for match, event in record.matches:
            name, stepped = match.name.rpartition(" ")[2], match.name.startswith("step")
            names = match.names if stepped else {name}
            if any(each[1:] in known.odd for each in names) or (name == "dW" and known.odd):
                stage: Stage = "update" if stepped else "backward"
                late = known.base.gradients and (stage == "update") != known.update_alone
                every = len(known.odd) == len(known.gauge.case.params)
                return Suspect(unit, 0.9 if late else 0.5 * every, record.visit(event), stage)
        match = record.matches[0][0]
        if match.name.startswith(("dZ", "dA")) or "error" in match.names:
            return self._error(record)
        if match.name == "part" and known.lacks_output:
            return Suspect(unit, -0.1, 0, "forward")
        if known.agrees and match.name.startswith(("dW", "db", "step")):
            return Suspect(unit, 0.45 + 0.5 * (match.name[0] == "s"), 0)
        if match.name.startswith("loss"):
            if known.has("wrong-factor") and "mean" in text:
                return Suspect(unit, 0.1, 0, "cost")
            return Suspect(unit, 0.1 if "cost" in known.doubted else 1.5)
        if "forward" in known.doubted and match.name[0] in "AZ" and match.name != "A0":
            return Suspect(unit, -0.1 if self.truths.complete else 0.6, 0, "forward")
        return Suspect(unit, 1.2 if match.name.startswith(("slope", "part")) else 2.0)

    def _error(self, record: Record) -> Suspect:
        """Rank a true error. If it has a strange factor, the first that has one is to blame."""
        strange = [event for match, event in record.matches if not self.truths.is_usual(match)]
        if not strange:
            return Suspect(record.unit, 0.4, 0, "backward")
        self.scaled.add(record.unit)
        when = self.known.trace.times[place(strange[0])]
        rank = 0.1 if self._first and self._first.when < when else -0.05
        return Suspect(record.unit, rank + when / 500, record.visit(strange[0]), "backward")

    def _before(self, first: Record, found: dict[Unit, Suspect]) -> Iterator[Suspect]:
        """Yield what led to the first wrong value: a copy, or a true value of another kind."""
        earlier = [(u, visit) for when, u, visit in self.known.trace.order if when < first.when]
        latest, records = dict(earlier), {record.unit: record for record in self.records}
        recent = [u for u in dict.fromkeys(u for u, _ in reversed(earlier)) if u is not first.unit]
        recent, layers = recent[:_LOOK_BACK], self.known.judgement.network.layers
        for distance, unit in enumerate(recent):
            proved = any(match.name[0] in "AZ" for match, _ in records[unit].matches)
            if not proved and not self.known.is_settled(records[unit]):
                yield replace(found[unit], rank=0.6 + 0.1 * distance, visit=latest[unit])
            masks = MASK.search(unit.written.head) and self.truths.complete
            if masks and layers and not self._helpers.is_curve(unit, layers[0]):
                yield Suspect(unit, -0.1, latest[unit], "backward", wrong=True)
        # What a false slope returns may be true by chance, or a copy of a statement before it.
        for unit in (u for u in recent if isinstance(u.node, ast.Return)):
            if unit.function is not first.unit.function and self._is_false_slope(unit):
                made = self._origin(unit, [u for u in recent if not records[u].matches])
                yield Suspect(made, -0.1, latest[made], "backward", wrong=True)
        yield from self._unsloped(first, [records[unit] for unit in recent])
        yield from self._idle_helpers([(records[unit], latest[unit]) for unit in recent])
        yield from self._bindings(first.unit)

    def _origin(self, unit: Unit, recent: list[Unit]) -> Unit:
        """Return the statement that computes what another only returns."""
        name = unit.written.expression
        own = (u for u in recent if u.function is unit.function and u.target == name)
        return next(own, unit)

    def _unsloped(self, first: Record, recent: list[Record]) -> Iterator[Suspect]:
        """Yield where an error gets no slope: it is still a true dA when it is used as dZ."""
        assert first.wrong is not None
        known, last = self.known, len(self.known.judgement.network.sizes) - 1
        adds = isinstance(getattr(first.unit.node, "op", None), ast.Add | ast.Sub)
        for record in recent:
            for match, event in record.matches:
                layer = last if match.name == "error" else match.name.removeprefix("dA")
                if f"W{layer}" not in known.odd or f"dZ{layer}" in known.trace.seen:
                    continue
                attempted = first.wrong.value.size == event.value.size and not adds
                rank = 0.5 if attempted else -0.05 - record.when / 1e6
                yield Suspect(record.unit, rank, record.visit(event), "backward", True)
                for guard in guards(record, self.records):
                    yield Suspect(guard, rank - 0.05, 0, "backward", True)
                if _is_copy(record.unit):
                    continue
                # A statement that does nothing to it stands where the slope belongs.
                for copy in (r for r in recent if _is_copy(r.unit)):
                    events = (*copy.passed, *(each for _, each in copy.matches))
                    for each in (e for e in events if np.array_equal(e.value, event.value)):
                        yield Suspect(copy.unit, rank - 0.05, copy.visit(each), "backward", True)

    def _idle_helpers(self, recent: list[tuple[Record, int]]) -> Iterator[Suspect]:
        """Yield where a function only copies a true dA and returns it, and no dZ is ever made."""
        known = self.known
        for record, visit in recent:
            unit = record.unit
            returned = isinstance(unit.node, ast.Return)
            following = unit.block[unit.block.index(unit.node) + 1 :]
            idle = returned or all(isinstance(n, ast.Return | ast.Assert) for n in following)
            if not (unit.function and unit.around[-1] is unit.function and idle and _is_copy(unit)):
                continue
            matches = filter(None, (self.truths.match(event.value) for event in record.passed))
            layers = {match.name[2:] for match in matches if match.name.startswith("dA")}
            if any(f"W{l}" in known.odd and f"dZ{l}" not in known.trace.seen for l in layers):
                yield Suspect(unit, -0.09, visit, "backward", wrong=True)

    def _bindings(self, unit: Unit) -> Iterator[Suspect]:
        """Yield the statements that choose a function which a statement calls."""
        called = unit.callees
        for other in self.bench.units:
            if isinstance(other.node, ast.Assign) and last_name(other.node.targets[0]) in called:
                yield Suspect(other, 0.4, None, "backward")

    def _misdelivered(self, first: Record | None) -> Iterator[Suspect]:
        """Yield what hands on a wrong gradient, where no value before that was seen to be wrong.

        It is a constant, or a true value of another kind.
        """
        known = self.known
        if (
            first
            or known.agrees
            or "cost" in known.doubted
            or known.update_alone
            or not self.truths.complete
        ):
            return
        slots, times = known.odd_slots, known.trace.times
        claims = [claim for slot, claim in enumerate(known.trace.claims) if slot in slots]
        carriers = [
            (record, event)
            for record in self.records
            if isinstance(record.unit.node, ast.Assign | ast.Return)
            and not known.is_settled(record)
            for event in (*record.passed[:2], *(each for _, each in record.matches[:2]))
            if not event.path and any(_is_like(event.value, claim) for claim in claims)
        ]
        carriers.sort(key=lambda pair: times[place(pair[1])])
        for record, event in carriers[-_LOOK_BACK:]:
            effect = known.effect(event, alone=True)
            if effect and effect.stage == "backward" and set() < effect.moved <= known.odd:
                name = getattr(self.truths.match(event.value), "name", "")
                if name.startswith("bare"):  # it lacks only its penalty
                    yield Suspect(record.unit, -0.02, record.visit(event), "backward")
                elif not name.startswith(("dW", "db")):
                    yield Suspect(record.unit, -0.02, record.visit(event), "backward", wrong=True)
                    return

    def _counted_early(self) -> set[Unit]:
        """Return the statements before the step that measure something, as `m = len(X)` does."""
        bench, plan = self.bench, self.bench.plan
        sites = (bench.program.sites[site] for site in self.known.wiring.survey.visited)
        units = [bench.units.of(site.source, site.statement) for site in sites]
        units += [bench.units.of(plan.draft.source, node) for node in plan.setup]
        assigned = (unit for unit in units if unit and isinstance(unit.node, ast.Assign))
        return {unit for unit in assigned if _COUNT.fullmatch(unit.written.expression)}


def _is_literal(unit: Unit) -> bool:
    return isinstance(getattr(unit.node, unit.part), ast.Constant)


def _is_copy(unit: Unit) -> bool:
    """Tell whether a statement only renames a value, or returns an argument as it came."""
    text = unit.written.expression
    if isinstance(unit.node, ast.Return) and unit.function:
        return any(text == argument.arg for argument in unit.function.args.args)
    return unit.target.isidentifier() and bool(_COPY.fullmatch(text))


def _is_like(value: np.ndarray, claim: np.ndarray) -> bool:
    """Tell whether a claim may be a multiple of a value, in any layout."""
    if np.ptp(claim) <= 1e-9 * np.abs(claim).max():
        return not np.ptp(value) and bool(value.any() and value.flat[0] % 1) == bool(claim.any())
    if value.size != claim.size:
        return False
    ours, theirs = (np.sort(np.abs(each), axis=None) for each in (value, claim))
    return bool(ours[-1] and np.allclose(ours / ours[-1], theirs / theirs[-1]))
