"""Try the likeliest edits at the likeliest statements first, until one mends the fault."""

import ast
import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from gradcheck.audit.diagnose.bench import Bench, Spent
from gradcheck.audit.diagnose.scope import Idea, Stopped
from gradcheck.audit.diagnose.units import KEEPERS, Patch, Unit
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.result import Stage

Family = Callable[[Stopped], Iterable[Idea]]
Tiers = Mapping[float, Sequence[Family]]

UNSCREENED: Any = object()
"""Stands for the value of an idea that only a whole run can try."""

_GLANCE = 0.08  # the work of evaluating one expression
_PATIENCE = 1.05  # how much further we look for a whole repair once a partial one is known


@dataclass(eq=False)
class Suspect:
    """A statement, with the visit to stop at. The lower its `rank`, the sooner it is tried.

    `wrong` says that its value is none of the true ones.
    """

    unit: Unit
    rank: float
    visit: int | None = 0
    stage: Stage | None = None
    wrong: bool = False


@dataclass(frozen=True, eq=False)
class Outcome:
    """What an edit achieved. `judgement` is the verdict after it, if one was needed.

    `sure` says that there is evidence for the edit even if other faults remain, and `decisive`
    that no better one need be looked for.
    """

    merit: tuple[float, ...]
    whole: bool
    stage: Stage | None
    judgement: Judgement | None = None
    sure: bool = True
    decisive: bool = False

    @property
    def worth(self) -> tuple[bool, tuple[float, ...]]:
        """What partial repairs are compared by."""
        return self.sure, self.merit


@dataclass(frozen=True, eq=False)
class Step:
    """An edit that helped."""

    here: Stopped
    idea: Idea
    outcome: Outcome

    @property
    def patch(self) -> Patch:
        """Every statement that it changes."""
        return {**self.idea.others, self.here.unit: self.idea.version}


class Goal(Protocol):
    """A failure to be mended."""

    m: int
    suspects: list[Suspect]
    work: float

    def run(self) -> object:
        """Run the code as far as the failure."""

    def families(self) -> Tiers:
        """Return the kinds of edit, by how long they wait."""

    def delay(self, suspect: Suspect, idea: Idea, old: Any, new: Any) -> float | None:
        """Tell from a statement's values how long an idea should wait. None drops it."""

    def attempt(self, suspect: Suspect, here: Stopped, idea: Idea, new: Any) -> Outcome | None:
        """Run with an edit, and return what it achieved, if anything."""


def search(bench: Bench, goal: Goal) -> Step | None:
    """Return the first edit that mends the failure, or else the one that does most."""
    tiers, order = goal.families(), itertools.count()
    queue: list[tuple[float, int, Suspect, Any]] = [
        (suspect.rank + tier, next(order), suspect, families)
        for suspect in goal.suspects
        for tier, families in tiers.items()
        if families
    ]
    heapq.heapify(queue)
    stops: dict[Suspect, Stopped | None] = {}
    tried: set[object] = set()
    best, limit = None, math.inf
    with suppress(Spent):
        while queue and queue[0][0] <= limit:
            rank, _, suspect, job = heapq.heappop(queue)
            if suspect not in stops:
                stops[suspect] = _stopped(bench, goal, suspect)
            if (here := stops[suspect]) is None:
                continue
            waited = isinstance(job, _Waiting)
            for idea, new in [job.pair] if waited else _glanced(bench, here, job, tried):
                delay = 0.0 if waited else goal.delay(suspect, idea, _old(here), new)
                if delay:
                    heapq.heappush(
                        queue, (rank + delay, next(order), suspect, _Waiting((idea, new)))
                    )
                elif delay is not None and (outcome := goal.attempt(suspect, here, idea, new)):
                    if outcome.whole or outcome.decisive:
                        return Step(here, idea, outcome)
                    if best is None or outcome.worth > best.outcome.worth:
                        best = Step(here, idea, outcome)
                        limit = min(limit, rank + _PATIENCE * (1 if outcome.sure else 2))
    return best


@dataclass(frozen=True)
class _Waiting:
    pair: tuple[Idea, Any]


def _stopped(bench: Bench, goal: Goal, suspect: Suspect) -> Stopped | None:
    unit = suspect.unit
    trains = bench.program.outline.trains(getattr(unit.node, unit.part))
    if isinstance(unit.node, ast.While):
        return None
    if trains and suspect.visit != -1 and not unit.function:
        return None
    bench.budget.spend(goal.work)
    try:
        scope = bench.scope(unit, goal.run, suspect.visit)
        if scope is None and suspect.visit is not None:
            scope = bench.scope(unit, goal.run, None)
        return Stopped(unit, bench.version(unit), scope, bench.spare, goal.m) if scope else None
    except SyntaxError:  # such as a `yield`, which cannot stand by itself
        return None


def _kept(here: Stopped, expression: str) -> Any:
    """Return what a statement would keep if this were its expression."""
    root = here.root
    if here.version.head:
        value = here.evaluate(expression)
        lazy = isinstance(value, range | reversed | zip | enumerate | Iterator)
        return here.evaluate(f"list({expression})") if lazy and here.unit.header else value
    if isinstance(root, ast.Call) and getattr(root.func, "attr", "") in KEEPERS:
        call = here.of(root.func)
        if expression.startswith(call):
            return here.evaluate("(lambda *kept: kept)" + expression[len(call) :])
    return UNSCREENED


def _old(here: Stopped) -> Any:
    if not here.kept:
        here.kept.append(_kept(here, here.text))
    return here.kept[0]


def _glanced(
    bench: Bench, here: Stopped, families: Sequence[Family], tried: set[object]
) -> Iterator[tuple[Idea, Any]]:
    """Yield each new idea of some families, with the value that it gives the statement."""
    bench.rest()
    _old(here)
    for idea in (idea for family in families for idea in family(here)):
        version = idea.version
        if (key := (here.unit, version, *idea.others.items())) in tried:
            continue
        tried.add(key)
        bench.budget.spend(_GLANCE)
        plain = not idea.others and replace(version, expression=here.text) == here.version
        yield idea, _kept(here, version.expression) if plain else UNSCREENED
        bench.rest()
