"""The report, driven in a browser."""

import math
import shutil
from dataclasses import replace

import pytest

from gradcheck.audit import rubric
from gradcheck.audit.result import Results, Student
from gradcheck.render import charts, formats, html
from tests.render.audits import FAILED, NETWORK, PASSED, SLOPE, UNKNOWN, saying

SIGN = replace(FAILED, findings=(replace(SLOPE, code="wrong-sign", stage="forward"),))
ATTACK = "<img src=x onerror=alert(1)></script><!--<script>alert(1)</script>"
CLASS = {"Zoë": PASSED, "Bob": FAILED, "Ann": UNKNOWN, "Cy": SIGN, "Dee": FAILED}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report, and fail on any request, dialog or error that it causes."""
    page, troubles = browser.new_page(offline=True), []
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda what: troubles.append(what))
    page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))

    def visit(audits):
        (tmp_path / "report.html").write_text(html.report(Results(audits)), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield visit
    page.close()
    assert troubles == []


def test_a_class_can_be_filtered_searched_sorted_and_opened(visit):
    page = visit(
        tuple(
            replace(audit, student=Student(name, ""), grade=rubric.grade(audit))
            for name, audit in CLASS.items()
        )
    )
    names = page.locator("#roll tbody tr:visible bdi").all_inner_texts
    opened = page.locator("#detail h2").inner_text
    assert (names(), opened()) == (list(CLASS), "Bob")
    assert page.locator("#detail details mark").inner_text() == "Z1"
    assert page.locator("#detail svg").count() == 3

    page.locator(".groups .fail").first.click()
    assert names() == ["Bob", "Dee"]
    page.click("#clear")
    page.click(".tiles .inconclusive")
    assert (names(), opened()) == (["Ann"], "Ann")
    page.click("#clear")
    page.fill("#search", "ZOE")
    assert names() == ["Zoë"]
    page.fill("#search", "nobody")
    assert (names(), page.inner_text("#detail")) == ([], "")
    page.click("#clear")

    page.click("th:has-text('Score')")
    assert names() == ["Ann", "Cy", "Bob", "Dee", "Zoë"]
    page.click("th:has-text('Name')")
    page.click("th:has-text('Name')")
    assert names() == ["Zoë", "Dee", "Cy", "Bob", "Ann"]
    page.click("#roll bdi:text('Dee')")
    page.keyboard.press("ArrowDown")
    page.reload()
    assert opened() == "Cy"


def test_markup_in_a_name_is_shown_and_not_run_in_light_and_dark(visit):
    page = visit((saying(ATTACK), PASSED))
    assert page.inner_text("#detail h2") == ATTACK
    paper = "getComputedStyle(document.documentElement).backgroundColor"
    light = page.evaluate(paper)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != light


def test_a_page_for_one_submission_has_no_script():
    assert "<script" not in formats.document("html", Results((FAILED,))) + html.fragment(FAILED)


def test_only_the_wrong_layer_is_drawn_as_wrong():
    drawing = charts.layers(NETWORK)
    assert drawing.count("edges fail") == drawing.count("edges pass") == 1
    assert drawing.index("edges fail") < drawing.index("edges pass")


@pytest.mark.parametrize("value", [0.0, -1.0, 1e300, math.inf, math.nan])
def test_any_number_can_be_drawn(value):
    row = replace(NETWORK.rows[1], heat=((value, 0.0), ()))
    drawing = charts.curve(replace(NETWORK, curve=((value, 1.0), (1e-3, value)))) + charts.heat(row)
    assert "nan" not in drawing
    assert "inf" not in drawing
