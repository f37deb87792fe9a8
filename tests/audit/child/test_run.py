"""The run around the checks, with a submission that states its own verdict in their place."""

from contextlib import closing
from itertools import count

import pytest

from gradcheck.audit import run
from gradcheck.audit.settings import Settings

DECIDE = """
from gradcheck.audit.result import Audit, Edit, Finding
from gradcheck.verdict import Verdict

replies = []

def decide(id, reply, settings):
    replies.append(reply)
    fix = reply.get("fix") and (Edit(id, None, 1, "verdict = 'fail'", reply["fix"]),)
    findings = (Finding("wrong", "error", "wrong", fix=fix),) * (reply["verdict"] == "fail")
    return Audit(id, Verdict(reply["verdict"]), findings)
"""


@pytest.fixture(autouse=True)
def _plain_checks(tasks, monkeypatch):
    (tasks / "credulous.py").write_text(DECIDE)
    monkeypatch.setattr(run, "EXAMINE", "plain:examine")
    monkeypatch.setattr(run, "DECIDE", "credulous:decide")


def write(path, verdict, fix=None):
    path.write_text(f"verdict = {verdict!r}\nanswer = dict(verdict=verdict, fix={fix!r})\n")
    return path


@pytest.mark.parametrize("workers", [1, 2])
def test_every_job_gets_one_audit_whatever_the_others_do(tmp_path, workers):
    write(tmp_path / "right.py", "pass")
    write(tmp_path / "wrong.py", "fail")
    write(tmp_path / "odd.py", "nonsense")
    (tmp_path / "exits.py").write_text("raise SystemExit")
    names = ["exits.py", "right.py", "missing.py", "odd.py", "wrong.py"]
    audits = dict(run.audit_all([(n, tmp_path / n) for n in names], Settings(), workers=workers))
    assert [
        (a.id, a.verdict, *(f.code for f in a.findings)) for _, a in sorted(audits.items())
    ] == [
        ("exits.py", "inconclusive", "process-died"),
        ("right.py", "pass"),
        ("missing.py", "inconclusive", "unreadable"),
        ("odd.py", "inconclusive", "internal-error"),
        ("wrong.py", "fail", "wrong"),
    ]


def test_a_fix_stands_only_if_the_fixed_code_passes_on_other_cases(tmp_path):
    from credulous import replies

    path = write(tmp_path / "net.py", "fail", fix="verdict = 'pass'")
    before = path.read_text()
    assert run.audit(path).findings[0].fix[0].new == "verdict = 'pass'"
    assert [(r["seed"], r["hints"]) for r in replies[-2:]] == [(0, "fix"), (1, "verdict")]
    assert path.read_text() == before


@pytest.mark.parametrize("fix", ["verdict = 'fail' ", "verdict = 'inconclusive'", "exit()"])
def test_a_fix_that_is_not_proved_is_dropped(tmp_path, fix):
    result = run.audit(write(tmp_path / "net.py", "fail", fix))
    assert (result.verdict, [finding.fix for finding in result.findings]) == ("fail", [None])


@pytest.mark.parametrize(("rest", "whole"), [("pass", "inconclusive"), ("fail", "fail")])
def test_a_folder_with_a_damaged_file_cannot_pass(tmp_path, rest, whole):
    write(tmp_path / "helper.py", rest)
    (tmp_path / "work.ipynb").write_text('{"cells": [')
    result = run.audit(tmp_path)
    assert result.verdict == whole
    assert result.findings[-1].message.startswith("work.ipynb is not a whole notebook")


def test_jobs_are_taken_only_as_results_are(tmp_path):
    path, numbers = write(tmp_path / "net.py", "pass"), count()
    with closing(run.audit_all(((str(n), path) for n in numbers), Settings(), workers=1)) as audits:
        assert next(audits)[0] == 0
    assert next(numbers) < 100
