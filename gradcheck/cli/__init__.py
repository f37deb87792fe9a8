"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import gc
import io
import signal
import sys
from functools import partial
from typing import Any

import click

from gradcheck.cli import adapter, audit, explain, grade, properties
from gradcheck.cli.console import BAD_INPUT, INTERRUPTED, STATUS, stop
from gradcheck.verdict import Verdict

_OBJECTS_BETWEEN_COLLECTIONS = 300_000


class _Commands(click.Group):
    """Ends whatever goes wrong in one line, and never with the status that means "fail"."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # JAX loads so many lasting objects that collecting among them, as they load and again at
        # exit, takes a quarter of an audit.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        # A cancelled CI job keeps the results so far, as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        ctx.call_on_close(partial(signal.signal, signal.SIGTERM, before))
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            stop("interrupted", INTERRUPTED)
        except OSError as error:
            stop(f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT)
        except Exception as error:  # noqa: BLE001
            from gradcheck.audit.child.protocol import own_failure

            stop(own_failure(error), STATUS[Verdict.INCONCLUSIVE])


@click.group(
    cls=_Commands,
    commands=[
        adapter.adapter,
        audit.audit,
        explain.explain,
        grade.grade,
        grade.report,
        properties.properties,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gradcheck")
def main() -> None:
    """Tell whether hand-written backprop is right, and which line is wrong.

    Start with `gradcheck audit FILE`.

    Exit status: 0 all pass, 1 some fail, 2 bad usage or unreadable input, 3 none fail but some
    are inconclusive.
    """
