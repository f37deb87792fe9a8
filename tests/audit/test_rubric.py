from dataclasses import replace

import pytest

from gradcheck.audit.hints import LEVELS, reveal
from gradcheck.audit.result import Finding
from gradcheck.audit.rubric import grade
from tests.render.audits import FAIL, FAILED, INCONCLUSIVE, NETWORK, PASS, PASSED, SLOPE, UNKNOWN


def failing(*paths, stage=None):
    networks = tuple(replace(NETWORK, stages=stages) for stages in paths)
    return replace(FAILED, networks=networks, findings=(Finding("x", "error", "x", stage),))


@pytest.mark.parametrize(
    ("audit", "score"),
    [
        (PASSED, 10),
        (FAILED, 5),
        (replace(FAILED, findings=(SLOPE, Finding("wrong-network", "error", "x"))), 3),
        (failing({"forward": PASS, "backward": PASS, "update": FAIL}, stage="update"), 9),
        (failing({"backward": PASS}, {"forward": PASS, "backward": FAIL}, stage="backward"), 5),
        (failing({"forward": PASS, "backward": PASS}, stage="initialiser"), 9),
        (failing({"forward": PASS, "cost": FAIL, "backward": INCONCLUSIVE}, stage="cost"), 4),
        (failing({"forward": PASS, "backward": PASS}), 8),  # not the required network
        (failing({"forward": FAIL}), 0),  # a crash reaches nothing else
        (failing(), 0),  # a syntax error
    ],
)
def test_each_stage_earns_all_of_its_points_or_none(audit, score):
    assert (grade(audit).score, grade(audit).possible) == (score, 10)
    assert [grade(reveal(audit, level)) for level in LEVELS] == [grade(audit)] * len(LEVELS)


def test_inconclusive_work_has_no_grade():
    assert grade(UNKNOWN) is None


def test_only_the_listed_stages_count():
    result = grade(FAILED, {"forward": 0.1, "cost": 0.2, "backward": 1})
    assert (result.score, result.possible) == (0.3, 1.3)
