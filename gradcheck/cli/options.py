"""The options that several commands take, and the settings that they make."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gradcheck.audit.hints import LEVELS
from gradcheck.audit.result import Hints
from gradcheck.audit.settings import Settings
from gradcheck.cli.console import bad_input

PATH = click.Path(path_type=Path, readable=False)
"""Whoever reads it says what is wrong with it."""

adapter = click.option(
    "--adapter",
    metavar="FILE",
    type=PATH,
    help="Says how to call the network; `gradcheck adapter` drafts one.",
)
assignment = click.option(
    "--assignment",
    "assignment_file",
    metavar="FILE",
    type=PATH,
    help="A TOML file of requirements, points and limits. Other options override it.",
)


def hints(default: str) -> Callable[[Any], Any]:
    """`default` is only shown: the command gets None, so that a file can set the level."""
    text = f"How much of a fault to give away.  [default: {default}]"
    return click.option("--hints", type=click.Choice(LEVELS), help=text)


def timeout(default: float) -> Callable[[Any], Any]:
    """`default` is only shown, as for `hints`."""
    return click.option(
        "--timeout",
        type=click.FloatRange(0, 86_400, min_open=True),
        callback=_refuse_nan,
        metavar="SECONDS",
        help=f"The time limit for one submission, by default {default:g}.",
    )


def _refuse_nan(_ctx: click.Context, _param: click.Parameter, value: float | None) -> float | None:
    if value and math.isnan(value):  # NaN is in every range
        msg = "it must be a number of seconds"
        raise click.BadParameter(msg)
    return value


def overridden(
    settings: Settings,
    *,
    hints: Hints | None = None,
    adapter: Path | None = None,
    timeout: float | None = None,
) -> Settings:
    """Return `settings` with those of the options that were given."""
    from gradcheck.audit.assignment import read_adapter

    with bad_input():
        code = read_adapter(adapter) if adapter else settings.adapter
    limits = replace(settings.limits, seconds=timeout or settings.limits.seconds)
    return replace(settings, hints=hints or settings.hints, adapter=code, limits=limits)
