"""The author's lines under our edits, each remembering the line that it came from."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from gradcheck.audit.diagnose.units import Patch, Span, Unit, Version, tidied
from gradcheck.audit.load import Line, Source, Submission
from gradcheck.audit.load.repair import to_source
from gradcheck.audit.result import Edit, Finding

Origin = tuple[str, int]  # a file, and an index into its original `Source.lines`


class _Row(NamedTuple):
    origin: int
    text: str


class Manuscript:
    """Edits are made to the latest text, and reported against the author's own."""

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.sources = {s.file: s for s in (*submission.imported, *submission.sources)}
        self._rows = {
            file: [_Row(index, line.text) for index, line in enumerate(source.lines)]
            for file, source in self.sources.items()
        }

    def placed(self, finding: Finding, unit: Unit, span: Span | None) -> Finding:
        """Return a finding at a span of a statement's expression, or else at all of it."""
        head, expression = unit.written.head, unit.written.expression
        start, end = (len(head) + at for at in span or (0, len(expression)))
        text = " " * unit.start[1] + head + expression
        start, end = start + unit.start[1], end + unit.start[1]
        number = unit.start[0] + text.count("\n", 0, start)
        left = text.rfind("\n", 0, start) + 1
        row, (file, index) = unit.rows[number - 1], self.origin(unit.source, number)
        line = self.sources[file].lines[index]
        # The loader may have changed the indent, or for Python 2 the line itself.
        shift = line.text.find(row.strip()) - row.find(row.strip())
        within = start - left + shift, min(end - left, len(row.rstrip())) + shift
        return replace(
            finding,
            file=file,
            cell=line.cell,
            line=line.number,
            source=line.text,
            span=within if row.strip() in line.text else None,
            function=unit.function.name if unit.function else None,
        )

    def traced_back(self, finding: Finding, source: Source) -> Finding:
        """Return a finding on the latest text, `source`, as one on the author's."""
        places = [(line.cell, line.number) for line in source.lines]
        _, index = self.origin(source, places.index((finding.cell, finding.line or 0)) + 1)
        line = self.sources[source.file].lines[index]
        return replace(finding, line=line.number, source=line.text)

    def origin(self, source: Source, number: int) -> Origin:
        """Return where a line of the latest text came from."""
        return source.file, self._rows[source.file][number - 1].origin

    def origins(self, unit: Unit) -> set[Origin]:
        """Return where the lines of a statement came from."""
        first, count = unit.start[0], (unit.written.head + unit.written.expression).count("\n")
        return {self.origin(unit.source, number) for number in range(first, first + count + 1)}

    def write(self, source: Source, number: int, text: str) -> None:
        """Replace one line."""
        rows = self._rows[source.file]
        rows[number - 1] = rows[number - 1]._replace(text=text)

    def apply(self, patch: Patch) -> None:
        """Write a patch into the latest text."""
        made = {unit: self._rewritten(unit, version) for unit, version in patch.items()}
        for unit in sorted(patch, key=lambda unit: unit.start, reverse=True):
            rows, version, first = self._rows[unit.source.file], patch[unit], unit.start[0] - 1
            old = rows[first : first + len(self._covered(unit))]
            texts = [] if version.moved else made[unit]
            new = [_Row(old[min(i, len(old) - 1)].origin, text) for i, text in enumerate(texts)]
            before, after = (
                [_Row(row.origin, text) for each in extra for text in self._extra(unit, each, made)]
                for row, extra in ((old[0], version.before), (old[-1], version.after))
            )
            rows[first : first + len(old)] = before + new + after

    @staticmethod
    def _covered(unit: Unit) -> list[str]:
        count = (unit.written.head + unit.written.expression).count("\n") + 1
        return unit.rows[unit.start[0] - 1 :][:count]

    def _extra(self, at: Unit, each: str | Unit, made: dict[Unit, list[str]]) -> list[str]:
        return [_margin(at, 0) + each] if isinstance(each, str) else made[each]

    def _rewritten(self, unit: Unit, version: Version) -> list[str]:
        """Return the lines of a statement in a new version, with their comments and indents."""
        old, whole = self._covered(unit), unit.written.head + unit.written.expression
        joined, start = "\n".join(old), unit.start[1]
        new = (
            joined[:start]
            + version.head
            + tidied(version.expression)
            + joined[start + len(whole) :]
        )
        theirs = [line.text for line in unit.source.lines[unit.start[0] - 1 :][: len(old)]]
        return [
            theirs[old.index(row)]
            if row in old
            else _margin(unit, min(i, len(old) - 1)) + row.lstrip()
            for i, row in enumerate(new.split("\n"))
        ]

    def edited(self) -> Submission:
        """Return the submission with the latest text."""

        def latest(source: Source) -> Source:
            if not self._changed(source.file):
                return source
            cells: dict[int | None, list[str]] = {}
            for row in self._rows[source.file]:
                cells.setdefault(source.lines[row.origin].cell, []).append(row.text)
            return to_source(source.file, cells)

        old = self.submission
        sources, imported = (tuple(map(latest, each)) for each in (old.sources, old.imported))
        return replace(old, sources=sources, imported=imported)

    def _changed(self, file: str) -> dict[int, list[str]]:
        """Return what has become of each original line that has not stayed as it was."""
        lines = self.sources[file].lines
        now: dict[int, list[str]] = {index: [] for index in range(len(lines))}
        for row in self._rows[file]:
            now[row.origin].append(row.text)
        changed = {i: texts for i, texts in now.items() if texts != [lines[i].text]}
        # An edit cannot be empty, so one that removes a line takes in a neighbour.
        for index in [i for i, texts in changed.items() if not texts]:
            changed |= {i: now[i] for i in _neighbours(lines, now, index)}
        return changed

    def edits(self, origins: Collection[Origin]) -> tuple[Edit, ...]:
        """Return the edits to the author's text that touch some of its lines."""
        found = []
        for file in sorted({file for file, _ in origins}):
            lines, changed = self.sources[file].lines, self._changed(file)
            runs = itertools.groupby(
                enumerate(sorted(changed)),
                key=lambda pair, lines=lines: (pair[1] - pair[0], lines[pair[1]].cell),  # type: ignore[misc]
            )
            for run in ([index for _, index in pairs] for _, pairs in runs):
                if any((file, index) in origins for index in run):
                    old = "\n".join(lines[index].text for index in run)
                    new = "\n".join(text for index in run for text in changed[index])
                    found.append(Edit(file, lines[run[0]].cell, lines[run[0]].number, old, new))
        return tuple(found)


def _neighbours(lines: tuple[Line, ...], now: dict[int, list[str]], index: int) -> Iterator[int]:
    """Yield the lines from `index` to the nearest one in its cell that still has text."""
    for side in (range(index - 1, -1, -1), range(index + 1, len(lines))):
        run = list(itertools.takewhile(lambda i: lines[i].cell == lines[index].cell, side))
        if (
            end := next((k for k, i in enumerate(run) if "".join(now[i]).strip()), None)
        ) is not None:
            yield from run[: end + 1]
            return


def _margin(unit: Unit, offset: int) -> str:
    """Return what the author has before the code on one of a statement's lines."""
    row, text = (
        unit.rows[unit.start[0] - 1 + offset],
        unit.source.lines[unit.start[0] - 1 + offset].text,
    )
    if (at := text.find(row.strip())) >= 0:
        return text[:at]
    return re.split(r"\S", text, maxsplit=1)[0]
