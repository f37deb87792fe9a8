"""Write a class's files to a folder: all or none, and never over anyone else's."""

import hashlib
import json
import os
import signal
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from gradcheck.audit import store
from gradcheck.classroom.entries import MANIFEST

Manifest = dict[str, list[str]]
"""For each file that we wrote, the hashes that it may have."""


def prepare(out: Path, paths: Iterable[str]) -> Manifest:
    """Make the folder, or raise a ValueError if writing `paths` would replace someone's file."""
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        msg = f"{out} cannot be written to"
        raise ValueError(msg)
    manifest = _manifest(out)
    for path in paths:
        if not _is_inside(out, path):
            msg = f"{out / path} is not a plain path inside {out}; choose another --out"
            raise ValueError(msg)
        if os.path.lexists(out / path) and not _is_ours(out, path, manifest):
            how = (
                "was changed after gradcheck wrote it" if path in manifest else "is not gradcheck's"
            )
            msg = f"{out / path} {how}; move it, or choose another --out"
            raise ValueError(msg)
    return manifest


def write(out: Path, files: Mapping[str, bytes], keep: Iterable[str] = ()) -> None:
    """Replace an earlier run's files, other than those in `keep`, by `files`."""
    old = prepare(out, files)
    new = {path: [_hash(content)] for path, content in files.items()}
    new |= {path: old[path] for path in keep if path in old}
    with tempfile.TemporaryDirectory(dir=out, prefix=".gradcheck-") as staging:
        # With both runs' hashes on record, even a power cut leaves a folder that we may mend.
        both = {path: old.get(path, []) + new.get(path, []) for path in old | new}
        steps = [(MANIFEST, json.dumps(both).encode()), *files.items()]
        steps.append((MANIFEST, json.dumps(new).encode()))
        for number, (_, content) in enumerate(steps):
            Path(staging, str(number)).write_bytes(content)
        for folder in {(out / path).parent for path in files}:
            folder.mkdir(parents=True, exist_ok=True)
        stale = [path for path in old if path not in new and _is_ours(out, path, old)]
        with uninterrupted():
            for path in stale:
                (out / path).unlink()
            for number, (path, _) in enumerate(steps):
                Path(staging, str(number)).replace(out / path)
            for folder in sorted({(out / path).parent for path in stale} - {out}, reverse=True):
                with suppress(OSError):  # not empty
                    folder.rmdir()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C and `kill` for a moment."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _manifest(out: Path) -> Manifest:
    try:
        return store.decode(Manifest, json.loads((out / MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _is_inside(out: Path, path: str) -> bool:
    """Paths come from a results file too, which anyone may have edited."""
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts or "\\" in path or str(pure) != path:
        return False
    folders = (out / parent for parent in pure.parents[:-1])
    return not any(folder.is_symlink() or folder.is_file() for folder in folders)


def _is_ours(out: Path, path: str, manifest: Manifest) -> bool:
    file = out / path
    if not _is_inside(out, path) or file.is_symlink() or not file.is_file():
        return False
    return path in manifest and _hash(file.read_bytes()) in manifest[path]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
