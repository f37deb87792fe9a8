"""Notice a step that runs only on a special case of what it is written for, or only in part.

Each check returns the run that shows the crash, which no choice of ours can have caused.
"""

import itertools
import re
from dataclasses import replace

import numpy as np

from gradcheck.audit.bind import guesses
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.monitor import passed_through
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.survey import Survey
from gradcheck.audit.bind.wiring import Miss, Wiring

_ABOUT_DATA = re.compile(r"shape|dim|size|ind(ex|ices)(?! out of range)|scalar|sequence|len\(")


def special_case(wiring: Wiring, seed: int) -> Miss | None:
    """Return the crash of a step on a batch, a depth or a width that it claims to take."""
    checks = (_whole_batch, _full_depth, _any_width)
    return next(filter(None, (check(wiring, seed) for check in checks)), None)


def _crash(wiring: Wiring, form: Form, seed: int) -> Miss | None:
    found = wire(replace(wiring.runner, form=form), seed)
    return found if isinstance(found, Miss) and found.survey.error else None


def _whole_batch(wiring: Wiring, seed: int) -> Miss | None:
    """The author trains on batches, and only broadcasting lets some of them through."""
    plan, form, supply = wiring.runner.plan, wiring.runner.form, wiring.survey.supply
    if wiring.faithful or form.layout == "single" or form.m not in (1, form.n_y):
        return None
    whole = plan.draft.origin != "composed" and not plan.draft.within and not plan.draft.goal
    meant = (whole and plan.samples.get("x") is not None) or (supply and supply.batched)
    if not meant or not all(wiring.quality):
        return None
    batches = guesses.batched(form, guesses.usual(plan)[0].m)
    first, *others = (_crash(wiring, other, seed) for other in batches)
    return first if first and first.survey.products and all(others) else None


def _full_depth(wiring: Wiring, seed: int) -> Miss | None:
    """The code takes any list of sizes, and only some lists survive."""
    form, supply = wiring.runner.form, wiring.survey.supply
    if not (supply and "sizes" in supply.chose) or form.hidden == Form.hidden:
        return None
    miss = _crash(wiring, replace(form, hidden=Form.hidden), seed)
    if miss is None or miss.survey.setup_errors:
        return None
    widths = tuple(len(layer.Z) for layer in wiring.chain.layers[:-1]) if wiring.chain else None
    # Nobody writes for a list of sizes, and means no hidden layer, equal ones or one odd width.
    if form.hidden not in guesses.DEPTHS and widths == form.hidden and "params" not in supply.chose:
        return miss
    # Code of a fixed depth stops going forward at that depth.
    layers = ({width * m for width in (*Form.hidden, form.n_y)} for m in (form.m, 1))
    forward = any(sizes <= miss.survey.product_sizes for sizes in layers)
    return miss if forward and len(form.hidden) < len(Form.hidden) else None


def _any_width(wiring: Wiring, seed: int) -> Miss | None:
    """The code asks how many features there are, and runs only if a layer happens to be as wide."""
    form, chain = wiring.runner.form, wiring.chain
    if wiring.faithful or not chain or form.n_x not in [len(l.Z) for l in chain.layers[:-1]]:
        return None
    supply, wider = wiring.survey.supply, tuple(width + 3 for width in form.hidden)
    ours = supply and supply.chose & {"sizes", "n_h"}
    if "x" not in wiring.runner.plan.data.values() or (
        ours and not _crash(wiring, replace(form, hidden=wider), seed)
    ):
        return None  # the number of features is written into the code
    n_x = next(n for n in itertools.count(form.n_x + 2) if n != form.m)
    miss = _crash(wiring, replace(form, n_x=n_x), seed)
    if miss is None or miss.survey.setup_errors:
        return None
    mismatch = re.search("mismatch|not aligned|broadcast", str(miss.survey.error))
    follows = _shapes(miss.survey, form.m) != _shapes(wiring.survey, form.m)
    return miss if mismatch and (follows or _ignores_width(wiring)) else None


def _shapes(survey: Survey, m: int) -> set[tuple[int, ...]]:
    """Return the shapes of what the program held before training, other than its data."""
    assert survey.supply is not None
    slots = (slot for watched in survey.rounds.values() for slot in watched.slots)
    data = survey.supply.X.flat[0]
    return {s.value.shape for s in slots if m not in s.value.shape and data not in s.value}


def _ignores_width(wiring: Wiring) -> bool:
    """Tell whether an initialiser takes the number of features, and never reads it."""
    plan, outline = wiring.runner.plan, wiring.runner.program.outline
    return any(
        not definition.mentions(name)
        for statement in plan.script
        for definition in outline.reach(statement)
        for name in definition.parameters
        if role(name) == "n_x"
    )


def late_crash(wiring: Wiring, seed: int) -> Miss | None:
    """Return the crash of a cost or an update that follows a sound step."""
    error, plan = wiring.survey.error, wiring.runner.plan
    if not wiring.met or not (stack := passed_through(error)):
        return None
    miss = Miss(wiring.runner, wiring.survey, 0)
    if isinstance(error, KeyError) and miss.in_update:
        return miss
    reads = (n for s in plan.draft.block for n in wiring.runner.program.outline.facts(s).reads)
    same_labels = {name for name in reads if role(name) == "y"} <= plan.data.keys()
    if role(stack[-1][0].f_code.co_name) != "cost" or not same_labels:
        return None
    if isinstance(error, NameError | np.exceptions.AxisError | KeyError):
        return miss
    return miss if _whatever_the_data(wiring, seed) else None


def _whatever_the_data(wiring: Wiring, seed: int) -> bool:
    """Tell whether a late error meets every batch and coding of labels that the step takes."""
    runner, supply, said = wiring.runner, wiring.survey.supply, str(wiring.survey.error)
    if runner.plan.draft.origin == "composed" or not supply or "n_y" in supply.chose:
        return False
    if _ABOUT_DATA.search(said):
        return False
    forms = (*guesses.recoded(runner.form), replace(runner.form, m=1))
    found = (wire(replace(runner, form=form), seed) for form in forms)
    return all(str(w.survey.error) == said for w in found if isinstance(w, Wiring) and w.met)
