"""Grades as CSV: one table for a spreadsheet, one for Canvas's gradebook."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import get_args

from gradcheck.audit.result import Audit, Results, Stage, Student
from gradcheck.render import words

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"(^|[;\t])(?=[\s\"]*[=+\-@])")


def table(results: Results) -> str:
    """Return a row for every student. Inconclusive work has a reason in place of a score."""
    head = ["id", "name", "lms_id", "late", "verdict", "score", "possible", *get_args(Stage)]
    rows = [[*head, "mistake", "place", "review"], *map(_row, results.submissions)]
    return "\ufeff" + _csv(rows)  # without the mark, Excel garbles names outside ASCII


def canvas(results: Results) -> str:
    """Return Canvas's import form. It leaves out inconclusive work and anonymous students."""
    graded = [(a.student, a.grade) for a in results.submissions if a.student and a.grade]
    rows: list[Sequence[object]] = [("Student", "ID", "Section", results.title)]
    rows += (("Points Possible", "", "", grade.possible) for _, grade in graded[:1])
    rows += ((who.name, who.lms_id, "", grade.score) for who, grade in graded if who.lms_id)
    return _csv(rows)


def _row(audit: Audit) -> list[object]:
    who, grade = audit.student or Student(audit.id, ""), audit.grade
    earned = {mark.stage: mark.earned for mark in grade.marks} if grade else {}
    first = words.headline(audit)
    return [
        *(audit.id, who.name, who.lms_id, "late" if who.late else "", audit.verdict),
        *((grade.score, grade.possible) if grade else ("", "")),
        *(earned.get(stage) for stage in get_args(Stage)),
        *((words.label(first), words.place(first)) if first else ("", "")),
        words.review(audit),
    ]


def _csv(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:.10g}"
    return "" if value is None else _FORMULA.sub(r"\1'", words.plain(str(value)))
