"""The results.json that a Gradescope autograder must write."""

import json
from dataclasses import replace

from gradcheck.audit import rubric
from gradcheck.audit.result import Mark, Results
from gradcheck.render import terminal, words

ONE_SUBMISSION = True

_UNCHECKED = "This work could not be checked, so it has no score yet: a person will look at it."


def document(results: Results) -> str:
    """Return the file's text, by the default rubric if the audit has no grade.

    Inconclusive work gets no `score`. Every format is "text", since the default renders HTML.
    """
    [audit] = results.submissions
    grade = audit.grade or rubric.grade(audit)
    data: dict[str, object] = {
        "output": terminal.report(replace(audit, grade=grade)),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "extra_data": {
            "verdict": audit.verdict,
            "review": words.review(replace(audit, grade=grade)),
        },
    }
    if grade:
        data |= {"score": grade.score, "tests": [_test(mark) for mark in grade.marks]}
    else:
        data["tests"] = [{"name": "inconclusive", "status": "failed", "output": _UNCHECKED}]
    return json.dumps(data, indent=2, allow_nan=False) + "\n"


def _test(mark: Mark) -> dict[str, object]:
    return {
        "name": mark.stage,
        "score": mark.earned,
        "max_score": mark.possible,
        "status": "failed" if mark.earned < mark.possible or mark.verdict == "fail" else "passed",
        "output": "not found" if mark.verdict is None else words.OUTCOMES[mark.verdict],
    }
