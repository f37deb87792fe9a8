"""The child's task for `gradcheck properties PATH`."""

from gradcheck.audit.adapter import adapted
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import Submission
from gradcheck.audit.settings import Settings
from gradcheck.audit.subjects import subjects
from gradcheck.properties import runner


def run(submission: Submission, settings: Settings, examples: int) -> list[runner.Row]:
    """Run the catalogue under Hypothesis on each network of a submission."""
    if settings.adapter is None:
        found = subjects(submission)
    else:
        try:
            found = adapted(Program(submission), settings.adapter).subjects
        except Exception:  # noqa: BLE001 - an audit says whose fault it is
            return []
    runs = (runner.run(subject, examples=examples, seed=settings.seed) for subject in found)
    return [row for rows in runs for row in rows]
