from pathlib import Path

import pytest

from gradcheck.audit.adapter import draft
from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

SAMPLES = Path(__file__).parents[2] / "data" / "submissions"
RIGHT = ("c02", "c04", "c10", "c13", "c15", "f02", "f08", "f10", "f15")
WRONG = ("c01", "c07", "c11", "c14", "f01", "f05", "f13")


def through(adapter, path):
    return evidence(read(path), Settings(hints="cause", adapter=adapter)).audit


@pytest.mark.parametrize("name", RIGHT + WRONG)
def test_a_draft_runs_as_it_is_and_gives_the_known_verdict(name):
    audit = through(draft(read(SAMPLES / name)), SAMPLES / name)
    assert audit.verdict == ("pass" if name in RIGHT else "fail")


def test_one_students_draft_serves_another():
    adapter = draft(read(SAMPLES / "c04"))
    assert through(adapter, SAMPLES / "c03").findings[0].severity == "error"


def test_a_draft_never_copies_a_scripts_arithmetic():
    adapter = draft(read(SAMPLES / "f09"))
    assert "@" not in adapter
    assert "sizes=(8, 5, 1)" in adapter
    assert "still has a blank" in through(adapter, SAMPLES / "f09").findings[0].message


def test_code_that_does_not_run_is_drafted_by_its_names():
    adapter = draft(read(SAMPLES / "c08"))
    assert "labkit" in adapter
    assert through(adapter, SAMPLES / "c08").findings[0].code == "missing-dependency"


def test_a_file_with_no_network_gets_blanks_and_a_list_of_its_functions(tmp_path):
    (tmp_path / "a.py").write_text("def greet(name):\n    return name\n")
    adapter = draft(read(tmp_path))
    assert "greet(name)" in adapter
    assert through(adapter, tmp_path).verdict == "inconclusive"
