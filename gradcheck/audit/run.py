"""Audit submissions: examine each in a child, decide here, and prove any fix in another child."""

import os
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

from gradcheck.audit.child.confine import protections
from gradcheck.audit.child.pool import Pool, Reply, Stopped
from gradcheck.audit.child.protocol import Request, own_failure
from gradcheck.audit.hints import reveal
from gradcheck.audit.result import Audit, Finding
from gradcheck.audit.settings import Settings
from gradcheck.verdict import Verdict

__all__ = ["audit", "audit_all", "protections", "with_unread"]

EXAMINE = "gradcheck.audit.examine:examine"
WARM_UP = "gradcheck.audit.warming:warm_up"
DECIDE = "gradcheck.audit.decide:decide"

Job = tuple[str, str | os.PathLike[str]]

_AHEAD = 32  # requests for each worker: enough to stay busy while JAX loads, and no more memory


def audit(
    path: str | os.PathLike[str], settings: Settings | None = None, *, content: str | None = None
) -> Audit:
    """Audit one script, notebook or folder. `content` stands in for the file's own text.

    The result holds no more than `settings.hints` allows.
    """
    settings = settings or Settings()
    request = Request(os.fspath(path), limits=settings.limits, content=content)
    [(_, result)] = _audits([(Path(path).absolute().name, request)], settings, 1)
    return result


def audit_all(
    jobs: Iterable[Job], settings: Settings, *, workers: int | None = None, outside: bool = False
) -> Generator[tuple[int, Audit]]:
    """Yield (index, audit) for each (id, path), as they finish. Closing the iterator stops all.

    `workers` defaults to the usable cores. With `outside`, a submission may import modules from
    beside and above its path, which in a class would be other students' work.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    requests = (
        (id, Request(os.fspath(path), limits=settings.limits, outside=outside)) for id, path in jobs
    )
    return _audits(requests, settings, workers or cores or 1)


def _audits(
    requests: Iterable[tuple[str, Request]], settings: Settings, workers: int
) -> Generator[tuple[int, Audit]]:
    waiting = enumerate(requests)
    # Only diagnosis tells a wrong cost from a wrong backward pass, and points go by the stage.
    examining = replace(settings, hints="place") if settings.hints == "verdict" else settings
    proving = replace(settings, hints="verdict", seed=settings.seed + 1)
    # The last entry is the audit whose fixes this run is to prove, if it is such a run.
    running: dict[Future[Reply], tuple[int, str, Request, Audit | None]] = {}
    with Pool(EXAMINE, workers, warm_up=WARM_UP) as pool:
        while True:
            for index, (id, request) in islice(waiting, _AHEAD * workers - len(running)):
                future = pool.submit(replace(request, arguments=(examining,)))
                running[future] = index, id, request, None
            if not running:
                return
            if any(each.content or os.path.lexists(each.path) for *_, each, _ in running.values()):
                resolve_name(DECIDE)  # JAX loads while the first children work
            done = wait(running, return_when=FIRST_COMPLETED).done
            future = next(each for each in running if each in done)
            index, id, request, unproved = running.pop(future)
            if unproved:
                proved = _decided(id, future, proving)[0].verdict is Verdict.PASS
                yield index, unproved if proved else _without_fixes(unproved)
                continue
            result = reveal(with_unread(*_decided(id, future, settings)), settings.hints)
            if edits := tuple(edit for finding in result.findings for edit in finding.fix or ()):
                future = pool.submit(replace(request, arguments=(proving,), edits=edits))
                running[future] = index, id, request, result
            else:
                yield index, result


def _decided(id: str, future: Future[Reply], settings: Settings) -> tuple[Audit, tuple[str, ...]]:
    """Return the audit of what was read, and why any other file was not."""
    try:
        reply = future.result()
        return resolve_name(DECIDE)(id, reply.value, settings), reply.unread
    except Stopped as stop:
        reason = stop.finding
    except Exception as error:  # noqa: BLE001 - one odd reply must not cost the other rows
        reason = Finding("internal-error", "warning", own_failure(error))
    return Audit(id, Verdict.INCONCLUSIVE, (reason,)), ()


def with_unread(result: Audit, causes: Iterable[str]) -> Audit:
    """Add why some files were not read. Such work can fail, but cannot pass."""
    unread = tuple(Finding("unreadable-file", "warning", cause) for cause in causes)
    if unread and result.verdict is not Verdict.FAIL:  # the file may hold the real network
        return replace(result, verdict=Verdict.INCONCLUSIVE, findings=unread + result.findings)
    return replace(result, findings=result.findings + unread)


def _without_fixes(result: Audit) -> Audit:
    return replace(result, findings=tuple(replace(each, fix=None) for each in result.findings))
