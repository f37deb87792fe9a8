"""What is known of a failure before any edit is tried, and what a change to a value does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

from gradcheck.audit.bind.chain import OWN
from gradcheck.audit.bind.monitor import Event
from gradcheck.audit.bind.probe import place
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.packing import mispacked
from gradcheck.audit.diagnose.readings import Gauge, Reading, differs, is_halved
from gradcheck.audit.diagnose.retrial import laws_of
from gradcheck.audit.diagnose.trace import Record, nudged, trace
from gradcheck.audit.diagnose.truths import Match, Truths, is_strange
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Stage


@dataclass(frozen=True)
class Effect:
    """What depends on a value: a stage, some parameters' gradients or steps, a later true value."""

    stage: Stage | None
    moved: set[str]
    vouched: bool


class Symptoms:
    """What is known of a failure before any edit is tried.

    odd: the parameters whose gradient or step is wrong.
    agrees: whether every gradient is some multiple of the true one.
    update_alone: whether the gradients are right, and only the step is not.
    unfinished: whether an activation goes unused, or the cost lacks a term. The
        backward pass must then not be bent to fit.
    doubted: the stages that break a law, or that are not plainly the textbook's.
    rescalable: whether a factor on a true value might mend something.
    factor: how much too large all gradients are, or 0.
    unactivated: the layers whose activation is computed, and then not passed on.
    steady: whether the code's own numbers explain the factor on the first true error.
    chosen: whether an option has picked the kind of network, which a fix must then keep.
    unbiased: the statements of layers that add no bias, though it is given a gradient.
    adrift: whether the arrays that seem right have a factor that nothing explains. With one
        example and one output, that is all that a wrong error at the output does.
    """

    def __init__(self, bench: Bench, judgement: Judgement, gauge: Gauge) -> None:
        self.bench, self.judgement, self.gauge, self.wiring = bench, judgement, gauge, gauge.wiring
        self.truths, self.laws = Truths(judgement.network, gauge.models), laws_of(judgement)
        self.trace = trace(bench, gauge, self.truths)
        matched = [pair for record in self.trace.records for pair in record.matches]
        base = gauge.read(sites={event.site for _, event in matched})
        assert base is not None
        self.base, (self.merit, self.odd) = base, gauge.merit(base)
        self.merit_of_gradients, odd = gauge.merit(replace(base, step={}))
        self.update_alone = bool(base.gradients) and not (odd or self.has("wrong-sign"))
        hidden = judgement.network.layers[0][:-1] if judgement.network.layers else ()
        self.unactivated = [
            l
            for l, name in enumerate(hidden, start=1)
            if name == "identity"
            and any(m.name.startswith(f"A{l}:") and f"Z{l}" not in m.names for m, _ in matched)
        ]
        model = gauge.found.objective.model
        self.halved = is_halved(model)
        self.unpenalised = (
            bool(model and gauge.found.objective.own and not model.lambd) and self.decay() > 0
        )
        self.unbiased = self._unbiased()
        self.unfinished = (
            self.halved or self.unpenalised or bool(self.unbiased) or bool(self.unactivated)
        )
        self.agrees = gauge.is_multiple(base)
        claimed, truth = base.gradients or base.step, gauge.found.truth
        ratios = {name: gauge.ratio(claimed[name], truth[name]) for name in truth}
        telling = (ratios[name] for name in self.odd if truth[name].size > 1)
        self.rescalable = self.agrees or any(telling) or len(self.odd) == 1 or bool(self.laws)
        scale = gauge.exact[0] if gauge.exact else 1
        self.factor = abs(max(ratios.values()) / scale) * self.has("wrong-factor")
        self.lacks_output = (
            f"A{len(hidden) + 1}" not in self.trace.seen and not (self.base.cost or 0) > 0
        )
        self.chosen = any(isinstance(value, str) for value in self.wiring.runner.options.values())
        self.doubted = {law.stage for law in self.laws} | set(self._doubts())
        self.mispacked = mispacked([record.unit for record in self.trace.records])
        errors = [(self.trace.times[place(e)], m) for m, e in matched if m.is_backward]
        self.steady = not (errors and self.truths.is_chance(min(errors, key=itemgetter(0))[1]))
        chance = {
            match.name.rpartition("dW")[2]
            for match, _ in matched
            if "dW" in match.name and gauge.case.Y.size == 1 and self.truths.is_chance(match)
        }
        self.adrift = str(len(judgement.network.sizes) - 1) in chance
        if chance and self.agrees and not self.adrift:
            self.odd = {name for name in truth if name[1:] in chance} or self.odd
        sworn = {place(event) for match, event in matched if self._testifies(match)}
        self._witnesses = {place(e): e.value for e in base.events if place(e) in sworn}

    @property
    def odd_slots(self) -> list[int]:
        """The author's arrays that hold the odd parameters."""
        calls = self.gauge.calls
        return sorted({calls.owner(calls.blocks[name]) for name in self.odd})

    @property
    def is_output_odd(self) -> bool:
        """Whether the output is made in no known way, and the last layer's gradient is wrong."""
        chain = self.wiring.chain
        if chain is None or self.wiring.extra or chain.layers[-1].activation != OWN:
            return False
        return self.gauge.calls.owner(chain.layers[-1].W) in self.odd_slots

    def has(self, code: str) -> bool:
        """Tell whether the judge made a finding with this code."""
        return any(finding.code == code for finding in self.judgement.findings)

    def decay(self) -> float:
        """Return what multiple of the weights is all that is wrong in their gradients, or 0."""
        given, truth, params = self.base.gradients, self.gauge.found.truth, self.gauge.case.params
        pulls = [
            self.gauge.ratio(given[k] - truth[k], params[k])
            if given and given[k].shape == truth[k].shape and truth[k].size > 1
            else 0.0
            for k in self.odd
        ]
        return min(pulls) if pulls and all(pulls) else 0.0

    def _doubts(self) -> Iterator[Stage]:
        network, found, m = self.judgement.network, self.gauge.found, self.gauge.case.m
        model, own = found.objective.model, found.objective.own
        layers = self.wiring.chain.layers if self.wiring.chain else ()
        if (
            not (network.layers and self.wiring.quality[0])
            or ("identity" in network.layers[0][: -1 if own else None] and not self.chosen)
            or any(map(is_strange, layers))
            or self.lacks_output
            or any(l.b and l.b.sign < 0 and f"b{i}" in self.odd for i, l in enumerate(layers, 1))
        ):
            yield "forward"
        if (
            self.halved
            or self.unpenalised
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
        changed = [name for name in right if differs(new[name], old[name])]
        if self.adrift:
            changed = [name for name in changed if not self.gauge.ratio(new[name], old[name])]
        return bool(self.odd and changed) and not self.update_alone

    def effect(self, event: Event, *, alone: bool = False) -> Effect | None:
        """Change a value a little, and see what follows. Return None if the step then fails."""
        taps, times = nudged(event, alone=alone), self.trace.times
        later = {at for at in self._witnesses if times[place(event)] < times[at] < self.trace.end}
        reading = self.gauge.read(taps=taps, sites={site for site, _, _ in later})
        if reading is None:
            return None
        pairs = [(reading.step, self.base.step), (reading.gradients, self.base.gradients)]
        moved = {name for new, old in pairs for name in old if differs(new[name], old[name])}
        vouched = any(
            place(each) in later and differs(each.value, self._witnesses[place(each)])
            for each in reading.events
        )
        return Effect(self.stage(reading), moved, vouched)

    def _testifies(self, match: Match) -> bool:
        """Tell whether a value could hardly be true if something that went into it were wrong."""
        derived = match.name.startswith(("d", "bare", "error", "slope"))
        return derived and self.truths.complete and not self.truths.is_chance(match)

    def is_settled(self, record: Record) -> bool:
        """Tell whether a statement computes only the errors and gradients of right layers."""
        kinds = {match.name.rpartition(" ")[2] for match, _ in record.matches}
        right = self.gauge.case.params.keys() - self.odd
        sound = {f"d{name}" for name in right} | {f"dZ{k[1:]}" for k in right if k[0] == "W"}
        return not (record.wrong or self.agrees or self.adrift) and set() < kinds <= sound

    def _unbiased(self) -> list[Unit]:
        claimed, chain = self.base.gradients or self.base.step, self.wiring.chain
        truth = self.gauge.found.truth
        unused = {v.size for k, v in truth.items() if not v.any() and claimed[k].any()}
        layers = enumerate(chain.layers if chain else (), start=1)
        bare = {f"Z{l}" for l, layer in layers if layer.b is None and len(layer.Z) in unused}
        probe, found = self.wiring.probe, []
        for event in probe.forward if bare else ():
            site = probe.site(event)
            if (site.tag == "product" or site.kind != "part") and bare & getattr(
                self.truths.match(event.value), "names", set()
            ):
                found.append(self.bench.units.of(site.source, site.statement))
        return [*dict.fromkeys(filter(None, found))]
