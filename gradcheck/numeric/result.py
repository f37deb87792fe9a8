"""What a check returns, and how it shows itself."""

import math
from dataclasses import dataclass
from html import escape

from gradcheck.numeric.tree import Path, name
from gradcheck.verdict import Verdict, worst

ROWS = 20  # of a table; the rest are counted


@dataclass(frozen=True)
class Mismatch:
    """One wrong entry: `claimed` against `measured`, which is good to within `error_bar`.

    `index` is None where the whole array has the wrong shape or is missing.
    """

    path: Path
    index: tuple[int, ...] | None
    claimed: float | None = None
    measured: float | None = None
    error_bar: float | None = None


@dataclass(frozen=True)
class ArrayResult:
    """The verdict on one array.

    `error` is the measured error of its gradient, and `sharpness` the smallest error that would
    have shown; both are 2-norms, relative to the gradient's, and None if nothing was measured.
    `note` is the pattern of a failure, or whatever else needs saying.
    """

    path: Path
    shape: tuple[int, ...]
    verdict: Verdict
    error: float | None = None
    sharpness: float | None = None
    note: str = ""
    mismatches: tuple[Mismatch, ...] = ()


@dataclass(frozen=True, repr=False)
class Result:
    """The outcome of a check. Only a pass is truthy. Mismatches come worst first.

    `evaluations` counts the calls of `f`. `difference` is the course's figure, which only
    `check_entries` computes.
    """

    verdict: Verdict
    reason: str
    arrays: tuple[ArrayResult, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    evaluations: int = 0
    difference: float | None = None

    @classmethod
    def of(cls, arrays: list[ArrayResult], evaluations: int) -> "Result":
        """Sum up the verdicts on single arrays."""
        verdict = worst(array.verdict for array in arrays)
        chief = [array for array in arrays if array.verdict is verdict]
        if verdict is Verdict.FAIL:
            chief.sort(key=lambda array: -math.inf if array.error is None else -array.error)
        mismatches = tuple(mismatch for array in chief for mismatch in array.mismatches)
        return cls(verdict, _reason(verdict, chief), tuple(arrays), mismatches, evaluations)

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def require(self) -> None:
        """Raise AssertionError, with the table as its message, unless this is a pass."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.reason}"]
        for table in self._tables():
            lines += ["", *(f"  {row}" for row in aligned(table))]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        colour = {Verdict.PASS: "#2da44e", Verdict.FAIL: "#e5534b"}.get(self.verdict, "#bf8700")
        parts = [f'<p><b style="color:{colour}">{self.verdict}</b>: {escape(self.reason)}</p>']
        for table in self._tables():
            parts.append("<table>")
            for number, row in enumerate(table):
                tag = "td" if number else "th"
                cells = (f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in row)
                parts.append(f"<tr>{''.join(cells)}</tr>")
            parts.append("</table>")
        return "".join(parts)

    def _tables(self) -> list[list[list[str]]]:
        shown = self.arrays
        if len(shown) > ROWS:
            shown = tuple(sorted(shown, key=lambda array: array.verdict is not self.verdict))
        arrays = [
            [
                name(a.path),
                str(a.shape),
                a.verdict,
                _figure(a.error, ".0e"),
                _figure(a.sharpness, ".0e"),
                "" if a.note in self.reason and len(shown) == 1 else a.note,
            ]
            for a in shown
        ]
        entries = [
            [
                name(m.path) + (str(list(m.index)) if m.index else ""),
                _figure(m.claimed, ".8g"),
                f"{_figure(m.measured, '.8g')} ± {_figure(m.error_bar, '.0e')}",
            ]
            for m in self.mismatches
            if m.index is not None
        ]
        tables = [
            _table(["array", "shape", "verdict", "error", "sharpness", ""], arrays),
            _table(["entry", "claimed", "measured"], entries),
        ]
        if self.difference is not None:
            tables.append(
                [["relative difference", "pass mark"], [f"{self.difference:.2e}", "2e-07"]]
            )
        return [table for table in tables if len(table) > 1]


def aligned(table: list[list[str]]) -> list[str]:
    """Return the rows of a table as lines, with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _reason(verdict: Verdict, chief: list[ArrayResult]) -> str:
    if not chief:
        return "there is no array to check"
    if verdict:
        kink = any("kink" in array.note for array in chief)
        return "the gradient matches `f`" + (" on each side of a kink or an edge" if kink else "")
    names = ", ".join(f"`{name(array.path)}`" for array in chief[:6])
    names += f" and {len(chief) - 6} more" if len(chief) > 6 else ""
    if verdict is Verdict.INCONCLUSIVE:
        return f"cannot judge {names}: {chief[0].note}"
    shared = chief[0].note if len({array.note for array in chief}) == 1 else ""
    return f"wrong gradient for {names}" + (f": {shared}" if shared else "")


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _table(head: list[str], rows: list[list[str]]) -> list[list[str]]:
    more = [[f"and {len(rows) - ROWS} more", *[""] * (len(head) - 1)]] if len(rows) > ROWS else []
    return [head, *rows[:ROWS], *more]
