from dataclasses import replace

import numpy as np
import pytest

from gradcheck.cases import draw
from gradcheck.compare import compare, decide, score
from gradcheck.textbook import Model
from gradcheck.verdict import Score, Verdict
from tests.properties.specimens import DB, LAYERS, RIGHT, specimen

EXACT = np.array([[0.3], [-0.1]])


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_never_fails(name):
    undecidable = name in ("no cost", "unused parameter")
    assert compare(RIGHT[name]).verdict in (("pass", "inconclusive") if undecidable else ("pass",))


def test_a_wrong_slope_fails_in_the_layers_below_it_by_both_oracles():
    comparison = compare(specimen(("1 - tanh(Z) ** 2", "1 - Z**2")))
    assert not comparison
    for row in comparison.rows:
        wanted = "pass" if row.name.endswith("3") else "fail"
        assert (row.verdict, row.differences.verdict, row.jax.verdict) == (wanted,) * 3


def test_the_three_values_stand_side_by_side():
    comparison = compare(specimen((DB, DB + " * 2")))
    row = comparison.rows[1]
    index, yours, differenced, exact = row.entry
    assert (yours, exact) == (row.claimed[index], row.exact[index])
    assert differenced == pytest.approx(exact) == pytest.approx(yours / 2)
    assert f"{yours:.6g}" in str(comparison).splitlines()[3]


def test_differences_alone_judge_a_network_outside_the_textbook():
    comparison = compare(specimen((LAYERS, "np.sin, np.sin, sigmoid")))
    assert (comparison.verdict, comparison.model) == ("fail", None)
    assert "JAX has no say" in str(comparison)


def test_jax_alone_judges_a_subject_with_no_cost_given_its_model():
    assert compare(RIGHT["no cost"]).verdict == "inconclusive"
    assert compare(RIGHT["no cost"], model=Model(("tanh", "tanh", "sigmoid")))


def test_a_missing_gradient_fails():
    assert (
        compare(specimen(("    return grads", "    del grads['db1']; return grads"))).verdict
        == "fail"
    )


def test_a_subject_with_no_gradients_is_refused():
    with pytest.raises(ValueError, match="no gradients"):
        compare(specimen(gradients=None))


def test_another_slope_on_a_kink_does_not_fail():
    subject = specimen((LAYERS, "lambda Z: np.maximum(Z, 0), lambda Z: Z >= 0, sigmoid"))
    case = draw(subject, (3, 2, 1), 4)
    case = replace(case, params=case.params | {"W1": np.zeros((2, 3)), "b1": np.zeros((2, 1))})
    assert compare(subject, case).verdict != "fail"


def test_a_penalty_hidden_by_a_rounded_cost_does_not_fail():
    subject = specimen(("lambd=0", "lambd=0.003"), ("return J", "return round(J, 2)"))
    assert all(row.jax.verdict != "fail" for row in compare(subject).rows)


@pytest.mark.parametrize(
    ("claimed", "exact", "verdict"),
    [
        (EXACT.ravel(), EXACT, "pass"),
        (np.float32(EXACT), EXACT, "pass"),
        (EXACT * (1 + 1e-5), EXACT, "inconclusive"),
        (EXACT * 1.001, EXACT, "fail"),
        (np.float32(EXACT * 1.01), EXACT, "fail"),
        (0 * EXACT, EXACT, "fail"),
        (EXACT, 0 * EXACT, "fail"),
        (EXACT * np.nan, EXACT, "fail"),
        (EXACT.sum(), EXACT, "fail"),
        (None, EXACT, "fail"),
        (0 * EXACT, 0 * EXACT, "inconclusive"),
        (1e-15 * EXACT, -1e-15 * EXACT, "inconclusive"),
        (EXACT, EXACT * np.inf, "inconclusive"),
    ],
)
def test_an_array_is_scored_by_its_gap_and_its_size(claimed, exact, verdict):
    assert score(claimed, exact).verdict == verdict


def test_oracles_that_contradict_each_other_decide_nothing_unless_an_epsilon_explains_it():
    passed, off = Score(Verdict.PASS, 1e-15), Score(Verdict.FAIL, 1e-4)
    assert decide(off, passed) == decide(passed, off) == "inconclusive"
    assert decide(off, passed, epsilon=1e-5) == "pass"
