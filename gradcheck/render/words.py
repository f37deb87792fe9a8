"""The wording that all formats share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gradcheck.audit.result import Audit, Edit, Finding, Row
from gradcheck.audit.rubric import has_stageless_fault
from gradcheck.verdict import Score, Verdict, worst

# Control characters, line separators, text-direction overrides, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
OUTCOMES = {Verdict.PASS: "ok", Verdict.FAIL: "wrong", Verdict.INCONCLUSIVE: "unclear"}


def plain(text: str) -> str:
    """Return `text` as one line that no terminal or parser acts on: ESC becomes `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def lines(text: str) -> list[str]:
    """Split at the line endings that Python knows; `str.splitlines` also splits at form feeds."""
    return re.split(r"\r\n|\r|\n", text.removesuffix("\n").removesuffix("\r"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name(audit: Audit) -> str:
    return audit.student.name if audit.student else audit.id


def place(at: Finding | Edit) -> str:
    """Return "net.py:7" or "week3.ipynb, cell 9, line 7", as far as it is known."""
    if at.file and at.line and at.cell is None:
        return f"{at.file}:{at.line}"
    parts = (at.file, at.cell and f"cell {at.cell}", at.line and f"line {at.line}")
    return ", ".join(part for part in parts if part)


def error(score: Score) -> str:
    """Return the measured relative error in as few digits as matter."""
    if score.error is None:
        return ""
    return f"{score.error:.2g}" if score.error >= 0.01 or not score.error else f"{score.error:.0e}"


def row_verdict(row: Row) -> Verdict:
    """One oracle that is sure settles an array that the other could not measure."""
    sure = [s.verdict for s in (row.differences, row.jax) if s and s.verdict != "inconclusive"]
    return worst(sure)


def headline(audit: Audit) -> Finding | None:
    """Return the finding that explains a verdict other than pass."""
    return audit.findings[0] if audit.findings and not audit.verdict else None


def review(audit: Audit) -> str:
    """Return why a person should look at a submission before its grade stands, or ""."""
    if audit.verdict is Verdict.INCONCLUSIVE:
        return audit.findings[0].message if audit.findings else "it could not be checked"
    if not audit.grade:
        return ""
    marks = audit.grade.marks
    if audit.grade.score == audit.grade.possible and has_stageless_fault(audit):
        return "full marks, though the work as a whole has a fault: `forward` is worth nothing"
    unjudged = [m.stage for m in marks if m.verdict == "inconclusive" and m.earned < m.possible]
    return f"no points for what could not be judged: {', '.join(unjudged)}" if unjudged else ""


def tally(audits: Iterable[Audit]) -> dict[Verdict, int]:
    seen = Counter(audit.verdict for audit in audits)
    return {verdict: seen[verdict] for verdict in Verdict}


@dataclass(frozen=True)
class Group:
    """The submissions, by position, that share a mistake or an obstacle, and its usual message."""

    label: str
    verdict: Verdict
    message: str
    members: tuple[int, ...]


def label(finding: Finding) -> str:
    """Name a kind of mistake. Where hints hide the cause, the stage is all that tells two apart."""
    return f"{finding.stage} fault" if finding.code == "fault" and finding.stage else finding.code


def groups(audits: Iterable[Audit]) -> list[Group]:
    """Group a class by mistake, then by obstacle, the commonest first."""
    found: defaultdict[tuple[Verdict, str], dict[int, str]] = defaultdict(dict)
    for index, audit in enumerate(audits):
        errors = [finding for finding in audit.findings if finding.severity == "error"]
        if not audit.verdict:
            for finding in errors or audit.findings[:1]:
                found[audit.verdict, label(finding)].setdefault(index, finding.message)
        if audit.verdict is Verdict.FAIL and (reason := review(audit)):
            found[Verdict.INCONCLUSIVE, "check-score"][index] = reason
    result = [
        Group(code, verdict, Counter(members.values()).most_common(1)[0][0], tuple(members))
        for (verdict, code), members in found.items()
    ]
    return sorted(result, key=lambda group: (group.verdict, -len(group.members), group.label))
