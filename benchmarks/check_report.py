"""The common form of the reports on `check`."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def write(name: str, title: str, targets: list[tuple[str, str, bool]], *body: str) -> None:
    """Write and print reports/NAME.md: the targets, met or missed, and then `body`."""
    stack = ", ".join(f"{package} {version(package)}" for package in ("numpy", "jax", "torch"))
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    rows = [(what, got, "met" if met else "**missed**") for what, got, met in targets]
    intro = f"Written by `python -m benchmarks.{name}` on {machine}, {stack}."
    text = "\n\n".join([f"# {title}", intro, table(["Target", "Measured", ""], rows), *body])
    path = Path(__file__).parents[1] / "reports" / f"{name}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")
    print(text)
