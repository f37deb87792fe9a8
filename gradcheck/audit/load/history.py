"""A kernel's history -> the cells as they stand now.

The kernel does not record which cell a run came from, so this goes by what the runs hold.
"""

import re
from difflib import SequenceMatcher

from gradcheck.audit.load.cells import split_lines
from gradcheck.audit.load.statements import top_level

_DEFINED = re.compile(r"^(?:def|class)\s+(\w+)", re.MULTILINE)
_LOOP = re.compile(r"^(?:for|while)\b", re.MULTILINE)
_INNER_LOOP = re.compile(r"^[ \t]+(?:for|while)\b", re.MULTILINE)
_HEADER = re.compile(r"def\s[^:]*|class\s+(\w+)\b(?!\(\1\))[^:]*")  # `class A(A)` replaces nothing
_WORD = re.compile(r"\w+")
_SAME_CELL = 0.8  # the share of words that an edit to a cell leaves


def current(history: list[str]) -> list[str]:
    """Blank what was edited and run again, since its faults are past. No line changes its place."""
    return _without_redefined(_without_reruns(history))


def _without_reruns(history: list[str]) -> list[str]:
    runs = list(history)
    latest: list[str] = []
    for index, text in reversed(list(enumerate(history))):
        if not (_DEFINED.search(text) or _LOOP.search(text)):
            continue
        if any(_replaces(later, text) for later in latest):
            runs[index] = ""
        else:
            latest.append(text)
    return runs


def _replaces(later: str, earlier: str) -> bool:
    if not {*_DEFINED.findall(earlier)} <= {*_DEFINED.findall(later)}:
        return False
    words = SequenceMatcher(None, _WORD.findall(earlier), _WORD.findall(later), autojunk=False)
    return words.quick_ratio() >= _SAME_CELL and words.ratio() >= _SAME_CELL


def _without_redefined(runs: list[str]) -> list[str]:
    """Blank each definition that was rewritten since the last training, which must use the new one.

    One that was rewritten and then trained again stays, as it may belong to another network.
    """
    cells = [split_lines(text) for text in runs]
    statements = [
        (lines, span, "\n".join(lines[span])) for lines in cells for span in top_level(lines)
    ]
    looping = (text for *_, text in statements if _INNER_LOOP.search(text))
    trainers = {name for text in looping for name in re.findall(r"\bdef\s+(\w+)", text)}
    rewritten: set[str] = set()
    trained = False
    for lines, span, text in reversed(statements):
        if not (header := _HEADER.match(text)):
            calls = re.findall(r"(\w+)\(", text)
            trained = trained or bool(_LOOP.match(text) or trainers.intersection(calls))
        elif (signature := "".join(header[0].split())) in rewritten:
            lines[span] = [""] * len(lines[span])
            if trained:  # any namesake before this one may have been trained in its turn
                rewritten.remove(signature)
        elif not trained:
            rewritten.add(signature)
    return ["\n".join(lines) for lines in cells]
