"""The formats that other programs read, and students' text staying text in all of them."""

import csv
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradcheck.audit import rubric
from gradcheck.audit.result import Results, Student
from gradcheck.render import formats, github, grades, html, terminal
from gradcheck.render.formats import gradescope, junit
from tests.render.audits import FAILED, PASSED, SLOPE, UNKNOWN, saying

HOSTILE = [
    "<script>alert(1)</script>",
    "\"'><img src=x onerror=alert(1)>`<img>`</script><!--]]>",
    "=cmd|' /C calc'!A0",
    " @SUM(1);-2",
    "::error::x\n::warning::y\r::stop-commands::z ##[error]x",
    "a\x1b[2J\x00\x07\x9b\u202e\udc80\ufffe",
    "![x](http://example.org/x) | @all",
]


@pytest.mark.parametrize(("name", "summary"), formats.summaries().items())
def test_each_format_has_its_help_its_place_in_the_manual_and_no_control_character(name, summary):
    assert import_module(f"{formats.__name__}.{name}").__doc__.splitlines()[0] == summary
    assert f"`--{name} FILE`" in (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    text = formats.document(name, Results((saying("".join(HOSTILE)),)))
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text.encode().decode())


def test_junit_has_a_test_for_each_stage_and_skips_the_inconclusive():
    root = ElementTree.fromstring(junit.document(Results((FAILED, PASSED, UNKNOWN, PASSED))))
    cases = {(c.get("classname"), c.get("name")): [e.tag for e in c] for c in root.iter("testcase")}
    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["8", "1", "1"]
    assert len(cases) == 8
    assert cases["week3.ipynb", "backward"] == ["failure"]
    assert cases["private.py", "audit"] == ["skipped"]
    assert "cell 9, line 4" in root.find(".//failure").text


def test_junit_fails_a_submission_whose_fault_has_no_stage():
    broken = replace(FAILED, networks=PASSED.networks, findings=(replace(SLOPE, stage=None),))
    assert ElementTree.fromstring(junit.document(Results((broken,)))).get("failures") == "1"


def test_an_annotation_has_a_line_only_in_a_script():
    script = replace(SLOPE, file="../a,b.py", cell=None, message="100%", notes=(), fix=None)
    audit = replace(FAILED, findings=(script, SLOPE))
    first, second = github.annotations(audit, Path("hw/src")).splitlines()
    place = "file=hw/a%2Cb.py,line=4,endLine=4,col=29,endColumn=30"
    assert first.startswith(f"::error {place},title=gradcheck wrong-slope::")
    assert "100%25%0A" in first
    assert second.startswith("::error file=hw/src/week3.ipynb,title=")


def test_a_step_summary_stays_under_githubs_limit_and_keeps_the_failures():
    text = github.summary(Results((replace(PASSED, id="x" * 1000),) * 2000 + (FAILED,)))
    assert len(text.encode()) < 2**20
    assert "| week3.ipynb | fail |" in text


def test_gradescope_gets_points_by_stage_and_no_score_for_the_inconclusive():
    failed, unknown = (json.loads(gradescope.document(Results((a,)))) for a in (FAILED, UNKNOWN))
    assert failed["score"] == sum(test["score"] for test in failed["tests"]) == 5
    assert [test["name"] for test in failed["tests"] if test["status"] == "failed"] == ["backward"]
    assert not any("score" in part for part in (unknown, *unknown["tests"]))


def rows(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))


def test_the_tables_never_score_inconclusive_work():
    results = Results(
        tuple(
            replace(audit, student=Student(f"Doe, {n}", "", str(n)), grade=rubric.grade(audit))
            for n, audit in enumerate((FAILED, UNKNOWN, PASSED), 1)
        ),
        title="Backprop (4567)",
    )
    head, *body = rows(grades.table(results))
    columns = dict(zip(head, zip(*body, strict=True), strict=True))
    assert columns["score"] == ("5", "", "10")
    assert columns["review"] == ("", "`labkit` is absent", "")
    assert grades.canvas(results) == (
        'Student,ID,Section,Backprop (4567)\nPoints Possible,,,10\n"Doe, 1",1,,5\n"Doe, 3",3,,10\n'
    )


def markup(page):
    """Return the tags of a page, each with the names of its attributes, apart from colouring."""
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, *dict(attributes)))
    parser.feed(page)
    return [tag for tag in found if tag[0] not in ("i", "code", "span")]


@pytest.mark.parametrize("text", HOSTILE)
def test_a_students_text_stays_text_in_every_format(text):
    audit = saying(text)
    results = Results((audit, replace(UNKNOWN, id=text)), title=text)
    logs = [terminal.report(audit, explain=True), terminal.summary(results)]
    pages = [html.report(results), html.single(audit, text), html.fragment(audit)]
    tables = [grades.table(results), grades.canvas(results)]
    commands, summary = github.annotations(audit, Path()), github.summary(results)
    xml, scope = junit.document(results), json.loads(gradescope.document(Results((audit,))))

    for output in (*logs, *pages, *tables, commands, summary, xml, scope["output"]):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", output.encode().decode())
    assert not re.search(r"(?m)^\s*::|##\[", "\n".join(logs))
    assert commands.count("\n") == 1
    assert "##[" not in commands
    assert not re.search(r"[<\[@`]", summary)
    assert {line.count("|") for line in summary.splitlines()[2:]} == {5}
    assert ElementTree.fromstring(xml).get("failures") == "1"
    assert {scope[key] for key in scope if key.endswith("_format")} == {"text"}
    for cell in (cell for table in tables for row in rows(table) for cell in row):
        assert not re.search(r"(^|;)\s*[=+\-@]", cell)
    harmless = Results((saying("word"), UNKNOWN))
    assert markup(pages[0]) == markup(html.report(harmless))
    assert markup(pages[1]) == markup(html.single(saying("word"), "word"))
