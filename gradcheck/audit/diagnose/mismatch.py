"""The goal where a step runs, and its numbers are wrong or break a law."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradcheck.audit.bind.state import leaves
from gradcheck.audit.diagnose import derivations, formulas, order, packing, tokens, totals
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.readings import Gauge, differs
from gradcheck.audit.diagnose.retrial import improvement, rejudged
from gradcheck.audit.diagnose.scope import FAILED, Idea, Stopped, is_array, is_function
from gradcheck.audit.diagnose.search import UNSCREENED, Family, Outcome, Suspect, Tiers
from gradcheck.audit.diagnose.suspects import Ranking
from gradcheck.audit.diagnose.symptoms import Symptoms
from gradcheck.audit.diagnose.trace import trace
from gradcheck.audit.diagnose.truths import Match
from gradcheck.audit.diagnose.units import OPEN, Patch
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Stage
from gradcheck.audit.settings import Settings

_SLIPS = ("wrong-sign", "wrong-operator", "wrong-constant", "missing-brackets")
_PLAIN = ("missing-mean", "missing-penalty", "stale-weights", "not-updated", "uneven-step")
_RESCALED = ("d", "bare", "step", "slope", "error", "loss", "parameter")  # may be off by a factor
_WAIT = 2.5  # for an idea whose value is none of the true ones


class Mismatch:
    """Screens edits by their values, and scores them against the true gradients."""

    def __init__(self, bench: Bench, judgement: Judgement, settings: Settings) -> None:
        self.bench, self.judgement, self.settings = bench, judgement, settings
        bench.install({})
        self.gauge = gauge = Gauge(judgement, bench.budget, forgiving=settings.forgive_factor)
        self.wiring, self.work, self.m = gauge.wiring, gauge.work, gauge.case.m
        self.symptoms = known = Symptoms(bench, judgement, gauge)
        self.truths, self.ranking = known.truths, Ranking(known)
        self.suspects = self.ranking.suspects
        sites = (self.wiring.probe.site(event) for event in self.wiring.probe.updates if event)
        self._updates = {site.statement for site in sites}
        self.overwritten = totals.overwritten(known)
        self.passed = bool(known.laws) and gauge.passes()

    def run(self) -> object:
        """Take the step whose values the truths describe."""
        probe, cost = self.wiring.probe, self.gauge.cost
        return probe.run(watch={-1}, tail=bool(cost and cost.tail))

    def families(self) -> Tiers:
        """Return the kinds of edit: what the symptoms point to, then the commonest slips."""
        known, bench, truths = self.symptoms, self.bench, self.truths
        resets: Family = partial(order.resets, bench=bench)
        if known.has("not-cleared") and self.passed:
            return {0: (tokens.statement, resets)}
        probe = self.wiring.probe
        pairs = [*zip(probe.values, probe.trial.after or (), strict=False)]
        updated = [new for old, new in pairs if new.ndim > 1 and differs(old, new)]
        frozen = [old for old, new in pairs if not differs(old, new)]
        weights = [value for value in probe.values if value.ndim == 2 and value.shape[1] > 1]
        ran = (record.unit for record in known.trace.records)
        returns = {unit: bench.version(unit) for unit in ran if isinstance(unit.node, ast.Return)}

        def penalties(here: Stopped) -> Iterator[Idea]:
            wanted = ("cost" in known.doubted or known.decay()) and here.knobs("penalty")
            return formulas.penalties(here, weights if wanted else ())

        def repackings(here: Stopped) -> Iterator[Idea]:
            return packing.repackings(here, known.mispacked.get(here.unit, {}))

        def updates(here: Stopped) -> Iterator[Idea]:
            if here.unit.node in self._updates:
                yield from order.updates(here)
                yield from derivations.bias_steps(here, truths, frozen)

        def ranges(here: Stopped) -> Iterator[Idea]:
            return tokens.keys(here) if here.unit.header else iter(())

        wrong = [each.unit for each in self.suspects if each.wrong and each.rank < 2]
        stale: Family = partial(order.reorderings, bench=bench, updated=updated)
        conventions: Family = partial(derivations.conventions, truths=truths, returns=returns)
        rederivations: Family = partial(derivations.rederivations, truths=truths, wrong=wrong)
        pointed: list[tuple[object, Sequence[Family]]] = [
            (known.has("not-updated"), [updates]),
            (known.has("silent-broadcast"), [formulas.wrappers]),
            (known.factor and not math.isclose(known.factor, self.m), [tokens.functions]),
            (known.factor, [partial(totals.means, known=known)]),
            (known.halved, [formulas.entropies]),
            (known.decay() < 0, [formulas.terms]),
            (known.unbiased, [formulas.biases]),
        ]
        factor: Family = partial(formulas.known_factor, factor=known.factor)
        slips = [tokens.operators, tokens.constants, tokens.axes, tokens.statement, tokens.masks]
        names = [tokens.functions, tokens.keys, tokens.targets, formulas.lambdas]
        terms = [formulas.entropies, penalties, formulas.terms]
        factors = [formulas.factors, formulas.slopes, formulas.wrappers, formulas.other_scales]
        return {
            -0.1: [family for sign, families in pointed if sign for family in families],
            0: [repackings, stale, ranges, formulas.lengths, *slips, formulas.jacobians],
            0.3: [formulas.scales, tokens.variables, formulas.signs],
            0.9: [*names, factor, conventions, *terms, tokens.transposes, tokens.brackets],
            1.5: [tokens.assignments, *factors, resets],
            1.9: [rederivations],
            2.5: [tokens.caches, tokens.other_variables],
        }

    def _match(self, old: Any, new: Any) -> tuple[bool, bool, Match | None]:
        """Tell whether a value has changed, whether its shape has, and which truth it now is."""
        before = {path: value for path, _, value in leaves(old)}
        after = {path: value for path, _, value in leaves(new)}
        changed = [
            (before.get(path), v) for path, v in after.items() if differs(v, before.get(path))
        ]
        reshaped = any(was is not None and was.size != now.size for was, now in changed)
        matches = [match for _, value in changed[:4] if (match := self.truths.match(value))]
        best = min(matches, key=lambda match: not self._is_fresh(match), default=None)
        return bool(changed) or before.keys() != after.keys(), reshaped, best

    def _is_fresh(self, match: Match | None) -> bool:
        """Tell whether a value is a true one that the step has not computed so far."""
        return bool(match and match.names - self.symptoms.trace.seen - {"part", "parameter"})

    def _is_whole_loss(self, match: Match) -> bool:
        named = any("loss:" in name for name in match.names - self.symptoms.trace.seen)
        return named and not self.truths.is_chance(match)

    def _advances(self, suspect: Suspect, match: Match | None) -> bool:
        """Tell whether a statement's new value is the true one that belongs there."""
        if match is None:
            return False
        if match.name[0] == "A" and match.name != "A0" and suspect.stage in ("forward", "cost"):
            # The backward pass, or another forward pass, may have computed it too.
            return self._is_fresh(match) or (suspect.wrong and match.factor > 0)
        stepped = any(name.startswith(("dW", "db", "bare")) for name in match.names)
        return self._is_fresh(match) and (stepped or suspect.unit.node not in self._updates)

    def _bypasses(self, suspect: Suspect, idea: Idea) -> bool:
        """Tell whether an edit only stops reading the first wrong value, and leaves it wrong."""
        first = self.suspects[0]
        if suspect is first or not (first.wrong and first.rank == 0 and first.unit.target):
            return False
        name = re.compile(rf"(?<![\w.]){re.escape(first.unit.target)}(?!\w)")
        old = self.bench.version(suspect.unit).expression
        return bool(name.search(old)) and not name.search(idea.version.expression)

    def delay(self, suspect: Suspect, idea: Idea, old: Any, new: Any) -> float | None:
        """An idea goes first if it gives a true value that the step lacks."""
        if new is UNSCREENED:
            return None if idea.wild else 0.0
        if new is FAILED:
            return None
        negated = idea.code == "wrong-sign" and not idea.wild and self.symptoms.has("cost-sign")
        if (negated or idea.code == "missing-penalty") and suspect.stage == "cost":
            return 0.0
        repacked = idea.code == "wrong-cache" and suspect.unit in self.symptoms.mispacked
        if repacked or (idea.code == "wrong-slope" and not idea.wild):
            return 0.0
        if idea.code == "uneven-step" and not (self.symptoms.agrees and self.symptoms.base.step):
            return _WAIT if self.symptoms.base.step else None
        if is_function(new):
            return None if new is old else 0.0
        if idea.code == "missing-bias":
            return 0.0
        if isinstance(new, bool | np.bool_ | str) or suspect.unit.header:
            return None if idea.wild else 0.4 if repr(new) != repr(old) else 1.5
        changed, reshaped, match = self._match(old, new)
        if not changed:
            return None
        if self._bypasses(suspect, idea):
            return _WAIT if match else None
        if match and match.is_backward and self.truths.is_chance(match):
            # With one example, a factor that varies from one to the next looks like a rate.
            if self.m == 1 and (self.symptoms.steady or not suspect.wrong):
                return None
            if not suspect.wrong or (self.symptoms.steady and idea.wild):
                return None if idea.wild else _WAIT
        fresh = self._advances(suspect, match)
        fresh |= bool(match and suspect.unit in self.ranking.scaled and self.truths.is_usual(match))
        if fresh:
            return 0.0
        if match and not idea.wild and match.name.startswith(_RESCALED):
            doubted = suspect.wrong or suspect.stage in self.symptoms.doubted
            return 0.0 if self.symptoms.rescalable or doubted else 1.5
        if idea.wild and self.truths.complete:
            true = match and match.name.startswith(("slope", "d")) and not reshaped
            return 0.0 if true and suspect.wrong and not self.truths.match_any(old) else None
        if type(old) is int:
            return None if type(new) is not int else 0.0 if new == self.m else 1.0
        if reshaped and not self.truths.complete and is_array(new):
            fits = any(self.gauge.case.params[name].size == new.size for name in self.symptoms.odd)
            return 0.0 if fits and not idea.wild else None
        if reshaped and not match:
            return 2 * _WAIT if suspect.wrong and not idea.wild else None
        if self.truths.complete and idea.code == "wrong-variable" and self._is_first(suspect):
            return 1.8
        if self.truths.complete:
            return 1.2 if suspect.stage != "backward" and self.symptoms.doubted else _WAIT
        return 1.0 + idea.wild

    def attempt(self, suspect: Suspect, here: Stopped, idea: Idea, new: Any) -> Outcome | None:
        """Take one step with the edit. Judge afresh only if the cost itself has changed."""
        outcome = self._attempt(suspect, idea, new)
        self.bench.rest()
        if outcome is None and self._is_first(suspect) and self._mends_a_part(here, idea):
            self.bench.install({suspect.unit: idea.version}, suspect.unit)
            runs = self.gauge.read() is not None
            return Outcome((self.symptoms.merit, 0.2), False, suspect.stage) if runs else None
        return None if outcome and here.is_voided_by(idea) else outcome

    def _is_first(self, suspect: Suspect) -> bool:
        return suspect is self.suspects[0] and suspect.wrong

    def _mends_a_part(self, here: Stopped, idea: Idea) -> bool:
        """Tell whether one of two slips in a line is gone: a part is now a true dA or slope."""
        if idea.code != "wrong-variable" or idea.version.expression.count(OPEN) > 1:
            return False

        def names(where: Stopped) -> set[str]:
            values = (
                where.value(node)
                for node in where.nodes
                if node not in (*where.references, where.root)
            )
            matches = (self.truths.match(v) for v in values if is_array(v) and v.size > 1)
            return {m.name for m in matches if m and m.name.startswith(("dA", "slope"))}

        return (
            names(here.around(idea)[0]) - self.symptoms.trace.seen
            > names(here) - self.symptoms.trace.seen
        )

    def _attempt(self, suspect: Suspect, idea: Idea, new: Any) -> Outcome | None:
        patch, known = {**idea.others, suspect.unit: idea.version}, self.symptoms
        try:
            self.bench.install(patch, suspect.unit)
            reading = self.gauge.read()
        except SyntaxError:
            return None
        if reading is None:
            return None
        stage = known.stage(reading)
        match = None if new is UNSCREENED else self.truths.match_any(new)
        fresh = self._advances(suspect, match)
        if fresh and match and match.name[0] in "AZ" and "forward" in known.doubted:
            stage = "forward"  # a wrong forward pass may have misled the search for the output
        if stage in ("forward", "cost"):
            true = match and fresh and (abs(match.factor - 1) < 1e-6 or self._is_whole_loss(match))
            mends = bool(true or idea.code == "missing-bias") and stage in known.doubted
            # A forward pass that every gradient follows is changed only into the textbook's.
            free = stage == "cost" or not known.agrees or bool(known.laws)
            hopeful = mends or (free and self.gauge.consistent(reading))
            other = known.chosen and differs(reading.output, known.base.output)
            if stage == "forward" and (idea.wild or other or "slope" in idea.code):
                hopeful &= stage in known.doubted and "slope" not in idea.code
            if stage == "cost" and idea.code in ("wrong-sign", "wrong-operator"):
                hopeful &= bool(self.judgement.network.layers)  # it would cancel a wrong output
            if stage == "forward" and idea.code in ("wrong-function", "extra-factor"):
                hopeful = mends or (hopeful and bool(self.judgement.network.layers))
            if stage == "forward" and self.judgement.network.subject.dropout:
                hopeful &= idea.code in _SLIPS or bool(self.judgement.network.layers)  # keep masks
            slip = mends and idea.code in (*_SLIPS, "missing-term", "missing-bias")
            outcome = self._retried(patch, stage, slip=slip) if hopeful else None
            return (
                outcome
                if outcome
                and (outcome.whole or mends or (stage == "cost" and stage in known.doubted))
                else None
            )
        if idea.code == "not-cleared" and self.passed:
            return self._retried(patch, "backward") if stage is None else None
        if stage is None or known.unfinished or known.disturbs(reading):
            return None
        stage = "backward" if idea.code == "stale-weights" else stage
        if stage == "backward" and match and match.name.startswith("step"):
            stage = "update"
        if (
            known.update_alone
            and self.gauge.merit(replace(reading, step={}))[0] < known.merit_of_gradients
        ):
            return None
        merit = self.gauge.merit(reading)[0]
        # A clip or a decay can hide progress from the count, but not from the judge.
        better = merit >= known.merit + (self.passed or not (fresh or idea.proved))
        worse = known.has("uneven-step") and self.gauge.is_uneven(reading)
        if better and not worse and self.gauge.passes():
            if not known.laws:
                return Outcome((merit,), True, stage)
            if (outcome := self._retried(patch, stage)) or self.passed:
                return outcome
        if self.passed or merit < known.merit:
            return None
        if idea.code == "stale-weights" and suspect.wrong and merit == known.merit:
            return Outcome((merit, 0.5), False, stage, decisive=self._is_first(suspect))
        usual = bool(match and fresh and self.truths.is_usual(match)) and is_array(new)
        mends = idea.proved or (usual and self._is_first(suspect))
        if merit > known.merit:
            guessed = idea.code == "missing-mean" and not (self.truths.complete and match)
            sure = mends or fresh or (idea.code in _PLAIN and not guessed)
            decisive = mends or idea.code == "not-updated"
            return Outcome((merit, 1), False, stage, sure=sure, decisive=decisive)
        if (fresh or mends) and trace(
            self.bench, self.gauge, self.truths
        ).depth > known.trace.depth:
            return Outcome((merit, 0), False, stage, sure=mends and suspect.rank == 0)
        return None

    def _retried(self, patch: Patch, stage: Stage, *, slip: bool = False) -> Outcome | None:
        judgement = rejudged(self.bench, patch, self.wiring, self.settings, self.work)
        if judgement is None or not improvement(self.judgement, judgement, slip=slip):
            return None
        return Outcome((), bool(judgement.verdict), stage, judgement, decisive=True)
