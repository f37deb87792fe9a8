"""Check the parts that no judged network runs, and decide what they mean for the verdict."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.audit.bind.discover import Discovery
from gradcheck.audit.bind.monitor import Monitor
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS, Definition, Outline
from gradcheck.audit.bind.program import Program
from gradcheck.audit.obstacles import located
from gradcheck.audit.parts.calls import ways
from gradcheck.audit.parts.find import Part, is_weighted, lineage, parts
from gradcheck.audit.parts.measure import Outcome, measure, parallel
from gradcheck.audit.result import Audit, Finding, Network
from gradcheck.verdict import Verdict

_MOST_PARTS = 60
_TESTS = re.compile(r"(?i)test|check")
_MODES = re.compile(r"(?i)training|is_?train|mode|running|moving")


def with_parts(audit: Audit, found: Discovery) -> Audit:
    """Return the audit of the whole networks, with what their parts add to it."""
    program, covered = found.program, found.covered()
    every = parts(program.outline)
    handed_in = {source.file for source in program.submission.sources}
    unrun = [
        part
        for part in every
        if (part.owner or part.backward).source.file in handed_in
        and covered.isdisjoint(ast.walk(part.backward.node))
    ]
    if not unrun:
        return audit
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        outcomes = dict(_outcomes(program, unrun))
        wrong = {p: _finding(program, p, o) for p, o in outcomes.items() if o.status == "wrong"}
    if found.wirings:
        note = "no network that was checked runs it, so it does not affect the verdict"
        return replace(audit, findings=(*audit.findings, *_warnings(wrong, note)))
    drivers = list(_drivers(program, every))
    used = _used(found, every, drivers) if drivers else set(every)
    certain = [
        p for p in wrong if p in used and _is_certain(program, p, outcomes[p], bool(drivers))
    ]
    errors = tuple(dict.fromkeys(wrong.pop(part) for part in certain))
    doubts = _warnings(wrong, "it was checked alone, and the network may not depend on this")
    weighted = {p: o for p, o in outcomes.items() if o.weighted or is_weighted(program.outline, p)}
    if errors and (weighted or drivers):
        earlier = [f for f in audit.findings if drivers or f.severity == "error"]
        findings, verdict = (*errors, *earlier, *doubts), Verdict.FAIL
    elif (
        audit.verdict is Verdict.INCONCLUSIVE
        and not (drivers or wrong or program.submission.unread)
        and not any(source.broken for source in program.sources.values())
        and any(outcome.weighted for outcome in weighted.values())
        and all(outcome.status == "right" for outcome in weighted.values())
    ):
        findings, verdict = (), Verdict.PASS
    else:
        unused = (replace(error, severity="warning") for error in errors)
        findings, verdict = (*audit.findings, *unused, *doubts), audit.verdict
        unsure = [part.name for part, outcome in weighted.items() if outcome.status == "unsure"]
        if unsure and not drivers and verdict is Verdict.INCONCLUSIVE:
            message = f"found layers but no network, and could not check {', '.join(unsure)} alone"
            note = "an adapter can build a network from them; `gradcheck adapter PATH` drafts one"
            reason = Finding("not-wired", "warning", message, notes=(note,))
            findings = (reason, *(finding for finding in findings if finding.code != "no-network"))
        return replace(audit, findings=findings)
    networks = (*audit.networks, _network(outcomes, verdict))
    return replace(audit, verdict=verdict, findings=findings, networks=networks)


def _outcomes(program: Program, unrun: Sequence[Part]) -> Iterator[tuple[Part, Outcome]]:
    """Check activations first, so that a layer that needs one can be given a right one."""
    plain: list[type] = []
    ordered = sorted(unrun, key=lambda part: is_weighted(program.outline, part))
    for number, part in enumerate(ordered):
        program.watch(monitor := Monitor(program.sites))
        monitor.started = True
        options = ways(program, part, plain) if number < _MOST_PARTS else ()
        found = [measure(forms) for forms in options] or [Outcome("unsure")]
        outcome = max(found, key=lambda o: ("right", "fused", "unsure", "wrong").index(o.status))
        if monitor.absent or monitor.halted:
            outcome = Outcome("unsure", weighted=outcome.weighted)
        calls = outcome.calls if outcome.status == "right" and not outcome.weighted else None
        if calls and part.layer and not (calls.made or calls.given):
            plain.append(type(calls.holder()))
        yield part, outcome


class _Spotter(Monitor):
    """Notes where a multiple of a wrong array first appears in the backward function."""

    def __init__(self, program: Program, function: str, culprit: Any) -> None:
        super().__init__(program.sites)
        self.function, self.culprit, self.tracing = function, culprit, True
        self.line: int | None = None

    def trace(self, site: int, value: Any) -> Any:
        place = self.sites[site]
        if self.line is None and place.function == self.function:
            numbers = isinstance(value, np.ndarray | float) and np.asarray(value).dtype == float
            if (
                numbers
                and np.size(value) > 1 - (self.culprit.size == 1)
                and parallel(np.asarray(value), self.culprit)
            ):
                self.line = place.node.lineno
        return value


def _finding(program: Program, part: Part, outcome: Outcome) -> Finding:
    backward = part.backward
    program.watch(spotter := _Spotter(program, backward.name, outcome.culprit))
    with suppress(Exception):
        assert outcome.again is not None
        outcome.again()
    node = backward.node
    inside = spotter.line and node.lineno <= spotter.line <= node.end_lineno
    line = (
        spotter.line if inside else node.body[-1].lineno if hasattr(node, "body") else node.lineno
    )
    name = f"{part.owner.name}.{backward.name}" if part.owner else backward.name
    finding = Finding("wrong-part", "error", f"`{name}` is wrong: {outcome.message}", "backward")
    return located(finding, backward.source, int(line or node.lineno), backward.name)


def _warnings(wrong: dict[Part, Finding], note: str) -> list[Finding]:
    return [replace(finding, severity="warning", notes=(note,)) for finding in wrong.values()]


def _is_certain(program: Program, part: Part, outcome: Outcome, driven: bool) -> bool:
    """Tell whether the fault holds in whatever state and way the author uses the part."""
    outline = program.outline
    modal = any(map(_MODES.search, outline.facts(part.forward.node).attributes))
    named = [part.owner] if part.owner else [part.forward, part.backward]
    redefined = any(len(_versions(outline, each)) > 1 for each in named)
    return not (modal or (driven and (redefined or outcome.excusable)))


def _drivers(program: Program, every: Sequence[Part]) -> Iterator[ast.AST]:
    """Yield the functions and statements, outside any part, that backpropagate or have it done."""
    outline = program.outline
    classes = _layer_classes(outline, every)
    inside = {d.node for part in every for d in (part.forward, part.backward)}
    backwards = {part.backward.name for part in every}

    def helps(definition: Definition) -> bool:
        return any(definition in outline.reach(node) for node in inside)

    for definition in (d for same in outline.definitions.values() for d in same):
        node, owner = definition.node, definition.owner
        if not isinstance(node, ast.FunctionDef) or node in inside or owner in classes:
            continue
        facts = outline.facts(node)
        calls = not backwards.isdisjoint((*facts.reads, *facts.attributes))
        own = facts.products and outline.propagates(node) and (owner or not helps(definition))
        if own or (calls and outline.propagates(node) and not _TESTS.search(definition.name)):
            yield node
    for source in program.submission.sources:
        script = (
            n for n in outline.statements(source) if not isinstance(n, (*DEFINITIONS, *IMPORTS))
        )
        for node in script:
            tests = any(
                _TESTS.search(name)
                for name in outline.facts(node).reads
                if name in outline.definitions
            )
            if outline.trains(node) and not tests:
                yield node


def _used(found: Discovery, every: Sequence[Part], drivers: Sequence[ast.AST]) -> set[Part]:
    """Return the parts that the training paths name, or all layers if those choose none."""
    outline = found.program.outline
    plans = (lost.misses[0].runner.plan for lost in found.lost)
    steps = (n for p in plans if p.draft.origin != "composed" for n in (*p.setup, *p.draft.block))
    scripts = [node for node in steps if not isinstance(node, (*DEFINITIONS, *IMPORTS))]
    roots = scripts or list(_current(outline, drivers))
    # The call graph goes by names, and so reaches the `backward` of every class: leave those out.
    classes = _layer_classes(outline, every)
    reached = (d.node for node in roots for d in outline.reach(node) if d.owner not in classes)
    facts = [outline.facts(node) for node in (*roots, *reached)]
    names = {name for fact in facts for name in (*fact.reads, *fact.attributes)}
    used = {part for part in every if part.name in names}
    layers = {part for part in every if part.layer}
    generic = not scripts and not any(outline.facts(node).products for node in drivers)
    return used | layers if generic and used.isdisjoint(layers) else used


def _current(outline: Outline, drivers: Sequence[ast.AST]) -> Iterator[Any]:
    """Yield the drivers that are not redefined later, with the constructors of their classes."""
    for node in drivers:
        same = outline.definitions.get(getattr(node, "name", ""), [])
        ours = next((d for d in same if d.node is node), None)
        if ours is None or _versions(outline, ours)[-1] is ours:
            yield node
            members = ours.owner.body if ours and ours.owner else ()
            yield from (each for each in members if getattr(each, "name", "") == "__init__")


def _versions(outline: Outline, ours: Definition) -> list[Definition]:
    same = outline.definitions[ours.name]
    return [d for d in same if d.source is ours.source and d.owner is ours.owner]


def _layer_classes(outline: Outline, every: Sequence[Part]) -> set[ast.ClassDef]:
    return {node for p in every if p.owner and p.layer for node in lineage(outline, p.owner)}


def _network(outcomes: dict[Part, Outcome], verdict: Verdict) -> Network:
    def named(*statuses: str) -> str:
        return ", ".join(dict.fromkeys(p.name for p, o in outcomes.items() if o.status in statuses))

    fused, unsure = named("fused"), named("unsure")
    assumed = [f"the slope of {fused} is fused with a loss"] if fused else []
    assumed += [f"not checked: {unsure}"] if unsure else []
    summary = f"only its layers were checked, each alone: {named('right', 'wrong')}"
    return Network("layers", verdict, summary, assumed=tuple(assumed), stages={"backward": verdict})
