"""Preload a task, then fork and watch one child for each request. JAX never loads here."""

import gc
import itertools
import json
import os
import pickle
import pkgutil
import select
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from typing import IO, NoReturn

import numpy.random  # noqa: F401 - NumPy loads it on first use, which would be in every child

from gradcheck.audit.child import confine
from gradcheck.audit.child.protocol import (
    MAX_REPLY_MB,
    Request,
    overran,
    own_failure,
    receive,
    send,
    stopped,
)
from gradcheck.audit.child.work import Task, work
from gradcheck.audit.settings import Limits

_BEFORE_WARMING = 3  # requests; one audit and the proof of its fix would not repay it
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # most are syntax trees, which last
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.5
_BLOCK_BYTES = 4096  # what even an empty file is taken to cost


def serve(task_name: str, warm_up: str, home: str) -> None:
    """Answer requests on stdin until it closes. `home` is ours, and holds the scratch folders."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(nothing, standard)
    try:
        task = pkgutil.resolve_name(task_name)
        confine.prepare()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.freeze()  # or each child's first collection would copy every page
        send(replies, b"{}")
        for served in itertools.count():
            request = pickle.loads(receive(requests))
            if warm_up and served == _BEFORE_WARMING:
                pkgutil.resolve_name(warm_up)()
                gc.collect()
                gc.freeze()
            with tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as scratch:
                if not hasattr(os, "fork"):  # Windows: the server is the child, once
                    work(task, request, scratch, partial(_last_words, replies))
                reply = _in_child(task, request, scratch, requests, replies)
            send(replies, reply)
    except (EOFError, BrokenPipeError):
        pass
    except Exception as error:  # noqa: BLE001
        _last_words(replies, stopped("internal-error", own_failure(error)))
    finally:
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)


def _last_words(stream: IO[bytes], reply: bytes) -> NoReturn:
    send(stream, json.dumps({**json.loads(reply), "last": True}).encode())
    os._exit(0)


def _in_child(
    task: Task, request: Request, scratch: str, requests: IO[bytes], replies: IO[bytes]
) -> bytes:
    (reply_in, reply_out), (printed_in, printed_out) = os.pipe(), os.pipe()
    seal = os.urandom(16)  # stray bytes on the reply's pipe are never taken for the reply

    def finish(reply: bytes) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with os.fdopen(reply_out, "wb") as stream:
            stream.write(seal + reply + seal)
        os._exit(0)

    if not (pid := os.fork()):
        try:
            os.setpgid(0, 0)
            os.dup2(printed_out, 1)
            os.dup2(printed_out, 2)
            for own in (requests.fileno(), replies.fileno(), reply_in, printed_in, printed_out):
                os.close(own)
            work(task, request, scratch, finish)
        finally:
            os._exit(1)
    os.close(reply_out)
    os.close(printed_out)
    try:
        received, excess = _watch(
            pid, (reply_in, printed_in, requests.fileno()), scratch, request.limits, seal
        )
    finally:
        for kill in (os.killpg, os.kill):
            with suppress(OSError):
                kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.close(reply_in)
        os.close(printed_in)
    parts = received.split(seal)
    reply = parts[1] if len(parts) == 3 else b""
    if excess:
        place = json.loads(reply) if reply.startswith(b'{"file"') else {}
        return stopped(excess, overran(excess, request.limits), **place)
    if reply.startswith((b'{"value"', b'{"stopped"')):
        return reply
    if len(received) > MAX_REPLY_MB << 20:
        return stopped("output-flood", f"the result is larger than the limit of {MAX_REPLY_MB} MB")
    how = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
    return stopped("process-died", f"the code ended its process before the checks were done: {how}")


def _watch(
    pid: int, pipes: tuple[int, int, int], scratch: str, limits: Limits, seal: bytes
) -> tuple[bytes, str | None]:
    """Collect the child's reply. Also return the code of the limit that it passed, if any."""
    reply, printed, caller = pipes
    open_pipes, received, volume, excess = list(pipes), bytearray(), 0, None
    deadline = time.monotonic() + limits.seconds
    next_look = time.monotonic() + _POLL_SECONDS
    while reply in open_pipes and len(received) <= MAX_REPLY_MB << 20:
        for pipe in select.select(open_pipes, [], [], _POLL_SECONDS)[0]:
            if pipe == caller:  # it sends nothing while it waits, so it has gone
                raise EOFError
            if not (data := os.read(pipe, 1 << 16)):
                open_pipes.remove(pipe)
            elif pipe == printed:
                volume += len(data)
            else:
                received += data
        if len(received) > len(seal) and received.endswith(seal):
            break
        now = time.monotonic()
        if excess:
            if now > deadline:
                break
            continue
        if now > deadline:
            excess = "time-out"
        elif volume > limits.output_mb << 20:
            excess = "output-flood"
        elif now > next_look:
            excess = "file-flood" if _holds_more(scratch, limits.file_mb << 20) else None
            next_look = now + _POLL_SECONDS
        if excess:
            os.kill(pid, signal.SIGTERM)
            deadline = now + _GRACE_SECONDS
    return bytes(received), excess


def _holds_more(folder: str, allowed: int) -> bool:
    folders = [folder]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                allowed -= max(entry.stat(follow_symlinks=False).st_size, _BLOCK_BYTES)
                if allowed < 0:
                    return True
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return False


if __name__ == "__main__":
    serve(*sys.argv[1:])
