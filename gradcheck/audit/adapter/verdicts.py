"""Judge the networks that an adapter describes, or tell whose fault it is that they do not run."""

import ast
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck import textbook
from gradcheck.audit.adapter.code import Lacking
from gradcheck.audit.adapter.subjects import BLANK, FILE, Adapted, Mistake, adapted
from gradcheck.audit.bind.absent import Halted, Missing
from gradcheck.audit.bind.bound import Bound, OwnCost
from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import as_array
from gradcheck.audit.blame import frames
from gradcheck.audit.judge.network import Judgement, judge
from gradcheck.audit.obstacles import obstacles
from gradcheck.audit.result import Finding
from gradcheck.audit.settings import Settings
from gradcheck.audit.unwritten import located
from gradcheck.cases import Case, draw
from gradcheck.subject import Subject, gradient_of

# Sizes that all differ, so that nothing fits by chance.
_N_X, _HIDDEN, _N_Y, _M = 6, (5, 4, 7, 8), 3, 11

Judged = tuple[str, Judgement, list[tuple[str, Judgement]]]


def judged(program: Program, settings: Settings) -> tuple[list[Judged], list[Finding]]:
    """Return the name, judgement and options of each network, and what stopped any other."""
    assert settings.adapter is not None
    networks: list[Judged] = []
    try:
        given = adapted(program, settings.adapter)
        for subject in given.subjects:
            base = judge(_bound(given, subject, settings), settings)
            others = subject.options.items() if base.verdict else ()
            options = [(name, judge(_bound(given, s, settings), settings)) for name, s in others]
            networks.append((subject.name, base, options))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the adapter's or the author's
        return networks, [_blamed(program, error, settings.seed)]
    return networks, []


def _bound(given: Adapted, subject: Subject, settings: Settings) -> Bound:
    """Try each of the subject's functions once, and note what the author's code does in them."""
    watch, sites = given.watch, given.watch.sites
    hidden = (_HIDDEN * 4)[: (settings.required.layers or 3) - 1]
    case = draw(subject, (_N_X, *hidden, 1 if subject.labels == "binary" else _N_Y), _M)
    _check_output(subject.forward(*case.arguments()[:2]), case)
    costs = []
    if subject.cost:
        watch.visited.clear()
        subject.cost(*case.arguments())
        logarithmic = any(sites[site].tag == "log" for site in watch.visited)
        costs = [OwnCost(subject.cost, logarithmic=logarithmic)]
    for name, function in (("gradients", subject.gradients), ("step", subject.step)):
        if function:
            _check_arrays(name, function(*case.arguments()), case, given.tree)
    if subject.initialise:
        _check_arrays("initialise", subject.initialise(case.sizes), case, given.tree)
    run = {sites[site].function for site in watch.visited} | {"__init__"}
    definitions = (
        d.node for name in run for d in watch.program.outline.definitions.get(name or "", ())
    )
    return Bound(
        subject,
        case.sizes,
        case.Y,
        tuple(costs),
        textbook.match_activations(subject.forward, case),
        handed=subject.gradients is not None,
        guard=watch.guard,
        constants=frozenset(_numbers(given.tree, *definitions)),
    )


def _numbers(*trees: ast.AST) -> Iterator[float]:
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            yield float(node.value)


def _check_output(output: Any, case: Case) -> None:
    np.asarray(output)  # raises Missing, if it is absent
    array = as_array(output)
    if array is None or np.atleast_2d(array).shape != case.Y.shape:
        got = f"a {type(output).__name__}" if array is None else f"shape {array.shape}"
        msg = f"gets {got} from `forward`, not an array of shape (n_y, m) = {case.Y.shape}"
        raise Mistake(msg)


def _check_arrays(name: str, arrays: Any, case: Case, tree: ast.Module) -> None:
    """Refuse what is likelier a slip in translating the arrays than in computing them."""
    if not isinstance(arrays, Mapping):
        msg = f"gets a {type(arrays).__name__} from `{name}`, not a dict by parameter"
        raise Mistake(msg)
    transposes = any(getattr(node, "attr", "") in ("T", "transpose") for node in ast.walk(tree))
    for key, value in case.params.items():
        array = gradient_of(arrays, key) if name == "gradients" else arrays.get(key)
        if array is None:
            msg = f"gets nothing for `{key}` from `{name}`, only {', '.join(map(str, arrays))}"
            raise Mistake(msg)
        shape = np.asarray(array).squeeze().shape
        if transposes and shape[::-1] == value.squeeze().shape != shape:
            msg = f"gets shape {shape} for `{key}` from `{name}`, the transpose of {value.shape}"
            raise Mistake(msg)


def _blamed(program: Program, error: BaseException, seed: int) -> Finding:
    """Return the finding for an error, at the last of the author's lines that it passed."""
    own, stack = frames(program, error), traceback.walk_tb(error.__traceback__)
    lines = [number for frame, number in stack if frame.f_code.co_filename == FILE]
    adapter = f"line {lines[-1]} of the adapter" if lines else "the adapter"
    said = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"[:300]
    if isinstance(error, Halted | SystemExit | MemoryError):
        finding = Finding("stopped", "warning", f"the network stops at {said}")
    elif isinstance(error, Missing):
        message = f"the network needs {error}, which is absent"
        finding = Finding("missing-dependency", "warning", message)
    elif isinstance(error, Mistake):
        finding = Finding("adapter-mistake", "warning", f"the adapter {error}")
    elif isinstance(error, Lacking):
        lacks = Finding("adapter-name", "warning", f"{error}, which {adapter} asks for")
        faults = _faults(program, seed) if any(s.broken for s in program.sources.values()) else []
        return next((fault for fault in faults if fault.code == "syntax-error"), lacks)
    elif own:
        return _crash(program, located(Finding("crash", "error", said), *own[-1]), error, seed)
    elif isinstance(error, NameError) and error.name == BLANK:
        finding = Finding("adapter-mistake", "warning", f"{adapter} still has a blank, {BLANK}")
    elif lines or isinstance(error, SyntaxError):
        finding = Finding("adapter-mistake", "warning", f"{adapter} raises {said}")
    else:
        message = f"the checks could not use what the adapter gives them: {said}"
        finding = Finding("adapter-mistake", "warning", message)
    return located(finding, *own[-1]) if own else finding


def _crash(program: Program, crash: Finding, error: BaseException, seed: int) -> Finding:
    """Arguments in the wrong order crash right code too, so a crash needs a second witness."""
    place = (crash.file, crash.cell, crash.line)
    faults = _faults(program, seed)
    if isinstance(error, NameError) and (unparsed := [f for f in faults if f.code != "crash"]):
        return unparsed[0]
    certain = isinstance(error, AttributeError) and str(error).startswith("module 'numpy")
    if type(error) is NameError and error.name:
        # A name that the file binds somewhere, or that stands for data, is the adapter's to set.
        certain = all(
            error.name in program.unbound(s)
            for s in program.sources.values()
            if s.file == crash.file
        )
        certain = certain and role(error.name) is None and error.name not in ("np", "numpy", "math")
    if certain or any((fault.file, fault.cell, fault.line) == place for fault in faults):
        return replace(crash, message=f"the code raises {crash.message}")
    return replace(
        crash,
        code="adapter-crash",
        severity="warning",
        message=f"called as the adapter calls it, the code raises {crash.message}",
        notes=("either this code is wrong, or it expects other arguments, shapes or globals",),
    )


def _faults(program: Program, seed: int) -> list[Finding]:
    """Return the errors that stop the code when it is called in its author's own way."""
    findings = (
        obstacle.finding for obstacle in obstacles(discover(Program(program.submission), seed))
    )
    return [finding for finding in findings if finding.severity == "error"]
