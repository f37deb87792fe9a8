"""Whole audits of one real network: saved in other ways, and with careless lines in it."""

import json
from pathlib import Path

import pytest

from gradcheck.audit.child.confine import protections
from gradcheck.audit.run import audit_all
from gradcheck.audit.settings import Limits, Settings

WRONG = (Path(__file__).parents[2] / "data/submissions/c07/shallow_network.py").read_text()
FAULT = "db1 = dZ1.sum(axis=1, keepdims=True)"
RIGHT = WRONG.replace(FAULT, f"{FAULT} / m")
COLAB = "# Commented out IPython magic to ensure Python compatibility.\n# %%time\n"
LINES = WRONG.splitlines(keepends=True)

SAVED = {
    "réseau 1.py": f"{WRONG}# días\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "latin.py": f"# coding: latin-1\n# días\n{WRONG}".encode("latin-1"),
    "tabs.py": WRONG.replace("    ", "\t").replace("dZ2", "δ2").encode(),
    "python2.py": WRONG.replace("        m = X", "\tprint 'back'; m = X").encode(),
    "colab.py": (COLAB + "".join(f"# {line}" for line in LINES[2:55])).encode(),
    "jupytext.md": f"# Week 3\n\n```python\n{WRONG}```\n".encode(),
    "old.ipynb": json.dumps(
        {"nbformat": 3, "worksheets": [{"cells": [{"cell_type": "code", "input": LINES}]}]}
    ).encode(),
}
CARELESS = {
    "loop": "sum(1 for _ in iter(int, 1))",
    "segfault": "import ctypes; ctypes.string_at(0)",
    "exit": "import sys; sys.exit()",
    "hard-exit": "import os; os._exit(0)",
    "prompt": "input('go on?')",
    "flood": "import sys; any(not sys.stdout.write('x' * 999) for _ in iter(int, 1))",
    "hog": "hoard = np.ones(1 << 28)",
    "write": "import pathlib; pathlib.Path({outside!r}).write_text('x')",
    "process": "import subprocess, sys; subprocess.run([sys.executable, '-V'])",
}


def audits(folder, files, settings):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    jobs = [(name, folder / name) for name in files]
    return {result.id: result for _, result in audit_all(jobs, settings, workers=1)}


def test_however_it_was_saved_the_same_line_is_blamed_and_fixed(tmp_path):
    for name, result in audits(tmp_path, SAVED, Settings()).items():
        first = result.findings[0]
        assert (name, result.verdict, first.code) == (name, "fail", "missing-mean")
        assert first.source.endswith(FAULT)
        assert [edit.old for edit in first.fix] == [first.source]


def test_a_warmed_server_gives_the_audit_of_a_cold_one(tmp_path):
    (tmp_path / "net.py").write_text(WRONG)
    jobs = [("net", tmp_path / "net.py")] * 5
    (_, cold), *_, (_, warm) = audit_all(jobs, Settings(hints="cause"), workers=1)
    assert cold.verdict == "fail"
    assert warm == cold


@pytest.mark.skipif(bool(protections(in_force=False)), reason="needs every protection")
def test_a_careless_line_never_fails_right_code_or_costs_another_row(tmp_path):
    outside = tmp_path / "outside.txt"
    files = {
        f"{name}.py": RIGHT.replace("m = X", f"{line.format(outside=str(outside))}; m = X").encode()
        for name, line in CARELESS.items()
    }
    loop = {"loop.py": files.pop("loop.py")}
    results = audits(tmp_path, files | {"right.py": RIGHT.encode()}, Settings())
    results |= audits(tmp_path, loop, Settings(limits=Limits(seconds=1)))
    assert results.pop("right.py").verdict == "pass"
    for name in ("flood.py", "write.py", "process.py"):  # stand-ins may keep these from running
        assert results.pop(name).verdict != "fail"
    assert {each.verdict for each in results.values()} == {"inconclusive"}
    assert "internal-error" not in {each.findings[0].code for each in results.values()}
    assert (results["loop.py"].findings[0].code, results["loop.py"].findings[0].line) == (
        "time-out",
        35,
    )
    assert not outside.exists()
