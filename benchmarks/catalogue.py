"""Run the catalogue on refnn, and refute the false statements. Writes reports/catalogue.md.

`python -m benchmarks.catalogue 5000` tries 5,000 examples a property, and writes
reports/catalogue-5000.md. The exit status is 1 unless everything comes out as it should.
"""

import sys
import time
from pathlib import Path

from gradcheck.properties import CATALOGUE, runner
from gradcheck.properties.claims import CLAIMS, refute

REPORTS = Path(__file__).parents[1] / "reports"
EXAMPLES = 100


def _cells(*cells: object) -> str:
    return (
        "| "
        + " | ".join(str(cell).replace("|", "\\|").replace("*", "\\*") for cell in cells)
        + " |"
    )


def main(examples: int = EXAMPLES) -> bool:
    """Write the report, and return whether the catalogue holds and the refutations were found."""
    start = time.perf_counter()
    rows = runner.run(examples=examples)
    seconds = time.perf_counter() - start
    found = [(claim, refute(claim, examples=max(examples, 200))) for claim in CLAIMS]
    held = sum(row["status"] == "pass" for row in rows)
    right = sum(claim.true == (example is None) for claim, example in found)
    argument = "" if examples == EXAMPLES else f" {examples}"
    speed = f" (target: under a minute, {'met' if seconds < 60 else '**missed**'})"
    lines = [
        "# The catalogue of properties, on refnn",
        "",
        f"Written by `python -m benchmarks.catalogue{argument}`.",
        "",
        f"{held} of {len(rows)} properties hold, each on {examples} drawn networks, seeded, in",
        f"{seconds:.0f} s{'' if argument else speed}. {right} of {len(found)} other statements",
        "come out as they should. *Cases* counts the draws to which a property applied.",
        "",
        "| Family | Property | Statement | Blames | In an audit | Result | Cases |",
        "|---" * 7 + "|",
    ]
    for row in rows:
        law = CATALOGUE[row["name"]]
        role = "decides" if law.decides else "warns" if law.audited else ""
        result = " ".join(filter(None, (row["status"], row["message"], row["reproduce"])))
        name = f"`{law.name}`"
        lines.append(
            _cells(law.family, name, law.statement, law.stage, role, result, row["examples"])
        )
    for true, title in (
        (True, "True statements about NumPy and refnn"),
        (False, "False statements"),
    ):
        lines += ["", f"## {title}", "", "| Statement | Counterexample found |", "|---|---|"]
        lines += [_cells(c.statement, example or "none") for c, example in found if c.true == true]
    report = REPORTS / f"catalogue{argument.replace(' ', '-')}.md"
    report.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return held == len(rows) and right == len(found)


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
