"""The commands `grade` and `report`. Each imports what it needs when it runs."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import click

from gradcheck.audit.hints import LEVELS, reveal
from gradcheck.audit.result import Hints, Results
from gradcheck.console import BAD_INPUT, INTERRUPTED, STATUS, say, say_protections
from gradcheck.verdict import worst

_PATH = click.Path(path_type=Path, readable=False)


class _BadInput(click.ClickException):
    exit_code = BAD_INPUT


@click.command()
@click.argument("source", metavar="CLASS", type=_PATH)
@click.option("--out", metavar="DIR", required=True, type=_PATH, help="Where to write the results.")
@click.option("--assignment", "file", type=_PATH, help="A TOML file of requirements and points.")
@click.option("--hints", type=click.Choice(LEVELS), help="How much to reveal.  [default: cause]")
@click.option("--only", metavar="FOLDER", help="Grade only this folder of each student's.")
@click.option("--workers", type=click.IntRange(1), help="Audits at once.  [default: all cores]")
def grade(
    source: Path,
    out: Path,
    file: Path | None,
    hints: Hints | None,
    only: str | None,
    workers: int | None,
) -> None:
    """Grade a class: a folder or zip of submissions, or an LMS's download.

    Writes report.html, grades.csv, results.json and a page of feedback for each student.
    """
    from gradcheck.audit import run
    from gradcheck.classroom import assignment, download, grading, output
    from gradcheck.render.words import plain

    with ExitStack() as stack:
        with _bad_input():
            task = assignment.read(file) if file else assignment.Assignment()
            task = replace(
                task, settings=replace(task.settings, hints=hints or task.settings.hints)
            )
            if out.resolve() == source.resolve():
                msg = "--out must not be the class's own folder"
                raise ValueError(msg)
            found = download.read(source, stack, only=only, skip=(out, *task.files))
            earlier = output.prepare(
                out, output.names((h.student for h in found.handins), found.lms)
            )
        say_protections()
        if found.ignored:
            say(f"not submissions: {plain(', '.join(found.ignored))}", err=True)
        stack.enter_context(_kill_as_ctrl_c())
        advance = stack.enter_context(_progress(len(found.handins)))
        audits = grading.audits(found, task, workers=workers, advance=advance)
    unchecked = [audit.findings == (grading.UNCHECKED,) for audit in audits]
    if all(unchecked) and earlier:
        say("interrupted before any result; the earlier run's files are kept", err=True)
        sys.exit(INTERRUPTED)
    title = task.title or (source.resolve().name if source.is_dir() else source.stem)
    protections = run.protections()
    results = Results(audits, task.settings.hints, title, any(unchecked), protections, found.lms)
    with output.uninterrupted(), _bad_input():
        output.write(out, output.render(results))
    _summarise(results, out)
    sys.exit(INTERRUPTED if results.partial else STATUS[worst(a.verdict for a in audits)])


@click.command()
@click.argument("file", metavar="RESULTS", type=_PATH)
@click.option("--out", metavar="DIR", type=_PATH, help="Where to write.  [default: beside RESULTS]")
@click.option("--hints", type=click.Choice(LEVELS), help="Reveal less than RESULTS holds.")
def report(file: Path, out: Path | None, hints: Hints | None) -> None:
    """Write the report, grades and feedback again from a results.json, running no code."""
    from gradcheck.audit import store
    from gradcheck.classroom import output

    with _bad_input(f"{file}: "):
        results = store.loads(file.read_bytes())
        if hints and LEVELS.index(hints) > LEVELS.index(results.hints):
            msg = f"it holds no more than --hints {results.hints}; grade again with --hints {hints}"
            raise ValueError(msg)
    level = hints or results.hints
    audits = tuple(reveal(audit, level) for audit in results.submissions)
    results = replace(results, submissions=audits, hints=level)
    out = out or file.parent
    with _bad_input():
        files = output.render(results)
        del files[output.RESULTS]
        output.write(out, files, keep=[output.RESULTS])
    _summarise(results, out)


def _summarise(results: Results, out: Path) -> None:
    from gradcheck.render import terminal
    from gradcheck.render.words import plain

    say(terminal.summary(results, color=True))
    say(f"\nreport: {plain(str(out / 'report.html'))}")


@contextmanager
def _bad_input(prefix: str = "") -> Iterator[None]:
    from gradcheck.render.words import plain

    try:
        yield
    except ValueError as error:
        raise _BadInput(plain(f"{prefix}{error}")) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else prefix
        raise _BadInput(plain(f"{where}{error.strerror}")) from None


@contextmanager
def _kill_as_ctrl_c() -> Iterator[None]:
    """Keep the results so far when a CI job is cancelled, too."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(
        length=total, label="checking", show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        yield lambda: bar.update(1)
