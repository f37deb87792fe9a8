"""Find network code that cannot run at all: it does not parse, or it is a blank template."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.audit.bind.arguments import returned
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.outline import Definition
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import Source
from gradcheck.audit.result import Finding

_NETWORK_CODE = re.compile(r"\bdot\(|matmul\(|\w @ ?\w|\w@\w")
_EXERCISE = re.compile(r"(?i)forward|backward|propagate|cost_?function|^loss$")
_MARKER = re.compile(r"(?i)your code (starts )?here|start code here|todo")
_STEP = re.compile(r"(?i)update|step|optimi|descen|back|train|minimi")
_SCAFFOLD = re.compile(r"zeros(_like)?|(re)?shape|len|size|copy|append|concatenate|hstack|array")


def located(finding: Finding, source: Source, number: int, function: str | None = None) -> Finding:
    """Return a finding placed at a line of `source.text`."""
    line = source.lines[number - 1]
    place = {"file": source.file, "cell": line.cell, "line": line.number, "source": line.text}
    return replace(finding, **place, function=function)  # type: ignore[arg-type]


def syntax_errors(program: Program, name: str | None) -> Iterator[Finding]:
    """Yield the syntax errors in statements that define `name`, or in any network code."""
    defines = re.compile(rf"(?m)\b(def|class) +{name}\b|^{name} *=")
    return _broken(program, defines if name else _NETWORK_CODE)


def _broken(program: Program, pattern: re.Pattern[str]) -> Iterator[Finding]:
    for source in program.sources.values():
        for broken in source.broken:
            text = "\n".join(line.text for line in source.lines[broken.first - 1 : broken.last])
            if pattern.search(text):
                message = f"the code does not parse: {broken.message}"
                yield located(Finding("syntax-error", "error", message), source, broken.at)


def broken_drivers(program: Program) -> Iterator[Finding]:
    """Yield the syntax errors in loops that call a function which trains."""
    outline = program.outline
    if not any(source.broken for source in program.sources.values()):
        return
    for name, same in outline.definitions.items():
        if any(outline.trains(each.node) for each in same):
            yield from _broken(program, re.compile(rf"(?s)\A(for|while) .*\b{re.escape(name)}\("))


def unwritten(program: Program) -> Iterator[Finding]:
    """Yield syntax errors in network code, and blanks of a template that were never filled in."""
    yield from syntax_errors(program, None)
    for each in (d for same in program.outline.definitions.values() for d in same):
        exercise = isinstance(each.node, ast.FunctionDef) and _EXERCISE.search(each.name)
        if (
            exercise
            and not program.outline.closure(each.node).products
            and (at := _blank(program, each))
        ):
            finding = Finding("unfilled", "error", f"`{each.name}` has not been filled in")
            yield located(finding, each.source, at, each.name)


def untrained(program: Program) -> Iterator[Finding]:
    """Yield each template of a training function that has no update in it yet."""
    for each in (d for name in ("train", "fit") for d in program.outline.definitions.get(name, ())):
        facts = program.outline.facts(each.node)
        steps = facts.updates or any(_STEP.search(callee(call)) for call in facts.calls)
        waits = [n.lineno for n in ast.walk(each.node) if isinstance(n, ast.Pass)]
        if waits and _is_marked(each) and not steps:
            finding = Finding("unfilled", "error", f"`{each.name}` has not been filled in")
            yield located(finding, each.source, min(waits), each.name)


def _is_marked(function: Definition) -> bool:
    lines = function.source.lines[function.node.lineno - 1 : function.node.end_lineno]
    return any(_MARKER.search(line.text) for line in lines)


def _blank(program: Program, function: Definition) -> int | None:
    """Return the line where a template waits for code. Its markers stay when it is filled in."""
    node = function.node
    inside = [n for n in ast.walk(node) if isinstance(n, ast.stmt)]
    values = [n.value for n in inside if isinstance(n, ast.Assign | ast.AugAssign | ast.Return)]
    for value in values:
        scaffold = isinstance(value, ast.Call) and _SCAFFOLD.fullmatch(callee(value))
        if isinstance(value, ast.BinOp | ast.Compare | ast.Call) and not scaffold:
            return None
    blanks = [v.lineno for v in values if isinstance(v, ast.Constant) and v.value is None]
    if program.unbound(function.source) & {*returned(function)}:
        blanks.append(node.body[-1].lineno)
    idle = any(isinstance(n, ast.Pass | ast.Raise) for n in inside)
    zeros = any(isinstance(v, ast.Call) and callee(v) == "zeros" for v in values)
    marked = _is_marked(function)
    if (
        len(blanks) > 1
        or (idle and zeros)
        or (marked and (blanks or zeros or (idle and not function.owner)))
    ):
        return min(blanks, default=node.lineno)
    return None
