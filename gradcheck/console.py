"""What the commands share: their exit statuses, and the lines that they print alike."""

import os
from contextlib import suppress

import click

from gradcheck.verdict import Verdict

STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}
BAD_INPUT, INTERRUPTED = 2, 130


def say(text: str, *, err: bool = False) -> None:
    """Print a line, in colour only where that is wanted."""
    with suppress(BrokenPipeError):  # `| head` must not cost the report files
        click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def say_protections() -> None:
    """Say what confines submitted code on this machine, and what does not."""
    from gradcheck.audit.run import protections

    line = f"protections: {', '.join(protections())}"
    if lacking := protections(in_force=False):
        line += f"\nnot available on this machine: {', '.join(lacking)}"
    say(click.style(line, dim=True), err=True)
