"""What an audit returns. Every output format renders these and nothing else."""

from dataclasses import dataclass, field
from typing import Literal

from gradcheck.verdict import Score, Verdict

Severity = Literal["error", "warning", "note"]
Stage = Literal["forward", "cost", "backward", "initialiser", "update"]
Hints = Literal["verdict", "place", "cause", "fix"]
Lms = Literal["canvas", "moodle", "gradescope", "nbgrader"]


@dataclass(frozen=True)
class Edit:
    """Replace the whole lines `old`, which start at `line`, by `new`."""

    file: str
    cell: int | None
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Finding:
    """One fault, oddity or obstacle.

    `message`, `notes`, `example` and `code` give the cause away; the other fields give the place.
    `span` holds character offsets into `source`, the text of the line.
    """

    code: str
    severity: Severity
    message: str
    stage: Stage | None = None
    file: str | None = None
    cell: int | None = None
    line: int | None = None
    span: tuple[int, int] | None = None
    function: str | None = None
    source: str | None = None
    notes: tuple[str, ...] = ()
    example: str | None = None
    fix: tuple[Edit, ...] | None = None


@dataclass(frozen=True)
class Row:
    """One gradient array beside both oracles.

    `heat` is the error of each entry relative to the largest true one, pooled to 24 x 24 at most.
    It is empty for a right array.
    """

    name: str
    layer: int | None
    differences: Score
    jax: Score | None = None
    heat: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class Network:
    """One training path of a submission: what was understood, and how it fared.

    `summary` is a line for people. `wiring` is what `--explain` shows. `stages` lacks what the
    code does not have. `curve` pairs a finite-difference step with the relative error at it.
    """

    name: str
    verdict: Verdict
    summary: str
    sizes: tuple[int, ...] = ()
    activations: tuple[str, ...] = ()
    loss: str | None = None
    assumed: tuple[str, ...] = ()
    wiring: tuple[str, ...] = ()
    stages: dict[Stage, Verdict] = field(default_factory=dict)
    rows: tuple[Row, ...] = ()
    curve: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Listing:
    """The text of a script, or of one notebook cell, that holds network code."""

    file: str
    cell: int | None
    text: str


@dataclass(frozen=True)
class Student:
    """Who handed a submission in. `lms_id` is the number that the LMS knows them by.

    `feedback` is the path of their page inside the folder of feedback.
    """

    name: str
    feedback: str
    lms_id: str | None = None
    late: bool = False


@dataclass(frozen=True)
class Mark:
    """The points for one stage. `verdict` is None for a stage that the code does not have."""

    stage: Stage
    verdict: Verdict | None
    earned: float
    possible: float


@dataclass(frozen=True)
class Grade:
    """The sum of `marks`."""

    score: float
    possible: float
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Audit:
    """The verdict on one submission. Findings come most important first.

    An inconclusive audit gives its reason as its first finding, with severity "warning".
    `skipped` lists what was left unrun, for `--explain`. Inconclusive work has no `grade`.
    """

    id: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    networks: tuple[Network, ...] = ()
    listings: tuple[Listing, ...] = ()
    skipped: tuple[str, ...] = ()
    student: Student | None = None
    grade: Grade | None = None


@dataclass(frozen=True)
class Results:
    """One run of `audit` or `grade`. `partial` marks a run that was interrupted.

    `protections` names what confined the submitted code. `lms` is where the class came from.
    """

    submissions: tuple[Audit, ...]
    hints: Hints = "fix"
    title: str = "gradcheck"
    partial: bool = False
    protections: tuple[str, ...] = ()
    lms: Lms | None = None
