import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gradcheck.audit import store
from gradcheck.audit.result import Grade, Results, Row
from gradcheck.verdict import Score
from tests.render.audits import FAIL, FAILED, PASSED, UNKNOWN, saying

STORED = Path(__file__).parents[1] / "data/stored/results-1.json"


def test_results_come_back_whole():
    odd = replace(saying("null"), id="\udc80\x00李", networks=())
    results = Results((FAILED, PASSED, UNKNOWN, odd), "fix", "t", True, ("time limit",), "canvas")
    assert store.loads(store.dumps(results).encode()) == results


def test_the_documented_fields_are_there():
    data = json.loads(store.dumps(Results((FAILED,))))
    [audit] = data["submissions"]
    [finding] = audit["findings"]
    assert (data["format"], audit["id"], audit["verdict"]) == (1, "week3.ipynb", "fail")
    assert (finding["file"], finding["cell"], finding["line"]) == ("week3.ipynb", 9, 4)
    assert set(finding["fix"][0]) == {"file", "cell", "line", "old", "new"}


def test_numpy_values_and_non_finite_numbers_make_strict_json():
    row = Row("dW", np.int64(1), Score(FAIL, np.float32("nan")), heat=np.array([[-np.inf, 0.5]]))
    back = store.decode(Row, json.loads(json.dumps(store.encode(row), allow_nan=False)))
    assert math.isnan(back.differences.error)
    assert (back.layer, back.heat) == (1, ((-math.inf, 0.5),))


def within(old, new):
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_a_stored_file_of_format_1_still_opens_whole():
    text = STORED.read_bytes()
    assert within(json.loads(text), json.loads(store.dumps(store.loads(text))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        (b"\xff\xfe\xfa", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ("[]", "no `format`"),
        ('{"format": 2}', "format 2 is not known"),
        ('{"format": 1}', "missing required field `submissions`"),
        ('{"format": 1, "submissions": [{"id": "a", "verdict": "ok"}]}', r"\[0\]\.verdict"),
    ],
)
def test_a_bad_file_names_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        store.loads(text)


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_a_score_that_is_no_number_is_refused_by_name(score):
    text = store.dumps(Results((replace(FAILED, grade=Grade(score, 10)),)))
    with pytest.raises(ValueError, match=r"week3\.ipynb has a score of"):
        store.loads(text)
