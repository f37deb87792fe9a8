"""Run one task on one submission, confined, for a command that is not an audit."""

from pathlib import Path
from typing import Any

from gradcheck.audit.child.pool import Pool, Stopped
from gradcheck.audit.child.protocol import Request
from gradcheck.audit.settings import Limits
from gradcheck.cli.console import BAD_INPUT, STATUS, stop
from gradcheck.verdict import Verdict


def in_child(task: str, path: Path, limits: Limits, *arguments: Any) -> Any:
    """Return what `task` makes of a submission, or exit with the reason why it could not."""
    try:
        with Pool(task) as pool:
            return pool.submit(Request(str(path), arguments, limits)).result().value
    except Stopped as stopped:
        unreadable = stopped.finding.code == "unreadable"
        stop(stopped.finding.message, BAD_INPUT if unreadable else STATUS[Verdict.INCONCLUSIVE])
