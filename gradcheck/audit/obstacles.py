"""Tell why a training path does not run: through the author's fault, or through ours."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gradcheck.audit.bind.absent import Halted, Missing
from gradcheck.audit.bind.discover import Discovery
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.search import Lost
from gradcheck.audit.bind.wiring import Miss, Wiring
from gradcheck.audit.blame import error_of, frames, is_authors
from gradcheck.audit.result import Finding
from gradcheck.audit.unwritten import broken_drivers, located, syntax_errors, untrained, unwritten

_ADAPTER = "`gradcheck adapter PATH` drafts a short file that says how to call the network"


@dataclass(frozen=True, eq=False)
class Obstacle:
    """Why a path does not run. `miss` is the run that crashed, if one did."""

    finding: Finding
    miss: Miss | None = None


def obstacles(found: Discovery) -> Iterator[Obstacle]:
    """Yield what stands in the way of the paths that did not run, or of finding any."""
    program = found.program
    each = ((lost, _obstacle(program, lost)) for lost in found.lost)
    reasons = [
        reason for lost, reason in each if not found.wirings or _matters(found, lost, reason)
    ]
    idle = found.wirings and not any(wiring.moves for wiring in found.wirings)
    stuck = [*_never_updates(found), *(untrained(program) if idle else ())]
    if {wiring.runner.plan.draft.origin for wiring in found.wirings} == {"composed"}:
        stuck += broken_drivers(program)
    reasons += [Obstacle(finding) for finding in stuck[:1]]
    errors = [reason for reason in reasons if reason.finding.severity == "error"]
    if not found.wirings and not errors:
        errors = [Obstacle(finding) for finding in unwritten(program)][:1]
    if errors or found.wirings:
        yield from {
            (r.finding.file, r.finding.cell, r.finding.line): r for r in (errors or reasons)[::-1]
        }.values()
    elif (frameworks := program.frameworks()) and not any(map(_goes_backward, found.lost)):
        used = ", ".join(sorted(frameworks))
        message = f"found no hand-written backprop: the code relies on the autodiff of {used}"
        yield Obstacle(Finding("framework-autodiff", "warning", message))
    elif reasons:
        yield min(reasons, key=lambda reason: reason.finding.code == "not-wired")
    else:
        yield Obstacle(
            Finding(
                "no-network",
                "warning",
                "found no code that computes a network's gradients",
                notes=(_ADAPTER,),
            )
        )


def _matters(found: Discovery, lost: Lost, obstacle: Obstacle) -> bool:
    """Tell whether a path that did not run counts, although others did."""
    finding, first, covered = obstacle.finding, lost.misses[0], found.covered()
    draft = first.runner.plan.draft
    unrun = [n for n in found.program.outline.closure(*draft.block).products if n not in covered]
    if lost.hurried:
        return _is_backward(unrun)
    if finding.severity != "error":
        return (
            draft.origin != "composed" and not first.idle and len(unrun) > 1 and _is_backward(unrun)
        )
    if lost.certain or _is_backward(unrun) or isinstance(first.survey.error, UnboundLocalError):
        return True
    own = found.program.outline.closure(*draft.block).products
    if not _is_backward(own) and _is_backward([*covered]):
        return False  # it only goes forward, as finite differences or a search do
    if draft.origin != "composed" and first.in_update and not any(w.moves for w in found.wirings):
        return True  # right gradients, which the author's own training cannot apply
    if (
        draft.origin == "composed"
        or lost.faithful
        or not re.search("shape|dimension", finding.message)
    ):
        return draft.origin != "composed"
    # Shapes may be our mistake, unless the code that crashed works elsewhere on data of this form.
    sound = {(w.runner.form.layout, w.runner.form.coding) for w in found.wirings if w.met}
    furthest = (miss.runner.form for miss in lost.misses if miss.progress == first.progress)
    working = {site.function for site in found.program.sites if site.node in covered} - {None}
    return finding.function in working and any((f.layout, f.coding) in sound for f in furthest)


def _never_updates(found: Discovery) -> Iterator[Finding]:
    """Yield the loops that hold the only update of the author's own driver, and take no lap."""
    outline, sites = found.program.outline, found.program.sites
    runs: list[Wiring | Miss] = [*found.wirings, *(lost.misses[0] for lost in found.lost)]
    own = (run.survey for run in runs if run.runner.plan.draft.origin != "composed")
    moving = [wiring.runner.plan.draft for wiring in found.wirings if wiring.moves]
    for site in (sites[s] for survey in own for s in survey.skipped - survey.entered):
        loop = site.node
        if not (found.wirings and loop.lineno and outline.closure(loop).updates):
            continue
        # A loop over a variable may be empty only because our data set is small.
        laps = loop.iter if isinstance(loop, ast.For) else loop.test
        fixed = outline.facts(laps).reads.keys() <= {"range"}
        if all(fixed and (d.origin == "composed" or d.block[0] in ast.walk(loop)) for d in moving):
            message = "the loop that holds the update never runs"
            finding = Finding("not-updated", "error" if fixed else "warning", message, "update")
            yield located(finding, site.source, loop.lineno, site.function)


def _goes_backward(lost: Lost) -> bool:
    runner = lost.misses[0].runner
    return _is_backward(runner.program.outline.closure(*runner.plan.draft.block).products)


def _is_backward(products: list[ast.AST]) -> bool:
    return any(re.search(r"\.T\b|transpose|outer", ast.unparse(node)) for node in products)


def _obstacle(program: Program, lost: Lost) -> Obstacle:
    miss = lost.misses[0]
    survey, error, name = miss.survey, error_of(miss), miss.runner.plan.draft.name
    halted = survey.halted or (error if isinstance(error, Halted) else None)
    if halted or isinstance(error, SystemExit | MemoryError):
        finding = Finding(
            "stopped", "warning", f"`{name}` stops at {halted or type(error).__name__}"
        )
    elif absent := survey.absent or (str(error) if isinstance(error, Missing) else None):
        finding = Finding(
            "missing-dependency",
            "warning",
            f"the network needs {absent}, which is absent",
            notes=("hand it in beside the file",),
        )
    elif error is None:
        message = f"`{name}` ran, but no parameters or gradients could be found in it"
        return Obstacle(Finding("not-wired", "warning", message, notes=(_ADAPTER,)))
    else:
        said = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"[:300]
        if isinstance(error, NameError) and (
            broken := next(syntax_errors(program, error.name), None)
        ):
            return Obstacle(broken)
        if is_authors(lost, error):
            finding = Finding("crash", "error", f"the code raises {said}")
        else:
            finding = Finding(
                "not-wired",
                "warning",
                f"could not work out how to call `{name}`: {said}",
                notes=(_ADAPTER,),
            )
    if error and (stack := frames(program, error)):
        source, number, function = stack[-1]
        finding = located(finding, source, number, None if function == "<module>" else function)
    return Obstacle(finding, miss)
