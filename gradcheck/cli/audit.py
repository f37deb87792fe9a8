"""`gradcheck audit`."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from gradcheck.audit.result import Audit, Hints, Results
from gradcheck.audit.settings import Limits, Settings
from gradcheck.cli import options
from gradcheck.cli.console import (
    BAD_INPUT,
    INTERRUPTED,
    STATUS,
    bad_input,
    remark,
    say,
    say_protections,
    stop,
)
from gradcheck.render import formats
from gradcheck.verdict import worst


class _Destination(click.Path):
    """A report's file, checked before the work that would be lost."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if path.suffix.lower() in (".py", ".ipynb"):
            self.fail(f"{value} is code; name a file for the report", param, ctx)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not (path.exists() or os.access(folder, os.W_OK)):
            self.fail(f"{folder} is not a folder that can be written to", param, ctx)
        return super().convert(value, param, ctx)


def _format_options(command: Any) -> Any:
    file = _Destination(dir_okay=False, readable=False, writable=True, allow_dash=True)
    for name, summary in reversed(formats.summaries().items()):
        command = click.option(f"--{name}", type=file, help=summary)(command)
    return command


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False)
)
@options.hints("fix")
@click.option("--explain", is_flag=True, help="Show how the code was wired, and what was not run.")
@options.assignment
@options.adapter
@options.timeout(Limits.seconds)
@_format_options
@click.option("--github", is_flag=True, help="Add GitHub Actions annotations and a step summary.")
def audit(
    paths: tuple[str, ...],
    hints: Hints | None,
    explain: bool,
    assignment_file: Path | None,
    adapter: Path | None,
    timeout: float | None,
    github: bool,
    **reports: str | None,
) -> None:
    """Check the backprop in scripts, notebooks or folders.

    Each PATH is one submission. A report's FILE may be -, for standard output.
    """
    from gradcheck.audit import assignment, run

    with bad_input():
        task = assignment.read(assignment_file) if assignment_file else None
    settings = options.overridden(
        task.settings if task else Settings(), hints=hints, adapter=adapter, timeout=timeout
    )
    files = {name: file for name, file in reports.items() if file}
    _check_reports(files, paths, task.files if task else ())
    piped = "-" in files.values()
    running = run.audit_all(zip(_ids(paths), paths, strict=True), settings, outside=True)
    done: dict[int, Audit] = {}
    shown = 0
    with suppress(KeyboardInterrupt), closing(running):
        for index, result in running:
            done[index] = task.graded(result) if task else result
            while shown in done:
                _show(done[shown], explain=explain, err=piped, first=not shown)
                shown += 1
    audits = tuple(done[index] for index in sorted(done))
    title = (task and task.title) or Results.title
    results = Results(audits, settings.hints, title, len(done) < len(paths), run.protections())
    if not all(map(_is_unreadable, audits)):
        _sum_up(results, err=piped)
    for name, file in files.items() if audits else ():
        _write(file, formats.document(name, results))
    if github:
        _annotate(results, [Path(paths[index]) for index in sorted(done)], err=piped)
    if results.partial:
        stop(f"interrupted after {len(done)} of {len(paths)} submissions", INTERRUPTED)
    unreadable = any(map(_is_unreadable, audits))
    sys.exit(BAD_INPUT if unreadable else STATUS[worst(each.verdict for each in audits)])


def _check_reports(files: Mapping[str, str], paths: Sequence[str], inputs: Iterable[Path]) -> None:
    for name in files if len(paths) > 1 else ():
        if not formats.holds_several(name):
            msg = f"--{name} takes one submission; give the folder that holds its files"
            raise click.UsageError(msg)
    read = {path.resolve() for path in (*map(Path, paths), *inputs)}
    if len({Path(file).resolve() for file in files.values()} - read) < len(files):
        msg = "each report needs a file of its own, which is not one of the inputs"
        raise click.UsageError(msg)


def _ids(paths: Sequence[str]) -> list[str]:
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
        remark(f"error: {result.findings[0].message}")
    else:
        text = terminal.report(result, explain=explain, color=True)
        say(text if first else f"\n{text}", err=err)


def _sum_up(results: Results, *, err: bool) -> None:
    from gradcheck.render import terminal

    if len(results.submissions) > 1:
        say(f"\n{terminal.summary(results, color=True)}", err=err)
    say_protections()


def _write(file: str, text: str) -> None:
    """Replace a report whole or not at all. A device or pipe is written to, never replaced."""
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic = not path.is_symlink() and (path.is_file() or not path.exists())
    with click.open_file(file, "wb", atomic=atomic) as stream:
        stream.write(text.encode())


def _annotate(results: Results, paths: Sequence[Path], *, err: bool) -> None:
    from gradcheck.render import github

    for result, path in zip(results.submissions, paths, strict=True):
        root = os.path.relpath(
            path if path.is_dir() else path.parent, os.environ.get("GITHUB_WORKSPACE")
        )
        if lines := github.annotations(result, Path(root)):
            say(lines.removesuffix("\n"), err=err)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:
            file.write(github.summary(results))
