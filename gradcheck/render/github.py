"""GitHub Actions: annotations for standard output, and Markdown for the step summary."""

import posixpath
import re
from pathlib import PurePath

from gradcheck.audit.result import Audit, Finding, Results
from gradcheck.render import terminal, words
from gradcheck.render.words import plain

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_MOST_BYTES = 900_000  # a summary above 1 MiB is dropped whole


def annotations(audit: Audit, root: PurePath) -> str:
    """Return one workflow command a line for each finding.

    `root` leads from the repository to the folder that the findings' files are relative to.
    """
    return "".join(_command(finding, root) for finding in audit.findings)


def summary(results: Results) -> str:
    """Return a table of verdicts, with those that need attention first."""
    audits = sorted(results.submissions, key=lambda audit: bool(audit.verdict))
    counts = ", ".join(f"{number} {verdict}" for verdict, number in words.tally(audits).items())
    text = f"### gradcheck: {counts}{' (partial)' if results.partial else ''}\n\n"
    text += "| Submission | Verdict | Place | Finding |\n|---|---|---|---|\n"
    room = _MOST_BYTES
    for shown, audit in enumerate(audits):
        first = words.headline(audit)
        cells = (words.place(first), first.message) if first else ("", "")
        row = f"| {' | '.join(map(_cell, (words.name(audit), audit.verdict, *cells)))} |\n"
        room -= len(row.encode())
        if room < 0:
            return f"{text}\nand {len(audits) - shown} more\n"
        text += row
    return text


def _command(finding: Finding, root: PurePath) -> str:
    properties: dict[str, object] = {}
    if finding.file:
        properties["file"] = posixpath.normpath(f"{root.as_posix()}/{finding.file}")
    # A cell's line is not a line of the notebook's file; the message names the cell.
    if finding.file and finding.line and finding.cell is None:
        properties |= {"line": finding.line, "endLine": finding.line}
        if finding.span:
            properties |= {"col": finding.span[0] + 1, "endColumn": finding.span[1]}
    properties["title"] = f"gradcheck {finding.code}"
    listed = ",".join(
        f"{key}={_data(plain(str(value))).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{_LEVELS[finding.severity]} {listed}::{_data(terminal.diagnostic(finding))}\n"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A").replace("##[", "##\\[")


def _cell(text: str) -> str:
    """Markdown gives no meaning to a character written as a number."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@:!]", lambda match: f"&#{ord(match[0])};", plain(text))
