"""Audit every student of a download."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gradcheck.audit import run
from gradcheck.audit.assignment import Assignment
from gradcheck.audit.hints import reveal
from gradcheck.audit.result import Audit, Finding
from gradcheck.classroom.download import Download
from gradcheck.classroom.entries import Refused
from gradcheck.classroom.unpack import unpack
from gradcheck.verdict import Verdict

UNCHECKED = Finding(
    "not-checked", "warning", "the run was interrupted before this work was checked"
)


def audits(
    download: Download, assignment: Assignment, *, workers: int | None, advance: Callable[[], None]
) -> tuple[Audit, ...]:
    """Return a graded audit for each student, calling `advance` as each is done.

    Ctrl-C ends the run early, and those not reached have the one finding `UNCHECKED`.
    """
    handins = download.handins
    done = [Audit(handin.id, Verdict.INCONCLUSIVE, (UNCHECKED,)) for handin in handins]
    owners: list[tuple[int, Iterable[str]]] = []

    def jobs(scratch: str) -> Iterator[run.Job]:
        """Unpack each student's work as its turn comes, so that the workers start at once."""
        for index, handin in enumerate(handins):
            folder = Path(scratch, str(index), "submission")
            try:
                unread = unpack(handin.files, folder)
            except Refused as error:
                reason = Finding("unreadable", "warning", str(error))
                done[index] = replace(done[index], findings=(reason,))
                advance()
            else:
                owners.append((index, unread))
                yield handin.id, folder

    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="gradcheck-") as scratch:
        for job, audit in run.audit_all(jobs(scratch), assignment.settings, workers=workers):
            index, unread = owners[job]
            done[index] = reveal(run.with_unread(audit, unread), assignment.settings.hints)
            advance()
    return tuple(
        assignment.graded(replace(audit, student=handin.student))
        for audit, handin in zip(done, handins, strict=True)
    )
