"""Audits as text for a terminal or a log."""

import unicodedata
from collections.abc import Iterable, Iterator

from click import style, unstyle

from gradcheck.audit import rubric
from gradcheck.audit.result import Audit, Edit, Finding, Network, Results
from gradcheck.render import words
from gradcheck.render.words import plain
from gradcheck.verdict import Score, Verdict

_COLOURS = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "error": "red",
    "warning": "yellow",
    "note": "cyan",
}
_MOST_LISTED = 20


def report(audit: Audit, *, explain: bool = False, color: bool = False) -> str:
    """Return one submission's networks, findings and verdict. `explain` adds how it was wired."""
    title = style(plain(audit.id), bold=True)
    several = len(audit.networks) > 1
    blocks: list[Iterable[str]] = [] if len(audit.networks) == 1 else [[title]]
    for network in audit.networks:
        head = style(plain(network.name), bold=True) if several else title
        blocks += [[f"{head}   {plain(network.summary)}"], _table(network)]
        blocks.append(_remarks("assumed", network.assumed))
        if explain:
            blocks.append(_remarks("wiring", network.wiring))
    if explain:
        blocks.append(_remarks("not run", audit.skipped))
    blocks += map(_finding, audit.findings)
    blocks.append([_verdict(audit)])
    return _join(blocks, color)


def diagnostic(finding: Finding) -> str:
    """Return one finding as `report` shows it, without colour."""
    return _join([_finding(finding)], color=False)


def summary(results: Results, *, color: bool = False) -> str:
    """Return a class at a glance: the counts, the mistakes, and who needs a person's look."""
    audits = results.submissions
    counts = (_paint(f"{n} {verdict}", verdict) for verdict, n in words.tally(audits).items())
    blocks = [[f"{words.count(len(audits), 'submission')}: {', '.join(counts)}"]]
    if results.partial:
        blocks[0].append(_paint("partial: the run was interrupted", "warning"))
    if mistakes := [group for group in words.groups(audits) if group.verdict is Verdict.FAIL]:
        width = max(len(group.label) for group in mistakes)
        rows = (f"{len(g.members):5}  {g.label:{width}}  {g.message}" for g in mistakes)
        blocks.append(_listed("mistakes", list(rows)))
    reasons: dict[str, list[str]] = {}
    for audit in filter(words.review, audits):
        reasons.setdefault(words.review(audit), []).append(words.name(audit))
    if reasons:
        rows = (f"  {_few(names)}: {reason}" for reason, names in reasons.items())
        blocks.append(_listed("for a person to look at", list(rows)))
    return _join(blocks, color)


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _listed(title: str, rows: list[str]) -> list[str]:
    more = [f"  and {len(rows) - _MOST_LISTED} more"] if len(rows) > _MOST_LISTED else []
    return [style(title, bold=True), *map(plain, rows[:_MOST_LISTED]), *more]


def _join(blocks: Iterable[Iterable[str]], color: bool) -> str:
    texts = ("\n".join(_inert(line.rstrip()) for line in block) for block in blocks)
    text = "\n\n".join(filter(None, texts))
    return text if color else unstyle(text)


def _inert(line: str) -> str:
    """A CI runner obeys a line of its log that starts with `::` or holds `##[`."""
    if unstyle(line).lstrip().startswith("::"):
        line = line.replace(":", "\\:", 1)
    return line.replace("##[", "##\\[")


def _paint(text: str, kind: str) -> str:
    return style(text, fg=_COLOURS[kind], bold=True)


def _verdict(audit: Audit) -> str:
    stages = rubric.stages(audit)
    parts = [_paint(audit.verdict, audit.verdict)]
    for verdict, word in words.OUTCOMES.items():
        if found := [stage for stage in stages if stages[stage] is verdict]:
            parts.append(f"{word}: {', '.join(found)}")
    if audit.grade:
        parts.append(f"{audit.grade.score:g} of {audit.grade.possible:g} points")
    return "   ".join(parts)


def _table(network: Network) -> Iterator[str]:
    if not network.rows:
        return
    width = max(_width(plain(row.name)) for row in network.rows) + 4
    yield style(f"  {'':{width}}{'finite differences':21}JAX", dim=True)
    for row in network.rows:
        cells = _pad(plain(row.name), width) + _pad(_score(row.differences), 21) + _score(row.jax)
        yield f"  {cells}"


def _score(score: Score | None) -> str:
    if score is None:
        return "-"
    word = style(words.OUTCOMES[score.verdict], fg=_COLOURS[score.verdict])
    return f"{word}  {words.error(score)}"


def _remarks(title: str, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield from _hanging(f"  {style('=', fg='blue')} {style(title, bold=True)}: ", text)


def _hanging(head: str, text: str) -> Iterator[str]:
    first, *rest = map(plain, words.lines(text))
    yield head + first
    yield from (f"    {line}" for line in rest)


def _finding(finding: Finding) -> Iterator[str]:
    head = _paint(f"{finding.severity}[{plain(finding.code)}]", finding.severity)
    yield from _hanging(f"{head}: ", finding.message)
    where = [words.place(finding), finding.function and f"in {finding.function}"]
    if any(where):
        yield f"  {style('-->', fg='blue')} {plain(', '.join(filter(None, where)))}"
    if finding.source is not None:
        yield _code(finding.line or "", "|", finding.source)
        if finding.span:
            start, end = (_width(_shown(finding.source[:at])) for at in finding.span)
            carets = _paint("^" * max(end - start, 1), finding.severity)
            yield _code("", "|", "") + " " * start + carets
    yield from _remarks("note", finding.notes)
    yield from _remarks("smallest failing network", filter(None, [finding.example]))
    if finding.fix:
        yield from _remarks("fix (passes every check)", [""])
        for edit in finding.fix:
            if (edit.file, edit.cell) != (finding.file, finding.cell):
                yield f"  {style('-->', fg='blue')} {plain(words.place(edit))}"
            yield from _diff(edit)


def _diff(edit: Edit) -> Iterator[str]:
    for sign, text, colour in (("-", edit.old, "red"), ("+", edit.new, "green")):
        for number, line in enumerate(words.lines(text) if text else (), edit.line):
            yield _code(number, sign, line, colour)


def _code(number: int | str, sign: str, text: str, colour: str | None = None) -> str:
    if colour:
        return style(f"{number:>5} ", fg="blue") + style(f"{sign} {_shown(text)}", fg=colour)
    return f"{style(f'{number:>5} {sign}', fg='blue')} {_shown(text)}"


def _shown(code: str) -> str:
    return plain(code).expandtabs(4)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(unstyle(text)))


def _width(text: str) -> int:
    """Columns on a terminal: two for a CJK character, none for a combining accent."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)
