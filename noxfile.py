"""The project's checks and benchmarks. `nox` runs tests, lint and types; `nox --list` shows all."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "virtualenv"
nox.options.sessions = ["tests", "lint", "types"]

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
BENCHMARKS = (
    "check_zoo",
    "check_hard",
    "check_networks",
    "check_speed",
    "check_outside",
    "oracle",
    "mutants",
    "diagnosis",
    "latency",
    "classroom",
    "classroom_scale",
)
EVERY_CORE = ("-n", "auto", "--dist", "worksteal")
PEERS = {"latency": ("otter", "otter-grader"), "classroom": ("nbgrader", "nbgrader")}


def install(session: nox.Session, *groups: str, pins: Sequence[str] = ()) -> None:
    session.install("-e", ".", *pins, *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests on every core, or give pytest the arguments after `--`."""
    install(session, "tests")
    session.run("pytest", *(session.posargs or EVERY_CORE))


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting, and that imports go one way."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Check both packages with mypy, strictly."""
    install(session, "types")
    session.run("mypy", *session.posargs)


@nox.session
def bridges(session: nox.Session) -> None:
    """Test the JAX and PyTorch bridges. `tests` skips the second, as PyTorch is large."""
    install(session, "tests", "torch")
    session.run("pytest", "tests/autodiff", *session.posargs)


@nox.session
def oldest(session: nox.Session) -> None:
    """Run the tests with the oldest version of each dependency that pyproject.toml allows."""
    pins = [need.replace(">=", "==") for need in PROJECT["project"]["dependencies"]]
    install(session, "tests", pins=pins)
    session.run("pytest", *(session.posargs or EVERY_CORE))


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["built", "git"], ids=["built", "git"])
def wheel(session: nox.Session, source: str) -> None:
    """Install a built wheel, or the last commit from a git URL, and use it outside the checkout."""
    with TemporaryDirectory() as folder, session.chdir(folder):
        if source == "built":
            session.run("python", "-m", "pip", "wheel", "--no-deps", ROOT, silent=True)
            session.install(*map(str, Path().glob("*.whl")))
        else:
            session.install(f"git+{ROOT.as_uri()}")
        shutil.copy(ROOT / "tests/data/submissions/c01/planar_classifier.ipynb", "wrong.ipynb")
        reports = ["--html", "report.html", "--json", "results.json"]
        session.run("gradcheck", "audit", "wrong.ipynb", *reports, success_codes=[1])
        [audit] = json.loads(Path("results.json").read_bytes())["submissions"]
        fault = audit["findings"][0]
        if not fault["fix"] or fault["code"] not in Path("report.html").read_text("utf-8"):
            session.error("the report lacks the example's fault or its fix")
        session.run("gradcheck", "explain", fault["code"])


@nox.session
def reports(session: nox.Session) -> None:
    """Write refnn's verification and the catalogue of properties to reports/."""
    install(session, "tests")
    session.run("python", "-m", "benchmarks.verification")
    session.run("python", "-m", "benchmarks.catalogue")


@nox.session
def properties(session: nox.Session) -> None:
    """Try 5,000 examples of each property on refnn, and write the outcome to reports/."""
    install(session, "tests")
    session.run("python", "-m", "benchmarks.catalogue", "5000")


@nox.session
def bench(session: nox.Session) -> None:
    """Run every benchmark, or those named after `--`, and write their reports to reports/."""
    if unknown := [name for name in session.posargs if name not in BENCHMARKS]:
        session.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    install(session, "bench")
    for name in session.posargs or BENCHMARKS:
        if name == "classroom_scale":
            session.run("python", "-m", "benchmarks.classroom", "--scale")
        else:
            options = peer(session, *PEERS[name]) if name in PEERS else []
            session.run("python", "-m", f"benchmarks.{name}", *options)


def peer(session: nox.Session, program: str, package: str) -> list[str]:
    """Install another grader in an environment of its own. Return the option that points to it."""
    home = session.cache_dir.resolve() / program
    session.run_install("python", "-m", "venv", home)
    pip = ["python", "-m", "pip", "--python", str(home), "install"]
    session.run_install(*pip, package, "numpy", "ipykernel", silent=True)
    return [f"--{program}", str(home / "bin" / program)]
