"""Every code that a finding can carry, with the lesson that `gradcheck explain` prints."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Code:
    """`group` is the heading under which the manual lists it.

    A cause that an edit can establish has a `headline`, which the manual holds as a comment. In
    it, {it} stands for the statement's value and {part} for the text that the edit replaces.
    """

    title: str
    lesson: str
    group: str
    headline: str


def _read(text: str) -> dict[str, Code]:
    found = {}
    for section in text.split("\n## ")[1:]:
        group, *entries = section.split("\n### ")
        for entry in entries:
            heading, _, lesson = entry.partition("\n")
            code, _, title = heading.partition(": ")
            said = re.match(r"<!-- (.*) -->", lesson)
            headline, lesson = (said[1], lesson[said.end() :]) if said else (title, lesson)
            found[code] = Code(title, lesson.strip(), group.strip(), headline)
    return found


MANUAL = Path(__file__).with_name("codes.md")
CODES = _read(MANUAL.read_text(encoding="utf-8"))
