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
from gradcheck.audit.bind.program import Program
from gradcheck.audit.parts.drivers import training_code, used_parts, versions
from gradcheck.audit.parts.find import Part, is_weighted, parts
from gradcheck.audit.parts.measure import Outcome, measure, parallel
from gradcheck.audit.parts.ways import ways
from gradcheck.audit.result import Audit, Finding, Network
from gradcheck.audit.unwritten import located
from gradcheck.verdict import Verdict

_MOST_PARTS = 60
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
    if found.wirings and all(w.runner.plan.draft.assembled for w in found.wirings):
        # We chose which layers to use, so the others are on offer as much as those.
        certain = [p for p in wrong if p.layer and _is_certain(program, p, outcomes[p], False)]
        if errors := [wrong.pop(part) for part in certain]:
            return _decided(audit, Verdict.FAIL, (*errors, *audit.findings), outcomes)
    if found.wirings:
        note = "no network that was checked runs it, so it does not affect the verdict"
        return replace(audit, findings=(*audit.findings, *_warnings(wrong, note)))
    return _without_network(audit, found, every, outcomes, wrong)


def _without_network(
    audit: Audit,
    found: Discovery,
    every: Sequence[Part],
    outcomes: dict[Part, Outcome],
    wrong: dict[Part, Finding],
) -> Audit:
    """Where no network could be wired, let the parts decide if they can."""
    program = found.program
    drivers = list(training_code(program, every))
    used = used_parts(found, every, drivers) if drivers else set(every)
    certain = [
        p for p in wrong if p in used and _is_certain(program, p, outcomes[p], bool(drivers))
    ]
    errors = tuple(dict.fromkeys(wrong.pop(part) for part in certain))
    doubts = _warnings(wrong, "it was checked alone, and the network may not depend on this")
    weighted = {p: o for p, o in outcomes.items() if o.weighted or is_weighted(program.outline, p)}
    if errors and (weighted or drivers):
        earlier = [f for f in audit.findings if drivers or f.severity == "error"]
        return _decided(audit, Verdict.FAIL, (*errors, *earlier, *doubts), outcomes)
    only_layers = audit.verdict is Verdict.INCONCLUSIVE and not drivers
    if only_layers and not wrong and _all_right(program, list(weighted.values())):
        return _decided(audit, Verdict.PASS, (), outcomes)
    unused = (replace(error, severity="warning") for error in errors)
    findings = (*audit.findings, *unused, *doubts)
    if only_layers and (unsure := [p.name for p, o in weighted.items() if o.status == "unsure"]):
        message = f"found layers but no network, and could not check {', '.join(unsure)} alone"
        note = "an adapter can build a network from them; `gradcheck adapter PATH` drafts one"
        reason = Finding("not-wired", "warning", message, notes=(note,))
        findings = (reason, *(finding for finding in findings if finding.code != "no-network"))
    return replace(audit, findings=findings)


def _all_right(program: Program, weighted: Sequence[Outcome]) -> bool:
    """Tell whether all of the submission was read, and its layers with parameters are right."""
    return (
        not program.submission.unread
        and not any(source.broken for source in program.sources.values())
        and any(outcome.weighted for outcome in weighted)
        and all(outcome.status == "right" for outcome in weighted)
    )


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
    redefined = any(len(versions(outline, each)) > 1 for each in named)
    return not (modal or (driven and (redefined or outcome.excusable)))


def _decided(
    audit: Audit, verdict: Verdict, findings: tuple[Finding, ...], outcomes: dict[Part, Outcome]
) -> Audit:
    """Return the audit with the verdict of its parts, which are listed as one more network."""

    def named(*statuses: str) -> str:
        return ", ".join(dict.fromkeys(p.name for p, o in outcomes.items() if o.status in statuses))

    fused, unsure = named("fused"), named("unsure")
    assumed = [f"the slope of {fused} is fused with a loss"] if fused else []
    assumed += [f"not checked: {unsure}"] if unsure else []
    summary = f"only its layers were checked, each alone: {named('right', 'wrong')}"
    layers = Network(
        "layers", verdict, summary, assumed=tuple(assumed), stages={"backward": verdict}
    )
    return replace(audit, verdict=verdict, findings=findings, networks=(*audit.networks, layers))
