"""Place an error by the wiring alone, for when the step's values cannot be followed."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.audit.bind.bound import Translator
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import Definition
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.judge.network import Judgement
from gradcheck.audit.obstacles import Obstacle
from gradcheck.audit.result import Finding
from gradcheck.audit.unwritten import located

_ROUGH = "this is where the fault shows, and its cause may be on an earlier line"


def roughly_placed(error: Finding, failure: Judgement | Obstacle) -> Finding:
    """Return an error at the statement that hands out what it is about, if it has no place."""
    if error.line or isinstance(failure, Obstacle) or not (wiring := failure.network.wiring):
        return error
    program = wiring.runner.program
    if error.code == "ignored-option":
        for definition, line in _ignoring(wiring, error.message.split("`")[1]):
            return located(error, definition.source, line, definition.name)
        return error
    for site in (program.sites[number] for number in _sites(error, failure, wiring)):
        if program.is_authors(site.source):
            noted = replace(error, notes=(*error.notes, _ROUGH))
            return located(noted, site.source, site.node.lineno, site.function)
    return error


def _sites(error: Finding, failure: Judgement, wiring: Wiring) -> Iterator[int]:
    """Yield the sites that hold the results of an error's stage, the most telling first."""
    if error.stage == "cost":
        yield from (cost.site for cost in wiring.costs)
    elif error.stage == "forward" and wiring.output:
        yield from (site for site, _, _ in wiring.output.places)
    elif error.stage in ("backward", "update"):
        calls = Translator(wiring)
        wrong = failure.measure.fit.wrong if failure.measure else []
        for slot in (
            calls.owner(calls.blocks[name]) for name in reversed(wrong or [*calls.blocks])
        ):
            if wiring.gradients and error.stage == "backward":
                yield from (site for site, _, _ in wiring.gradients.places[slot])
            yield from (event.site for event in wiring.probe.updates[slot : slot + 1] if event)
        stores = (e.site for e in wiring.probe.trial.events if wiring.probe.site(e).kind == "store")
        yield from [*stores][-1:]


def _ignoring(wiring: Wiring, name: str) -> Iterator[tuple[Definition, int]]:
    """Yield each call that fails to pass an option on, then each function that drops it."""
    outline, plan = wiring.runner.program.outline, wiring.runner.plan
    reached = (each for node in (*plan.setup, *plan.draft.block) for each in outline.reach(node))
    takers = [each for each in dict.fromkeys(reached) if name in each.parameters]
    for taker in takers:
        for call in outline.facts(taker.node).calls:
            if callee(call) in (each.name for each in takers) and not _reads(call, name):
                yield taker, call.lineno
    yield from ((each, each.node.lineno) for each in takers if not _reads(each.node, name))
    yield from ((each, each.node.lineno) for each in takers)


def _reads(node: ast.AST, name: str) -> bool:
    return any(last_name(part) == name for part in ast.walk(node))
