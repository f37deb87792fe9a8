import csv
from functools import cache
from pathlib import Path

import pytest

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

SUBMISSIONS = Path(__file__).parents[2] / "data" / "submissions"
with (SUBMISSIONS / "expected.tsv").open(encoding="utf-8") as file:
    WRONG = {r["name"]: r for r in csv.DictReader(file, delimiter="\t") if r["verdict"] == "fail"}


@cache
def findings(name):
    found = evidence(read(SUBMISSIONS / name), Settings()).audit.findings
    return [finding for finding in found if finding.severity == "error"]


@pytest.mark.parametrize("name", WRONG)
def test_one_fault_gives_one_finding_at_its_line(name):
    [finding], row = findings(name), WRONG[name]
    assert (finding.file, str(finding.cell or ""), str(finding.line)) == (
        row["file"],
        row["cell"],
        row["line"],
    )


@pytest.mark.parametrize("name", WRONG)
def test_every_fix_passes_on_fresh_cases_when_applied(name):
    edits = [edit for finding in findings(name) for edit in finding.fix]
    fixed = evidence(read(SUBMISSIONS / name, edits=edits), Settings(hints="verdict", seed=7))
    assert fixed.audit.verdict == "pass"


def test_the_messages_are_those_of_the_snapshot():
    lines = []
    for name in WRONG:
        [f] = findings(name)
        lines += [
            f"{name} [{f.code}] {f.stage}: {f.message}",
            f"    at: {f.source[slice(*f.span)]}",
        ]
        lines += [f"    fix: {row.strip()}" for edit in f.fix for row in edit.new.split("\n")]
    snapshot = Path(__file__).with_name("messages.txt").read_text(encoding="utf-8")
    assert "\n".join(lines) + "\n" == snapshot
