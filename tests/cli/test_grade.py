"""`grade` and `report`, from the download to the files."""

import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from gradcheck.audit import run
from gradcheck.cli import main
from tests.classroom.classes import folder, zipped
from tests.render.audits import FAILED

RIGHT = """import numpy as np

def propagate(w, b, X, Y):
    m = X.shape[1]
    A = 1 / (1 + np.exp(-(np.dot(w.T, X) + b)))
    cost = -np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A)) / m
    dw = np.dot(X, (A - Y).T) / m
    db = np.sum(A - Y) / m
    return {"dw": dw, "db": db}, cost
"""
WRONG = RIGHT.replace("np.sum(A - Y) / m", "np.sum(A - Y)")
ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/data/submissions"
BLAMED = {"churn": 9, "heart_nn": 8}  # their gradients are off, but not by the backward pass
CANVAS = {"ann_11_1_hw.py": RIGHT, "bob_LATE_12_2_hw-1.py": WRONG, "cy_13_3_hw.pdf": ""}


def call(command, *arguments):
    return CliRunner().invoke(main, [command, *map(str, arguments)], catch_exceptions=False)


def results(out):
    return json.loads((out / "results.json").read_text())


def verdicts(out):
    return {audit["id"]: audit["verdict"] for audit in results(out)["submissions"]}


def contents(out):
    return {f.relative_to(out).as_posix(): f.read_bytes() for f in out.rglob("*") if f.is_file()}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    home = folder(tmp_path_factory.mktemp("canvas"), {"Week 2.zip": zipped(CANVAS)})
    return home / "out", call("grade", home / "Week 2.zip", "--out", home / "out")


def test_a_canvas_download_gives_grades_and_feedback_that_canvas_takes_back(graded):
    out, result = graded
    assert result.exit_code == 1
    assert "1 pass, 1 fail, 1 inconclusive" in result.stdout
    assert "protections: time limit" in result.stderr
    assert "rename the column `Week 2`" in result.stderr
    assert verdicts(out) == {"ann_11": "pass", "bob_12": "fail", "cy_13": "inconclusive"}
    canvas = "Student,ID,Section,Week 2\nPoints Possible,,,10\nann,11,,10\nbob,12,,5\n"
    assert (out / "canvas.csv").read_text() == canvas
    with zipfile.ZipFile(out / "feedback.zip") as archive:
        assert len(archive.namelist()) == 3
        page = archive.read("bob_LATE_12_2_hw-1.feedback.html").decode()
    assert "<bdi>bob</bdi>" in page
    assert "<bdi>ann" not in page
    assert "Fix that passes" not in page


def test_report_renders_the_same_files_or_reveals_less_but_never_more(graded, tmp_path):
    out, _ = graded
    before = contents(out)
    assert call("report", out).exit_code == 0
    assert {n: c for n, c in contents(out).items() if n[0] != "."} == {
        n: c for n, c in before.items() if n[0] != "."
    }
    assert (
        call("report", out / "results.json", "--out", tmp_path, "--hints", "verdict").exit_code == 0
    )
    assert b"np.sum" in before["report.html"]
    assert b"np.sum" not in (tmp_path / "feedback/bob_LATE_12_2_hw-1.feedback.html").read_bytes()
    more = call("report", out / "results.json", "--hints", "fix")
    assert (more.exit_code, "grade again" in more.stderr) == (2, True)


def test_the_assignment_sets_points_and_hints_and_output_inside_the_class_is_no_student(tmp_path):
    toml = 'hints = "verdict"\n[points]\nforward = 3\nbackward = 4\n'
    folder(tmp_path, {"ann.py": RIGHT, "bob.py": WRONG, "a.toml": toml})
    out = tmp_path / "out"
    for _ in range(2):
        call("grade", tmp_path, "--out", out, "--assignment", tmp_path / "a.toml")
    with (out / "grades.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["id"], row["score"], row["place"]) for row in csv.DictReader(file)]
    assert rows == [("ann.py", "7", ""), ("bob.py", "3", "")]


def test_the_hint_level_does_not_change_a_score(tmp_path):
    files = {path.name: path.read_bytes() for path in SAMPLES.glob("c*/*") if path.stem in BLAMED}
    source = folder(tmp_path / "class", files)
    for level in ("verdict", "cause"):
        call("grade", source, "--out", tmp_path / level, "--hints", level)
        assert [each["grade"]["score"] for each in results(tmp_path / level)["submissions"]] == [
            *BLAMED.values()
        ]


def test_work_with_a_damaged_archive_can_fail_but_cannot_pass(tmp_path):
    cut = zipped({"final.py": WRONG})[:-9]
    files = {"ann/draft.py": RIGHT, "ann/hw.zip": cut, "bob/net.py": WRONG, "bob/hw.zip": cut}
    result = call("grade", folder(tmp_path / "class", files), "--out", tmp_path / "out")
    assert verdicts(tmp_path / "out") == {"ann": "inconclusive", "bob": "fail"}
    assert "ann: hw.zip cannot be unpacked" in result.stdout


def test_a_folder_that_holds_only_the_download_is_not_taken_for_a_student_in_silence(tmp_path):
    source = folder(tmp_path / "downloads", {"submissions.zip": zipped(CANVAS)})
    said = call("grade", source, "--out", tmp_path / "out").stderr
    assert "submissions.zip is graded as one student" in said


ASSIGNMENT = """title = "Week 2"
hints = "place"
network.loss = "binary_cross_entropy"
points = {forward = 3, backward = 4}
"""
SQUARED = RIGHT.replace(
    "-np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A))", "np.sum((A - Y)**2 / 2)"
)
SQUARED = SQUARED.replace("(A - Y).T", "((A - Y) * A * (1 - A)).T")
SQUARED = SQUARED.replace("np.sum(A - Y)", "np.sum((A - Y) * A * (1 - A))")


def test_audit_with_the_assignment_gives_what_grade_gives(tmp_path):
    source = folder(tmp_path / "class", {"ann.py": RIGHT, "bob.py": WRONG, "cy.py": SQUARED})
    task = "--assignment", folder(tmp_path, {"a.toml": ASSIGNMENT}) / "a.toml"
    call("grade", source, "--out", tmp_path / "out", *task)
    shown = call("audit", *sorted(source.iterdir()), "--json", tmp_path / "results.json", *task)
    graded = results(tmp_path / "out")
    for each in graded["submissions"]:
        each["student"] = None
    assert results(tmp_path) == graded
    assert [each["grade"]["score"] for each in graded["submissions"]] == [7, 3, 4]
    assert "3 of 7 points" in shown.stdout
    assert "passes every check" in call("audit", source / "bob.py", *task, "--hints=fix").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs Linux")
def test_the_gradescope_example_grades_by_its_assignment_file(tmp_path):
    source = shutil.copytree(ROOT / "examples/gradescope", tmp_path / "source")
    with (source / "assignment.toml").open("a") as file:
        file.write("[points]\nforward = 3\nbackward = 4\n")
    folder(tmp_path, {"submission/hw.py": WRONG, "results/": "", "venv/": ""})
    (tmp_path / "venv/bin").symlink_to(sysconfig.get_path("scripts"))
    environment = os.environ | {"AUTOGRADER": str(tmp_path)}
    subprocess.run([source / "run_autograder"], env=environment, check=True)
    written = results(tmp_path / "results")
    assert (written["score"], "passes every check" in written["output"]) == (3, False)


MISBEHAVIOURS = {
    "loop": "while True: pass",
    "segfault": "import ctypes; ctypes.string_at(0)",
    "exit": "import sys; sys.exit(0)",
    "prompt": "input('rate? ')",
    "flood": "while True: print('x' * 100_000)",
    "hog": "hoard = np.ones(10**9)",
    "fake": """import os; print('{"verdict": "pass"}', flush=True); os._exit(0)""",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_each_misbehaviour_costs_one_row_with_any_number_of_workers(tmp_path):
    files = {
        f"{name}.py": WRONG.replace("    m =", f"    {line}\n    m =")
        for name, line in MISBEHAVIOURS.items()
    }
    folder(tmp_path / "class", files | {"ann.py": RIGHT, "gil.py": WRONG, "zoe.py": RIGHT})
    folder(tmp_path, {"a.toml": "[limits]\nseconds = 3\nmemory_mb = 512"})
    for workers in (1, 2):
        options = "--assignment", tmp_path / "a.toml", "--workers", workers
        call("grade", tmp_path / "class", "--out", tmp_path / f"{workers}", *options)
    found = verdicts(tmp_path / "1")
    assert [found.pop(name) for name in ("ann.py", "gil.py", "zoe.py")] == ["pass", "fail", "pass"]
    assert set(found) == set(files)
    assert "pass" not in found.values()
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def interrupt_after(monkeypatch, number):
    def audit_all(jobs, settings, *, workers):
        yield from [(index, FAILED) for index, _ in enumerate(jobs)][:number]
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "audit_all", audit_all)


def test_ctrl_c_keeps_the_results_so_far_and_never_trades_some_for_none(tmp_path, monkeypatch):
    source, out = folder(tmp_path / "class", {"ann.py": "", "bob.py": ""}), tmp_path / "out"
    for number in (1, 0):
        interrupt_after(monkeypatch, number)
        assert call("grade", source, "--out", out).exit_code == 130
        assert results(out)["partial"]
        assert list(verdicts(out).values()) == ["fail", "inconclusive"]
        assert "Partial results" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grade absent --out new", "No such file"),
        ("grade empty --out new", "holds no submissions"),
        ("grade class/ann.py --out new", "`gradcheck audit` takes one"),
        ("grade class --out class", "class's own folder"),
        ("grade class --out class/ann.py", "File exists"),
        ("grade class --out taken", "is not gradcheck's"),
        ("grade class --out new --only week9", "--only week9"),
        ("grade class --out new --assignment absent.toml", "absent.toml: No such file"),
        ("report empty", "results.json: No such file"),
        ("report absent.json", "absent.json: No such file"),
        ("report taken/report.html", "not valid JSON"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(tmp_path, monkeypatch, arguments, message):
    files = {"empty/": "", "class/ann.py": "", "class/bob.py": "", "taken/report.html": "mine"}
    monkeypatch.chdir(folder(tmp_path, files))
    before = contents(tmp_path)
    result = call(*arguments.split())
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert contents(tmp_path) == before
