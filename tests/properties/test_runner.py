import json
from dataclasses import replace

import pytest

from gradcheck.cases import draw
from gradcheck.properties import CATALOGUE, runner
from gradcheck.properties.claims import CLAIMS, refute
from gradcheck.subject import Subject
from tests.properties.specimens import DB, PLANTED, RIGHT, specimen


def test_the_whole_catalogue_holds_for_refnn_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = runner.run()
    assert [(row["name"], row["status"]) for row in rows] == [(name, "pass") for name in CATALOGUE]
    assert runner.verdict(json.loads(json.dumps(rows))) == "pass"
    assert list(tmp_path.iterdir()) == []


def test_a_counterexample_is_shrunk_and_can_be_run_again(capsys):
    subject = specimen((DB, "dZ.sum(axis=1, keepdims=True)"), name="\x1b[2J[red]net")
    row = runner.search(CATALOGUE["gradients_match_jax"], subject, runner.seeded(50), seed=0)
    assert "(1, 1), m=2," in row["reproduce"]
    again = eval(row["reproduce"], {"CATALOGUE": CATALOGUE, "draw": draw, "subject": subject})
    assert (again.status, again.message) == ("violated", row["message"])
    assert runner.verdict([row]) == "fail"
    runner.show([row])
    printed = capsys.readouterr().out
    assert printed.startswith("\\x1b[2J[red]net\n  agreement")
    assert row["reproduce"] in printed


def test_the_shared_run_gives_the_rows_of_separate_searches_in_fewer_calls():
    faulty, calls = specimen((DB, "dZ.sum(axis=1, keepdims=True)")), []

    def forward(params, X):
        calls.append(X)
        return faulty.forward(params, X)

    subject = replace(faulty, forward=forward, sizes=(2, 2, 1), examples=3)
    shared = runner.run(subject, examples=8)
    spent = len(calls)
    separate = [runner.search(law, subject, runner.seeded(8), 0) for law in CATALOGUE.values()]
    for key in ("status", "reproduce"):
        assert [row[key] for row in shared] == [row[key] for row in separate]
    assert spent < 0.85 * (len(calls) - spent)


def test_the_shared_run_still_sees_gradients_that_do_not_repeat():
    (subject,) = (each for name, _, each in PLANTED if name == "gradients_repeat")
    rows = {row["name"]: row["status"] for row in runner.run(subject, examples=3)}
    assert rows["gradients_repeat"] == "fail"


def test_a_counterexample_in_a_wide_network_raises_no_warning_about_its_size():
    subject = specimen((DB, DB + " * 2"), sizes=(784, 1), examples=1)
    row = runner.search(CATALOGUE["output_error_is_a_minus_y"], subject, runner.seeded(5), seed=0)
    assert row["status"] == "fail"


def test_a_warning_fails_nothing():
    names = ["saturated_outputs_keep_the_cost_finite", "gradients_match_jax"]
    rows = [runner.search(CATALOGUE[name], RIGHT["plain"], runner.seeded(10), 0) for name in names]
    assert (rows[0]["status"], runner.verdict(rows)) == ("warning", "pass")


def test_a_subject_whose_gradients_nothing_confirms_is_inconclusive():
    rows = runner.run(Subject(forward=RIGHT["plain"].forward), examples=2)
    assert runner.verdict(rows) == runner.verdict([]) == "inconclusive"


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.statement)
def test_exactly_the_false_statements_are_refuted(claim):
    assert (refute(claim, examples=50) is None) == claim.true
