"""Search the forms of data for the one that a plan was written for."""

import ast
import heapq
import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gradcheck.audit.bind import guesses
from gradcheck.audit.bind.chain import OWN
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.narrow import special_case
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.probe import place
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.supply import RATE
from gradcheck.audit.bind.wiring import Miss, Wiring

_PATIENCE = 0.03  # the share of its lead that a line of search loses with each try
_AT_ONCE = -math.inf


@dataclass(frozen=True)
class Lost:
    """A plan that no form makes run. `misses` come furthest first.

    faithful: it crashes on the author's own data too.
    certain: it runs but for one thing that the author may rely on, such as a batch or an option.
    hurried: the search ran out of time, so it shows nothing.
    """

    misses: list[Miss]
    faithful: bool = False
    certain: bool = False
    hurried: bool = False


def search(
    program: Program, plan: Plan, seed: int, budget: float = 150, seconds: float = math.inf
) -> Wiring | Lost:
    """Return the wiring of a plan, unless it runs only on a special case of what it is for.

    `budget` counts runs of a small network. Large ones count for more. Only code that is slow in
    ways that it does not count meets the limit of `seconds`, which leaves time for other plans.
    """
    budget, deadline = budget if plan.named else budget / 3, time.monotonic() + seconds
    found = _Climb(program, plan, seed, budget, deadline).run()
    if isinstance(found, Wiring) and (miss := special_case(found, seed)):
        return Lost([miss], certain=True)
    return found


@dataclass
class _Climb:
    """Climbs from form to form by how far the program gets, to the first sound wiring."""

    program: Program
    plan: Plan
    seed: int
    left: float
    deadline: float
    best: Wiring | None = None
    misses: list[Miss] = field(default_factory=list)
    _lines: list[tuple[float, int, Iterator[Form]]] = field(default_factory=list)
    _turns: Iterator[int] = field(default_factory=itertools.count)
    _states: set[object] = field(default_factory=set)

    def run(self) -> Wiring | Lost:
        own, usual = list(guesses.sampled(self.plan)), guesses.usual(self.plan)
        fewer = [replace(form, m=usual[0].m) for form in own if form.m > 32]
        self._open(_AT_ONCE, [*fewer, *(form for form in own if form.m <= 2000), *usual])
        for form in self._forms():
            laps = self.program.laps
            found = wire(Runner(self.program, self.plan, form, {"rate": RATE}), self.seed)
            size = sum(s.value.size for r in found.survey.rounds.values() for s in r.slots)
            self.left -= 1 + min(size / 3e5, 3) + min((self.program.laps - laps) / 3000, 10)
            if isinstance(found, Wiring):
                if self._is_final(replace(found, faithful=form in own), usual[0].m):
                    break
            elif form in own and not self.best and _crashes_as_written(found):
                return Lost([found], faithful=True)
            else:
                self._missed(found)
            if time.monotonic() > self.deadline and self.misses:
                sound = self.best if self.best and all(self.best.quality) else None
                return sound or Lost(_furthest_first(self.misses), hurried=True)
        return self.best or Lost(_furthest_first(self.misses))

    def _open(self, rank: float, forms: Iterable[Form]) -> None:
        heapq.heappush(self._lines, (rank, next(self._turns), iter(forms)))

    def _forms(self) -> Iterator[Form]:
        """Yield untried forms from the most promising line of search, while the budget lasts."""
        tried: set[Form] = set()
        while self._lines and self.left > 0:
            rank, turn, forms = heapq.heappop(self._lines)
            if form := next((f for f in forms if f not in tried and guesses.is_possible(f)), None):
                tried.add(form)
                rank += _PATIENCE * max(min(abs(rank), 1e4), 10)
                heapq.heappush(self._lines, (rank, turn, forms))
                yield form

    def _is_final(self, wiring: Wiring, m: int) -> bool:
        """Keep the better wiring. Unless it is beyond doubt, look a little further."""
        form, own = wiring.runner.form, wiring.faithful
        found = _tidied(wiring, self.seed)
        if _is_junk(found, form):
            self.misses.append(Miss(found.runner, found.survey, 0))
            return False
        self.best = found if self.best is None or _is_better(found, self.best) else self.best
        narrow = form.m == 1 and form.layout != "single" and not own
        if _is_for_one_example(found):
            self._open(_AT_ONCE, [replace(form, m=1)])
        elif _is_vague(found) and not own:
            self._open(_AT_ONCE, [replace(form, n_y=3)])
        elif (all(found.quality) and not narrow) or (own and found.met):
            return True
        self.left = min(self.left, 12 if found.met else 40)
        if narrow:  # one example hides faults, so see whether a batch will go in too
            self._open(_AT_ONCE, guesses.batched(form, m))
        if not found.chain and form.scale == 1 and "255" in self.plan.draft.source.text:
            self._open(_AT_ONCE, [replace(form, scale=255)])
        n_y = [form.n_y] if form.n_y > 1 or found.met else []
        self._branch(Miss(wiring.runner, found.survey, len(found.survey.visited) + found.met, n_y))
        return False

    def _missed(self, miss: Miss) -> None:
        """Note a miss, and cut the budget if other forms will not help."""
        self.misses.append(miss)
        self.left -= miss.survey.volume / 2e5  # its traceback keeps all of that in memory
        error = str(miss.survey.error or "")
        # An error that says nothing of sizes, and that other forms meet too, will not go away.
        if error and miss.survey.products and not re.search("shape|dim|size|ind(ex|ices)", error):
            level = [m for m in self.misses if m.progress >= miss.progress]
            furthest = all(m.progress == miss.progress for m in level)
            if furthest and sum(str(m.survey.error) == error for m in level) > 9:
                self.left = 0
        slip = isinstance(miss.survey.error, NameError) and not miss.starved
        if slip or sum(m.idle for m in self.misses) > 3:
            self.left = min(self.left, 3)
        self._branch(miss)

    def _branch(self, miss: Miss) -> None:
        """Open a line of search from a miss, unless one like it has been seen."""
        form, error = miss.runner.form, re.sub(r"\d+", "", str(miss.survey.error))
        state = (miss.progress, error, form.layout, form.packing, form.ones, *miss.n_y[:1])
        if state not in self._states:
            self._states.add(state)
            self._open(-miss.progress, guesses.neighbours(miss))


def _furthest_first(misses: list[Miss]) -> list[Miss]:
    """Sort misses, with those last that only a coincidence of sizes carried along."""
    first = misses[0]
    rounds = first.survey.rounds.values()
    widths = {size for watched in rounds for slot in watched.slots for size in slot.value.shape}
    widths -= {first.runner.form.m, 1}
    # If our first inputs went through a layer, the code takes any number of features.
    square = widths - {first.runner.form.n_x} if first.survey.products else set()

    def order(miss: Miss) -> tuple[bool, int]:
        form = miss.runner.form
        table = form.m > 1 and f"{form.m},{form.m}" in str(miss.survey.error)  # of every pair
        lucky = form.m in widths or form.n_x in square or table
        return lucky or form.n_y not in (miss.n_y or [form.n_y]), -miss.progress

    return sorted(misses, key=order)


def _crashes_as_written(miss: Miss) -> bool:
    """Tell whether the author's own data meets the same error as ours of its shapes."""
    if not miss.survey.error:
        return False
    survey = miss.runner.as_written()
    whole = survey.supply and not survey.supply.chose and not survey.setup_errors
    return bool(whole) and str(survey.error) == str(miss.survey.error)


def _is_junk(wiring: Wiring, tried: Form) -> bool:
    """Tell a run that only broadcasting let through from a network that we do not recognise."""
    form = wiring.runner.form
    widths = {size for value in wiring.probe.values for size in value.shape}
    if not wiring.chain and form.m not in (1, tried.m) and widths & {form.m, form.m + 1}:
        return True  # the layers grow with the batch, so it took our examples for its features
    if form.n_x == 1 and wiring.survey.supply and "params" in wiring.survey.supply.chose:
        return True  # a single weight of ours fits any way round
    square = 1 < form.m == form.n_y and wiring.broadcast and not wiring.faithful
    if square and form.m not in guesses.batch_sizes(wiring.runner.program):
        return True  # a square batch fits either way round
    outputs = wiring.output.value if wiring.output else None
    if (
        not wiring.chain
        and form.m > 1
        and outputs is not None
        and not np.ptp(outputs, axis=1).any()
    ):
        return True  # the inputs make no difference
    odd = form.n_x == 1 or form.m in widths
    if wiring.chain or (wiring.met and (wiring.faithful or not odd or form.m == 1 < form.n_x)):
        return False
    return bool(odd or wiring.broadcast or not wiring.costs)


def _is_for_one_example(wiring: Wiring) -> bool:
    """Tell whether our driver gave a batch to code that never counts or sums its examples."""
    probe, m = wiring.probe, wiring.runner.form.m
    if wiring.runner.plan.draft.origin != "composed" or m == 1 or wiring.keeps_sizes:
        return False
    calls = (probe.site(e).node for e in probe.trial.events if e.value.size > 1)
    sums = any(isinstance(n, ast.Call) and callee(n) in ("sum", "mean") for n in calls)
    return not sums and not any(e.value.size == 1 and e.value == m for e in probe.trial.events)


def _is_vague(wiring: Wiring) -> bool:
    """Tell an output that is one number, of no textbook activation: it may be a softmax of one."""
    last = wiring.chain.layers[-1].activation if wiring.chain else None
    return wiring.batch[1].size == 1 and last == OWN


def _is_better(new: Wiring, old: Wiring) -> bool:
    """Compare the evidence that each is how the author meant it."""

    def merit(wiring: Wiring) -> tuple[bool, ...]:
        met, clean, finished, chained = wiring.quality
        whole = wiring.keeps_sizes
        # One example cannot broadcast, which is no credit to it against a batch that goes through.
        batch = wiring.runner.form.m > 1
        sure = met and not _is_vague(wiring)
        return (
            met,
            sure,
            whole and (clean or batch),
            chained,
            batch,
            not wiring.spoilt,
            finished,
            clean,
        )

    return merit(new) > merit(old)


def _tidied(wiring: Wiring, seed: int) -> Wiring:
    """Prefer a batch that is trained on whole, and whose size is no layer's width."""
    form, used = wiring.runner.form, int(wiring.used.sum())
    widths = {size - less for v in wiring.probe.values for size in v.shape for less in (0, 1)}
    if form.ones:
        plain = wire(replace(wiring.runner, form=replace(form, ones=False, n_x=form.n_x + 1)), seed)
        if isinstance(plain, Wiring) and plain.blocks and not wiring.blocks:
            return _tidied(plain, seed)
    if used < form.m:
        m = used
    elif form.m > 1 and _picks_one(wiring):
        m = 1
    elif form.m > 1 and form.m in widths and not wiring.faithful:
        m = next(m for m in itertools.count(form.m + 2, 2) if m not in widths)
    else:
        return wiring
    other = wire(replace(wiring.runner, form=replace(form, m=m)), seed)
    if isinstance(other, Wiring) and other.used.all() and other.quality >= wiring.quality:
        return other
    return wiring


def _picks_one(wiring: Wiring) -> bool:
    """Tell whether the step learns from one example, although a forward pass sees them all."""
    probe, (X, Y) = wiring.probe, wiring.probe.batch
    mixed = [e for e in probe.trial.events if place(e) in probe.on_labels]
    batched = (e for e in mixed if probe.site(e).tag == "product")
    if not wiring.moves or any(
        X.shape[1] in e.value.shape or e.visit >= X.shape[1] - 1 for e in batched
    ):
        return False
    halves = (np.arange(X.shape[1]) % 2 == half for half in (0, 1))
    return not all(probe.responds_to(X * np.where(half, 0.5, 1), Y) for half in halves)
