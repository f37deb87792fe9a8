"""The child's task for `gradcheck properties PATH`."""

from gradcheck.audit.adapter import adapted
from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import Submission
from gradcheck.audit.settings import Settings
from gradcheck.properties import runner


def run(submission: Submission, settings: Settings, examples: int) -> list[runner.Row]:
    """Run the catalogue under Hypothesis on each network of a submission."""
    program = Program(submission)
    if settings.adapter is None:
        subjects = [bound(wiring).subject for wiring in discover(program, settings.seed).wirings]
    else:
        try:
            subjects = adapted(program, settings.adapter).subjects
        except Exception:  # noqa: BLE001 - an audit says whose fault it is
            return []
    runs = (runner.run(subject, examples=examples, seed=settings.seed) for subject in subjects)
    return [row for rows in runs for row in rows]
