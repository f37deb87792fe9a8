"""How the commands speak and end."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from gradcheck.verdict import Verdict

STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}
BAD_INPUT, INTERRUPTED = 2, 130


def say(text: str, *, err: bool = False) -> None:
    """Print a line, in colour only where that is wanted."""
    with suppress(BrokenPipeError):  # `| head` must not cost the report files
        click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def remark(text: str) -> None:
    """Print one line on standard error. It may quote a submission."""
    from gradcheck.render.words import plain

    say(plain(text), err=True)


def stop(message: str, status: int) -> NoReturn:
    """End the command with an error."""
    remark(f"error: {message}")
    sys.exit(status)


@contextmanager
def bad_input(prefix: str = "") -> Iterator[None]:
    """End the command on a ValueError, which is how our readers refuse what a user gave them."""
    try:
        yield
    except ValueError as error:
        stop(f"{prefix}{error}", BAD_INPUT)


def say_protections() -> None:
    """Say what confines submitted code on this machine, and what does not."""
    from gradcheck.audit.run import protections

    line = f"protections: {', '.join(protections())}"
    if lacking := protections(in_force=False):
        line += f"\nnot available on this machine: {', '.join(lacking)}"
    say(click.style(line, dim=True), err=True)
