"""Turn a file, notebook or folder into Python 3 text, without running any of it."""

from gradcheck.audit.load.imports import resolve
from gradcheck.audit.load.source import Broken, Line, Source, Submission, Unreadable
from gradcheck.audit.load.submission import read

__all__ = ["Broken", "Line", "Source", "Submission", "Unreadable", "read", "resolve"]
