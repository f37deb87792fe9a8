"""The commands, as a user types them."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from gradcheck.audit import run
from gradcheck.audit.result import Audit
from gradcheck.cli import main
from gradcheck.verdict import Verdict

SAMPLES = Path(__file__).parents[1] / "data" / "submissions"
RIGHT, WRONG = SAMPLES / "c04/week4_steps.ipynb", SAMPLES / "c07/shallow_network.py"
OPEN = SAMPLES / "c08/sensor_model.py"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)


def gradcheck(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def submissions(file="out.json"):
    return json.loads(Path(file).read_text())["submissions"]


@pytest.mark.parametrize(
    ("paths", "status"), [([RIGHT], 0), ([OPEN, WRONG], 1), ([RIGHT, OPEN], 3)]
)
def test_the_exit_status_follows_the_worst_verdict(paths, status):
    assert gradcheck("audit", *paths).exit_code == status


def test_an_unreadable_path_loses_no_other_result():
    result = gradcheck("audit", WRONG, "gone.py", RIGHT, "--json", "out.json")
    assert result.exit_code == 2
    assert [(each["id"], each["verdict"]) for each in submissions()] == [
        ("shallow_network.py", "fail"),
        ("gone.py", "inconclusive"),
        ("week4_steps.ipynb", "pass"),
    ]
    assert result.stdout.index("shallow_network.py") < result.stdout.index("week4_steps.ipynb")


@pytest.mark.parametrize(
    ("name", "data"),
    [("gone.py", None), ("a.py", b""), ("a.py", bytes(9)), ("a.ipynb", b'{"cells": [')],
)
def test_unreadable_input_gets_one_line_and_status_2(name, data):
    if data is not None:
        Path(name).write_bytes(data)
    result = gradcheck("audit", name)
    [line] = result.output.splitlines()
    assert (result.exit_code, line.split()[:2]) == (2, ["error:", name])


def test_a_file_with_no_network_is_inconclusive():
    Path("hello.py").write_text("print('hello')")
    result = gradcheck("audit", "hello.py")
    assert (result.exit_code, "network" in result.stdout) == (3, True)


def test_every_report_is_written_from_one_run(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("my work").mkdir()
    path = shutil.copy(WRONG, "my work/réseau.py")
    options = "--json=out.json --html=new/out.html --junit=out.xml --gradescope=gs.json --github"
    result = gradcheck("audit", path, *options.split())
    first = submissions()[0]["findings"][0]
    assert (first["file"], first["cell"], first["line"]) == ("réseau.py", None, 42)
    assert first["fix"][0]["line"] == 42
    assert "::error file=my work/réseau.py,line=42," in result.stdout
    assert "protections: time limit" in result.stderr
    assert ElementTree.parse("out.xml").find(".//failure") is not None
    assert "réseau.py" in Path("new/out.html").read_text()
    assert "fail" in Path("summary.md").read_text()
    assert json.loads(Path("gs.json").read_text())["extra_data"]["verdict"] == "fail"
    assert Path(path).read_bytes() == WRONG.read_bytes()


def test_a_report_never_replaces_the_assignment():
    Path("a.toml").write_text("")
    assert gradcheck("audit", RIGHT, "--assignment=a.toml", "--json=a.toml").exit_code == 2


def test_json_on_standard_output_is_alone_there_and_keeps_to_the_hint_level():
    result = gradcheck("audit", WRONG, "--json", "-", "--hints", "verdict")
    [finding] = json.loads(result.stdout)["submissions"][0]["findings"]
    assert (finding["line"], finding["fix"]) == (None, None)
    assert "db1" not in result.stderr


def test_two_files_of_one_name_are_told_apart():
    gradcheck("audit", "a/net.py", "b/net.py", "--json", "out.json")
    assert [each["id"] for each in submissions()] == ["a/net.py", "b/net.py"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("audit --json net.py other.py", "net.py is code"),
        ("audit net.txt --json net.txt", "file of its own"),
        ("audit net.py --json out --html out", "file of its own"),
        ("audit net.py --json net.py/out.json", "not a folder"),
        ("audit net.py net.py --gradescope out.json", "one submission"),
        ("audit net.py --timeout 0", "--timeout"),
        ("audit net.py --timeout nan", "--timeout"),
        ("audit net.py --adapter net.py", "`adapter` net.py cannot be used"),
        ("audit net.py --adapter gone.py", "No such file"),
        ("audit net.py --assignment net.py", "line 1"),
        ("adapter net.py -o net.py", "exists already"),
        ("adapter gone.py", "does not exist"),
        ("properties gone.py", "does not exist"),
        ("explain wrong-slop", "wrong-slope"),
    ],
)
def test_bad_usage_is_refused_and_changes_nothing(arguments, words):
    Path("net.py").write_text("def (")
    result = gradcheck(*arguments.split())
    assert (result.exit_code, words in result.stderr) == (2, True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("net.py", "def (")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_a_cancelled_job_keeps_the_results_so_far(monkeypatch, number):
    def interrupted(jobs, settings, **_):
        yield 1, Audit("b.py", Verdict.PASS)
        signal.raise_signal(number)

    monkeypatch.setattr(run, "audit_all", interrupted)
    assert gradcheck("audit", "a.py", "b.py", "--json", "out.json").exit_code == 130
    assert json.loads(Path("out.json").read_text())["partial"] is True
    assert [each["id"] for each in submissions()] == ["b.py"]


def test_a_failure_of_ours_is_one_line_and_never_a_fail(monkeypatch):
    monkeypatch.setattr(run, "audit_all", None)
    result = gradcheck("audit", RIGHT)
    [line] = result.output.splitlines()
    assert (result.exit_code, "gradcheck itself failed (TypeError" in line) == (3, True)


def test_a_drafted_adapter_is_printed_or_written():
    printed = gradcheck("adapter", RIGHT).stdout
    said = gradcheck("adapter", RIGHT, "-o", "new/adapter.py").stdout
    assert "read it through, then run: gradcheck audit" in said
    assert Path("new/adapter.py").read_text() == printed
    assert "L_model_forward" in printed


def test_explain_teaches_a_code_and_lists_them_all():
    assert "slope" in gradcheck("explain", "wrong-slope").stdout
    listed = gradcheck("explain").stdout.split()
    assert {"wrong-slope", "time-out", "unreadable", "process-died"} <= set(listed)


@pytest.mark.parametrize(("path", "status"), [(RIGHT, 0), (WRONG, 1)], ids=["right", "wrong"])
def test_properties_run_on_a_submission_and_leave_nothing_behind(path, status):
    result = gradcheck("properties", path, "--examples", 3)
    assert (result.exit_code, "agreement" in result.stdout) == (status, True)
    assert list(Path().iterdir()) == []


def test_no_commands_summary_is_cut_short():
    listed = gradcheck("--help").stdout.partition("Commands:")[2].splitlines()[1:]
    assert [line.split()[0] for line in listed] == sorted(main.commands)
    assert all(len(line) <= 78 and not line.endswith("...") for line in listed)


@pytest.mark.parametrize("words", [[], ["audit"]])
def test_help_loads_no_heavy_library_and_no_file_of_the_working_folder(words):
    Path("click.py").write_text("raise SystemExit(9)")
    command = [sys.executable, "-X", "importtime", "-m", "gradcheck", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "jax", "hypothesis", "rich", "jinja2", "IPython", "yaml"}


def test_the_module_runs_from_the_projects_own_folder():
    command = [sys.executable, "-m", "gradcheck", "audit", RIGHT]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == 0
