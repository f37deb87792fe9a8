"""Copy one student's code out of their files and nested archives."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from gradcheck.classroom import entries
from gradcheck.classroom.entries import (
    ARCHIVE,
    CODE,
    DAMAGE,
    MAX_ENTRIES,
    MAX_LEVELS,
    MAX_UNPACKED_MB,
    Entry,
    Refused,
)

MAX_CODE_FILES = 200
MAX_CODE_MB = 64
MAX_NESTING = 3

# A browser saves a second download of layers.py as "layers (1).py", which `import layers` misses.
_COPY = re.compile(r"(\w+) ?\(\d+\)\.py")


@dataclass
class _Tally:
    """What has been met so far, over all of one student's archives."""

    seen: int = 0
    unpacked: int = 0
    unread: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def unpack(files: Sequence[Entry], folder: Path) -> list[str]:
    """Write the scripts and notebooks among `files` to `folder`, and return what was unreadable.

    Raises `Refused`, having written no code, if they are unsafe or past a limit or hold none.
    """
    tally = _Tally()
    with ExitStack() as stack:
        code = list(_code(files, (), 0, tally, stack))
        _limit(len(code), MAX_CODE_FILES, "code files")
        _limit(sum(entry.size for entry in code) / 2**20, MAX_CODE_MB, "MB of code")
        if not code:
            listed = ", ".join(tally.others[:3]) + (" and more" if tally.others[3:] else "")
            msg = f"no .py or .ipynb file was handed in{listed and f', only {listed}'}"
            raise Refused(tally.unread[0] if tally.unread else msg)
        for path, entry in _placed(code).items():
            try:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with (folder / path).open("xb") as target:
                    _copy(entry, target)
            except DAMAGE as error:
                # Without this file, what is left could be given a wrong verdict.
                shutil.rmtree(folder, ignore_errors=True)
                raise Refused(_unreadable(entry, error)) from None
    return tally.unread


def _code(
    files: Sequence[Entry], home: tuple[str, ...], nesting: int, tally: _Tally, stack: ExitStack
) -> Iterator[Entry]:
    """Yield loose code, then that of each archive, as if it were unpacked where it lies."""
    tally.seen += len(files)
    _limit(tally.seen, MAX_ENTRIES, "files")
    for entry in files:
        if entry.danger:
            raise Refused(entry.danger)
    tally.others += (entry.parts[-1] for entry in files if entry.open and not entry.is_work)
    work = [Entry((*home, *each.parts), each.size, each.open) for each in files if each.is_work]
    for entry in sorted(work, key=lambda entry: not CODE.search(entry.parts[-1])):
        _limit(len(entry.parts) - 1, MAX_LEVELS, "levels of folders")
        if not ARCHIVE.search(entry.parts[-1]):
            yield entry
            continue
        tally.unpacked += entry.size
        _limit(tally.unpacked / 2**20, MAX_UNPACKED_MB, "MB of archives")
        _limit(nesting + 1, MAX_NESTING, "archives inside one another")
        try:
            spool = stack.enter_context(tempfile.SpooledTemporaryFile(1 << 20))  # noqa: SIM115
            _copy(entry, spool)
            spool.seek(0)
            inner = entries.in_archive(spool, entry.parts[-1], stack)
        except DAMAGE as error:
            tally.unread.append(_unreadable(entry, error))
        else:
            yield from _code(inner, entry.parts[:-1], nesting + 1, tally, stack)


def _placed(code: Sequence[Entry]) -> dict[str, Entry]:
    """Give each file a path of its own. A second file of one name goes to a folder "copy 2"."""
    given = {"/".join(entry.parts).casefold() for entry in code}
    taken: set[str] = set()
    placed = {}
    for entry in code:
        *folders, name = (re.sub(r'[\x00-\x1f<>:"|?*\\]', "_", part) for part in entry.parts)
        name = CODE.sub(r"\1", name)
        copy = _COPY.fullmatch(name)
        if copy and "/".join([*folders, f"{copy[1]}.py"]).casefold() not in given | taken:
            name = f"{copy[1]}.py"
        paths = (
            "/".join([*[f"copy {n}"][: n - 1], *folders, name]) for n in range(1, len(code) + 2)
        )
        path = next(path for path in paths if path.casefold() not in taken)
        taken.add(path.casefold())
        placed[path] = entry
    return placed


def _copy(entry: Entry, target: IO[bytes]) -> None:
    assert entry.open
    with entry.open() as source:
        shutil.copyfileobj(source, target)


def _unreadable(entry: Entry, error: Exception) -> str:
    reason = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(":")
    return f"{entry.parts[-1]} cannot be unpacked: {reason or 'it is cut short'}"


def _limit(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        msg = f"the work holds more than the limit of {limit:,} {what}"
        raise Refused(msg)
