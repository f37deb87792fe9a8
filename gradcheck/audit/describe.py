"""Put a judgement into the form of a result: its table, its pictures and what was understood."""

import ast
import math
from collections.abc import Sequence

import numpy as np

from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.claims import Claim, Matrix, entries
from gradcheck.audit.judge.gradients import Measure
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.load import Source
from gradcheck.audit.result import Network, Row, Stage
from gradcheck.subject import Array
from gradcheck.verdict import Score, Verdict

_HEAT = 24
_CODINGS = {"flat": "class numbers", "upright": "class numbers"}


def describe(judgement: Judgement, name: str, also: list[str]) -> Network:
    """Return the result for one network. `also` names the options with which it passed too."""
    network, measure = judgement.network, judgement.measure
    chain = network.wiring.chain if network.wiring and network.wiring.blocks else None
    activations = network.layers[0] if network.layers else ()
    activations = activations or tuple(
        layer.activation for layer in (chain.layers if chain else ())
    )
    loss = measure.objective.loss if measure else None
    depth = f"{len(activations)} layer{'s' * (len(activations) != 1)} ({', '.join(activations)})"
    parts = [depth if activations else "not a plain stack of layers"]
    parts += [
        loss.replace("_", " ").replace("cross ", "cross-") if loss else "its own cost",
        network.layout,
    ]
    parts += [f"also with {', '.join(also)}"] if also else []
    assumed = []
    if measure and not (measure.objective.own or measure.objective.loss):
        assumed.append("the cost is known by its name alone, so any one positive factor will do")
    elif measure and not measure.objective.own:
        assumed.append(
            "there is no cost to match, so any textbook loss and any one positive factor will do"
        )
    elif measure and not network.handed and not measure.fit.wrong:
        assumed.append("only an update is visible, so any one positive factor will do")
    if measure and not measure.objective.model:
        assumed.append("no textbook model fits, so finite differences alone decide")
    return Network(
        name,
        judgement.verdict,
        ", ".join(parts),
        network.sizes if activations else (),
        activations,
        loss,
        tuple(assumed),
        _wiring(judgement, network.wiring) if network.wiring else (),
        _stages(judgement),
        _rows(judgement, measure) if measure else (),
        judgement.differences.curve if judgement.differences else (),
    )


def _stages(judgement: Judgement) -> dict[Stage, Verdict]:
    subject = judgement.network.subject
    present: dict[Stage, object] = {
        "forward": True,
        "cost": subject.cost,
        "backward": True,
        "initialiser": subject.initialise,
        "update": subject.step,
    }
    otherwise = Verdict.PASS if judgement.verdict is Verdict.FAIL else judgement.verdict
    return {stage: otherwise for stage, there in present.items() if there}


def _rows(judgement: Judgement, measure: Measure) -> tuple[Row, ...]:
    scores = judgement.differences.scores if judgement.differences else {}
    claimed = measure.fit.normalised(measure.claimed, measure.case.params)
    rows = []
    for name, true in measure.truth.items():
        ours, score = measure.fit.verdicts[name], scores.get(name, Score(Verdict.INCONCLUSIVE))
        heat: Matrix = ()
        if ours is Verdict.FAIL and name in claimed and claimed[name].shape == true.shape:
            heat = _pooled(np.abs(claimed[name] - true) / (np.nanmax(np.abs(true)) or 1.0))
        layer = int(name[1:]) if name[1:].isdigit() else None
        rows.append(Row(f"d{name}", layer, score, heat=heat))
    return tuple(sorted(rows, key=lambda row: -(row.layer or 0)))


def _pooled(errors: Array) -> Matrix:
    table = np.nan_to_num(np.atleast_2d(errors).reshape(len(errors), -1), posinf=1.0)
    for axis in (0, 1):
        starts = np.arange(0, table.shape[axis], math.ceil(table.shape[axis] / _HEAT))
        table = np.maximum.reduceat(table, starts, axis=axis)
    return tuple(tuple(float(f"{value:.3g}") for value in row) for row in table)


def position(source: Source, number: int) -> str:
    """Spell where a line of `source.text` is in the author's file."""
    if not number or not source.lines:
        return "our driver"
    line = source.lines[number - 1]
    return f"{source.file}, " + f"cell {line.cell}, " * bool(line.cell) + f"line {line.number}"


def titles(wirings: Sequence[Wiring]) -> list[str]:
    """Name each training path, with its place if another has the same name."""
    drafts = [wiring.runner.plan.draft for wiring in wirings]
    names = [draft.name for draft in drafts]
    return [
        d.name
        + f" ({position(d.source, (d.goal or d.block[0]).lineno)})" * (names.count(d.name) > 1)
        for d in drafts
    ]


def script(wiring: Wiring) -> tuple[list[str], list[str]]:
    """Return the set-up and the step of a wiring, as text."""
    plan = wiring.runner.plan
    setup = [node for node in plan.setup if not isinstance(node, (*DEFINITIONS, *IMPORTS))]
    return [*map(ast.unparse, setup)], [*map(ast.unparse, plan.draft.block)]


def _wiring(judgement: Judgement, wiring: Wiring) -> tuple[str, ...]:
    plan, form, sites = wiring.runner.plan, wiring.runner.form, wiring.runner.program.sites

    def where(site: int) -> str:
        found = sites[site]
        return position(found.source, found.node.lineno)

    setup, block = script(wiring)
    coding = _CODINGS.get(form.coding.removesuffix("-1"), "0 or 1" if form.n_y == 1 else "one-hot")
    driver = (
        "a driver that we wrote" if plan.draft.origin == "composed" else "the file's own driver"
    )
    data = ", ".join(f"`{name}`" for name in plan.data) or "the variables that load data"
    lines = [
        f"ran {driver}, for one step",
        *(f"set-up: {text.splitlines()[0]}" for text in setup),
        *(f"step: {text.splitlines()[0]}" for text in block),
        f"data: ours, in {data}; m = {form.m}, labels {coding}"
        + " from 1" * form.coding.endswith("-1"),
        "parameters: " + ", ".join(f"{k} is `{v}`" for k, v in judgement.network.names.items()),
    ]
    if wiring.output and wiring.output.places:
        lines.append(f"output: {where(wiring.output.places[0][0])}")
    lines += [f"cost: {where(cost.site)}" for cost in wiring.costs]
    if found := wiring.gradients:
        lines.append(f"gradients: {', '.join(found.names)}, from {where(found.places[0][0][0])}")
    return tuple(lines)


def claim_of(judgement: Judgement, network: int, *, shown: bool) -> Claim | None:
    """Return what JAX needs to confirm a judgement, if a textbook model fits it."""
    measure = judgement.measure
    if measure is None or measure.objective.model is None:
        return None
    case = measure.case
    claimed = measure.fit.normalised(measure.claimed, case.params)
    fitting = {k: v for k, v in claimed.items() if np.shape(v) == case.params[k].shape}
    return Claim(
        network,
        shown,
        measure.objective.model,
        case.sizes,
        {name: value.shape for name, value in case.params.items()},
        case.seed,
        case.Y.tolist(),
        tuple(None if mask is None else mask.tolist() for mask in judgement.network.masks or ()),
        {name: entries(value).tolist() for name, value in fitting.items()},
        {name: verdict is not Verdict.FAIL for name, verdict in measure.fit.verdicts.items()},
        measure.tolerance,
    )
