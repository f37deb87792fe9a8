"""Which forms of data to try: those of the author's own data, and those that an error points to."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from gradcheck.audit.bind.forms import Coding, Form, Layout
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import as_array
from gradcheck.audit.bind.wiring import Miss

_BATCHES = (11, 13, 14, 17, 19, 23)  # each holds all of ten classes
_BATCH = re.compile(r"(?i)(?:batch\w* ?= ?|range\((?:0, ?)?|(?:shape\[\d]|len\(\w+\)) ?//? ?)(\d+)")
_NO_ROOM = re.compile("high <= 0|low >= high|empty range")  # to draw where a batch begins
_N_X, _MOST_CLASSES = 6, 200
DEPTHS = ((5, 4), (5,), (5, 4, 8))  # code of a fixed depth takes one of these
_LAYOUTS: tuple[Layout, ...] = get_args(Layout)
_CODINGS: tuple[Coding, ...] = get_args(Coding)


def is_possible(form: Form) -> bool:
    """Tell whether data can take a form."""
    square = form.layout != "images" or (
        math.isqrt(form.n_x) ** 2 == form.n_x > 9 and not form.ones
    )
    single = "single" not in (form.layout, form.coding) or form.m == 1
    return square and single and min(form.n_x, form.n_y, form.m) > 0 and form.n_x * form.m < 2e6


def usual(plan: Plan) -> list[Form]:
    """Return the forms to start from. A batch as large as some layer is wide would mislead."""
    text = plan.draft.source.text
    written = {int(n) for n in re.findall(r"\b\d\d\b", text)}
    m = min(_BATCHES, key=lambda m: (m in written, m - 1 in written))
    forms = [Form("rows", _N_X, 1, m), Form("columns", _N_X, 1, m)]
    if "pairs" in plan.data.values():
        table = replace(forms[0], packing="table")
        return [*forms, table, replace(table, packing="label-first")]
    return forms[::-1] if re.search(r"\b[XY]\.shape\[1\]|A_prev", text) else forms


def sampled(plan: Plan) -> Iterator[Form]:
    """Yield the forms that have the shapes of the data that the script itself makes."""
    x, y, pairs = (plan.samples.get(meant) for meant in ("x", "y", "pairs"))
    if isinstance(pairs, list | tuple | np.ndarray) and len(pairs):
        if (table := as_array(pairs)) is not None and table.ndim == 2:
            classes, lists = max(int(table[:, -1].max()) + 1, 1), isinstance(pairs, list)
            for n_y in (classes, 1):
                yield Form(
                    "rows", table.shape[1] - 1, n_y, len(table), "flat", "table", lists=lists
                )
        elif all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            x, y = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    X, Y = _array(x), _array(y)
    if X is None or Y is None or not X.size or not Y.size:
        return
    lists = isinstance(x, list) and not isinstance(x[0], np.ndarray)
    from_one = bool(Y.min() == 1)
    classes = int(Y.max()) + 1 - from_one if (Y.round() == Y).all() and Y.max() > 1 else 1
    for layout, m in itertools.product(_LAYOUTS, dict.fromkeys([*X.shape[:2], 1])):
        plain = Form(layout, X.size // m, 1, m)
        if not is_possible(plain) or np.shape(plain.inputs(np.empty((plain.n_x, m)))) != X.shape:
            continue
        for n_y, coding in itertools.product(dict.fromkeys([classes, 1, 2, *Y.shape]), _CODINGS):
            form = replace(plain, n_y=n_y, coding=coding, lists=lists)
            numbered = coding.startswith(("flat", "upright"))
            if (
                n_y > 64
                or (numbered and n_y not in (classes, 2))
                or coding.endswith("-1") > from_one
            ):
                continue
            if is_possible(form) and np.shape(form.labels(np.zeros((n_y, m)))) == Y.shape:
                yield form


def _array(value: Any) -> Any:
    if isinstance(value, list | tuple) and value:
        parts = [_array(part) for part in value[:2000]]
        regular = all(part is not None and part.shape == parts[0].shape for part in parts)
        return np.array(parts) if regular else None
    return as_array(value)


def batched(form: Form, m: int) -> Iterator[Form]:
    """Yield the forms of a batch that one example of `form` could be a case of."""
    codings: list[Coding] = [form.coding, "rows", "columns"]
    layouts: list[Layout] = [form.layout, "stack" if form.layout == "columns" else "row-stack"]
    for layout, coding in itertools.product(layouts, codings):
        yield replace(form, layout=layout, coding=coding, m=m)


@lru_cache(maxsize=8)
def batch_sizes(program: Program) -> list[int]:
    """Return the numbers in the sources that may be the size of a batch."""
    return [int(n) for source in program.sources.values() for n in _BATCH.findall(source.text)]


def recoded(form: Form) -> Iterator[Form]:
    """Yield the same data under every other coding of its labels."""
    return (replace(form, coding=coding) for coding in _CODINGS if coding != form.coding)


def neighbours(miss: Miss) -> Iterator[Form]:
    """Yield forms that differ in one respect, starting with the likeliest cause of the miss."""
    form, survey = miss.runner.form, miss.survey
    chosen = survey.supply.chose if survey.supply else set()
    error = str(survey.error or next(iter(survey.setup_errors), ""))
    told = miss.told
    slots, shapes = miss.slots, miss.shapes
    numbers = [
        slot.held
        for slot in slots
        if type(slot.held) is int and role(slot.name) not in ("epochs", "seed", "index")
    ]
    written = [n for n in batch_sizes(miss.runner.program) if form.m < n <= 512]
    first, last = (shapes[0], shapes[-1]) if shapes else ((), ())
    # An error about a product names the width that it wanted beside the one that it got.
    wanted = [int(n) for n in re.findall(r"\d+(?= \(dim)|(?<=from )\d+", error) if int(n) != form.m]
    widths = [*wanted, *(n for n in told if n in first), *first, *(n for n in told if n != form.m)]
    if form.n_x + 1 in told:  # the program adds a feature for the bias
        widths = [n - 1 for n in wanted if n != form.n_x + 1] + widths
    widths = [n for n in widths if n not in (form.n_x, form.n_x + 1)]
    n_xs = _some(
        [*widths[:1], form.n_x, *(n - less for n in widths for less in (0, 1)), *numbers], 7
    )
    # One feature lets much through that a second would stop.
    n_xs = [n for n in n_xs if n > 1 or n == form.n_x or not survey.products]
    # Under a softmax one output is always 1, and hides that the code takes any number of classes.
    more = [3] * (form.n_y == 1 and 1 in miss.n_y)
    more += [n for n in miss.foreign if n <= 64 and (survey.products or not wanted)][:1]
    more += [miss.outputs] if miss.outputs in told and not wanted else []
    n_ys = _some(
        [*more, *miss.n_y, *[3] * ("n_y" in chosen), *sorted(last), form.n_y, 3, *told, 1, 2], 5
    )
    n_ys = [n for n in n_ys if n <= _MOST_CLASSES or n in miss.n_y]
    if chosen & {"n_h", "sizes"}:  # an output as wide as a layer of ours fits by chance
        n_ys = [n for n in n_ys if n not in form.hidden or n in miss.n_y[:1]]

    def inputs() -> Iterator[Form]:
        if "n_x" in chosen:
            yield replace(form, ones=not form.ones)
        own_first = sorted(_LAYOUTS[:2], key=form.layout.__ne__)
        n_y = miss.outputs if wanted and not chosen & {"sizes", "n_y"} else None
        if n_y and form.n_y == 1 < n_y != form.m != n_xs[0]:
            yield from (replace(form, layout=way, n_x=n_xs[0], n_y=n_y) for way in own_first)
        for some, layouts in ((n_xs[:4], own_first), (n_xs[:3], _LAYOUTS), (n_xs, _LAYOUTS)):
            for n_x, layout in itertools.product(some, layouts):
                m = 1 if layout == "single" else form.m + 2 * (form.m == n_x > 1)
                yield replace(form, layout=layout, n_x=n_x, m=m)
        for n_x, layout in itertools.product(n_xs[:3], _LAYOUTS[:2]):
            yield replace(form, layout=layout, n_x=n_x, m=1)

    def labels() -> Iterator[Form]:
        every = (form.coding, *(coding for coding in _CODINGS if coding != form.coding))
        for some, codings in ((n_ys[:1], every), (n_ys[:3], _CODINGS[:2]), (n_ys, every)):
            for n_y, coding in itertools.product(some, codings):
                if n_y != form.m or n_y == 1:  # square labels fit either way round
                    yield replace(form, n_y=n_y, coding=coding)

    def rest() -> Iterator[Form]:
        yield replace(form, layout="single", m=1)
        if form.layout == "rows":  # what goes in one example at a time is often a column
            yield from (replace(form, layout=layout) for layout in ("stack", "row-stack"))
        if "sizes" in chosen:
            yield from (
                replace(form, hidden=hidden)
                for hidden in (*DEPTHS[:2], (), DEPTHS[2], (5, 5), *((n - 1,) for n in told[1:3]))
            )
        yield replace(form, m=1)
        sizes = [m for m in _some([*told, form.n_y + 3, *numbers, *written], 8) if m <= 512]
        yield from (replace(form, m=m) for m in sizes)
        yield replace(form, lists=not form.lists)

    first_of_all = [
        replace(form, m=m) for m in _some([1, *written], 3) if miss.idle or miss.starved
    ]
    if (miss.idle or _NO_ROOM.search(error)) and not survey.products:
        first_of_all.insert(0, replace(form, halved=True))
    if survey.supply and survey.supply.paired and not survey.products and form.layout == "rows":
        first_of_all += [replace(form, packing="table"), replace(form, packing="tuple")]
        table = replace(form, packing="table", coding="flat", n_y=2, lists=True)
        labelled = replace(table, packing="label-first", n_y=1)
        first_of_all += [table, labelled, replace(labelled, lists=False)]
    if survey.supply and survey.supply.paired and survey.products and form.layout == "rows":
        first_of_all.append(replace(form, layout="stack"))  # pairs are most often of columns
    if form.packing in ("table", "label-first") and survey.products and not wanted:
        first_of_all[:0] = [replace(form, packing=end) for end in ("table", "label-first")]
    if survey.supply and survey.supply.paired and re.search("not str|'list' object has no", error):
        first_of_all.insert(0, replace(form, packing="record"))
    # Labels that index must be class numbers, and a vector of weights goes with flat labels.
    if "used as indices" in error or ("params" in chosen and not survey.products):
        first_of_all.append(replace(form, coding="flat"))
    late = (survey.products and (miss.foreign or not wanted)) or (miss.n_y and not wanted)
    likely, unlikely = (labels(), inputs()) if late else (inputs(), labels())
    few = itertools.islice
    return itertools.chain(
        first_of_all, few(likely, 11), few(unlikely, 6), rest(), likely, unlikely
    )


def _some(sizes: list[int], most: int) -> list[int]:
    return [size for size in dict.fromkeys(sizes) if 0 < size < 200_000][:most]
