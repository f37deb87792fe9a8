"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import math
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NoReturn

import click

from gradcheck.audit.hints import LEVELS, reveal
from gradcheck.audit.result import Audit, Hints, Results
from gradcheck.audit.settings import Limits, Settings
from gradcheck.classroom.commands import grade, report
from gradcheck.console import BAD_INPUT, INTERRUPTED, STATUS, say, say_protections
from gradcheck.verdict import Verdict, worst

_OBJECTS_BETWEEN_COLLECTIONS = 300_000


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # JAX loads so many lasting objects that collecting among them, as they load and again at
        # exit, takes a quarter of an audit.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):  # click would exit with 1, which means "fail"
            _stop("interrupted", INTERRUPTED)
        except OSError as error:
            _stop(str(error), BAD_INPUT)
        except Exception as error:  # noqa: BLE001
            from gradcheck.audit.child.protocol import own_failure

            _stop(own_failure(error), STATUS[Verdict.INCONCLUSIVE])


class _Output(click.Path):
    """A report's destination, checked before the work that would be lost."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if path.suffix.lower() in (".py", ".ipynb"):
            self.fail(f"{value} is code; name a file for the report", param, ctx)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not (path.exists() or os.access(folder, os.W_OK)):
            self.fail(f"{folder} is not a folder that can be written to", param, ctx)
        return super().convert(value, param, ctx)


_OUTPUT = _Output(dir_okay=False, readable=False, writable=True, allow_dash=True)
_adapter = click.option(
    "--adapter",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file that says how to call the network; `gradcheck adapter` drafts one.",
)


def _timeout(default: float) -> Callable[[Any], Any]:
    return click.option(
        "--timeout",
        type=click.FloatRange(0, 86_400, min_open=True),
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="The time limit for one submission.",
    )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gradcheck")
def main() -> None:
    """Tell whether hand-written backprop is right, and which line is wrong.

    Exit status: 0 all pass, 1 some fail, 2 bad usage or unreadable input, 3 none fail but some
    are inconclusive.
    """


main.add_command(grade)
main.add_command(report)


@main.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@click.option("--json", type=_OUTPUT, help="Write the results as JSON; - is standard output.")
@click.option("--html", type=_OUTPUT, help="Write a self-contained page.")
@click.option("--junit", type=_OUTPUT, help="Write JUnit XML.")
@click.option("--gradescope", type=_OUTPUT, help="Write Gradescope's results.json.")
@click.option("--github", is_flag=True, help="Add GitHub Actions annotations and a step summary.")
@click.option(
    "--hints",
    type=click.Choice(LEVELS),
    default="fix",
    show_default=True,
    help="How much of a fault to give away.",
)
@click.option("--explain", is_flag=True, help="Show how the code was wired, and what was not run.")
@_adapter
@_timeout(Limits.seconds)
def audit(
    paths: tuple[str, ...],
    github: bool,
    hints: Hints,
    explain: bool,
    adapter: Path | None,
    timeout: float,
    **outputs: str | None,
) -> None:
    """Check each script, notebook or folder against finite differences and JAX."""
    from gradcheck.audit.run import audit_all, protections

    if outputs["gradescope"] and len(paths) > 1:
        msg = "--gradescope takes one submission; give the folder that holds its files"
        raise click.UsageError(msg)
    files = [Path(file).resolve() for file in outputs.values() if file]
    if len({*files} - {Path(path).resolve() for path in paths}) < len(files):
        msg = "each report needs a file of its own, which is not one of the submissions"
        raise click.UsageError(msg)
    piped = "-" in outputs.values()
    jobs = list(zip(_ids(paths), paths, strict=True))
    settings = _settings(adapter, timeout, hints=hints)
    done: dict[int, Audit] = {}
    shown = 0
    with suppress(KeyboardInterrupt), closing(audit_all(jobs, settings, outside=True)) as audits:
        for index, result in audits:
            done[index] = reveal(result, hints)
            while shown in done:
                _show(done[shown], explain=explain, err=piped, first=not shown)
                shown += 1
    ordered = tuple(done[index] for index in sorted(done))
    results = Results(ordered, hints, partial=len(done) < len(jobs), protections=protections())
    if not all(map(_is_unreadable, ordered)):
        _close(results, err=piped)
    for kind, file in outputs.items():
        if file and (ordered or kind == "json"):
            _write(file, _document(kind, results))
    if github:
        _annotate(results, [paths[index] for index in sorted(done)], err=piped)
    if results.partial:
        _stop(f"interrupted after {len(done)} of {len(jobs)} submissions", INTERRUPTED)
    unreadable = any(map(_is_unreadable, ordered))
    sys.exit(BAD_INPUT if unreadable else STATUS[worst(each.verdict for each in ordered)])


@main.command()
@click.argument("path", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write it to a new file instead of printing it.",
)
def adapter(path: str, output: Path | None) -> None:
    """Draft an adapter, for code that `audit` cannot wire by itself."""
    if output and os.path.lexists(output):
        _stop(f"{output} exists already, and is left as it is", BAD_INPUT)
    text = _in_child("gradcheck.audit.adapter:draft", path, Limits())
    if output:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
        click.echo(f"wrote {output}; complete it, then pass it to `gradcheck audit --adapter`")
    else:
        click.echo(text, nl=False)


@main.command()
@click.argument("path", required=False, type=click.Path(readable=False))
@click.option(
    "--examples", type=click.IntRange(1), default=50, show_default=True, help="Cases a property."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draw other cases.")
@_adapter
@_timeout(300)
def properties(
    path: str | None, examples: int, seed: int, adapter: Path | None, timeout: float
) -> None:
    """Search with Hypothesis for a case that breaks a property.

    With no PATH, it tests the reference network, refnn.
    """
    from gradcheck.properties import runner

    if path is None:
        if adapter:
            msg = "--adapter needs the PATH of the code that it calls"
            raise click.UsageError(msg)
        rows = runner.run(examples=examples, seed=seed)
    else:
        settings = replace(_settings(adapter, timeout), seed=seed)
        task = "gradcheck.audit.child.properties:run"
        if not (rows := _in_child(task, path, settings.limits, settings, examples)):
            message = f"no network in {path} could be run; `gradcheck audit` gives the reason"
            _stop(message, STATUS[Verdict.INCONCLUSIVE])
    runner.show(rows)
    sys.exit(STATUS[runner.verdict(rows)])


@main.command()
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
        _stop(f"no finding has the code {code}; {close}`gradcheck explain` lists all", BAD_INPUT)


def _settings(adapter: Path | None, timeout: float, *, hints: Hints = "fix") -> Settings:
    if math.isnan(timeout):  # NaN is in every range
        msg = "--timeout needs a number of seconds"
        raise click.UsageError(msg)
    try:
        text = decode_source(adapter.read_bytes()) if adapter else None
        compile(text or "", str(adapter), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        _stop(f"the adapter {adapter} is not valid Python: {error}", BAD_INPUT)
    return Settings(hints, adapter=text, limits=Limits(timeout))


def _in_child(task: str, path: str, limits: Limits, *arguments: Any) -> Any:
    """Return what `task` makes of a submission, or exit with the reason why it could not."""
    from gradcheck.audit.child.pool import Pool, Stopped
    from gradcheck.audit.child.protocol import Request

    try:
        with Pool(task) as pool:
            return pool.submit(Request(path, arguments, limits)).result().value
    except Stopped as stop:
        unreadable = stop.finding.code == "unreadable"
        _stop(stop.finding.message, BAD_INPUT if unreadable else STATUS[Verdict.INCONCLUSIVE])


def _ids(paths: tuple[str, ...]) -> list[str]:
    """Name each submission by its file, or by its whole path where two would be alike."""
    names = [Path(os.path.abspath(path)).name for path in paths]  # noqa: PTH100 - keeps links
    count = Counter(names)
    ids = (name if count[name] == 1 else path for name, path in zip(names, paths, strict=True))
    return [click.format_filename(id) for id in ids]


def _is_unreadable(result: Audit) -> bool:
    return any(finding.code == "unreadable" for finding in result.findings)


def _show(result: Audit, *, explain: bool, err: bool, first: bool) -> None:
    from gradcheck.render import terminal

    if _is_unreadable(result):
        _complain(result.findings[0].message)
    else:
        text = terminal.report(result, explain=explain, color=True)
        say(text if first else f"\n{text}", err=err)


def _close(results: Results, *, err: bool) -> None:
    """Sum up several submissions, and say what confined them."""
    from gradcheck.render import terminal

    if len(results.submissions) > 1:
        say(f"\n{terminal.summary(results, color=True)}", err=err)
    say_protections()


def _document(kind: str, results: Results) -> str:
    if kind == "json":
        from gradcheck.audit import store

        return store.dumps(results)
    if kind == "html":
        from gradcheck.render import html

        return html.page(results)
    from gradcheck.render import gradescope, junit

    return junit.document(results) if kind == "junit" else gradescope.document(*results.submissions)


def _write(file: str, text: str) -> None:
    """Replace a report whole or not at all. A device or pipe is written to, never replaced."""
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic = not path.is_symlink() and (path.is_file() or not path.exists())
    with click.open_file(file, "wb", atomic=atomic) as stream:
        stream.write(text.encode())


def _annotate(results: Results, paths: list[str], *, err: bool) -> None:
    from gradcheck.render import github

    for result, path in zip(results.submissions, map(Path, paths), strict=True):
        root = os.path.relpath(
            path if path.is_dir() else path.parent, os.environ.get("GITHUB_WORKSPACE")
        )
        if lines := github.annotations(result, Path(root)):
            say(lines.removesuffix("\n"), err=err)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:
            file.write(github.summary(results))


def _complain(message: str) -> None:
    from gradcheck.render.words import plain

    say(f"error: {plain(message)}", err=True)


def _stop(message: str, status: int) -> NoReturn:
    _complain(message)
    sys.exit(status)
