"""Time every command and public call from a cold start, beside bare JAX and `otter run`.

python -m benchmarks.latency [--otter PROGRAM]   writes reports/latency.md
"""

import argparse
import base64
import json
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests/data/submissions"
RIGHT, WRONG = SAMPLES / "c04/week4_steps.ipynb", SAMPLES / "c01/planar_classifier.ipynb"
ROUNDS, ROW_SECONDS = 5, 4.0  # a row with no target stops early once it has taken this long
OVER_JAX, OVER_CLEAN, OUTPUT_MB = 1.5, 1.25, 50
HEAVY = ("numpy", "jax", "hypothesis", "IPython", "rich", "jinja2", "yaml", "fissix", "pytest")

BARE_JAX = """import jax, jax.numpy as jnp
def cost(W, X): return jnp.mean(jnp.tanh(W @ X) ** 2)
jax.jit(jax.grad(cost))(jnp.ones((3, 4)), jnp.ones((4, 5))).block_until_ready()"""
CHECK = """import gradcheck, numpy as np
x = np.random.default_rng(0).normal(size={size})
gradcheck.assert_gradients(lambda x: np.sum(np.tanh(x)), lambda x: 1 - np.tanh(x) ** 2, x)"""
COMPARE = """import refnn
from gradcheck.compare import compare
from gradcheck.subject import reference
assert compare(reference(refnn.Network(("tanh", "sigmoid")))).verdict"""
OTTER_TEST = """OK_FORMAT = True
test = {"name": "cost", "points": 1, "suites": [{"type": "doctest", "cases": [{"code":
    ">>> round(float(compute_cost(np.full((1, 2), 0.5), np.ones((1, 2)))), 3)\\n0.693"}]}]}
"""


@dataclass
class Timed:
    label: str
    command: list[str | Path]
    status: int = 0
    seconds: list[float] = field(default_factory=list)

    def run(self, folder: Path) -> float:
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        environment["PATH"] = f"{Path(self.command[0]).parent}{os.pathsep}{environment['PATH']}"
        start = time.perf_counter()
        done = subprocess.run(
            self.command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != self.status:
            sys.exit(f"{self.label}: exit status {done.returncode}\n{done.stdout}{done.stderr}")
        return time.perf_counter() - start

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def python(label: str, code: str) -> Timed:
    return Timed(label, [sys.executable, "-c", code])


def gradcheck(label: str, *arguments: str | Path, status: int = 0) -> Timed:
    return Timed(label, [sys.executable, "-m", "gradcheck", *arguments], status)


def with_outputs(path: Path, outputs: list[dict[str, object]]) -> Path:
    notebook = json.loads(RIGHT.read_bytes())
    notebook["cells"][-1]["outputs"] = outputs
    path.write_text(json.dumps(notebook, indent=1))
    return path


def large_inputs(folder: Path) -> tuple[Path, Path, Path]:
    """Return notebooks full of pictures and of a training log, and one with much other code."""
    picture = base64.b64encode(random.Random(0).randbytes(75_000)).decode()
    plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": picture}}
    log = [f"Cost after iteration {n:7}: {1 / (n + 1):.6f}\n" for n in range(OUTPUT_MB * 20_000)]
    notebook = json.loads(RIGHT.read_bytes())
    for n in range(500):
        code = f"def column_{n}(table):\n" + "    table = table.rename(columns=str.lower)\n" * 9
        notebook["cells"].append({"cell_type": "code", "source": code})
    (folder / "long.ipynb").write_text(json.dumps(notebook))
    return (
        with_outputs(folder / "plots.ipynb", [plot] * OUTPUT_MB * 10),
        with_outputs(folder / "log.ipynb", [{"output_type": "stream", "text": log}]),
        folder / "long.ipynb",
    )


def otter_run(program: str, folder: Path) -> Timed:
    """Set up one test. Otter runs every cell, so the lines that need absent modules are cut."""
    (folder / "tests").mkdir()
    (folder / "tests/cost.py").write_text(OTTER_TEST)
    notebook = json.loads(RIGHT.read_bytes())
    notebook["cells"][1]["source"], notebook["cells"][6]["source"] = "import numpy as np", ""
    (folder / "otter.ipynb").write_text(json.dumps(notebook))
    Timed("otter generate", [program, "generate"]).run(folder)
    timed = Timed("`otter run`, one test", [program, "run", "-a", "autograder.zip", "otter.ipynb"])
    timed.run(folder)
    tests = json.loads((folder / "results.json").read_bytes())["tests"]
    if sum(test.get("score", 0) for test in tests) != 1:
        sys.exit(f"otter did not pass the notebook: {tests}")
    return timed


def in_kernel() -> list[float]:
    """Return the seconds of a first and a second `audit_notebook()` in a running kernel."""
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(RIGHT, as_version=4)
    call = "t = time.time(); assert gradcheck.audit_notebook(); print(time.time() - t)"
    texts = ["import gradcheck, time", call, call]
    notebook.cells += map(nbformat.v4.new_code_cell, texts)
    NotebookClient(notebook, kernel_name="python3", allow_errors=True).execute()
    return [float(cell.outputs[0].text) for cell in notebook.cells[-2:]]


def heavy_imports(*arguments: str) -> list[str]:
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return sorted({line.rpartition("|")[2].strip() for line in log.splitlines()} & {*HEAVY})


def target(what: str, ratio: float, most: float) -> str:
    return f"| {what} | {ratio:.2f} | at most {most} | {'met' if ratio <= most else '**missed**'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otter", default=shutil.which("otter"))
    program = parser.parse_args().otter
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plots, log, long = large_inputs(folder)
        for sample in ("c01", "c02", "c04"):
            shutil.copytree(SAMPLES / sample, folder / "class" / sample)
        otter = otter_run(program, folder) if program else None
        rows = [
            python("Python alone", "pass"),
            jax := python("Import JAX, take one jitted gradient", BARE_JAX),
            python("`import gradcheck`", "import gradcheck"),
            gradcheck("`--help`", "--help"),
            gradcheck("`explain`", "explain", "time-out"),
            right := gradcheck("`audit`, a right notebook", "audit", RIGHT),
            wrong := gradcheck("`audit`, a wrong notebook, with its fix", "audit", WRONG, status=1),
            gradcheck("`audit --html --json`", "audit", RIGHT, "--html=a.html", "--json=a.json"),
            pictures := gradcheck(f"`audit`, {OUTPUT_MB} MB of pictures", "audit", plots),
            printed := gradcheck(f"`audit`, {OUTPUT_MB} MB of printed lines", "audit", log),
            gradcheck("`audit`, 5,000 more lines of code", "audit", long),
            gradcheck("`audit`, a missing file", "audit", "missing.py", status=2),
            gradcheck("`adapter`", "adapter", RIGHT),
            gradcheck("`properties`, on refnn", "properties"),
            gradcheck("`properties`, on a notebook", "properties", RIGHT),
            gradcheck("`grade`, 3 students", "grade", "class", "--out=out", status=1),
            gradcheck("`report`, 3 students", "report", "out/results.json"),
            python("`check`, 10 entries", CHECK.format(size=10)),
            python("`check`, 1,000,000 entries", CHECK.format(size=10**6)),
            python("`compare`, on refnn", COMPARE),
            *([otter] if otter else []),
        ]
        right.run(folder)  # writes bytecode
        for _ in range(ROUNDS):  # in turn, so that a busy spell slows all alike
            for row in rows:
                if sum(row.seconds) < ROW_SECONDS or row in (jax, right, wrong, pictures, printed):
                    row.seconds.append(row.run(folder))
    first, second = in_kernel()
    heavy = heavy_imports("-m", "gradcheck", "--help") + heavy_imports("-c", "import gradcheck")
    loaded, light = (", ".join(heavy), "**missed**") if heavy else ("none", "met")
    lines = [
        "# Latency",
        "",
        "Written by `python -m benchmarks.latency`. Each figure is the median wall time of a fresh",
        f"process over up to {ROUNDS} rounds, with bytecode cached, on {os.cpu_count()} cores",
        f"({platform.machine()}, Python {platform.python_version()}, JAX {version('jax')}).",
        "",
        "| Target | Measured | Wanted | |",
        "|---|---|---|---|",
        target("Right notebook, over bare JAX", right.median / jax.median, OVER_JAX),
        target("Wrong notebook with its fix, over bare JAX", wrong.median / jax.median, OVER_JAX),
        target("Pictures, over the clean notebook", pictures.median / right.median, OVER_CLEAN),
        target("Printed lines, over the clean notebook", printed.median / right.median, OVER_CLEAN),
        f"| Heavy libraries in `--help` and `import gradcheck` | {loaded} | none | {light} |",
        "",
        f"`otter run` takes {otter.median / right.median:.1f} times as long as `audit` on the right"
        " notebook, with one test and its absent imports removed."
        if otter
        else "`otter run` was not timed: otter-grader was not found.",
        "",
        "| Command or call | Seconds | Over bare JAX |",
        "|---|---|---|",
        *(f"| {row.label} | {row.median:.2f} | {row.median / jax.median:.2f} |" for row in rows),
        f"| `audit_notebook()`, first call in a kernel | {first:.2f} | {first / jax.median:.2f} |",
        f"| `audit_notebook()`, next call | {second:.2f} | {second / jax.median:.2f} |",
    ]
    (ROOT / "reports").mkdir(exist_ok=True)
    (ROOT / "reports/latency.md").write_text(text := "\n".join(lines) + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
