"""Convert Python 2 to Python 3 with fissix, line for line."""

import re
from functools import cache
from typing import Any

# These never add a line, and never need an import.
_FIXERS = (
    "basestring dict except exec filter has_key imports long map ne numliterals print raise "
    "raw_input repr tuple_params unicode xrange zip"
)
_ONLY_PYTHON2 = re.compile(
    r"^[^#\n]*?(\b(xrange|raw_input)\(|\.(iter(items|keys|values)|has_key)\()", re.MULTILINE
)
_PORTED = re.compile(r"\b(xrange\s*=|def xrange|import\b.*\bxrange|six)\b|\bxrange\s*=")
CHANGED_MEANING = re.compile(
    r"\b(x?range|map|zip|filter|raw_input|long|unicode|has_key|(iter)?(keys|values|items))\s*\("
    r"|\b(basestring|cPickle)\b"
)


def uses_python2_names(text: str) -> bool:
    """Tell whether code that parses as Python 3 could only have run on Python 2."""
    hinted = any(word in text for word in ("xrange", "raw_input", ".iter", ".has_key"))
    return hinted and bool(_ONLY_PYTHON2.search(text)) and not _PORTED.search(text)


def convert(lines: list[str]) -> list[str]:
    """Return one statement as Python 3, or unchanged if it is not Python 2."""
    tool = _tool()  # a failure to load it is ours, and must not pass for a syntax error
    try:
        text = str(tool.refactor_string("\n".join(lines) + "\n", "<submission>"))
    except Exception:  # noqa: BLE001 - its errors share no other base
        return lines
    converted = text.split("\n")[:-1]
    # Unpacking a tuple argument is the one fix that takes a line of its own.
    for index in reversed(range(len(converted) - 1)):
        if len(converted) > len(lines) and re.search(r"\) = xxx_todo_changeme", converted[index]):
            converted[index : index + 2] = [f"{converted[index]}; {converted[index + 1].strip()}"]
    return converted if len(converted) == len(lines) else lines


@cache
def _tool() -> Any:
    from fissix.refactor import RefactoringTool  # type: ignore[import-untyped]

    return RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS.split()])
