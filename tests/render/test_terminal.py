from dataclasses import replace

from gradcheck.audit import rubric
from gradcheck.audit.result import Edit, Results
from gradcheck.render import terminal, words
from tests.render.audits import FAILED, PASSED, SLOPE, UNKNOWN

REPORT = """\
week3.ipynb   2 layers (tanh, sigmoid), cross-entropy, examples in columns

         finite differences   JAX
  dW2    ok  3e-11            ok  2e-16
  dW1    wrong  0.77          wrong  0.77

error[wrong-slope]: `dZ1` is the first wrong value; dW1 and db1 follow from it
  --> week3.ipynb, cell 9, line 4, in backward
    4 |     dZ1 = W2.T @ dZ2 * (1 - Z1**2)
      |                             ^^
  = note: the slope of tanh is 1 - A1**2, where A1 = tanh(Z1)
  = smallest failing network: sizes (1, 1, 1), m = 1: yours -0.112, true 0.207
  = fix (passes every check):
    4 -     dZ1 = W2.T @ dZ2 * (1 - Z1**2)
    4 +     dZ1 = W2.T @ dZ2 * (1 - A1**2)

fail   ok: forward, cost   wrong: backward"""

SUMMARY = """\
4 submissions: 1 pass, 2 fail, 1 inconclusive
partial: the run was interrupted

mistakes
    2  wrong-slope  `dZ1` is the first wrong value; dW1 and db1 follow from it

for a person to look at
  private.py: `labkit` is absent"""


def test_a_failure_shows_its_table_place_cause_and_fix():
    assert terminal.report(FAILED) == REPORT
    assert "\x1b[" in terminal.report(FAILED, color=True)


def test_explain_adds_the_wiring_and_what_was_not_run():
    added = set(terminal.report(FAILED, explain=True).splitlines()) - set(REPORT.splitlines())
    assert added == {
        "  = wiring: forward: forward(X, parameters)",
        "  = not run: cell 2: load_planar_dataset()",
    }


def test_carets_stay_under_the_span_after_tabs_and_wide_letters():
    finding = replace(SLOPE, source="\t误差 = Z1", span=(6, 8))
    assert f"    4 |     误差 = Z1\n      | {' ' * 11}^^\n" in terminal.diagnostic(finding)


def test_a_fix_in_another_file_names_it():
    finding = replace(SLOPE, fix=(Edit("ops.py", None, 3, "a\nb", "c"),))
    assert terminal.diagnostic(finding).endswith("--> ops.py:3\n    3 - a\n    4 - b\n    3 + c")


def test_a_class_is_summarised_by_mistake():
    assert terminal.summary(Results((FAILED, UNKNOWN, PASSED, FAILED), partial=True)) == SUMMARY


def test_those_to_look_at_are_listed_by_reason_with_fails_that_were_not_judged_whole():
    crashed = replace(FAILED, networks=(), findings=(replace(SLOPE, stage=None),))
    audits = (*[UNKNOWN] * 5, replace(crashed, grade=rubric.grade(crashed)))
    assert terminal.summary(Results(audits)).splitlines()[-2:] == [
        "  private.py, private.py, private.py and 2 more: `labkit` is absent",
        "  week3.ipynb: no points for what could not be judged: backward",
    ]
    assert (words.groups(audits)[-1].label, words.groups(audits)[-1].members) == (
        "check-score",
        (5,),
    )


def test_the_wrong_network_never_gets_full_marks_unseen():
    other = replace(PASSED, verdict=FAILED.verdict, findings=(replace(SLOPE, stage=None),))
    assert "full marks" in words.review(replace(other, grade=rubric.grade(other, {"backward": 9})))
    assert words.review(replace(FAILED, grade=rubric.grade(FAILED, {"forward": 9}))) == ""
