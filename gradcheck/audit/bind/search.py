"""Search the forms of data for the one that a plan was written for."""

import heapq
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.bind import guesses
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.forms import Form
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
    """A plan that no form makes run. `misses` come furthest first."""

    misses: list[Miss]
    faithful: bool  # it crashes on the author's own data too
    certain: bool = (
        False  # it runs but for one thing that the author may rely on: a batch, or an option
    )


def search(program: Program, plan: Plan, seed: int, budget: float = 150) -> Wiring | Lost:
    """Return the wiring of a plan, unless it runs only on a special case of what it is for."""
    found = _climb(program, plan, seed, budget)
    if isinstance(found, Wiring) and (miss := _full_depth(found, seed)):
        return Lost([miss], faithful=False, certain=True)
    return found


def _climb(program: Program, plan: Plan, seed: int, budget: float) -> Wiring | Lost:
    """Climb from form to form by how far the program gets, and stop at the first sound wiring.

    `budget` counts runs of a small network. Large ones count for more.
    """
    own, usual = list(guesses.sampled(plan)), guesses.usual(plan)
    fewer = [replace(form, m=usual[0].m) for form in own if form.m > 32]
    starts = iter([*fewer, *(form for form in own if form.m <= 2000), *usual])
    turns = itertools.count()
    queue: list[tuple[float, int, Iterator[Form]]] = [(_AT_ONCE, next(turns), starts)]
    tried: set[Form] = set()
    states: set[object] = set()
    misses: list[Miss] = []
    best: Wiring | None = None
    spent, budget = 0.0, budget if plan.named else budget / 3
    while queue and spent < budget:
        rank, turn, forms = heapq.heappop(queue)
        form = next((f for f in forms if f not in tried and guesses.is_possible(f)), None)
        if form is None:
            continue
        tried.add(form)
        heapq.heappush(queue, (rank + _PATIENCE * max(min(abs(rank), 1e4), 10), turn, forms))
        found = wire(Runner(program, plan, form, {"rate": RATE}), seed)
        slots = [slot for watched in found.survey.rounds.values() for slot in watched.slots]
        spent += 1 + min(sum(slot.value.size for slot in slots) / 3e5 + found.survey.laps / 1000, 3)
        if isinstance(found, Wiring):
            found = _tidied(replace(found, faithful=form in own), seed)
            if _is_junk(found):
                misses.append(Miss(found.runner, found.survey, 0))
                continue
            best = found if best is None or _is_better(found, best) else best
            narrow = form.m == 1 and form.layout != "single" and form not in own
            if (all(found.quality) and not narrow) or (form in own and found.met):
                return best
            budget = min(budget, spent + (12 if found.met else 40))
            if narrow:  # one example hides faults, so see whether a batch will go in too
                heapq.heappush(queue, (_AT_ONCE, next(turns), guesses.batched(form, usual[0].m)))
            if not found.chain and form.scale == 1 and "255" in plan.draft.source.text:
                heapq.heappush(queue, (_AT_ONCE, next(turns), iter([replace(form, scale=255)])))
            progress = len(found.survey.visited) + found.met
            n_y = [form.n_y] if form.n_y > 1 or found.met else []
            found = Miss(replace(found.runner, form=form), found.survey, progress, n_y)
        else:
            misses.append(found)
            if form in own and found.survey.error and not best and _crashes_as_written(found):
                return Lost([found], faithful=True)
            # An error that says nothing of sizes, and that other forms meet too, will not go away.
            error = str(found.survey.error or "")
            if error and not re.search("shape|dim|size|ind(ex|ices)", error):
                alike = (
                    m
                    for m in misses
                    if m.progress == found.progress and str(m.survey.error) == error
                )
                furthest = found.progress == max(miss.progress for miss in misses)
                budget = (
                    0
                    if furthest and found.survey.products and sum(1 for _ in alike) > 9
                    else budget
                )
            if isinstance(found.survey.error, NameError) or sum(m.idle for m in misses) > 3:
                budget = min(budget, spent + 3)
        error = re.sub(r"\d+", "", str(found.survey.error))
        state = (found.progress, error, form.layout, form.packing, form.ones, *found.n_y[:1])
        if state not in states:
            states.add(state)
            heapq.heappush(queue, (-found.progress, next(turns), guesses.neighbours(found)))
    if best and (whole := _whole_batch(best, usual[0].m, seed)):
        return Lost([whole], faithful=False, certain=True)
    if best:
        return best
    return Lost(_furthest_first(misses), faithful=False)


def _furthest_first(misses: list[Miss]) -> list[Miss]:
    """Sort misses, with those last that only a coincidence of sizes carried along."""
    rounds = misses[0].survey.rounds.values()
    widths = {size for watched in rounds for slot in watched.slots for size in slot.value.shape}
    widths -= {misses[0].runner.form.m, 1}

    def order(miss: Miss) -> tuple[bool, int]:
        form = miss.runner.form
        return form.m in widths or form.n_y not in (miss.n_y or [form.n_y]), -miss.progress

    return sorted(misses, key=order)


def _crashes_as_written(miss: Miss) -> bool:
    """Tell whether the author's own data meets the same error as ours of its shapes."""
    survey = miss.runner.as_written()
    whole = survey.supply and not survey.supply.chose and not survey.setup_errors
    return bool(whole) and str(survey.error) == str(miss.survey.error)


def _is_junk(wiring: Wiring) -> bool:
    """Tell a run that only broadcasting let through from a network that we do not recognise."""
    form = wiring.runner.form
    widths = {size for value in wiring.probe.values for size in value.shape}
    odd = form.n_x == 1 or form.m in widths
    return not (wiring.met or wiring.chain) and bool(odd or wiring.broadcast or not wiring.costs)


def _whole_batch(wiring: Wiring, m: int, seed: int) -> Miss | None:
    """Return the crash on a batch of a step that runs only where broadcasting lets it."""
    runner, draft = wiring.runner, wiring.runner.plan.draft
    form = runner.form
    meant = draft.origin != "composed" and not draft.within and not draft.goal
    if not meant or wiring.faithful or form.layout == "single" or form.m not in (1, form.n_y):
        return None
    if not (wiring.chain and all(wiring.quality)) or runner.plan.samples.get("x") is None:
        return None
    misses = [wire(replace(runner, form=other), seed) for other in guesses.batched(form, m)]
    if all(isinstance(miss, Miss) and miss.survey.error for miss in misses):
        return misses[0] if isinstance(misses[0], Miss) and misses[0].survey.products else None
    return None


def _full_depth(wiring: Wiring, seed: int) -> Miss | None:
    """Return the crash of a step that takes any sizes, and goes forward through more layers."""
    runner, supply = wiring.runner, wiring.survey.supply
    deeper = replace(runner.form, hidden=Form.hidden)
    if not (supply and "sizes" in supply.chose) or len(runner.form.hidden) >= len(deeper.hidden):
        return None
    miss = wire(replace(runner, form=deeper), seed)
    if not (isinstance(miss, Miss) and miss.survey.error) or miss.survey.setup_errors:
        return None
    layers = {width * deeper.m for width in (*deeper.hidden, deeper.n_y)}
    return miss if layers <= miss.survey.product_sizes else None


def _is_better(new: Wiring, old: Wiring) -> bool:
    """Compare the evidence that each is how the author meant it."""

    def merit(wiring: Wiring) -> tuple[bool, ...]:
        met, clean, finished, chained = wiring.quality
        pairs = zip(wiring.probe.values, wiring.probe.trial.after or (), strict=True)
        whole = all(before.size == after.size for before, after in pairs)
        # One example cannot broadcast, which is no credit to it against a batch that goes through.
        batch = wiring.runner.form.m > 1
        return met, whole and (clean or batch), chained, batch, not wiring.spoilt, finished, clean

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
