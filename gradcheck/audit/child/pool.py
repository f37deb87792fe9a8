"""The caller's side: a few preloaded servers, each forking one child at a time."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import LifoQueue
from typing import IO, Any, Self, cast

from gradcheck.audit.child.protocol import Request, overran, receive, send
from gradcheck.audit.result import Finding

_KEPT = (
    "LD_LIBRARY_PATH DYLD_LIBRARY_PATH SYSTEMROOT PYTHONHOME PYTHONPYCACHEPREFIX "
    "PYTHONDONTWRITEBYTECODE"
)
_ONE_THREAD = "OPENBLAS_NUM_THREADS OMP_NUM_THREADS MKL_NUM_THREADS VECLIB_MAXIMUM_THREADS"
_FIXED = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "MPLBACKEND": "Agg"}
# Or glibc gives back the memory of each run, and the next has to fault it in again.
_MALLOC = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(16 << 20))
_SPARE_SECONDS = 10  # the server keeps the time limit; this is for one that cannot


@dataclass(frozen=True)
class Reply:
    """What the task returned, and why each file of the submission that was left out was."""

    value: Any
    unread: tuple[str, ...] = ()


class Stopped(Exception):
    """The task did not finish. `finding` says why."""

    def __init__(self, code: str, message: str, **place: Any) -> None:
        super().__init__(message)
        self.finding = Finding(code, "warning", message, **place)


class Pool:
    """Runs `task`, named as "module:function", on submissions. Use it in a `with` block.

    `warm_up` names a function that a server calls once, if it proves to have much to do.
    """

    def __init__(self, task: str, workers: int = 1, *, warm_up: str = "") -> None:
        self._servers = [_Server(task, warm_up) for _ in range(workers)]
        self._idle: LifoQueue[_Server] = LifoQueue()
        self._threads = ThreadPoolExecutor(workers)
        for server in self._servers:
            self._idle.put(server)

    def submit(self, request: Request) -> Future[Reply]:
        """Queue a request. Its future raises `Stopped` if the task does not finish."""
        path = os.path.abspath(request.path)  # noqa: PTH100 - links keep their names
        return self._threads.submit(self._ask, replace(request, path=path))

    def _ask(self, request: Request) -> Reply:
        server = self._idle.get()
        try:
            return server.ask(request)
        finally:
            self._idle.put(server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for server in self._servers:
            server.hang_up()
        self._threads.shutdown()
        for server in self._servers:
            server.reap()


class _Server:
    """One server process, started on first use and again if it dies."""

    def __init__(self, task: str, warm_up: str) -> None:
        self._names, self._home = (task, warm_up), ""
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._closed = threading.Lock(), False

    def ask(self, request: Request) -> Reply:
        deadline = math.inf
        try:
            process = self._process or self._start()
            seconds = min(request.limits.seconds + _SPARE_SECONDS, threading.TIMEOUT_MAX)
            deadline = time.monotonic() + seconds
            watchdog = threading.Timer(seconds, process.kill)
            watchdog.start()
            try:
                send(cast("IO[bytes]", process.stdin), pickle.dumps(request))
                reply = _answer(process)
            finally:
                watchdog.cancel()
        except (EOFError, OSError, ValueError) as error:
            self.reap()
            if time.monotonic() >= deadline:
                raise Stopped(
                    code="time-out", message=overran("time-out", request.limits)
                ) from None
            cause = f": {error}" if str(error) else ""
            message = f"the process that ran the checks ended before they were done{cause}"
            raise Stopped(code="process-died", message=message) from None
        if reply.get("last"):
            self.reap()
        if "stopped" in reply:
            raise Stopped(**reply["stopped"])
        return Reply(reply["value"], tuple(reply["unread"]))

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise EOFError
            self._home = tempfile.mkdtemp(prefix="gradcheck-")
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "gradcheck.audit.child.server",
                    *self._names,
                    self._home,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_environment(self._home),
                cwd=self._home,
                start_new_session=True,  # Ctrl-C comes to us, and we hang up
            )
        if failure := _answer(self._process).get("stopped"):
            self.reap()
            raise Stopped(**failure)
        return self._process

    def hang_up(self) -> None:
        """Close the server's input, at which it kills its child and exits."""
        with self._lock, suppress(OSError):
            self._closed = True
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def reap(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # closes the pipes, and waits
                process.kill()
        shutil.rmtree(self._home, ignore_errors=True)


def _answer(process: subprocess.Popen[bytes]) -> dict[str, Any]:
    reply: dict[str, Any] = json.loads(receive(cast("IO[bytes]", process.stdout)))
    return reply


def _environment(home: str) -> dict[str, str]:
    """Return a clean environment in which the server finds the libraries that we do.

    The working folder is left out of the path: a `random.py` there may be a student's.
    """
    own = {Path.cwd(), Path(sys.argv[0]).absolute().parent}
    entries = (Path(name).absolute() for name in sys.path)
    path = [str(each) for each in entries if each not in own or each.name.endswith("-packages")]
    return {
        **{name: os.environ[name] for name in _KEPT.split() if name in os.environ},
        **dict.fromkeys(_ONE_THREAD.split(), "1"),
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR"), home),
        **_FIXED,
        **_MALLOC,
        "PYTHONPATH": os.pathsep.join([*path, str(Path(__file__).parents[3])]),
    }
