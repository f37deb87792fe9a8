"""Every code that a finding can carry, with the lesson that `gradcheck explain` prints."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Code:
    """`group` is the heading under which the manual lists it."""

    title: str
    lesson: str
    group: str


def _read(text: str) -> dict[str, Code]:
    found = {}
    for section in text.split("\n## ")[1:]:
        group, *entries = section.split("\n### ")
        for entry in entries:
            heading, _, lesson = entry.partition("\n")
            code, _, title = heading.partition(": ")
            found[code] = Code(title, lesson.strip(), group.strip())
    return found


MANUAL = Path(__file__).with_name("codes.md")
CODES = _read(MANUAL.read_text(encoding="utf-8"))
