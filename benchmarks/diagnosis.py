"""Plant single faults in the right samples with cosmic-ray, and audit each mutant.

Writes reports/diagnosis.md.
"""

import ast
import csv
import random
import shutil
import statistics
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from benchmarks.diagnosis_oracle import SAMPLES, Sample, truth
from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.result import Audit
from gradcheck.audit.run import audit_all
from gradcheck.audit.settings import Settings

ROOT = Path(__file__).parents[1]
SUBMISSIONS = ROOT / "tests" / "data" / "submissions"
PLANTED, TIMED = 500, 21
# Arrays of floats refuse these at once, so such mutants would only flatter the figures.
BITWISE = ("BitOr", "BitAnd", "BitXor", "RShift", "LShift", "Invert")


@dataclass(frozen=True)
class Mutant:
    """A sample with one line changed, and what the oracle makes of it."""

    sample: Sample
    line: int
    text: str
    truth: str

    def __str__(self) -> str:
        return f"{self.sample.path}:{self.line} `{self.text.splitlines()[self.line - 1].strip()}`"

    def write(self, folder: Path) -> Path:
        """Write the submission, with its sibling modules."""
        source = SUBMISSIONS / self.sample.path
        shutil.copytree(source.parent, folder)
        (folder / source.name).write_text(self.text, encoding="utf-8")
        return folder


def mutants(seed: int = 0) -> Iterator[Mutant]:
    """Yield, in a seeded order, cosmic-ray's mutants of the functions that a step runs."""
    names = sorted(name for name in plugins.operator_names() if not name.endswith(BITWISE))
    operators = [kind() for kind in map(plugins.get_operator, names) if not kind.arguments()]
    places = []
    for sample in SAMPLES:
        text = (SUBMISSIONS / sample.path).read_text(encoding="utf-8")
        wanted = sample.functions.split()
        functions = [n for n in ast.walk(ast.parse(text)) if getattr(n, "name", "") in wanted]
        lines = {line for n in functions for line in range(n.body[0].lineno, n.end_lineno + 1)}
        nodes = list(ast_nodes(get_ast(text)))
        for operator in operators:
            starts = [start for node in nodes for start, _ in operator.mutation_positions(node)]
            places += [
                (sample, text, operator, occurrence)
                for occurrence, (line, _) in enumerate(starts)
                if line in lines
            ]
    random.Random(seed).shuffle(places)
    for sample, text, operator, occurrence in places:
        mutated = mutate_code(text, operator, occurrence)
        pairs = enumerate(zip(text.splitlines(), mutated.splitlines(), strict=False), start=1)
        line = next((number for number, (old, new) in pairs if old != new), None)
        if line and _parses(mutated):
            yield Mutant(sample, line, mutated, truth(sample, text, mutated))


def _parses(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def _audits(paths: list[Path]) -> list[Audit]:
    done = dict(audit_all([(path.name, path) for path in paths], Settings()))
    return [done[index] for index in range(len(paths))]


def _seconds(path: Path, hints: str) -> float:
    """Return the CPU time that diagnosis adds to an audit, with its own audit of the fix."""
    times = []
    for level in ("verdict", hints):
        submission, start = read(path), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            evidence(submission, Settings(hints=level))
        times.append(time.process_time() - start)
    return times[1] - times[0]


def _rate(name: str, count: int, total: int, target: float) -> str:
    met = "met" if count >= target * total else "**missed**"
    return f"| {name} | {count} of {total} ({count / total:.1%}) | {target:.0%} | {met} |"


def _samples() -> list[str]:
    with (SUBMISSIONS / "expected.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["verdict"] == "fail"]
    firsts = [a.findings[0] for a in _audits([SUBMISSIONS / row["name"] for row in rows])]
    placed = sum(
        (first.file, str(first.cell or ""), str(first.line)) == (r["file"], r["cell"], r["line"])
        for first, r in zip(firsts, rows, strict=True)
    )
    return [
        _rate("Wrong samples: line", placed, len(rows), 0.9),
        _rate("Wrong samples: proved fix", sum(bool(f.fix) for f in firsts), len(rows), 0.85),
    ]


def main() -> None:
    """Run the benchmark and write its report."""
    planted, faults = [], 0
    for mutant in mutants():
        planted.append(mutant)
        if (faults := faults + (mutant.truth == "wrong")) == PLANTED:
            break
    with tempfile.TemporaryDirectory() as scratch:
        paths = [mutant.write(Path(scratch, str(i))) for i, mutant in enumerate(planted)]
        results = list(zip(planted, _audits(paths), paths, strict=True))
        wrong = [result for result in results if result[0].truth == "wrong"]
        failed = [result for result in wrong if result[1].verdict == "fail"]
        medians = {
            hints: statistics.median(_seconds(path, hints) for _, _, path in failed[:TIMED])
            for hints in ("cause", "fix")
        }
    firsts = [(mutant, audit.findings[0]) for mutant, audit, _ in failed]
    passed = [mutant for mutant, audit, _ in wrong if audit.verdict == "pass"]
    accused = [
        m for m, audit, _ in results if m.truth in ("same", "other") and audit.verdict == "fail"
    ]
    counts = Counter((mutant.truth, str(audit.verdict)) for mutant, audit, _ in results)
    kinds = {
        "wrong": "Wrong",
        "factor": "Off by one positive factor",
        "other": "Another consistent network",
        "same": "Equivalent",
    }
    verdicts = ("fail", "inconclusive", "pass")
    met = "met" if medians["fix"] < 0.3 else "**missed**"
    lines = [
        "# Diagnosis",
        "",
        "`python -m benchmarks.diagnosis` audits a seeded draw of cosmic-ray's mutants of",
        f"{len(SAMPLES)} right scripts, leaving out the bitwise operators. Hand-made drivers and",
        "central differences, which share no code with the audit, say which mutants are wrong.",
        "Line and fix rates are those of the first finding, among wrong mutants that fail.",
        "",
        "| Measure | Result | Target | |",
        "|---|---|---|---|",
        *_samples(),
        _rate("Wrong mutants: do not pass", len(wrong) - len(passed), len(wrong), 1.0),
        _rate("Wrong mutants: line", sum(m.line == f.line for m, f in firsts), len(firsts), 0.9),
        _rate("Wrong mutants: proved fix", sum(bool(f.fix) for _, f in firsts), len(firsts), 0.85),
        f"| Median CPU time at `--hints fix` | {medians['fix']:.3f} s | 0.3 s | {met} |",
        f"| The same, `--hints cause` | {medians['cause']:.3f} s | | |",
        "",
        "| The oracle says | Fail | Inconclusive | Pass |",
        "|---|---|---|---|",
        *(
            f"| {name} | {' | '.join(str(counts[kind, verdict]) for verdict in verdicts)} |"
            for kind, name in kinds.items()
        ),
    ]
    for title, some in (
        ("Wrong mutants that pass", passed),
        ("Equivalent or consistent ones that fail", accused),
    ):
        lines += ["", f"## {title}", "", *([f"- {mutant}" for mutant in some] or ["None."])]
    (ROOT / "reports" / "diagnosis.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
