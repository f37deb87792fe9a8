"""`gradcheck properties`."""

import sys
from pathlib import Path

import click

from gradcheck.audit.settings import Limits, Settings
from gradcheck.cli import options
from gradcheck.cli.console import STATUS, stop
from gradcheck.verdict import Verdict

_SECONDS = 300.0


@click.command()
@click.argument("path", required=False, type=options.PATH)
@click.option(
    "--examples", type=click.IntRange(1), default=50, show_default=True, help="Cases a property."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draw other cases.")
@options.adapter
@options.timeout(_SECONDS)
def properties(
    path: Path | None, examples: int, seed: int, adapter: Path | None, timeout: float | None
) -> None:
    """Search with Hypothesis for a case that breaks a property.

    With no PATH, it tests the reference network, refnn.
    """
    from gradcheck.cli.child import in_child
    from gradcheck.properties import runner

    if path is None:
        if adapter:
            msg = "--adapter needs the PATH of the code that it calls"
            raise click.UsageError(msg)
        rows = runner.run(examples=examples, seed=seed)
    else:
        settings = Settings(limits=Limits(timeout or _SECONDS), seed=seed)
        settings = options.overridden(settings, adapter=adapter)
        task = "gradcheck.audit.child.properties:run"
        if not (rows := in_child(task, path, settings.limits, settings, examples)):
            message = f"no network in {path} could be run; `gradcheck audit` gives the reason"
            stop(message, STATUS[Verdict.INCONCLUSIVE])
    runner.show(rows)
    sys.exit(STATUS[runner.verdict(rows)])
