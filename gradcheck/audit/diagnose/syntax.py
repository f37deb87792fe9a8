"""Mend a line that does not parse, where one character is all that it lacks."""

import re
from collections.abc import Iterator

from gradcheck.audit.load import Source
from gradcheck.audit.load.repair import to_source


def mended(source: Source, number: int) -> str | None:
    """Return a text for line `number` with which its statement parses, or fails further on."""
    broken = next((each for each in source.broken if each.at == number), None)
    if broken is None:
        return None
    lines = [line.text for line in source.lines[broken.first - 1 : broken.last]]
    at = number - broken.first
    for text in _variants(lines[at]):
        left = to_source(source.file, {None: [*lines[:at], text, *lines[at + 1 :]]}).broken
        if all(each.at > at + 1 and "was never closed" not in each.message for each in left):
            return text
    return None


def _variants(line: str) -> Iterator[str]:
    code = line.partition("#")[0].rstrip()
    rest = line[len(code) :]
    if re.match(r"\s*(if|elif|while|assert)\b", code):
        yield re.sub(r"(?<![=!<>])=(?!=)", "==", code, count=1) + rest
    yield from (code + ending + rest for ending in (":", ")", "]", "))"))
    if code.endswith(")"):
        yield code[:-1] + rest
