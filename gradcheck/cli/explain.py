"""`gradcheck explain`."""

import click

from gradcheck.cli.console import BAD_INPUT, say, stop


@click.command()
@click.argument("code", required=False)
def explain(code: str | None) -> None:
    """Teach the mistake behind a finding's CODE, or list all codes."""
    from difflib import get_close_matches

    from gradcheck.audit.diagnose.codes import CODES

    if code is None:
        formatter = click.HelpFormatter()
        formatter.write_dl([(name, entry.title) for name, entry in CODES.items()])
        say(formatter.getvalue().rstrip())
    elif entry := CODES.get(code):
        say(f"{click.style(code, bold=True)}: {entry.title}\n\n{entry.lesson}")
    else:
        close = "".join(f"did you mean {name}? " for name in get_close_matches(code, CODES, 1))
        stop(f"no finding has the code {code}; {close}`gradcheck explain` lists all", BAD_INPUT)
