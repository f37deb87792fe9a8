"""Search the forms of data for the one that a plan was written for."""

import heapq
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from gradcheck.audit.bind.forms import Coding, Form, Layout
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.state import as_array
from gradcheck.audit.bind.wiring import Miss, Wiring, wire

_BATCHES = (11, 13, 14, 17, 19)  # each holds all of ten classes
_N_X = 6
_TRIES, _PATIENCE = 160, 0.03
# A large rate shows weights that are read after their update, and lifts the step above rounding.
BRISK = {"rate": 0.375}
_DEPTHS = ((5, 4), (5,), (), (5, 4, 8), (5, 5))


@dataclass(frozen=True)
class Lost:
    """A plan that no form makes run. `misses` come furthest first."""

    misses: list[Miss]
    faithful: bool  # the furthest was on data of exactly the author's own shapes


def search(program: Program, plan: Plan, seed: int) -> Wiring | Lost:
    """Climb from form to form by how far the program gets, and stop at the first sound wiring."""
    own = list(_sampled(plan))
    # A batch as large as some layer is wide would let a wrong layout go through.
    written = {int(n) for n in re.findall(r"\b\d\d\b", plan.draft.source.text)}
    m = next(
        (m for m in _BATCHES if not written & {m, m - 1}),
        next((m for m in _BATCHES if m not in written), 23),
    )
    starts = [replace(f, m=m) for f in own if f.m > 32] + [f for f in own if f.m <= 2000]
    layouts: tuple[Layout, ...] = ("rows", "columns")
    starts += [Form(layout, _N_X, 1, m) for layout in layouts[:: -1 if _in_columns(plan) else 1]]
    order = itertools.count()
    queue: list[tuple[float, int, Iterator[Form]]] = [(-math.inf, next(order), iter(starts))]
    tried: set[Form] = set()
    states: set[object] = set()
    misses: list[Miss] = []
    best: Wiring | None = None
    budget = _TRIES if plan.named else _TRIES // 3
    while queue and len(tried) < budget:
        rank, turn, forms = heapq.heappop(queue)
        if (form := next((f for f in forms if f not in tried and _possible(f)), None)) is None:
            continue
        # Each fruitless try costs a line of search some of its lead.
        heapq.heappush(
            queue,
            (rank + _PATIENCE * max(abs(rank), 10) if rank > -math.inf else rank, turn, forms),
        )
        tried.add(form)
        found = wire(Runner(program, plan, form, BRISK), seed)
        if isinstance(found, Wiring):
            found = _tidied(replace(found, faithful=form in own), seed)
            narrow = form.m == 1 and form.layout != "single" and form not in own
            best = max(filter(None, (best, found)), key=_rank)
            if (all(found.quality) and not narrow) or (form in own and found.quality[0]):
                return best
            budget = min(budget, len(tried) + (16 if all(found.quality[:3]) else 40))
            if narrow:  # one example hides faults, so see whether a batch will go in too
                heapq.heappush(queue, (-math.inf, next(order), _batches(form, m)))
            found = Miss(found.runner, found.survey, len(found.survey.visited) + found.quality[0])
        else:
            misses.append(found)
            errors = (found.survey.error, *found.survey.setup_errors)
            if any(isinstance(e, NameError) for e in errors) or sum(m.idle for m in misses) > 3:
                budget = min(budget, len(tried) + 3)
        error = re.sub(r"\d+", "", str(found.survey.error))
        if (
            state := (found.progress, error, form.layout, form.packing, *found.n_y[:1])
        ) not in states:
            states.add(state)
            heapq.heappush(queue, (-found.progress, next(order), _neighbours(found)))
    if best:
        return best
    misses.sort(key=lambda miss: (-miss.progress, miss.runner.form not in own))
    return Lost(misses, misses[0].runner.form in own)


def _rank(wiring: Wiring) -> tuple[bool, ...]:
    """One example cannot broadcast, which is no credit to it against a batch that goes through."""
    met, clean, *rest = wiring.quality
    pairs = zip(wiring.probe.values, wiring.probe.trial.after or (), strict=True)
    whole = all(before.size == after.size for before, after in pairs)
    return (
        met,
        whole and (clean or wiring.runner.form.m > 1),
        wiring.runner.form.m > 1,
        clean,
        *rest,
    )


def _batches(form: Form, m: int) -> Iterator[Form]:
    codings: list[Coding] = [form.coding, "rows", "columns"]
    layouts: list[Layout] = [form.layout, "stack" if form.layout == "columns" else "row-stack"]
    for layout, coding in itertools.product(layouts, codings):
        yield replace(form, layout=layout, coding=coding, m=m)


def _tidied(wiring: Wiring, seed: int) -> Wiring:
    """Prefer a batch that is trained on whole, and whose size is no layer's width."""
    form, used = wiring.runner.form, int(wiring.used.sum())
    widths = {size + extra for v in wiring.probe.values for size in v.shape for extra in (0, -1)}
    if used < form.m:
        m = used
    elif form.m > 1 and form.m in widths and not wiring.faithful:
        m = next(m for m in itertools.count(form.m + 2, 2) if m not in widths)
    else:
        return wiring
    other = wire(replace(wiring.runner, form=replace(form, m=m)), seed)
    better = isinstance(other, Wiring) and other.used.all() and other.quality >= wiring.quality
    return other if better and isinstance(other, Wiring) else wiring


def _in_columns(plan: Plan) -> bool:
    return bool(re.search(r"\b[XY]\.shape\[1\]|A_prev", plan.draft.source.text))


def _possible(form: Form) -> bool:
    square = form.layout != "images" or math.isqrt(form.n_x) ** 2 == form.n_x > 9
    single = form.layout != "single" or form.m == 1
    return square and single and min(form.n_x, form.n_y, form.m) > 0 and form.n_x * form.m < 2e6


def _sampled(plan: Plan) -> Iterator[Form]:
    """Yield the forms that have the shapes of the data that the script itself makes."""
    x, y, pairs = (plan.samples.get(meant) for meant in ("x", "y", "pairs"))
    if isinstance(pairs, list | tuple) and pairs:
        if all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            x, y = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        elif as_array(pairs) is not None and np.ndim(pairs) == 2:
            table = np.array(pairs)
            classes = max(int(table[:, -1].max()) + 1, 1)
            yield Form("rows", table.shape[1] - 1, classes, len(table), "flat", "table", lists=True)
    X, Y = _array(x), _array(y)
    if X is None or Y is None or not X.size or not Y.size:
        return
    lists = isinstance(x, list) and not isinstance(x[0], np.ndarray)
    classes = int(Y.max() - (Y.min() == 1) + 1) if (Y == Y.round()).all() and Y.max() > 1 else 1
    counts = dict.fromkeys([classes, 1, 2, *Y.shape])
    codings = [c for c in get_args(Coding) if c.endswith("-1") <= bool(Y.min() == 1)]
    for layout, m in itertools.product(get_args(Layout), dict.fromkeys([*X.shape[:2], 1])):
        for n_y, coding in itertools.product(counts, codings):
            form = Form(layout, X.size // m, n_y, m, coding, lists=lists)
            if (
                not _possible(form)
                or (n_y > 64)
                or (coding.startswith(("flat", "up")) and n_y not in (classes, 2))
            ):
                continue
            shapes = (
                np.shape(form.inputs(np.empty((form.n_x, m)))),
                np.shape(form.labels(np.zeros((n_y, m)))),
            )
            if shapes == (X.shape, Y.shape):
                yield form


def _array(value: Any) -> Any:
    if isinstance(value, list | tuple) and value:
        parts = [_array(part) for part in value[:2000]]
        regular = all(part is not None and part.shape == parts[0].shape for part in parts)
        return np.array(parts) if regular else None
    return as_array(value)


def _neighbours(miss: Miss) -> Iterator[Form]:
    """Yield forms that differ in one respect, starting with the likeliest cause of the miss."""
    form, survey = miss.runner.form, miss.survey
    error = survey.error or next(iter(survey.setup_errors), None)
    told = [int(n) for n in re.findall(r"\d+", str(error or ""))[:8] if int(n) > 1]
    rounds = list(survey.rounds.values())
    shapes = [s.value.shape for r in rounds[:2] for s in r.slots if s.value.ndim == 2]
    shapes = [shape for shape in shapes if form.m not in shape or form.m == 1] or shapes
    first, last = (shapes[0], shapes[-1]) if shapes else ((), ())
    numbers = [int(s.value) for r in rounds[:1] for s in r.slots if type(s.held) is int]
    # An error about a product names the width that it wanted next to the one that it got.
    wanted = [
        int(n) for n in re.findall(r"(\d+) \(dim|(?<=from )(\d+)", str(error)) for n in n if n
    ]
    widths = [*(n for n in wanted if n != form.m), *(n for n in told if n in first), *first, *told]
    n_xs = _some(
        [
            *(
                n - less
                for less in (0, 1)
                for n in widths
                if n != form.n_x + less and (n != form.m or n in first)
            ),
            *numbers,
        ],
        6,
    )
    n_ys = _some([*miss.n_y, *sorted(last), form.n_y, 3, *told, 1, 2], 5)

    def inputs() -> Iterator[Form]:
        for layouts in (get_args(Layout)[:2], get_args(Layout)[2:]):
            for n_x, layout in itertools.product(_some([form.n_x, *n_xs], 7), layouts):
                m = 1 if layout == "single" else form.m + 2 * (form.m == n_x > 1)
                yield replace(form, layout=layout, n_x=n_x, m=m)
        for layout in get_args(Layout)[:2]:
            yield from (replace(form, layout=layout, n_x=n_x, m=1) for n_x in [form.n_x, *n_xs[:2]])

    def labels() -> Iterator[Form]:
        for codings in (get_args(Coding)[:2], get_args(Coding)[2:]):
            for n_y, coding in itertools.product(n_ys, codings):
                yield replace(form, n_y=n_y, coding=coding)

    def rest() -> Iterator[Form]:
        if survey.supply and "sizes" in survey.supply.chose:
            yield from (replace(form, hidden=hidden) for hidden in _DEPTHS)
        yield replace(form, m=1)
        yield from (
            replace(form, m=m) for m in _some([*told, form.n_y + 3, *numbers], 5) if m <= 512
        )
        yield replace(form, lists=not form.lists)

    packings: list[Form] = []
    if "pairs" in miss.runner.plan.data.values() and not survey.products and form.layout == "rows":
        packings = [replace(form, packing="table"), replace(form, packing="tuple")]
        packings += [replace(form, packing="table", coding="flat", n_y=2, lists=True)]
    if miss.n_y:
        return itertools.chain(labels(), rest(), inputs())
    parts = (labels(), rest(), inputs()) if survey.products else (inputs(), rest(), labels())
    return itertools.chain(packings, itertools.islice(parts[0], 10), *parts[1:], parts[0])


def _some(sizes: list[int], most: int) -> list[int]:
    return [size for size in dict.fromkeys(sizes) if 0 < size < 200_000][:most]
