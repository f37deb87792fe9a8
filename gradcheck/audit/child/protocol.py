"""What passes between the caller, the server and the child.

Requests are pickles, since we wrote them. Replies are JSON, since submitted code ran first.
"""

import json
from dataclasses import dataclass
from typing import IO, Any

from gradcheck.audit.result import Edit
from gradcheck.audit.settings import Limits

MAX_REPLY_MB = 32


@dataclass(frozen=True)
class Request:
    """Call the task on `read(path, edits=, outside=, content=)` and then `arguments`."""

    path: str
    arguments: tuple[Any, ...] = ()
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    edits: tuple[Edit, ...] = ()
    outside: bool = True
    content: str | None = None


def stopped(code: str, message: str, **place: Any) -> bytes:
    """Return the reply of a task that did not finish: the fields of a `Finding`."""
    return json.dumps({"stopped": {"code": code, "message": message, **place}}).encode()


def overran(code: str, limits: Limits) -> str:
    """Return the message for passing the limit that `code` names."""
    return {
        "time-out": f"the code was still running after the limit of {limits.seconds:g} s",
        "out-of-memory": f"the code needed more than the limit of {limits.memory_mb} MB of memory",
        "output-flood": f"the code printed more than the limit of {limits.output_mb} MB",
        "file-flood": f"the code wrote more than the limit of {limits.file_mb} MB of files",
    }[code]


def own_failure(error: BaseException) -> str:
    """Describe a failure of ours in one line, with enough to find it by."""
    frame, where = error.__traceback__, ""
    while frame:
        if (module := frame.tb_frame.f_globals.get("__name__", "")).startswith("gradcheck"):
            where = f", at {module}:{frame.tb_lineno}"
        frame = frame.tb_next
    cause = " ".join(str(error).split())[:300]
    return f"gradcheck itself failed ({type(error).__name__}: {cause}{where}); please report it"


def send(stream: IO[bytes], message: bytes) -> None:
    """Write one message, its length first."""
    stream.write(len(message).to_bytes(8) + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """Read one message, or raise EOFError."""
    size = int.from_bytes(stream.read(8))
    if not 0 < size < 1 << 30 or len(message := stream.read(size)) < size:
        raise EOFError
    return message
