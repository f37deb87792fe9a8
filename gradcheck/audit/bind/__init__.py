"""Find the networks in a submission's code, and make each one a Subject."""

import os

from gradcheck.audit.bind.bound import bound
from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import read
from gradcheck.subject import Subject

__all__ = ["subjects"]


def subjects(path: str | os.PathLike[str]) -> list[Subject]:
    """Return the networks of a file or folder. Its code runs in this process, unconfined."""
    return [bound(wiring).subject for wiring in discover(Program(read(path)), seed=0).wirings]
