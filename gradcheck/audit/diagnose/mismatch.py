"""The goal where a step runs, and its numbers are wrong or break a law."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.state import leaves
from gradcheck.audit.diagnose import formulas, order, tokens
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.readings import Gauge, Reading, differs
from gradcheck.audit.diagnose.retrial import improvement, laws_of, rejudged
from gradcheck.audit.diagnose.scope import FAILED, Idea, Stopped
from gradcheck.audit.diagnose.search import UNSCREENED, Outcome, Suspect, Tiers
from gradcheck.audit.diagnose.trace import Record, nudged, trace
from gradcheck.audit.diagnose.truths import Match, Truths, is_strange
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Stage
from gradcheck.audit.settings import Settings

_VETTED = 14  # statements whose effect is tried, at one run each
_UNLIKELY = 3.5  # the rank of a statement in a stage that was seen to be right
_WAIT = 2.5  # for an idea whose value is none of the true ones


class Mismatch:
    """Ranks statements by the trace, and scores edits against the true gradients."""

    def __init__(self, bench: Bench, judgement: Judgement, settings: Settings) -> None:
        self.bench, self.judgement, self.settings = bench, judgement, settings
        bench.install({})
        self.gauge = gauge = Gauge(judgement, bench.budget, forgiving=settings.forgive_factor)
        self.wiring, self.work, self.m = gauge.wiring, gauge.work, gauge.case.m
        self.truths = Truths(judgement.network, gauge.models)
        self.laws = laws_of(judgement)
        self.trace = trace(bench, gauge, self.truths)
        base = gauge.read()
        assert base is not None
        self.base, (self.merit, self.odd) = base, gauge.merit(base)
        self.passed = bool(self.laws) and gauge.passes()
        self.given, odd = gauge.merit(replace(base, step={}))
        errors = [finding.stage for finding in judgement.findings if finding.severity == "error"]
        self.update_alone = bool(base.gradients) and not odd and "backward" not in errors[:1]
        self.agrees = gauge.is_multiple(base)
        self.doubted = {law.stage for law in self.laws} | set(self._doubts())
        self.scaled: set[Unit] = set()  # statements whose value is off by a strange factor
        self.spread = any(law.code == "silent-broadcast" for law in self.laws)
        self.suspects = sorted(self._suspects(), key=lambda suspect: suspect.rank)

    def _doubts(self) -> Iterator[Stage]:
        """Yield the stages, of forward and cost, that are not plainly the textbook's."""
        network, found = self.judgement.network, self.gauge.found
        layers = self.wiring.chain.layers if self.wiring.chain else ()
        minus = any(l.b and l.b.sign < 0 and f"b{i}" in self.odd for i, l in enumerate(layers, 1))
        unusual = not network.layers or "identity" in network.layers[0][:-1]
        unusual |= any(map(is_strange, layers))
        agrees = self.agrees
        if minus or (unusual and not agrees):
            yield "forward"
        model, own = found.objective.model, found.objective.own
        if own and not model and (network.layers or not agrees):
            yield "cost"
        elif model and network.layers and network.layers[0][-1] == "identity" and not own:
            yield "forward"
        elif own and model:
            usual = any(math.isclose(model.scale, s, rel_tol=1e-4) for s in self.truths.scales[:8])
            mean = usual and model.scale > 1.5 / self.m
            summed = math.isclose(model.scale, self.m) or math.isclose(model.scale, 2 * self.m)
            ratios = (self.gauge.ratio(g, found.truth[k]) for k, g in self.base.gradients.items())
            if not (mean or (summed and not any(0 < r < 2.5 / self.m for r in ratios))):
                yield "cost"

    def _stage(self, reading: Reading) -> Stage | None:
        """Return the first stage whose results differ from those of the accepted code."""
        base = self.base
        claims = differs(reading.gradients, base.gradients), differs(reading.step, base.step)
        if differs(reading.output, base.output):
            return "forward"
        if differs(reading.cost, base.cost):
            return "forward" if any(claims) and not self._rescaled(reading) else "cost"
        if claims[0] or (claims[1] and not base.gradients):
            return "backward"
        return "update" if claims[1] else None

    def _rescaled(self, reading: Reading) -> bool:
        """Tell whether an edit to the cost has left the gradients' errors as they were."""
        new, old = reading.gradients or reading.step, self.base.gradients or self.base.step
        return all(name in new and self.gauge.ratio(new[name], old[name]) > 0 for name in old)

    def _suspects(self) -> Iterator[Suspect]:
        records = self.trace.records
        if self.spread and self.wiring.broadcast is not None:
            site = self.bench.program.sites[self.wiring.broadcast.site]
            if unit := self.bench.units.of(site.source, site.statement):
                records = [record for record in records if record.unit is not unit]
                yield Suspect(unit, -2.0, 0, "cost", wrong=True)
        wrong = sorted((record for record in records if record.wrong), key=lambda r: r.when)
        loops: dict[ast.AST, float] = {}
        claims = (*self.base.gradients.values(), *self.base.step.values())
        blind = not all(np.isfinite(claim).all() for claim in claims)
        began = math.inf
        leading, params = 0, self.gauge.case.params
        arrays_are_odd = any(params[name].size > 1 for name in self.odd) and any(
            record.first and record.first.value.size > 1 and record.matches for record in records
        )
        for position, record in enumerate(wrong):
            assert record.wrong is not None
            stage, rank = None, 2.2
            if not np.isfinite(record.wrong.value).all() and not leading:
                rank, leading = 0.0, 1
            elif position < _VETTED and leading < 4:
                reading = self.gauge.read(taps=nudged(record.wrong))
                stage = self._stage(reading) if reading else None
                if reading is None:
                    rank = 1.2
                elif stage in ("forward", "cost") and stage not in self.doubted:
                    rank = _UNLIKELY
                elif not (stage in ("forward", "cost") or self._bears_on_odd(reading) or blind):
                    rank = _UNLIKELY if stage else 2 * _UNLIKELY
                elif record.wrong.value.size == 1 and arrays_are_odd and stage != "cost":
                    rank = 1.0  # one number does not show whether it is only off by a factor
                elif stage == "cost":
                    rank = 0.3 * bool(leading)
                else:
                    rank, leading = 0.55 * leading + 0.5 * (self.agrees > self.truths.complete), leading + 1
            began = min(began, record.when) if leading else began
            visit = min(record.wrong.visit, record.visits - 1)
            yield Suspect(record.unit, rank, visit, stage, wrong=True)
            loops |= {node: rank for node in record.unit.around[-1:] if node not in loops}
        # A wrong value can happen to be a true one of another kind, so look one statement back.
        earlier = (r for r in records if not r.wrong and r.when < began < math.inf)
        before = max(earlier, key=lambda record: record.when, default=None)
        for position, record in enumerate(sorted((r for r in records if not r.wrong), key=lambda r: r.when)):
            suspect = self._unproved(record)
            suspect.rank += position / 1000 + 0.9 * bool(leading and self.truths.complete and suspect.stage != "forward")
            suspect.rank = min(suspect.rank, 0.7) if record is before else suspect.rank
            suspect.rank = min(suspect.rank, loops.get(record.unit.node, math.inf) + 0.3)
            yield suspect
        for unit in self._counted_early() - {record.unit for record in records}:
            yield Suspect(unit, 0.3 + 1.5 * bool(leading) + unit.node.lineno / 1e5, None)

    def _bears_on_odd(self, reading: Reading) -> bool:
        pairs = ((reading.gradients, self.base.gradients), (reading.step, self.base.step))
        names = self.odd or self.gauge.case.params
        return any(differs(new[name], old[name]) for new, old in pairs if old for name in names)

    def _unproved(self, record: Record) -> Suspect:
        """Rank a statement with no wrong value: it may count wrongly, or be off by a factor."""
        unit, some = record.unit, len(self.odd) < len(self.gauge.case.params)
        if not record.matches:
            sized = record.counts and re.search(r"shape|len\(|size", unit.written.expression)
            passes_on = not record.counts and not unit.header
            return Suspect(unit, 0.2 if sized else 0.8 if passes_on else 1.0)
        for match, event in record.matches:
            visit, name = min(event.visit, record.visits - 1), match.name.rpartition(" ")[2]
            if name[1:] in self.odd or (name == "dW" and self.odd):
                stage: Stage = "update" if match.name.startswith("step") else "backward"
                late = self.base.gradients and (stage == "update") != self.update_alone
                return Suspect(unit, 0.9 if late else 0.0 if some else 0.5, visit, stage)
        match = record.matches[0][0]
        if match.name.startswith(("dZ", "dA")) or "error" in match.names:
            if scaled := [event for each, event in record.matches if not self.truths.is_usual(each)]:
                self.scaled.add(unit)
                return Suspect(unit, -0.05, min(scaled[0].visit, record.visits - 1), "backward")
            return Suspect(unit, 0.4, 0, "backward")
        if match.name.startswith("slope") or match.name == "part":
            return Suspect(unit, 1.2, 0)
        if match.name == "loss":
            return Suspect(unit, 0.1 if "cost" in self.doubted else 1.5, 0)
        if "forward" in self.doubted and match.name[0] in "AZ" and match.name != "A0":
            return Suspect(unit, -0.1 if self.truths.complete else 0.6, 0, "forward")
        return Suspect(unit, 2.0, 0)

    def _counted_early(self) -> set[Any]:
        """Return the statements before the step that measure something, as `m = len(X)` does."""
        bench, plan = self.bench, self.bench.plan
        sites = (bench.program.sites[site] for site in self.wiring.survey.visited)
        units = [bench.units.of(site.source, site.statement) for site in sites]
        units += [bench.units.of(plan.draft.source, node) for node in plan.setup]
        return {
            unit
            for unit in units
            if unit
            and isinstance(unit.node, ast.Assign)
            and re.fullmatch(r"[\w.]+\.shape\[-?\d\]|len\([\w.]+\)", unit.written.expression)
        }

    def run(self) -> object:
        """Take the step whose values the truths describe."""
        probe, cost = self.wiring.probe, self.gauge.cost
        return probe.run(watch={-1}, tail=bool(cost and cost.tail))

    def families(self) -> Tiers:
        """Return the kinds of edit, the commonest slips first."""
        probe = self.wiring.probe
        pairs = zip(probe.values, probe.trial.after or (), strict=False)
        updated = [new for old, new in pairs if new.ndim > 1 and differs(old, new)]

        def stale(here: Stopped) -> Iterator[Idea]:
            return order.reorderings(here, self.bench, updated)

        def resets(here: Stopped) -> Iterator[Idea]:
            return order.resets(here, self.bench)

        def ranges(here: Stopped) -> Iterator[Idea]:
            return tokens.keys(here) if here.unit.header else iter(())

        if any(law.code == "not-cleared" for law in self.laws) and self.passed:
            return {0: (tokens.statement, resets)}
        return {
            0: (stale, ranges, tokens.operators, tokens.constants, tokens.axes, tokens.statement),
            0.3: (formulas.scales, tokens.variables),
            0.9: (tokens.functions, tokens.keys, formulas.terms, tokens.transposes, tokens.brackets),
            1.5: (tokens.assignments, formulas.factors, formulas.slopes, formulas.wrappers, formulas.other_scales, resets),
            2.5: (tokens.caches, tokens.other_variables, formulas.rewrites),
        }

    def _match(self, old: Any, new: Any) -> tuple[bool, bool, Match | None]:
        """Tell whether a value has changed, whether its shape has, and which truth it now is."""
        before = {path: value for path, _, value in leaves(old)}
        after = {path: value for path, _, value in leaves(new)}
        changed = [(before.get(path), v) for path, v in after.items() if differs(v, before.get(path))]
        reshaped = any(was is not None and was.size != now.size for was, now in changed)
        matches = [match for _, value in changed[:4] if (match := self.truths.match(value))]
        best = min(matches, key=lambda match: not self._is_fresh(match), default=None)
        return bool(changed) or before.keys() != after.keys(), reshaped, best

    def _is_fresh(self, match: Match | None) -> bool:
        """Tell whether a value is a true one that the step has not computed so far."""
        return bool(match and match.names - self.trace.seen - {"part", "parameter"})

    def delay(self, suspect: Suspect, idea: Idea, old: Any, new: Any) -> float | None:
        """An idea goes first if it gives a true value that the step lacks."""
        if new is UNSCREENED:
            return None if idea.wild else 0.0
        if new is FAILED:
            return None
        if isinstance(new, bool | np.bool_ | str) or suspect.unit.header:
            return None if idea.wild else 0.4 if repr(new) != repr(old) else 1.5
        changed, reshaped, match = self._match(old, new)
        if not changed:
            return None
        fresh = self._is_fresh(match)
        fresh |= bool(match and suspect.unit in self.scaled and self.truths.is_usual(match))
        if fresh or (match and not idea.wild and (not suspect.wrong or match.name[0] in "dlps")):
            return 0.0
        if idea.wild and self.truths.complete:
            return 0.0 if match and match.name.startswith(("slope", "d")) and suspect.wrong else None
        if type(old) is int:
            return None if type(new) is not int else 0.0 if new == self.m else 1.0
        if reshaped and not match:
            return 2 * _WAIT if suspect.wrong and not idea.wild else None
        if self.truths.complete:
            return 1.2 if suspect.stage != "backward" and self.doubted else _WAIT
        return 1.0 + idea.wild

    def attempt(self, suspect: Suspect, here: Stopped, idea: Idea, new: Any) -> Outcome | None:
        """Take one step with the edit. Judge afresh only if the cost itself has changed."""
        outcome = self._attempt(suspect, idea, new)
        self.bench.rest()
        return None if outcome and here.is_voided_by(idea) else outcome

    def _attempt(self, suspect: Suspect, idea: Idea, new: Any) -> Outcome | None:
        patch = {**idea.others, suspect.unit: idea.version}
        try:
            self.bench.install(patch, suspect.unit)
            reading = self.gauge.read()
        except SyntaxError:
            return None
        if reading is None:
            return None
        stage = self._stage(reading)
        match = None if new is UNSCREENED else self.truths.match_any(new)
        fresh = self._is_fresh(match)
        if stage == "forward" and self.agrees and stage not in self.doubted:
            return None
        if stage in ("forward", "cost"):
            mends = fresh and stage in self.doubted and abs(match.factor - 1) < 1e-6  # type: ignore[union-attr]
            outcome = self._retried(patch, stage) if mends or self.gauge.consistent(reading) else None
            return outcome if outcome and (outcome.whole or stage in self.doubted) else None
        if idea.code == "not-cleared" and self.passed:
            return self._retried(patch, "backward") if stage is None else None
        if stage is None:
            return None
        stage = "backward" if idea.code == "stale-weights" else stage
        if stage == "backward" and match and match.name.startswith("step"):
            stage = "update"
        if self.update_alone and self.gauge.merit(replace(reading, step={}))[0] < self.given:
            return None
        merit = self.gauge.merit(reading)[0]
        if merit >= self.merit + self.passed and self.gauge.passes():
            if not self.laws:
                return Outcome((merit,), True, stage)
            if (outcome := self._retried(patch, stage)) or self.passed:
                return outcome
        if self.passed or merit < self.merit:
            return None
        if idea.code == "stale-weights" and suspect.wrong and merit == self.merit:
            return Outcome((merit, 0.5), False, stage)
        if merit > self.merit:
            return Outcome((merit, 1), False, stage)
        if fresh and trace(self.bench, self.gauge, self.truths).depth > self.trace.depth:
            return Outcome((merit, 0), False, stage)
        return None

    def _retried(self, patch: Any, stage: Stage) -> Outcome | None:
        judgement = rejudged(self.bench, patch, self.wiring, self.settings, self.work)
        if judgement is None or not improvement(self.judgement, judgement):
            return None
        return Outcome((math.inf,), bool(judgement.verdict), stage, judgement)
