"""Write a class's files to a folder: all or none, and never over anyone else's."""

import hashlib
import io
import json
import os
import signal
import tempfile
import threading
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from gradcheck.audit import store
from gradcheck.audit.result import Lms, Results, Student
from gradcheck.classroom.entries import MANIFEST
from gradcheck.render import grades, html

RESULTS = "results.json"

Manifest = dict[str, list[str]]
"""For each file that we wrote, the hashes that it may have."""


def names(students: Iterable[Student], lms: Lms | None) -> list[str]:
    """Return the paths that `render` gives for a class."""
    pages = [f"feedback/{student.feedback}" for student in students]
    extra = {"canvas": ["canvas.csv", "feedback.zip"], "moodle": ["feedback.zip"]}
    return [RESULTS, "report.html", "grades.csv", *extra.get(lms or "", []), *pages]


def render(results: Results) -> dict[str, bytes]:
    """Return the content of each file, by its path in the output folder."""
    cards = [html.card(audit) for audit in results.submissions]
    pages = {
        audit.student.feedback: html.single(audit, results.title, card).encode()
        for audit, card in zip(results.submissions, cards, strict=True)
        if audit.student
    }
    files = {f"feedback/{name}": page for name, page in pages.items()}
    files[RESULTS] = store.dumps(results).encode()
    files["report.html"] = html.report(results, cards).encode()
    files["grades.csv"] = grades.table(results).encode()
    if "canvas.csv" in (wanted := names((), results.lms)):
        files["canvas.csv"] = grades.canvas(results).encode()
    if "feedback.zip" in wanted:
        files["feedback.zip"] = _zipped(pages)
    return files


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
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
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


def _zipped(pages: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, page in pages.items():
            # ZipInfo's fixed date keeps the same results the same bytes.
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            archive.writestr(info, page, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()
