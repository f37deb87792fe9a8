"""Time `gradcheck grade` on a class, beside nbgrader.

python -m benchmarks.classroom [--nbgrader PROGRAM]   writes reports/classroom.md
python -m benchmarks.classroom --scale                writes reports/classroom_scale.md
"""

import argparse
import csv
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests/data/submissions"
CLASS, LARGE_CLASS, NBGRADER_CLASSES = 300, 3000, (2, 32)
SPEEDUP, GROWTH, MEGABYTES = 20, 1.1, 1024

SOLUTION = """import numpy as np

def propagate(w, b, X, Y):
    ### BEGIN SOLUTION
    m = X.shape[1]
    A = 1 / (1 + np.exp(-(w.T @ X + b)))
    cost = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    return X @ (A - Y).T / m, np.sum(A - Y) / m, cost
    ### END SOLUTION
"""
TEST = """dw, db, cost = propagate(np.zeros((2, 1)), 0.0, np.eye(2), np.ones((1, 2)))
assert np.allclose(dw, -0.25) and np.isclose(db, -0.5) and np.isclose(cost, np.log(2))
"""


@dataclass(frozen=True)
class Run:
    students: int
    seconds: float
    megabytes: float
    as_expected: int

    @property
    def each(self) -> float:
        return self.seconds / self.students


def make_class(path: Path, students: int) -> dict[str, str]:
    """Zip a folder for each student, every third one faulty; return the expected verdicts."""
    with (SAMPLES / "expected.tsv").open(encoding="utf-8") as file:
        samples = list(csv.DictReader(file, delimiter="\t"))
    pools = {v: [s["name"] for s in samples if s["verdict"] == v] for v in ("pass", "fail")}
    expected = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(students):
            verdict, student = "pass" if number % 3 else "fail", f"student{number:04}"
            pools[verdict].append(sample := pools[verdict].pop(0))
            expected[student] = verdict
            for file in sorted((SAMPLES / sample).rglob("*")):
                if file.suffix in (".py", ".ipynb"):
                    name = f"{student}/{file.relative_to(SAMPLES / sample).as_posix()}"
                    archive.writestr(name, signed(file, student))
    return expected


def signed(file: Path, student: str) -> bytes:
    """Add a statement, so that no two students hand in the same text or syntax tree."""
    line = f"AUTHOR = {student!r}\n"
    if file.suffix == ".py":
        return file.read_bytes() + f"\n{line}".encode()
    notebook = json.loads(file.read_bytes())
    notebook["cells"].append(cell(line))
    return json.dumps(notebook).encode()


def cell(source: str, **nbgrader: object) -> dict[str, object]:
    metadata = {"nbgrader": {"schema_version": 3, **nbgrader}} if nbgrader else {}
    empty = {"outputs": [], "execution_count": None}
    return {"cell_type": "code", "source": source, "metadata": metadata, **empty}


def grade(students: int, *options: str) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "class.zip"), Path(scratch, "out")
        expected = make_class(source, students)
        command = [sys.executable, "-m", "gradcheck", "grade", source, "--out", out, *options]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
        audits = json.loads((out / "results.json").read_bytes())["submissions"]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(students, seconds, megabytes, sum(expected[a["id"]] == a["verdict"] for a in audits))


def autograde(nbgrader: str, students: int) -> float:
    """Return the seconds that `nbgrader autograde` takes over notebooks of two cells."""
    cells = [
        cell(SOLUTION, grade_id="code", grade=False, solution=True, locked=False),
        cell(TEST, grade_id="test", grade=True, solution=False, locked=True, points=1),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": cells, "metadata": {"kernelspec": kernel}}
    text = json.dumps({**notebook, "nbformat": 4, "nbformat_minor": 4})
    # nbgrader runs other programs of its own environment by name.
    env = os.environ | {"PATH": f"{Path(nbgrader).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as course:

        def run(*arguments: str) -> None:
            command = [nbgrader, *arguments]
            subprocess.run(command, cwd=course, env=env, check=True, capture_output=True)

        for folder in ("source", *(f"submitted/s{number}" for number in range(students))):
            Path(course, folder, "hw").mkdir(parents=True)
            Path(course, folder, "hw/hw.ipynb").write_text(text)
        run("generate_assignment", "hw")
        start = time.perf_counter()
        run("autograde", "hw")
        seconds = time.perf_counter() - start
        run("export")
        with Path(course, "grades.csv").open() as file:
            scores = [float(row["score"]) for row in csv.DictReader(file)]
    assert scores == [1] * students, "nbgrader did not run the notebooks"
    return seconds


def table(runs: dict[str, Run], peer: float | None = None) -> str:
    head = ["Run", "Wall time", "Each", "Peak memory", "Verdicts as expected"]
    rows = [[*head, "nbgrader / gradcheck"] if peer else head]
    rows.append(["---"] * len(rows[0]))
    for name, run in runs.items():
        times = f"{run.seconds:.1f} s", f"{1000 * run.each:.0f} ms"
        rows.append([name, *times, f"{run.megabytes:.0f} MB", f"{run.as_expected}/{run.students}"])
        rows[-1] += [f"{peer / run.each:.1f}"] if peer else []
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def target(text: str, met: bool) -> str:
    return f"- **{'Met' if met else 'Missed'}**: {text}"


def method(command: str) -> str:
    return (
        f"`python -m benchmarks.classroom{command}` on {os.cpu_count()} cores, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}; one run of "
        "each. The class is a zip of the samples in `tests/data/submissions`, taken in turn, every "
        "third one faulty, each made distinct by one added statement. Nothing is cached between "
        "students. The time is the whole command's: start-up, unpacking, audits, diagnosis, report "
        "and feedback. Peak memory is that of the largest process, so it bounds the parent's. The "
        "expected verdicts are model-labelled."
    )


def beside_nbgrader(nbgrader: str) -> list[str]:
    grade(3)  # compiles bytecode
    few, many = NBGRADER_CLASSES
    autograde(nbgrader, 1)
    peer = (autograde(nbgrader, many) - autograde(nbgrader, few)) / (many - few)
    runs = {
        "default: all cores, `--hints cause`": (default := grade(CLASS)),
        "`--workers 1`": grade(CLASS, "--workers", "1"),
        "`--hints fix`": grade(CLASS, "--hints", "fix"),
    }
    version = subprocess.check_output([nbgrader, "--version"], text=True).split()[-1]
    ratio = peer / default.each
    peer_method = (
        f"nbgrader {version} took {1000 * peer:.0f} ms for each further notebook: the difference "
        f"between `nbgrader autograde` on {many} and on {few}, divided by {many - few}. Its "
        "notebook has one function and one test, and neither its start-up nor its feedback is "
        "counted. It grades one notebook at a time, so `--workers 1` compares core with core."
    )
    return [
        f"# Grading {CLASS} submissions",
        table(runs, peer),
        target(f"{ratio:.1f} times nbgrader's speed, against {SPEEDUP}.", ratio >= SPEEDUP),
        "## Method",
        method(""),
        peer_method,
    ]


def at_scale() -> list[str]:
    grade(3)
    small, large = grade(CLASS), grade(LARGE_CLASS)
    growth = large.each / small.each
    linear = f"each takes {growth:.2f} times as long as in the small class, against {GROWTH}."
    memory = f"the peak is {large.megabytes:.0f} MB, against {MEGABYTES}."
    return [
        f"# Grading {LARGE_CLASS:,} submissions",
        table({f"{run.students:,} students": run for run in (small, large)}),
        f"{target(linear, growth <= GROWTH)}\n{target(memory, large.megabytes < MEGABYTES)}",
        "## Method",
        method(" --scale"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true", help="measure growth; takes some minutes")
    parser.add_argument("--nbgrader", default="nbgrader", help="the program, if not on PATH")
    options = parser.parse_args()
    if options.scale:
        name, parts = "classroom_scale", at_scale()
    elif nbgrader := shutil.which(options.nbgrader):
        name, parts = "classroom", beside_nbgrader(str(Path(nbgrader).absolute()))
    else:
        parser.error("nbgrader was not found: install it, with numpy, or give --nbgrader")
    text = "\n\n".join(parts) + "\n"
    (ROOT / "reports").mkdir(exist_ok=True)
    (ROOT / f"reports/{name}.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
