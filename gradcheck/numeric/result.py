"""What a check returns."""

from dataclasses import dataclass

from gradcheck.numeric.tree import Path
from gradcheck.verdict import Verdict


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

    `error` is the measured relative error, and `sharpness` the smallest one that would have shown.
    `note` is the pattern of a failure, or the reason for any other verdict that needs one.
    """

    path: Path
    shape: tuple[int, ...]
    verdict: Verdict
    error: float | None = None
    sharpness: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Result:
    """The outcome of a check. Only a pass is truthy. Mismatches come worst first."""

    verdict: Verdict
    reason: str
    arrays: tuple[ArrayResult, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    evaluations: int = 0

    def __bool__(self) -> bool:
        return bool(self.verdict)
