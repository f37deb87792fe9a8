"""Rank a step's statements: first the one that makes a wrong value out of right ones."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.curves import CURVES, SLOPE_NAME, is_curve, is_false_slope
from gradcheck.audit.diagnose.packing import mispacked
from gradcheck.audit.diagnose.readings import Gauge, Reading, differs
from gradcheck.audit.diagnose.retrial import laws_of
from gradcheck.audit.diagnose.search import Suspect
from gradcheck.audit.diagnose.tokens import MASK
from gradcheck.audit.diagnose.trace import Record, nudged, trace
from gradcheck.audit.diagnose.truths import Truths, is_strange
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Stage

_VETTED = 24  # wrong values whose effect is tried, at one run each
_LEADING = 4  # of those, how many get a rank of their own
_LOOK_BACK = 6  # statements before the first wrong value
_UNLIKELY = 3.5  # the rank of a statement whose effects were all seen to be right
_OF_A_COST = re.compile(r"(?i)log\(|^(cost|loss|J)\b")
_COUNT = re.compile(r"[\w.]+\.shape\[-?\d\]|len\([\w.]+\)")


class Symptoms:
    """What is known of a failure before any edit is tried.

    odd: the parameters whose gradient or step is wrong.
    agrees: whether every gradient is some multiple of the true one.
    update_alone: whether the gradients are right, and only the step is not.
    unfinished: whether an activation goes unused, or the cost lacks a term. The
        backward pass must then not be bent to fit.
    doubted: the stages that break a law, or that are not plainly the textbook's.
    scaled: the statements whose value is a strange multiple of a true one.
    """

    def __init__(self, bench: Bench, judgement: Judgement, gauge: Gauge) -> None:
        self.bench, self.judgement, self.gauge, self.wiring = bench, judgement, gauge, gauge.wiring
        self.truths, self.laws = Truths(judgement.network, gauge.models), laws_of(judgement)
        self.trace = trace(bench, gauge, self.truths)
        base = gauge.read()
        assert base is not None
        self.base, (self.merit, self.odd) = base, gauge.merit(base)
        self.merit_of_gradients, odd = gauge.merit(replace(base, step={}))
        self.update_alone = bool(base.gradients) and not (odd or self.has("wrong-sign"))
        hidden = judgement.network.layers[0][:-1] if judgement.network.layers else ()
        linear = tuple(f"A{l}:" for l, name in enumerate(hidden, 1) if name == "identity")
        model = gauge.found.objective.model
        self._halved = bool(
            model
            and (model.activations[-1], model.loss) == ("sigmoid", "categorical_cross_entropy")
        )
        self._unpenalised = (
            bool(model and gauge.found.objective.own and not model.lambd) and self._decays()
        )
        self.unfinished = (
            self._halved
            or self._unpenalised
            or any(self._unbiased())
            or any(name.startswith(linear) for name in self.trace.seen)
        )
        self.agrees = gauge.is_multiple(base)
        self._lacks_output = (
            f"A{len(hidden) + 1}" not in self.trace.seen and not (self.base.cost or 0) > 0
        )
        self.doubted = {law.stage for law in self.laws} | set(self._doubts())
        self.mispacked = mispacked([record.unit for record in self.trace.records])
        self.scaled: set[Unit] = set()
        self._helpers: dict[ast.AST, Any] = {}

    def has(self, code: str) -> bool:
        """Tell whether the judge made a finding with this code."""
        return any(finding.code == code for finding in self.judgement.findings)

    def _decays(self) -> bool:
        """Tell whether all that is wrong is a multiple of the weights in their gradients."""
        given, truth, params = self.base.gradients, self.gauge.found.truth, self.gauge.case.params
        return bool(given and self.odd) and all(
            given[k].shape == truth[k].shape
            and truth[k].size > 1
            and self.gauge.ratio(given[k] - truth[k], params[k]) > 0
            for k in self.odd
        )

    def _doubts(self) -> Iterator[Stage]:
        network, found, m = self.judgement.network, self.gauge.found, self.gauge.case.m
        model, own = found.objective.model, found.objective.own
        layers = self.wiring.chain.layers if self.wiring.chain else ()
        if (
            not (network.layers and self.wiring.quality[0])
            or "identity" in network.layers[0][: -1 if own else None]
            or any(map(is_strange, layers))
            or self._lacks_output
            or any(l.b and l.b.sign < 0 and f"b{i}" in self.odd for i, l in enumerate(layers, 1))
        ):
            yield "forward"
        if (
            self._halved
            or self._unpenalised
            or (own and not model and (network.layers or not self.agrees))
        ):
            yield "cost"
        elif own and model:
            n = network.sizes[-1]
            mean, summed = (
                any(
                    math.isclose(model.scale, count * k, rel_tol=1e-4) for k in (1, 2, 1 / n, 2 / n)
                )
                for count in (1, m)
            )
            ratios = (self.gauge.ratio(g, found.truth[k]) for k, g in self.base.gradients.items())
            if not (mean or (summed and not any(0 < ratio < 2.5 / m for ratio in ratios))):
                yield "cost"

    def stage(self, reading: Reading) -> Stage | None:
        """Return the first stage whose results differ from those of the accepted code."""
        base = self.base
        claims = differs(reading.gradients, base.gradients), differs(reading.step, base.step)
        if differs(reading.output, base.output):
            return "forward"
        if differs(reading.cost, base.cost):
            new, old = reading.gradients or reading.step, base.gradients or base.step
            rescaled = all(self.gauge.ratio(new[name], old[name]) > 0 for name in old)
            return "forward" if any(claims) and not rescaled else "cost"
        if claims[0] or (claims[1] and not base.gradients):
            return "backward"
        return "update" if claims[1] else None

    def disturbs(self, reading: Reading) -> bool:
        """Tell whether an array that was right has changed. That would move the fault, at best."""
        if self.agrees and self.gauge.case.Y.size > 1:
            return False  # of two scales, either may be the one meant
        new, old = reading.gradients or reading.step, self.base.gradients or self.base.step
        right = [name for name in old if name not in self.odd and old[name].size > 1]
        return (
            bool(self.odd) and not self.update_alone and any(differs(new[k], old[k]) for k in right)
        )

    def likeliest(self, suspects: list[Suspect]) -> Suspect:
        """Return whom to blame if no edit helps. An unusual activation may well be meant."""
        finite = self.base.output is not None and bool(np.isfinite(self.base.output).all())
        meant = finite and self.wiring.quality[0] and not self.laws and not self.unfinished
        later = (s for s in suspects if s.stage == "backward" and s.wrong and s.rank < 1.25)
        # A statement that only counts has no stage, and only a repair can convict it.
        shown = (s for s in suspects if s.wrong or s.stage not in ("forward", None))
        first = next(shown, suspects[0])
        unproved = first.stage == "forward" or not (
            self.agrees or (first.wrong and first.stage != "cost")
        )
        return next(later, first) if meant and unproved else first

    def suspects(self) -> list[Suspect]:
        """Return every statement that may be at fault, the likeliest first."""
        records = sorted(self.trace.records, key=lambda record: record.when)
        found, first = self._wrong([record for record in records if record.wrong])
        behind = 0.9 * bool(first and self.truths.complete)
        for position, record in enumerate(r for r in records if not r.wrong):
            found[record.unit] = suspect = self._unproved(record)
            suspect.rank += position / 1000 + behind * (suspect.stage not in self.doubted)
        for unit in self._counted_early() - found.keys():
            found[unit] = Suspect(unit, 0.3 + 2 * behind + unit.node.lineno / 1e5, None)
        entries = (r for r in records if r.wrong and found[r.unit].rank <= 1)
        for hint in self._hints(found, first or next(entries, None)):
            if hint.unit not in found or hint.rank < found[hint.unit].rank:
                found[hint.unit] = hint
        return sorted(found.values(), key=lambda suspect: suspect.rank)

    def _wrong(self, records: list[Record]) -> tuple[dict[Unit, Suspect], Record | None]:
        """Rank wrong values in their order, passing over those that cannot be the cause."""
        found, leading, complete = {}, list[Record](), self.truths.complete
        for position, record in enumerate(records):
            assert record.wrong is not None
            stage, rank = None, 2.2
            if not leading and not np.isfinite(record.wrong.value).all():
                rank, leading = 0.0, [record]
            elif position < _VETTED and (len(leading) < _LEADING or not complete):
                stage, excuse = self._vetted(record)
                turn = 0.55 * len(leading) if complete else min(0.2 * len(leading), 0.6)
                rank = 0.3 * bool(leading) if stage == "cost" and not excuse else excuse or turn
                leading += [record] * (stage != "cost" and not excuse)
            visit = min(record.wrong.visit, record.visits - 1)
            found[record.unit] = Suspect(record.unit, rank, visit, stage, wrong=True)
        return found, leading[0] if leading else None

    def _vetted(self, record: Record) -> tuple[Stage | None, float]:
        """Change a value to see its stage. Return too its rank, if something speaks for it."""
        assert record.wrong is not None
        if self._is_sound(record.unit):
            return None, 2.6
        if (match := self.truths.match(record.wrong.value)) and match.name.startswith("slope"):
            return "backward", 0.0  # a multiple of a slope, though two such may cancel
        if (reading := self.gauge.read(taps=nudged(record.wrong))) is None:
            return None, 1.2
        stage, base, params = self.stage(reading), self.base, self.gauge.case.params
        if stage in ("forward", "cost"):
            if stage not in self.doubted:
                return stage, _UNLIKELY
            # Where no layers were recognised, a value is unknown more than it is wrong.
            chain = self.wiring.chain
            if (self.wiring.extra or not (chain and chain.layers[1:])) and len(self.odd) < len(
                params
            ):
                return stage, 0.0 if self.judgement.network.layers or stage == "cost" else 1.5
            return stage, 0.5 * (self.agrees and not self.judgement.network.layers)
        if not all(np.isfinite(v).all() for v in (*base.gradients.values(), *base.step.values())):
            return stage, 0.0
        pairs = [(reading.step, base.step), (reading.gradients, base.gradients)]
        moved = {name for new, old in pairs for name in old if differs(new[name], old[name])}
        if stage == "update" and base.gradients and not self.update_alone:
            return stage, 1.1
        if stage != "update" and not moved & (self.odd or moved):
            return stage, _UNLIKELY if stage else 2 * _UNLIKELY
        if stage != "update" and self.odd and any(params[k].size > 1 for k in moved - self.odd):
            return stage, 1.3  # an array that is right depends on it
        arrays = any(params[name].size > 1 for name in self.odd) and any(
            r.first and r.first.value.size > 1 and r.matches for r in self.trace.records
        )
        # One number does not show whether it is only off by a factor.
        if record.wrong.value.size == 1 and arrays and self.truths.complete:
            return stage, 1.0
        return stage, 0.5 * (self.agrees and not self.truths.complete)

    def _is_sound(self, unit: Unit) -> bool:
        """Tell whether a statement is in a right activation or slope, given the wrong argument."""
        layers = self.judgement.network.layers
        return is_curve(self._helper(unit), layers[0] if layers else CURVES)

    def _helper(self, unit: Unit) -> Any:
        """Return the function around a statement, if it takes one argument."""
        node = unit.function
        if node is None or len(node.args.args) - bool(unit.owner) > 1:
            return None
        if node not in self._helpers:
            scope = self.bench.scope(unit, lambda: self.wiring.probe.run(watch=()), None) or {}
            self._helpers[node] = getattr(scope.get("self"), node.name, scope.get(node.name))
            self.bench.install({})
        self.bench.rest()
        return self._helpers[node]

    def _returns_false_slope(self, unit: Unit) -> bool:
        """Tell whether a helper that is named as a slope is none, whatever it is given."""
        layers, node = self.judgement.network.layers, unit.function
        usual = layers and CURVES.issuperset(layers[0][:-1]) and self.truths.complete
        named = node and SLOPE_NAME.search(node.name) and isinstance(unit.node, ast.Return)
        return bool(usual and named) and is_false_slope(self._helper(unit))

    def _unproved(self, record: Record) -> Suspect:
        """Rank a statement with no wrong value: it may count wrongly, or be off by a factor."""
        unit, text = record.unit, record.unit.written.head + record.unit.written.expression
        if "cost" in self.doubted and _OF_A_COST.search(text):
            return Suspect(unit, -1.0 if self._halved and "log(" in text else 0.1, 0, "cost")
        if "forward" in self.doubted and " if " in text and not record.matches:
            return Suspect(unit, -0.1, 0, "forward")
        if not record.matches:
            sized = record.counts and re.search(r"shape|len\(|size", text)
            return Suspect(unit, 0.2 if sized else 1.0 if record.counts or unit.header else 0.8)
        for match, event in record.matches:
            name = match.name.rpartition(" ")[2]
            if name[1:] in self.odd or (name == "dW" and self.odd):
                stage: Stage = "update" if match.name.startswith("step") else "backward"
                late = self.base.gradients and (stage == "update") != self.update_alone
                every = len(self.odd) == len(self.gauge.case.params)
                visit = min(event.visit, record.visits - 1)
                return Suspect(unit, 0.9 if late else 0.5 * every, visit, stage)
        match = record.matches[0][0]
        if match.name.startswith(("dZ", "dA")) or "error" in match.names:
            strange = [event for each, event in record.matches if not self.truths.is_usual(each)]
            if not strange:
                return Suspect(unit, 0.4, 0, "backward")
            self.scaled.add(unit)
            return Suspect(unit, -0.05, min(strange[0].visit, record.visits - 1), "backward")
        if match.name == "part" and self._lacks_output:
            return Suspect(unit, -0.1, 0, "forward")
        if self.agrees and match.name.startswith(("dW", "db", "step")):
            return Suspect(unit, 0.45 + 0.5 * (match.name[0] == "s"), 0)
        if match.name == "loss":
            if self.has("wrong-factor") and "mean" in text:
                return Suspect(unit, 0.1, 0, "cost")
            return Suspect(unit, 0.1 if "cost" in self.doubted else 1.5)
        if "forward" in self.doubted and match.name[0] in "AZ" and match.name != "A0":
            return Suspect(unit, -0.1 if self.truths.complete else 0.6, 0, "forward")
        return Suspect(unit, 1.2 if match.name.startswith(("slope", "part")) else 2.0)

    def _hints(self, found: dict[Unit, Suspect], first: Record | None) -> Iterator[Suspect]:
        """Yield statements that something besides their own value speaks against."""
        spread = self.wiring.broadcast
        if spread is not None and any(law.code == "silent-broadcast" for law in self.laws):
            site = self.bench.program.sites[spread.site]
            if unit := self.bench.units.of(site.source, site.statement):
                yield Suspect(unit, -2.0, 0, "cost", wrong=True)
        if self._unpenalised:
            costs = [r for r in self.trace.records if any(m.name == "loss" for m, _ in r.matches)]
            for record in sorted(costs, key=lambda record: record.when)[-1:]:
                yield Suspect(record.unit, -1.0, 0, "cost")
                yield from (Suspect(unit, -1.1, 0, "cost") for unit in self._returns(record.unit))
        for suspect in [*found.values()]:
            node, outer = suspect.unit.node, suspect.unit.around[-1:]
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare):
                yield replace(suspect, rank=-0.2, visit=0)
            header = self.bench.units.of(suspect.unit.source, outer[0]) if outer else None
            if suspect.wrong and header in found and header is not None:
                yield replace(found[header], rank=suspect.rank + 0.3)
        yield from self._frozen() if self.has("not-updated") else ()
        yield from self._unbiased()
        yield from (Suspect(unit, -0.4) for unit in self.mispacked)
        if first is None or first.wrong is None:
            return
        # A wrong value can be a copy, or happen to be a true value of another kind.
        earlier = [(u, visit) for when, u, visit in self.trace.order if when < first.when]
        latest = dict(earlier)
        proved = {
            r.unit for r in self.trace.records if any(m.name[0] in "AZ" for m, _ in r.matches)
        }
        recent = [u for u in dict.fromkeys(u for u, _ in reversed(earlier)) if u is not first.unit]
        for distance, unit in enumerate(recent[:_LOOK_BACK]):
            if unit not in proved:
                yield replace(found[unit], rank=0.6 + 0.1 * distance, visit=latest[unit])
            masks = MASK.search(unit.written.head) and self.truths.complete
            if (masks and not self._is_sound(unit)) or (
                unit.function is not first.unit.function and self._returns_false_slope(unit)
            ):
                yield Suspect(unit, -0.1, latest[unit], "backward", wrong=True)
        for record in self.trace.records:
            for match, event in record.matches:
                last = len(self.judgement.network.sizes) - 1
                layer = last if match.name == "error" else match.name.removeprefix("dA")
                bare = f"W{layer}" in self.odd and f"dZ{layer}" not in self.trace.seen
                if bare and record.unit in recent[:_LOOK_BACK] and record.unit is not first.unit:
                    # An error with no slope on it is a true dA. If nothing applies one, blame it.
                    adds = isinstance(getattr(first.unit.node, "op", None), ast.Add | ast.Sub)
                    attempted = first.wrong.value.size == event.value.size and not adds
                    visit = min(event.visit, record.visits - 1)
                    rank = 0.5 if attempted else -0.05 - record.when / 1e6
                    yield Suspect(record.unit, rank, visit, "backward", True)

    def _frozen(self) -> Iterator[Suspect]:
        """Yield the updates, and before them their loop if it leaves out a whole layer."""
        skipped = any(k[0] == "W" and not step.any() for k, step in self.base.step.items())
        for record in self.trace.records:
            if any(match.name.startswith("step") for match, _ in record.matches):
                unit = record.unit
                yield Suspect(unit, -0.3 + record.when / 1e6, 0, "update")
                for loop in unit.around[-1:] * (skipped and "[" in unit.written.head):
                    header = self.bench.units.of(unit.source, loop)
                    if header and not self.bench.program.outline.trains(loop):
                        yield Suspect(header, -1.5, 0, "update")

    def _unbiased(self) -> Iterator[Suspect]:
        """Yield the layers that add no bias, though one of their width is given a gradient."""
        claimed, chain = self.base.gradients or self.base.step, self.wiring.chain
        truth = self.gauge.found.truth
        unused = {v.size for k, v in truth.items() if not v.any() and claimed[k].any()}
        layers = enumerate(chain.layers if chain else (), start=1)
        bare = {f"Z{l}" for l, layer in layers if layer.b is None and len(layer.Z) in unused}
        for record in self.trace.records:
            if any(match.names & bare for match, _ in record.matches):
                yield Suspect(record.unit, -0.5 + record.when / 1e6, 0, "forward", wrong=True)

    def _returns(self, unit: Unit) -> Iterator[Unit]:
        """Yield the statement that returns the value of another, if it returns nothing else."""
        for other in (record.unit for record in self.trace.records):
            returns = isinstance(other.node, ast.Return) and isinstance(other.node.value, ast.Name)
            if returns and other.function is unit.function:
                yield other

    def _counted_early(self) -> set[Unit]:
        """Return the statements before the step that measure something, as `m = len(X)` does."""
        bench, plan = self.bench, self.bench.plan
        sites = (bench.program.sites[site] for site in self.wiring.survey.visited)
        units = [bench.units.of(site.source, site.statement) for site in sites]
        units += [bench.units.of(plan.draft.source, node) for node in plan.setup]
        assigned = (unit for unit in units if unit and isinstance(unit.node, ast.Assign))
        return {unit for unit in assigned if _COUNT.fullmatch(unit.written.expression)}
