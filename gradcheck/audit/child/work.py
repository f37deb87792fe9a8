"""The life of one child: read the submission, give up the machine, call the task, reply."""

import json
import random
import signal
import sys
import tempfile
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from gradcheck.audit.child import confine
from gradcheck.audit.child.protocol import Request, overran, own_failure, stopped
from gradcheck.audit.load import Submission, Unreadable, read

Task = Callable[..., Any]


def work(task: Task, request: Request, scratch: str, finish: Callable[[bytes], NoReturn]) -> None:
    """Call `finish` with the reply, whatever happens."""
    try:
        confine.limit(request.limits)
        submission = read(
            request.path, edits=request.edits, outside=request.outside, content=request.content
        )
        confine.confine(scratch)
        tempfile.tempdir, sys.argv = scratch, [submission.id]
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002 - the generator that submitted code draws from
        # The server knows which limit was passed; only we know which line was running.
        signal.signal(
            signal.SIGTERM, lambda _, frame: finish(json.dumps(_place(submission, frame)).encode())
        )
        value = task(submission, *request.arguments)
        reply = json.dumps({"value": value, "unread": submission.unread}).encode()
    except Unreadable as error:
        reply = stopped("unreadable", str(error))
    except MemoryError:
        reply = b""  # the traceback still holds the memory
    except (SystemExit, KeyboardInterrupt):
        reply = stopped("process-died", "the code ended its process before the checks were done")
    except BaseException as error:  # noqa: BLE001
        reply = stopped("internal-error", own_failure(error))
    finish(reply or stopped("out-of-memory", overran("out-of-memory", request.limits)))


def _place(submission: Submission, frame: FrameType | None) -> dict[str, Any]:
    """Return the innermost of the author's lines on the stack, as fields of a `Finding`."""
    sources = {f"<{source.file}>": source for source in (*submission.sources, *submission.imported)}
    while frame:
        source = sources.get(frame.f_code.co_filename)
        if source and 0 < (frame.f_lineno or 0) <= len(source.lines):
            line, function = source.lines[frame.f_lineno - 1], frame.f_code.co_name
            return {
                "file": source.file,
                "cell": line.cell,
                "line": line.number,
                "source": line.text,
                "function": function if function.isidentifier() else None,
            }
        frame = frame.f_back
    return {}
