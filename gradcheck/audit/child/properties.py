"""The child's task for `gradcheck properties PATH`."""

from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import Submission
from gradcheck.audit.settings import Settings
from gradcheck.properties import runner


def run(submission: Submission, settings: Settings, examples: int) -> list[runner.Row]:
    """Run the catalogue under Hypothesis on each network of a submission."""
    wirings = discover(Program(submission), settings.seed).wirings
    subjects = (bound(wiring).subject for wiring in wirings)
    runs = (runner.run(subject, examples=examples, seed=settings.seed) for subject in subjects)
    return [row for rows in runs for row in rows]
