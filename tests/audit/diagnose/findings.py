"""The first error in a program, and the line that it should name."""

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings


def first(text):
    found = evidence(read("net.py", content=text), Settings()).audit.findings
    return next(finding for finding in found if finding.severity == "error")


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1
