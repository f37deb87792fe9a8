"""The author's cells -> one text that compiles as Python 3, line for line."""

import ast
import re
import warnings
from dataclasses import replace

from gradcheck.audit.load import magics, python2
from gradcheck.audit.load.cells import Cells
from gradcheck.audit.load.source import Broken, Line, Source
from gradcheck.audit.load.statements import logical_end, logical_starts, top_level

_DEFINITION = re.compile(r"(@|def\b|class\b|async\b)")
_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_F_STRING = re.compile(rf"""(?<=\b[fF])(["'])(?:{_FIELD.pattern}|(?!\1)[^{{])*\1""")
_RETURN = re.compile(r"\s*return\b")
_ONLY_AT_THE_TOP = re.compile(r"\f*(from\s+__future__\s+import|global)\b")


def to_source(file: str, cells: Cells) -> Source:
    """Join the cells, with whatever is not Python 3 converted, neutralised or blanked."""
    code: list[str] = []
    broken: list[Broken] = []
    old = False
    for number, written in cells.items():
        lines = magics.restore_export(written) if number is None else magics.open_cell(written)
        if _error(lines):
            lines = magics.neutralise(lines)
            if _error(lines):
                old |= _mend(lines, broken, len(code))
        code += lines
    if old := old or python2.uses_python2_names("\n".join(code)):
        _convert_the_rest(code, [line for lines in cells.values() for line in lines])
    if any(map(_ONLY_AT_THE_TOP.match, code)) and _error(code):
        _drop_late_declarations(code)
    origins = (
        Line(number, index, text)
        for number, written in cells.items()
        for index, text in enumerate(written, 1)
    )
    return Source(file, "".join(f"{line}\n" for line in code), tuple(origins), tuple(broken), old)


def _error(lines: list[str]) -> Broken | None:
    """Compile, since a stray `return` or a repeated argument gets past `ast.parse`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            text = "\n".join(lines) + "\n"
            compile(text, "<submission>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        at, message = error.lineno or 1, error.msg
    except (RecursionError, MemoryError):
        at, message = 1, "too deeply nested"
    except ValueError as error:
        at, message = 1, str(error)
    else:
        return None
    # Line numbers in the message would count from the start of this statement.
    message = re.sub(r" \(detected at line \d+\)| on line \d+", "", message)
    return Broken(1, len(lines), min(max(at, 1), len(lines)), message)


def _mend(lines: list[str], broken: list[Broken], offset: int) -> bool:
    """Mend or blank each statement in place, and tell whether any was Python 2."""
    old = False
    for span in _statements(lines):
        statement = lines[span]
        if not _error(statement):
            continue
        # Python 2 read a tab as reaching the next multiple of eight columns.
        spaced = [magics.indent_of(line).expandtabs(8) + line.lstrip() for line in statement]
        spaced = [_F_STRING.sub(_requote, line) for line in spaced]
        if not (error := _error(spaced)):
            lines[span] = spaced
        elif not _error(restored := magics.uncomment_magics(spaced)):
            lines[span] = restored
        elif not _error(converted := python2.convert(spaced)):
            lines[span], old = converted, True
        else:
            lines[span] = [""] * len(statement)
            shift = offset + span.start
            code = [n for n, line in enumerate(statement, 1) if line.strip()[:1] not in ("", "#")]
            first, last = (code[0], code[-1]) if code else (1, len(statement))
            at = min(max(error.at, first), last)
            broken.append(replace(error, first=first + shift, last=last + shift, at=at + shift))
    return old


def _requote(string: re.Match[str]) -> str:
    """Python 3.12 allows f"{costs["train"]}", and the author's Python may be newer than ours."""
    quote, other = ("'", '"') if string[1] == "'" else ('"', "'")
    return _FIELD.sub(lambda field: field[0].replace(quote, other), string[0])


def _statements(lines: list[str]) -> list[slice]:
    """Cut into statements, keeping a function whole when one of its lines lost its indent."""
    spans: list[slice] = []
    definition = None
    for span in top_level(lines):
        statement = lines[span]
        if _DEFINITION.match(statement[0]):
            definition = len(spans)
        elif definition is not None and any(map(_RETURN.match, statement)):
            error = _error(statement)
            if error and re.match("unexpected indent|'return' outside", error.message):
                span = slice(spans[definition].start, span.stop)
                del spans[definition:]
        spans.append(span)
    return spans


def _convert_the_rest(code: list[str], written: list[str]) -> None:
    """Convert the statements that parse as Python 3 but meant something else in Python 2."""
    for span in top_level(code):
        statement = code[span]
        if statement == written[span] and python2.CHANGED_MEANING.search("\n".join(statement)):
            converted = python2.convert(statement)
            if not _error(converted):
                code[span] = converted


def _drop_late_declarations(code: list[str]) -> None:
    """Any cell may open with `from __future__` or `global`, but only the top of a module may."""
    for index in logical_starts(code):
        if _ONLY_AT_THE_TOP.match(code[index]):
            end = logical_end(code, index)
            code[index:end] = [""] * (end - index)
