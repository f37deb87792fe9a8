"""Rewrite IPython's syntax as Python, line for line.

IPython's own transformer folds a timed cell into one string, which loses its lines.
"""

import re
from itertools import takewhile
from pathlib import PurePosixPath

from gradcheck.audit.load.statements import logical_starts

_CELL_MAGIC = re.compile(r"\s*%%\w")
_RUNS_ITS_BODY = re.compile(r"\s*%%((time|capture|prun|memit|debug)\b|(write)?file\b.*\.py\b)")
_TIMED = re.compile(r"(\s*(?:[\w.,\s]+=\s*)?)%time\s+(\S.*)")
_RUN = re.compile(r"""(\s*)%run\s+(?:-\w\s+)*["']?([\w./]+)""")
_CAPTURED = re.compile(r"(\s*[\w.,\s]+=\s*)(!|%[A-Za-z])")
_COMMAND = re.compile(
    r"\s*(!|%{1,2}\s?[A-Za-z]|\?|[\w.*]+\?{1,2}\s*$|(pip3?|conda)\s+\w|(cd|ls|mkdir)\s+[\w/~.'\"-])"
)
_COLAB_MARK = "# Commented out IPython magic to ensure Python compatibility."
_EXPORT = re.compile(rf"^({re.escape(_COLAB_MARK)}|# %%( |$)|#\s+jupytext:)", re.MULTILINE)
_COMMENTED_CODE = re.compile(r"^(\s*)# (\s*%(time|run)\s)")
_COMMENTED_MAGIC = re.compile(r"^(\s*)# ?(\s*([\w.]+\s*=\s*)?[%!](?!%))")


def indent_of(line: str) -> str:
    """Return the white space that `line` starts with."""
    return line[: len(line) - len(line.lstrip())]


def open_cell(lines: list[str]) -> list[str]:
    """Apply what IPython does to a whole cell: its cell magic, and its first line's indent."""
    lines = list(lines)
    for index, line in enumerate(lines):
        if _RUNS_ITS_BODY.match(line):
            lines[index] = ""
        elif _CELL_MAGIC.match(line):
            return [""] * len(lines)
        elif line.strip() and not line.lstrip().startswith("#"):
            return [each.removeprefix(indent_of(line)) for each in lines]
    return lines


def restore_export(lines: list[str]) -> list[str]:
    """Bring back the code that Colab or jupytext commented out along with a magic."""
    if not _EXPORT.search("\n".join(lines)):
        return lines
    lines = list(lines)
    for index, line in enumerate(lines):
        if line.startswith(_COLAB_MARK):
            cell = list(takewhile(lambda each: each.startswith("#"), lines[index + 1 :]))
            if cell and _RUNS_ITS_BODY.match(cell[0][2:]):
                lines[index + 1 : index + 1 + len(cell)] = open_cell([each[2:] for each in cell])
    return [_COMMENTED_CODE.sub(r"\1\2", line) for line in lines]


def uncomment_magics(lines: list[str]) -> list[str]:
    """Undo an export's comments, which can empty a block or cut the `% (a, b)` off a call."""
    return neutralise([_COMMENTED_MAGIC.sub(r"\1\2", line) for line in lines])


def neutralise(lines: list[str]) -> list[str]:
    """Replace each magic, shell command and request for help by harmless Python."""
    lines = list(lines)
    for index in logical_starts(lines):
        line = lines[index]
        if timed := _TIMED.match(line):
            lines[index] = timed[1] + timed[2]
        elif (run := _RUN.match(line)) and (module := _module(run[2])):
            lines[index] = f"{run[1]}from {module} import *"
        elif (captured := _CAPTURED.match(line)) or _COMMAND.match(line):
            lines[index] = f"{captured[1]}[]" if captured else f"{indent_of(line)}pass"
            for following in range(index + 1, len(lines)):
                if not line.endswith("\\"):
                    break
                line, lines[following] = lines[following], ""
    return lines


def _module(script: str) -> str | None:
    """Return the module that `%run script` amounts to importing."""
    parts = PurePosixPath(re.sub(r"\.(py|ipynb)$", "", script)).parts
    names = [part for part in parts if part != ".."]
    if not names or not all(name.isidentifier() for name in names):
        return None
    ups = len(parts) - len(names)
    return "." * (ups + bool(ups)) + ".".join(names)
