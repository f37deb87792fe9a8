"""Write an adapter, filled in as far as discovery got."""

import ast
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from gradcheck.audit.adapter.rehearsal import Rehearsal
from gradcheck.audit.adapter.script import Script, names_in
from gradcheck.audit.adapter.sketch import Body, Sketch, written
from gradcheck.audit.adapter.subjects import BLANK
from gradcheck.audit.adapter.verdicts import judged
from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.discover import Discovery, discover, executed
from gradcheck.audit.bind.drafts import drafts
from gradcheck.audit.bind.options import variants
from gradcheck.audit.bind.plans import Plan, plans
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.search import search
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.judge.network import judge
from gradcheck.audit.load import Submission
from gradcheck.audit.obstacles import obstacles
from gradcheck.audit.settings import Settings
from gradcheck.verdict import Verdict, worst

_MOST_NETWORKS, _MOST_DRIVERS, _MOST_LISTED = 4, 8, 30
_KNOBS = {"penalty": ("lambd", 0.0), "keep": ("keep_prob", 1.0), "drop": ("drop_prob", 0.0)}


def draft(submission: Submission) -> str:
    """Return the text of an adapter for a submission. What is not known is left as FILL_IN."""
    program = Program(submission)
    found = discover(program, seed=0)
    sketches = [_sketch(wiring) for wiring in found.wirings[:_MOST_NETWORKS]] or [_unwired(found)]
    remarks = (
        [] if found.wirings else [f"The audit says: {o.finding.message}." for o in obstacles(found)]
    )
    if any(sketch.blanks for sketch in sketches):
        remarks += _catalogue(program)
    return written(sketches, remarks)


def _composed(program: Program) -> Iterator[Plan]:
    """Yield plans that call the author's functions one by one, with no loop between."""
    every = (each for source in program.submission.sources for each in drafts(program, source))
    ours = [each for each in every if each.origin == "composed"]
    ours.sort(key=lambda each: -len(each.block))
    for each in ours[:_MOST_DRIVERS]:
        yield next(plans(program, each))


def _products(wiring: Wiring) -> set[ast.AST]:
    outline = wiring.runner.program.outline
    every = (node for tree in outline.trees.values() for node in outline.facts(tree).products)
    return executed(wiring).intersection(every)


def _steps(wiring: Wiring) -> Iterator[Wiring]:
    """Yield wirings of the same network. They may leave out a pass that only predicts."""
    program, products = wiring.runner.program, _products(wiring)
    yield wiring
    for plan in _composed(program):
        other = search(program, plan, 0)
        if isinstance(other, Wiring) and other.quality >= wiring.quality:
            ours = _products(other)
            if ours <= products and 2 * len(ours) > len(products):
                yield other


def _sketch(wiring: Wiring) -> Sketch:
    """Return the fullest adapter for a network that discovery wired."""
    options = {
        key: other
        for key, _, other in variants(Discovery(wiring.runner.program), wiring, 0)
        if key in _KNOBS and _products(other) == _products(wiring)
    }
    verdict = worst(judge(bound(each), Settings()).verdict for each in (wiring, *options.values()))
    best = Sketch()
    for sketch in _sketches(
        wiring, {key: each.runner.options[key] for key, each in options.items()}
    ):
        if wiring.moves:
            sketch.bodies.setdefault("step", Body())
        gaps = [kind for kind in ("cost", "step") if sketch.bodies.get(kind) == Body()]
        if verdict and {"gradients", "step"} & sketch.bodies.keys() - {*gaps}:
            # What passes without an adapter may be left out, so that the rest runs.
            sketch.omitted = gaps
            sketch.bodies = {k: body for k, body in sketch.bodies.items() if k not in gaps}
        if not sketch.blanks and _verdict(wiring.runner.program, sketch) is not verdict:
            sketch.build.append(f"{BLANK}  # check these calls: they change the verdict")
        if not best.bodies or (sketch.blanks, len(sketch.omitted)) < (
            best.blanks,
            len(best.omitted),
        ):
            best = sketch
        if not (best.blanks or best.omitted):
            break
    return best


def _sketches(wiring: Wiring, offered: dict[str, float]) -> Iterator[Sketch]:
    """Yield adapters whose lines were seen to work, or failing any, one by names alone."""
    rehearsed = False
    for step in filter(_is_callable, _steps(wiring)):
        with suppress(Exception):  # the lines may need what only discovery can stand in for
            yield _rehearsed(step, offered)
            rehearsed = True
    if not rehearsed:
        yield _guess(wiring.runner, bound(wiring).sizes)


def _verdict(program: Program, sketch: Sketch) -> Verdict:
    """Return the verdict through an adapter."""
    networks, stopped = judged(Program(program.submission), Settings(adapter=written([sketch])))
    return Verdict.INCONCLUSIVE if stopped else worst(each.verdict for _, each, _ in networks)


def _is_callable(wiring: Wiring) -> bool:
    """Tell whether calls alone take one step. An adapter must not hold a copy of the arithmetic."""
    plan, program = wiring.runner.plan, wiring.runner.program
    facts = [program.outline.facts(node) for node in plan.draft.block]
    taken = (name for f in facts for call in f.calls for name in program.outline.signature(call))
    loop = program.sites[wiring.probe.lap.site].node
    over_data = (
        loop in plan.draft.block
        and plan.data.keys() & program.outline.facts(getattr(loop, "iter", loop)).reads
    )
    once = loop is plan.loop or bool(over_data) or "epochs" in map(role, taken)
    return once and not any(fact.products for fact in facts)


def _rehearsed(wiring: Wiring, offered: dict[str, float]) -> Sketch:
    """Return the adapter for a wiring. `offered` holds each option's value when it is on."""
    runner = replace(wiring.runner, options={key: _KNOBS[key][1] for key in offered})
    wiring = replace(wiring, probe=replace(wiring.probe, runner=runner))
    knobs = {_KNOBS[key][0]: (_KNOBS[key][1], on) for key, on in offered.items()}
    with closing(Rehearsal(wiring, knobs)) as rehearsal:
        sketch = rehearsal.sketch()
    drops = [f"{name} != {off}" for name, (off, _) in knobs.items() if name != "lambd"]
    if drops or bound(wiring).subject.dropout:
        sketch.settings["dropout"] = " or ".join(drops) or "True"
    named = ", ".join(f"{name}={{{name}}}" for name in knobs)
    sketch.settings |= {"name": f'f"{named}"'} if knobs else {}
    return sketch


def _blank(runner: Runner | None, sizes: tuple[int, ...] = ()) -> Sketch:
    sketch = Sketch(bodies=dict.fromkeys(("forward", "cost", "gradients"), Body()))
    sketch.settings = {"sizes": repr(sizes or (6, 5, 1))}
    sketch.settings |= {"labels": '"one-hot"'} if runner and runner.form.n_y > 1 else {}
    return sketch


def _unwired(found: Discovery) -> Sketch:
    """Return an adapter for code that does not run."""
    if not found.lost:
        return _blank(None)
    runner = found.lost[0].misses[0].runner
    return _guess(runner, (runner.form.n_x, *runner.form.hidden, runner.form.n_y))


def _guess(runner: Runner, sizes: tuple[int, ...]) -> Sketch:
    """Return an adapter by names alone."""
    form, plan, sketch = runner.form, next(_composed(runner.program), None), _blank(runner, sizes)
    if plan is None:
        return sketch
    script = Script(replace(runner, plan=plan), {})
    block = script.block
    given = [n for n in names_in(block, ast.Load) if n in names_in(script.setup, ast.Store)]
    as_in_the_course = form.layout == "columns" and [role(n) for n in given] == ["params"]
    if as_in_the_course and f"{given[0]}." not in "".join(block):
        sketch.build = [f"{given[0]} = params"]
    else:
        making = [line for line in script.setup if {*given} & {*names_in([line], ast.Store)}]
        sketch.build = [*making, f"{BLANK}  # copy params into {', '.join(given) or 'the network'}"]
    turn = ".T" * (form.layout == "rows")
    for kind, pattern, meant in (
        ("forward", "forward|feed", "output"),
        ("cost", "cost|loss", "cost"),
        ("gradients", plan.draft.name, "grads"),
    ):
        at = (n for n, line in enumerate(block) if re.search(rf"(?i)\.\w*({pattern})\w*\(", line))
        if (last := next(at, None)) is not None:
            made = sorted(names_in([block[last]], ast.Store), key=lambda name: role(name) != meant)
            result = made[0] + turn * (kind == "forward") if made else BLANK
            sure = kind != "gradients" or as_in_the_course
            sketch.bodies[kind] = Body(block[: last + 1], result if sure else BLANK)
    return sketch


def _catalogue(program: Program) -> list[str]:
    """List what there is to call."""
    listed = [
        f"{f'{d.owner.name}.' if d.owner else ''}{d.name}({', '.join(d.parameters)})"
        for same in program.outline.definitions.values()
        for d in same
        if isinstance(d.node, ast.FunctionDef)
    ]
    if not listed:
        return ["The code has no functions, and an adapter can only call functions."]
    return [f"The code defines {', '.join([*dict.fromkeys(listed)][:_MOST_LISTED])}."]
