from dataclasses import replace
from pathlib import Path

import pytest

from gradcheck.audit.hints import LEVELS, reveal
from gradcheck.audit.result import Finding, Results
from gradcheck.render import formats, github, grades, html, terminal
from tests.render.audits import FAILED, PASSED, SLOPE, UNKNOWN

AUDIT = replace(FAILED, findings=(SLOPE, Finding("odd-shape", "warning", "transposed")))
FIRST_SHOWN = {
    "place": ["W2.T", "line 4", "dW1", "forward(X, parameters)"],
    "cause": ["wrong-slope", "first wrong", "slope of tanh", "0.207", "0.77", "odd-shape"],
    "fix": ["(1 - A1**2)"],
}


def everything(audit):
    results = Results((audit,))
    texts = [formats.document(name, results) for name in formats.summaries()]
    texts += [f(results) for f in (github.summary, grades.table, terminal.summary, html.report)]
    texts += [terminal.report(audit, explain=True)]
    return "".join(texts) + github.annotations(audit, Path())


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_shows_its_own_and_nothing_of_the_next_in_any_format(level):
    shown = everything(reveal(AUDIT, level))
    for needed, secrets in FIRST_SHOWN.items():
        allowed = LEVELS.index(level) >= LEVELS.index(needed)
        assert [secret for secret in secrets if (secret in shown) != allowed] == []
    assert ("<mark>" in shown) == (level != "verdict")


def test_revealing_in_steps_is_the_same_as_at_once():
    for number, low in enumerate(LEVELS):
        assert {repr(reveal(reveal(AUDIT, high), low)) for high in LEVELS[number:]} == {
            repr(reveal(AUDIT, low))
        }


@pytest.mark.parametrize("audit", [PASSED, UNKNOWN])
def test_work_that_did_not_fail_has_nothing_to_hide(audit):
    assert reveal(audit, "verdict") == audit
