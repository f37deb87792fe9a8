"""`gradcheck adapter`."""

import os
import shlex
from pathlib import Path

import click

from gradcheck.audit.settings import Limits
from gradcheck.cli.console import BAD_INPUT, say, stop
from gradcheck.cli.options import PATH


@click.command()
@click.argument("path", type=PATH)
@click.option("-o", "--output", metavar="FILE", type=PATH, help="Write it to this new file.")
def adapter(path: Path, output: Path | None) -> None:
    """Draft an adapter, for code that `audit` cannot wire by itself."""
    from gradcheck.cli.child import in_child

    if output and os.path.lexists(output):
        stop(f"{output} exists already, and is left as it is", BAD_INPUT)
    text = in_child("gradcheck.audit.adapter:draft", path, Limits())
    if output is None:
        click.echo(text, nl=False)
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("x", encoding="utf-8") as file:
        file.write(text)
    task = "replace each FILL_IN" if "FILL_IN" in text else "read it through"
    command = shlex.join(["gradcheck", "audit", str(path), "--adapter", str(output)])
    say(f"wrote {output}; {task}, then run: {command}")
