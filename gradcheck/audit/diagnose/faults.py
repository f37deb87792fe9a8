"""Turn an audit's failures into findings with a place, a cause and a fix."""

import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import FrameType
from warnings import catch_warnings

import numpy as np

from gradcheck.audit.bind.monitor import Stop
from gradcheck.audit.diagnose import syntax
from gradcheck.audit.diagnose.bench import Spent
from gradcheck.audit.diagnose.fallback import roughly_placed
from gradcheck.audit.diagnose.manuscript import Manuscript
from gradcheck.audit.diagnose.repair import Failure, Fault, errors_of, repair, runner_of
from gradcheck.audit.diagnose.units import Patch
from gradcheck.audit.load import Submission
from gradcheck.audit.obstacles import Obstacle
from gradcheck.audit.result import Audit, Finding
from gradcheck.audit.settings import Settings
from gradcheck.verdict import Verdict

__all__ = ["Failure", "diagnose"]

Again = Callable[[Submission], Sequence[Failure] | None]
"""Audits edited code. It returns the failures, or None if it cannot tell."""

_ROUNDS, _FAILURES = 4, 3
_SHARE = 0.6  # of the time that is left, so that the verdict always gets out
_SPARE_BYTES = 64 << 20  # likewise of the memory limit; never touched, so it costs nothing


class _Late(Spent):
    """The time for diagnosis is up. As with a spent budget, what is known is still reported."""


_SURVIVED = (Exception, SystemExit, Spent, Stop)


def diagnose(
    audit: Audit,
    failures: Mapping[Failure, int | None],
    submission: Submission,
    settings: Settings,
    again: Again,
    *,
    since: float,
) -> Audit:
    """Return an audit with its errors diagnosed, and with its verdicts as they were.

    `failures` gives the index of each one's network, and `since` is when the audit began.
    Whatever goes wrong in here, a failure keeps the errors that it came with.
    """
    reported = [
        each for each in failures if errors_of(each) and errors_of(each)[0] in audit.findings
    ]
    if settings.hints == "verdict" or not reported:
        return audit
    reported.sort(key=lambda failure: audit.findings.index(errors_of(failure)[0]))
    faults = [[Fault(roughly_placed(e, each)) for e in errors_of(each)] for each in reported]
    text, mended = Manuscript(submission), False
    seconds = _SHARE * (settings.limits.seconds - (time.monotonic() - since))
    spare = []
    with (
        suppress(*_SURVIVED),
        _within(seconds),
        np.errstate(all="ignore"),
        catch_warnings(action="ignore"),
    ):
        spare.append(np.empty(_SPARE_BYTES, np.uint8))
        mended = _mend(text, reported, faults, settings, again)
    del spare
    found, networks = [], list(audit.networks)
    for failure, own in zip(reported, faults, strict=True):
        found += [replace(f.finding, fix=(mended and text.edits(f.origins)) or None) for f in own]
        if (index := failures[failure]) is not None:
            stages = networks[index].stages | {
                e.stage: Verdict.PASS for e in errors_of(failure) if e.stage
            }
            stages |= {f.finding.stage: Verdict.FAIL for f in own if f.finding.stage}
            networks[index] = replace(networks[index], stages=stages)
    raw = {error for failure in reported for error in errors_of(failure)}
    if any(finding.fix for finding in found):
        # An edit that a later round took back was no fault.
        undone = {f.finding for own in faults for f in own if f.origins}
        found = [finding for finding in found if finding.fix or finding not in undone]
    # A crash without a cause may be one more result of a crash that has one.
    crashes = [own for each, own in zip(reported, faults, strict=True) if type(each) is Obstacle]
    if found and found[0].code == "crash" and not faults[0][0].origins:
        explained = {_place(f.finding) for own in crashes for f in own if f.origins}
        found.sort(key=lambda finding: _place(finding) not in explained)
    findings = (*dict.fromkeys(found), *(f for f in audit.findings if f not in raw))
    return replace(audit, findings=findings, networks=tuple(networks))


def _mend(
    text: Manuscript,
    failures: Sequence[Failure],
    faults: list[list[Fault]],
    settings: Settings,
    again: Again,
) -> bool:
    """Replace `faults` as they become known. Return whether the edited text passes."""
    latest = text.submission
    for round in range(_ROUNDS):
        patch: Patch = {}
        stuck = written = False
        for position, failure in enumerate(failures[:_FAILURES]):
            found, edits = _diagnosed(failure, text, latest, settings)
            known = {
                _place(f.finding): f for each in faults[: None if round else position] for f in each
            }
            for fault in found:
                if same := known.get(_place(fault.finding)) if fault.finding.line else None:
                    same.origins |= fault.origins
                    fault.finding = same.finding
            if round:
                faults[0] += [f for f in found if f.finding.line and _place(f.finding) not in known]
            elif found:
                faults[position] = found
            written |= edits is None
            stuck |= edits == {} and not position
            taken = {(unit.source.file, unit.start) for unit in patch}
            if edits and taken.isdisjoint((unit.source.file, unit.start) for unit in edits):
                patch = {**patch, **edits}
        if settings.hints != "fix" or stuck or not (patch or written):
            return False
        text.apply(patch)
        if (left := again(latest := text.edited())) is None:
            return False
        if not (failures := left):
            return True
    return False


def _diagnosed(
    failure: Failure, text: Manuscript, latest: Submission, settings: Settings
) -> tuple[list[Fault], Patch | None]:
    """Return a failure's faults and their patch, which is None if it is already written."""
    if (runner := runner_of(failure)) and errors_of(failure)[0].code != "syntax-error":
        found = repair(failure, runner, text, settings)
        return found.faults, found.patch
    error = errors_of(failure)[0]
    source = next((s for s in (*latest.sources, *latest.imported) if s.file == error.file), None)
    if source is None or error.line is None:
        return [Fault(roughly_placed(each, failure)) for each in errors_of(failure)], {}
    fault = Fault(text.traced_back(error, source))
    number = [(line.cell, line.number) for line in source.lines].index((error.cell, error.line)) + 1
    if settings.hints == "fix" and (line := syntax.mended(source, number)):
        text.write(source, number, line)
        fault.origins.add(text.origin(source, number))
        return [fault], None
    return [fault], {}


def _place(finding: Finding) -> object:
    return finding.file, finding.cell, finding.line


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    """Raise `_Late` after some seconds, again and again in case the author's code swallows it."""
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
    ):
        yield
        return

    def late(_: int, frame: FrameType | None) -> None:
        # Once the search has been left, nothing would catch it.
        if any(each.f_code is _mend.__code__ for each, _ in traceback.walk_stack(frame)):
            raise _Late

    handler = signal.signal(signal.SIGALRM, late)
    earlier = signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3), 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *earlier)
        signal.signal(signal.SIGALRM, handler)
