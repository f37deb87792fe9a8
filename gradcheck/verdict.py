"""The three verdicts that every check returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """The outcome of a check. Only `PASS` is truthy."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    def __bool__(self) -> bool:
        return self is Verdict.PASS


@dataclass(frozen=True)
class Score:
    """One oracle's verdict on one array, with the relative error that it measured."""

    verdict: Verdict
    error: float | None = None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine verdicts: one failure fails all, and no verdict at all is inconclusive."""
    seen = set(verdicts)
    if Verdict.FAIL in seen:
        return Verdict.FAIL
    return Verdict.PASS if seen == {Verdict.PASS} else Verdict.INCONCLUSIVE
