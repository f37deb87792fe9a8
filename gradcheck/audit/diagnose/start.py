"""The goal where the units of a layer start out identical."""

import re
from collections.abc import Iterator
from typing import Any

from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.state import leaves
from gradcheck.audit.diagnose import order, tokens
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.retrial import improvement, rejudged
from gradcheck.audit.diagnose.scope import FAILED, Idea, Stopped
from gradcheck.audit.diagnose.search import Outcome, Suspect, Tiers
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.settings import Settings

_MAKES = re.compile(r"zeros|ones|full|rand|normal|uniform|empty")


def _assigns(unit: Unit, names: set[str]) -> bool:
    return any(last_name(target) in names for target in getattr(unit.node, "targets", ()))


class Symmetry:
    """Finds the statements that make constant weights, and draws them at random."""

    work = 1.0

    def __init__(self, bench: Bench, judgement: Judgement, settings: Settings) -> None:
        assert judgement.network.wiring is not None
        self.bench, self.judgement, self.settings = bench, judgement, settings
        self.wiring = wiring = judgement.network.wiring
        self.m = wiring.runner.form.m
        weights = [s.value for s in wiring.probe.lap.slots if s.value.squeeze().ndim == 2]
        self.shapes = {W.shape for W in weights if W.min() == W.max()} or {W.shape for W in weights}
        plan, outline = bench.plan, bench.program.outline
        run = plan.script
        within = {*run, *(each.node for node in run for each in outline.reach(node))}
        in_step = {bench.program.sites[site].statement for site in wiring.probe.trial.visits}
        names = {
            slot.name.partition("[")[0]
            for slot in wiring.probe.lap.slots
            if slot.value.shape in self.shapes
        }
        makers = (
            unit
            for unit in bench.units
            if not unit.header
            and not within.isdisjoint((unit.node, *unit.around))
            and (_MAKES.search(bench.version(unit).expression) or _assigns(unit, names))
        )
        self.suspects = [
            Suspect(
                unit,
                (unit.node in in_step) - _assigns(unit, names) / 10 + i / 1000,
                None,
                "initialiser",
            )
            for i, unit in enumerate(makers)
        ]

    def run(self) -> object:
        """Run the set-up and one step."""
        return self.wiring.probe.run(watch=())

    def families(self) -> Tiers:
        """Return the kinds of edit."""

        def draws(here: Stopped) -> Iterator[Idea]:
            return order.draws(here, self.shapes)

        return {0: (draws,), 1: (tokens.constants, tokens.operators)}

    def delay(self, suspect: Suspect, idea: Idea, old: Any, new: Any) -> float | None:
        """Only an edit that makes constant weights differ is worth a run."""
        if new is FAILED:
            return None
        pairs = zip(leaves(old), leaves(new), strict=False)
        parted = any(
            was.shape == now.shape in self.shapes and was.min() == was.max() and now.std() > 0
            for (_, _, was), (_, _, now) in pairs
        )
        suspect.wrong |= parted
        return 0.0 if parted else None

    def attempt(self, suspect: Suspect, here: Stopped, idea: Idea, new: Any) -> Outcome | None:
        """Judge the network with the new start. Each layer may have a statement of its own."""
        patch = {suspect.unit: idea.version}
        judgement = rejudged(self.bench, patch, self.wiring, self.settings, 1.0)
        if judgement is None or judgement.network.wiring is None:
            return None
        if improvement(self.judgement, judgement):
            return Outcome((2,), bool(judgement.verdict), "initialiser", judgement)
        before, after = (
            sum(slot.value.std() > 0 for slot in wiring.probe.lap.slots)
            for wiring in (self.wiring, judgement.network.wiring)
        )
        return Outcome((1,), False, "initialiser", judgement) if after > before else None
