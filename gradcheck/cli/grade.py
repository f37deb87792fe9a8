"""`gradcheck grade` and `gradcheck report`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import click

from gradcheck.audit.hints import LEVELS, reveal
from gradcheck.audit.result import Hints, Results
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
from gradcheck.cli.options import PATH
from gradcheck.verdict import worst


@click.command()
@click.argument("source", metavar="CLASS", type=PATH)
@click.option("--out", metavar="DIR", required=True, type=PATH, help="Where to write the results.")
@options.assignment
@options.hints("cause")
@click.option("--only", metavar="FOLDER", help="Grade only this folder of each student's.")
@click.option("--workers", type=click.IntRange(1), help="Audits at once.  [default: all cores]")
def grade(
    source: Path,
    out: Path,
    assignment_file: Path | None,
    hints: Hints | None,
    only: str | None,
    workers: int | None,
) -> None:
    """Grade a class: a folder, a zip or an LMS's download.

    Writes report.html, grades.csv, results.json and a page of feedback for each student.
    """
    from gradcheck.audit import assignment, run
    from gradcheck.classroom import download, files, grading, output

    if out.resolve() == source.resolve():
        stop("--out must not be the class's own folder", BAD_INPUT)
    with ExitStack() as stack:
        with bad_input():
            task = assignment.read(assignment_file) if assignment_file else assignment.Assignment()
            found = download.read(source, stack, only=only, skip=(out, *task.files))
            students = (handin.student for handin in found.handins)
            earlier = output.prepare(out, files.names(students, found.lms))
        task = replace(task, settings=options.overridden(task.settings, hints=hints))
        say_protections()
        if found.ignored:
            remark(f"not submissions: {', '.join(found.ignored)}")
        if len(found.handins) == 1 and not found.lms:
            lone = found.handins[0].id
            remark(f"{lone} is graded as one student; if it holds the class, give it as CLASS")
        advance = stack.enter_context(_progress(len(found.handins)))
        audits = grading.audits(found, task, workers=workers, advance=advance)
    unchecked = [audit.findings == (grading.UNCHECKED,) for audit in audits]
    if all(unchecked) and earlier:
        stop("interrupted before any result; the earlier run's files are kept", INTERRUPTED)
    title = task.title or (source.resolve().name if source.is_dir() else source.stem)
    protections = run.protections()
    results = Results(audits, task.settings.hints, title, any(unchecked), protections, found.lms)
    with output.uninterrupted(), bad_input():
        output.write(out, files.render(results))
    _sum_up(results, out)
    if found.lms == "canvas" and not task.title:
        remark(f"canvas.csv: before importing it, rename the column `{title}` as in your gradebook")
    sys.exit(INTERRUPTED if results.partial else STATUS[worst(a.verdict for a in audits)])


@click.command()
@click.argument("source", metavar="RESULTS", type=PATH)
@click.option("--out", metavar="DIR", type=PATH, help="Where to write.  [default: beside RESULTS]")
@options.hints("all that RESULTS holds")
def report(source: Path, out: Path | None, hints: Hints | None) -> None:
    """Write a class's report, grades and feedback again.

    RESULTS is a results.json, or the folder that holds it. No code is run.
    """
    from gradcheck.audit import store
    from gradcheck.classroom import files, output

    file = source / files.RESULTS if source.is_dir() else source
    with bad_input(f"{file}: "):
        results = store.loads(file.read_bytes())
    level = hints or results.hints
    if LEVELS.index(level) > LEVELS.index(results.hints):
        message = f"holds no more than --hints {results.hints}; grade again with --hints {level}"
        stop(f"{file} {message}", BAD_INPUT)
    audits = tuple(reveal(audit, level) for audit in results.submissions)
    results = replace(results, submissions=audits, hints=level)
    out = out or file.parent
    rendered = files.render(results)
    del rendered[files.RESULTS]
    with bad_input():
        output.write(out, rendered, keep=[files.RESULTS])
    _sum_up(results, out)


def _sum_up(results: Results, out: Path) -> None:
    from gradcheck.render import terminal
    from gradcheck.render.words import plain

    say(terminal.summary(results, color=True))
    say(f"\nreport: {plain(str(out / 'report.html'))}")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(
        length=total, label="checking", show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        yield lambda: bar.update(1)
