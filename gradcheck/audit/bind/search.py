"""Search the forms of data for the one that a plan was written for."""

import heapq
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gradcheck.audit.bind import guesses
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.supply import RATE
from gradcheck.audit.bind.wiring import Miss, Wiring, wire

_PATIENCE = 0.03  # the share of its lead that a line of search loses with each try
_AT_ONCE = -math.inf


@dataclass(frozen=True)
class Lost:
    """A plan that no form makes run. `misses` come furthest first."""

    misses: list[Miss]
    faithful: bool  # the furthest was on data of exactly the author's own shapes


def search(program: Program, plan: Plan, seed: int, budget: float = 150) -> Wiring | Lost:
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
            best = found if best is None or _is_better(found, best) else best
            narrow = form.m == 1 and form.layout != "single" and form not in own
            if (all(found.quality) and not narrow) or (form in own and found.quality[0]):
                return best
            budget = min(budget, spent + (12 if found.quality[0] else 40))
            if narrow:  # one example hides faults, so see whether a batch will go in too
                heapq.heappush(queue, (_AT_ONCE, next(turns), guesses.batched(form, usual[0].m)))
            if not found.chain and form.scale == 1 and "255" in plan.draft.source.text:
                heapq.heappush(queue, (_AT_ONCE, next(turns), iter([replace(form, scale=255)])))
            progress = len(found.survey.visited) + found.quality[0]
            n_y = [form.n_y] if form.n_y > 1 or found.quality[0] else []
            found = Miss(replace(found.runner, form=form), found.survey, progress, n_y)
        else:
            misses.append(found)
            # An error that says nothing of sizes, and that other forms meet too, will not go away.
            error = str(found.survey.error or "")
            if error and not re.search("shape|dim|size|ind(ex|ices)", error):
                alike = (m for m in misses if m.progress == found.progress and str(m.survey.error) == error)
                furthest = found.progress == max(miss.progress for miss in misses)
                budget = 0 if furthest and found.survey.products and sum(1 for _ in alike) > 9 else budget
            if isinstance(found.survey.error, NameError) or sum(m.idle for m in misses) > 3:
                budget = min(budget, spent + 3)
        error = re.sub(r"\d+", "", str(found.survey.error))
        state = (found.progress, error, form.layout, form.packing, form.ones, *found.n_y[:1])
        if state not in states:
            states.add(state)
            heapq.heappush(queue, (-found.progress, next(turns), guesses.neighbours(found)))
    if best:
        return best
    misses.sort(key=lambda miss: (-miss.progress, miss.runner.form not in own))
    return Lost(misses, misses[0].runner.form in own)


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
    if used < form.m:
        m = used
    elif form.m > 1 and form.m in widths and not wiring.faithful:
        m = next(m for m in itertools.count(form.m + 2, 2) if m not in widths)
    else:
        return wiring
    other = wire(replace(wiring.runner, form=replace(form, m=m)), seed)
    if isinstance(other, Wiring) and other.used.all() and other.quality >= wiring.quality:
        return other
    return wiring
