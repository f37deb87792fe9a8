"""A failure names entries and their pattern, and a result shows itself."""

import subprocess
import sys

import numpy as np
import pytest

from gradcheck import assert_gradients, check, check_entries

X = np.random.default_rng(0).uniform(-1, 1, (5, 5))


def f(x):
    return np.sin(x).sum()


def scaled(where, factor):
    def grad(x):
        g = np.cos(x)
        g[where] *= factor
        return g

    return grad


@pytest.mark.parametrize(
    ("grad", "pattern"),
    [
        (scaled(..., 7), "the gradient is 7 times the true one"),
        (scaled(..., 1.0005), "the gradient is 1.0005 times the true one"),
        (scaled(..., -1), "the gradient has the wrong sign"),
        (np.zeros_like, "the gradient is all zeros"),
        (lambda x: np.cos(x).T, "the gradient is transposed"),
        (scaled(np.s_[3], 0), "only row 3 is wrong"),
        (scaled(np.s_[:, 1], 2), "only column 1 is wrong"),
        (scaled((4, 2), 1.01), "only one entry is wrong"),
        (
            lambda x: np.cos(x) - 0.02 * x,
            "the gradient lacks 0.02 times the array itself, as from an L2 penalty",
        ),
        (np.exp, ""),
    ],
)
def test_a_failure_has_its_pattern_and_true_figures(grad, pattern):
    result = check(f, grad, X)
    assert result.arrays[0].note == pattern
    assert result.mismatches
    for mismatch in result.mismatches:
        assert mismatch.claimed == grad(X)[mismatch.index]
        assert abs(mismatch.measured - np.cos(X)[mismatch.index]) <= mismatch.error_bar
        assert abs(mismatch.measured - mismatch.claimed) > 5 * mismatch.error_bar


def test_mismatches_come_worst_first_and_every_array_has_its_verdict():
    factors = {"slight": 1.001, "right": 1, "gross": 2}
    result = check(
        lambda p: sum(map(f, p.values())),
        lambda p: {k: factors[k] * np.cos(v) for k, v in p.items()},
        dict.fromkeys(factors, X),
    )
    assert [array.verdict for array in result.arrays] == ["fail", "pass", "fail"]
    assert result.arrays[0].error == pytest.approx(0.001, rel=0.01)
    assert [*dict.fromkeys(m.path for m in result.mismatches)] == [("gross",), ("slight",)]


def test_the_exhaustive_check_lists_every_wrong_entry_and_the_courses_figure():
    grad = scaled(np.s_[::2, ::2], 1.1)
    result = check_entries(f, grad, X)
    assert {m.index for m in result.mismatches} == {(i, j) for i in (0, 2, 4) for j in (0, 2, 4)}
    claimed, true = np.linalg.norm(grad(X)), np.linalg.norm(np.cos(X))
    expected = np.linalg.norm(grad(X) - np.cos(X)) / (claimed + true)
    assert result.difference == pytest.approx(expected, rel=1e-5)
    assert "relative difference" in str(result)


def test_the_exhaustive_check_passes_on_a_kink_that_fools_the_courses_figure():
    x = np.array([0.0, 1.0, -1.0])
    result = check_entries(lambda x: np.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), x)
    assert result.verdict == "pass"
    assert result.difference > 0.1


def test_a_result_reads_as_a_table():
    result = check(lambda p: p["b"].sum(), lambda p: {"b": np.ones(2)}, {"b": np.ones((2, 1))})
    assert str(result).splitlines() == [
        "fail: wrong gradient for `b`: its gradient has shape (2,), not (2, 1)",
        "",
        "  array  shape   verdict  error  sharpness",
        "  b      (2, 1)  fail     -      -",
    ]


def test_a_long_table_is_cut_but_keeps_the_wrong_array():
    text = str(check(sum, lambda x: [1.0] * 49 + [2.0], [1.0] * 50))
    assert text.splitlines()[3].split()[:3] == ["x[49]", "()", "fail"]
    assert "and 30 more" in text


def test_a_key_stays_text_in_html():
    html = check(lambda p: p["<i>"], lambda p: {"<i>": 2.0}, {"<i>": 1.0})._repr_html_()
    assert "<table>" in html
    assert "&lt;i&gt;" in html
    assert "<i>" not in html


def test_assert_gradients_raises_unless_the_verdict_is_pass():
    assert_gradients(f, np.cos, X)
    with pytest.raises(AssertionError, match=r"^inconclusive"):
        assert_gradients(lambda x: 1e20 + f(x), np.cos, X)


def test_under_pytest_a_failure_shows_the_table_and_only_the_users_line(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import math, gradcheck\n"
        "def test_it():\n"
        "    gradcheck.assert_gradients(math.sin, math.sin, 0.3)\n"
    )
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_mine.py"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "test_mine.py:3: AssertionError" in out
    assert "claimed" in out
    assert "numeric" not in out
