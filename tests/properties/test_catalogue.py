import subprocess
import sys

import numpy as np
import pytest

from gradcheck.cases import draw
from gradcheck.properties import AUDITED, CATALOGUE
from gradcheck.subject import Subject
from tests.properties.specimens import PLANTED, RIGHT

SHAPES = [((5, 4, 3, 2), 7), ((3, 3, 3, 3), 3), ((4, 1), 6), ((2, 1, 1), 1)]
NAIVE = "saturated_outputs_keep_the_cost_finite"  # the specimen takes log(0), and is warned


def cases(subject):
    return [draw(subject, sizes, m, seed) for seed, (sizes, m) in enumerate(SHAPES)]


def test_every_property_has_a_statement_and_a_planted_fault():
    assert {name for name, _, _ in PLANTED} == set(CATALOGUE)
    assert all(law.statement.endswith(".") for law in CATALOGUE.values())


@pytest.mark.parametrize(
    ("name", "subject"), [pytest.param(name, s, id=f"{name}-{fault}") for name, fault, s in PLANTED]
)
def test_a_planted_fault_is_caught(name, subject):
    outcomes = [CATALOGUE[name](subject, case) for case in cases(subject)]
    assert any(outcome.status == "violated" and outcome.message for outcome in outcomes)


@pytest.mark.parametrize("name", RIGHT)
def test_right_but_unusual_code_violates_nothing(name):
    subject = RIGHT[name]
    laws = [law for law in CATALOGUE.values() if law.name != NAIVE]
    outcomes = [(law.name, law(subject, case)) for case in cases(subject) for law in laws]
    assert [pair for pair in outcomes if pair[1].status == "violated"] == []


def test_a_property_that_needs_what_a_subject_lacks_is_not_applicable():
    bare = Subject(forward=RIGHT["plain"].forward)
    for law in (law for law in CATALOGUE.values() if law.stage != "forward"):
        assert law(bare, cases(bare)[0]).status == "not applicable", law.name


def test_code_that_rejects_a_probe_is_not_blamed_by_the_audit():
    def refuse(*_):
        raise AssertionError

    subject = Subject(forward=refuse, cost=refuse, gradients=refuse, step=refuse, initialise=refuse)
    assert {law(subject, cases(subject)[0]).status for law in AUDITED} == {"not applicable"}


def test_no_property_changes_its_case():
    subject = RIGHT["overwrites its arguments"]
    case = cases(subject)[0]
    before = case.arguments()
    for law in CATALOGUE.values():
        law(subject, case)
    np.testing.assert_equal(case.arguments(), before)


def test_the_audited_properties_run_without_hypothesis_or_jax():
    code = """
import sys, refnn
from gradcheck.cases import draw
from gradcheck.properties import AUDITED
from gradcheck.subject import reference
subject = reference(refnn.Network(("tanh", "sigmoid")))
assert "holds" in {law(subject, draw(subject, (3, 2, 1), 4)).status for law in AUDITED}
assert not {"jax", "hypothesis"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
