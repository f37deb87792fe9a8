"""The goal where the author's code raises an error. Its cause may lie far from the traceback."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from gradcheck.audit.bind import guesses
from gradcheck.audit.bind import search as forms
from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.monitor import passed_through
from gradcheck.audit.bind.state import leaves
from gradcheck.audit.bind.wiring import Miss, Wiring
from gradcheck.audit.blame import error_of
from gradcheck.audit.diagnose import formulas, packing, shapes, tokens, unread
from gradcheck.audit.diagnose.bench import Bench
from gradcheck.audit.diagnose.retrial import RETRIAL, right
from gradcheck.audit.diagnose.scope import FAILED, Idea, Stopped
from gradcheck.audit.diagnose.search import UNSCREENED, Outcome, Step, Suspect, Tiers
from gradcheck.audit.diagnose.units import Unit
from gradcheck.audit.judge.network import judge
from gradcheck.audit.result import Stage
from gradcheck.audit.settings import Settings

_STAGES: tuple[tuple[Stage, str], ...] = (
    ("backward", r"back|grad|deriv|prime|slope|delta|^d_?[zawb]\d*\b"),
    ("update", r"update|step|descen"),
    ("initialiser", r"init"),
    ("cost", r"cost|loss|entropy"),
    ("forward", r"forward|predict|sigmoid|relu|softmax|activ|^[za]\d*\b"),
)
_WORD = re.compile(r"[A-Za-z_]\w*")
_COMMON = frozenset(("self", "np", "numpy", "str", "return", "for", "in", "T", "dot", "sum"))


def stage_of(unit: Unit) -> Stage | None:
    """Return the stage that the names of a statement's function and target suggest."""
    names = (unit.function.name if unit.function else "", unit.written.head)
    found = (s for name in names for s, pattern in _STAGES if re.search(pattern, name.lower()))
    return next(found, None)


def _progress(miss: Miss) -> int:
    return len(miss.survey.visited) - 50 * len(miss.survey.setup_errors)


class Crash:
    """Ranks statements by how near they are to the error, and judges edits that remove it."""

    def __init__(self, bench: Bench, miss: Miss, settings: Settings) -> None:
        self.bench, self.miss, self.settings = bench, miss, settings
        self.runner, self.m, self.searched = miss.runner, miss.runner.form.m, False
        held = (slot.value.size for lap in miss.survey.rounds.values() for slot in lap.slots)
        self.work = min(1.5 + max(held, default=0) / 4000 + miss.survey.laps / 50, 8)
        self.stack = self._stack(error_of(miss))
        self.cause: Unit | None = None
        suspects = [*self._suspects()]
        self.mispacked = packing.mispacked([suspect.unit for suspect in suspects])
        for suspect in (each for each in suspects if each.unit in self.mispacked):
            suspect.rank = -0.1
        error, units = error_of(miss), [suspect.unit for suspect in suspects]
        self._fitting = self.runner  # the form of data on which arrays of the right shapes run
        self.misshapen: list[shapes.Misshapen] = []
        if isinstance(error, ValueError) and shapes.CLASH.search(str(error)):
            tried = dict.fromkeys((self.runner.form, *guesses.usual(bench.plan)[:2]))
            self.misshapen = shapes.misshapen(bench, units, [partial(self._gain, f) for f in tried])
        if self.misshapen:
            self.runner, self.m = self._fitting, self._fitting.form.m
        for unit in dict.fromkeys(each.unit for each in self.misshapen):
            suspects.append(Suspect(unit, -0.2, -1, "initialiser"))
        self.spellings: tuple[str, str] | None = None
        name = error.name if isinstance(error, NameError) and self.stack else None
        if name and (slip := unread.misspelt(name, self.stack[0], bench.units)):
            self.spellings = slip[1], name
            suspects = [Suspect(slip[0], 0, -1, stage_of(slip[0]), wrong=True)]
        self.suspects = sorted(suspects, key=lambda suspect: suspect.rank)

    def _gain(self, form: Form) -> int | None:
        """Return how much further the installed code gets, or None if it raises nothing."""
        runner = replace(self.runner, form=form)
        miss = Miss(runner, runner.survey(*form.draw(self.settings.seed)), 0)
        if error_of(miss) is None:
            self._fitting = runner
            return None
        return _progress(miss) - _progress(self.miss) if form == self.runner.form else 0

    def _stack(self, error: BaseException | None) -> list[Unit]:
        """Return the statements of a traceback, innermost first."""
        own = (
            self.bench.units.on_line(frame.f_globals["__source__"], line)
            for frame, line in reversed(passed_through(error))
            if frame.f_code.co_filename != "<edit>"
        )
        return [*dict.fromkeys(filter(None, own))]

    def _suspects(self) -> Iterator[Suspect]:
        bench, plan = self.bench, self.bench.plan
        for depth, unit in enumerate(self.stack):
            yield Suspect(unit, 0.7 * depth, -1, stage_of(unit), wrong=True)
        ran = {bench.program.sites[site].statement for site in self.miss.survey.visited}
        script = [node for node in plan.setup if not hasattr(node, "name")]
        early = {each.node for node in script for each in bench.program.outline.reach(node)}
        lines = {(node.lineno, node.col_offset) for node in ran}
        rest = [
            unit
            for unit in bench.units
            if unit not in self.stack
            and not (unit.header and unit.function in early)  # it would drop a layer
            and (
                unit.function in early
                or unit.node in ran
                or (unit in bench.patch and (unit.node.lineno, unit.node.col_offset) in lines)
                or (unit.header and any(unit.node in inner.around for inner in self.stack))
            )
        ]
        wanted = {w for unit in self.stack[:1] for w in _words(bench.version(unit).expression)}
        for distance in range(6):
            near = [unit for unit in rest if wanted & _names(unit)] if distance < 5 else rest
            for position, unit in enumerate(reversed(near)):
                yield Suspect(unit, 0.4 + 0.3 * distance + position / 1000, None, stage_of(unit))
            rest = [unit for unit in rest if unit not in near]
            wanted |= {word for unit in near for word in _words(unit.written.expression)}

    def blame(self, step: Step) -> None:
        """Take as the cause a statement whose edit gave a network with some right gradients."""
        judgement = step.outcome.judgement
        sound = judgement and judgement.network.layers and right(judgement)
        if sound and step.here.unit not in self.stack[:1]:
            self.cause = step.here.unit

    def run(self) -> Any:
        """Run up to the error, or through a few steps."""
        return self.runner.survey(*self.runner.form.draw(self.settings.seed))

    def families(self) -> Tiers:
        """Return the kinds of edit that can change a shape or find a name."""

        def repackings(here: Stopped) -> Iterator[Idea]:
            return packing.repackings(here, self.mispacked.get(here.unit, {}))

        def resizings(here: Stopped) -> Iterator[Idea]:
            if any(each.unit is here.unit for each in self.misshapen):
                yield from shapes.resizings(here)

        if self.spellings:
            old, new = self.spellings
            return {0: (partial(unread.respellings, old=old, new=new),)}
        return {
            -0.1: (resizings,) if self.misshapen else (),
            0: (repackings, tokens.spellings, tokens.operators, tokens.constants, tokens.caches),
            0.3: (tokens.extents,),
            0.6: (tokens.transposes, tokens.axes, tokens.keys, tokens.targets),
            1.2: (tokens.functions, tokens.other_variables),
            2: (tokens.variables, tokens.statement, formulas.wrappers, formulas.factors),
        }

    def delay(self, suspect: Suspect, idea: Idea, old: Any, new: Any) -> float | None:
        """Other numbers in an array of the same shape will not keep an error away."""
        if idea.wild or (new is FAILED and not (old is FAILED and idea.code == "wrong-name")):
            return None
        if new is UNSCREENED or old is FAILED:
            return 0.0
        return 0.0 if _outline(old) != _outline(new) else 2.0 if suspect.unit.header else None

    def attempt(self, suspect: Suspect, here: Stopped, idea: Idea, new: Any) -> Outcome | None:
        """Run with an edit, and if the error is gone, judge the network."""
        bench, patch = self.bench, {suspect.unit: idea.version}
        bench.budget.spend(self.work)
        try:
            bench.install(patch, suspect.unit)
        except SyntaxError:
            return None
        miss = Miss(self.runner, self.run(), 0)
        plain = idea.code in ("wrong-name", "wrong-call") and suspect.wrong and not self.misshapen
        if error := error_of(miss):
            if isinstance(error, NameError) and plain:
                # The plan holds only the definitions that the step needed before the edit.
                was, now = bench.version(suspect.unit).expression, idea.version.expression
                if error.name in _words(now) - _words(was) or error.name not in _words(now):
                    return Outcome((0, 0), False, suspect.stage)
            further = _progress(miss) > _progress(self.miss)
            further |= self.spellings is not None
            dropped = idea.code == "wrong-cache" and any(unread.unreturned(suspect.unit))
            named = plain or (dropped and suspect.unit in self.mispacked)
            moved = named and further and self._stack(error)[:1] != self.stack[:1]
            return Outcome((0, 0), False, suspect.stage) if moved else None
        bench.budget.spend(RETRIAL * self.work / 1.5)
        bench.install(patch)
        try:
            wiring: Any = wire(self.runner, self.settings.seed)
            if not (self.searched or (isinstance(wiring, Wiring) and all(wiring.quality[:3]))):
                # The error may have come before the form of the data was settled.
                bench.budget.spend(2 * RETRIAL * self.work)
                self.searched, wiring = (
                    True,
                    forms.search(bench.program, bench.plan, self.settings.seed),
                )
                self.runner = wiring.runner if isinstance(wiring, Wiring) else self.runner
            if not isinstance(wiring, Wiring) or wiring.probe.trial.error:
                return Outcome((1,), False, suspect.stage, sure=plain)
            judgement = judge(bound(wiring), self.settings)
        except Exception:  # noqa: BLE001 - the edit broke the code
            return None
        merit = 2, sum(wiring.quality) + bool(judgement.network.layers), right(judgement)
        whole = bool(judgement.verdict) and all(wiring.quality[:3])
        return Outcome(merit, whole, suspect.stage, judgement, sure=plain or whole)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text)) - _COMMON


def _names(unit: Unit) -> set[str]:
    """Return the names by which the value of a statement is known."""
    returned = unit.function and unit.written.head.startswith("return")
    receiver = "" if unit.written.head else unit.written.expression.partition(".")[0]
    return _words(f"{unit.written.head} {receiver} {unit.function.name if returned else ''}")  # type: ignore[union-attr]


def _outline(value: Any) -> object:
    """Return what of a value can cause an error: its type, its shapes and its whole numbers."""
    parts = [
        (
            path,
            type(held),
            array.shape,
            repr(held) if type(held) in (int, list) and array.size < 9 else "",
        )
        for path, held, array in leaves(value)
    ]
    plain = isinstance(value, str | bool)
    return type(value), parts, value if plain else len(value) if type(value) is tuple else None
