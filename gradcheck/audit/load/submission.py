"""Gather a submission's files from the disk."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gradcheck.audit.load import imports
from gradcheck.audit.load.cells import Cells, code_cells, split_lines
from gradcheck.audit.load.repair import to_source
from gradcheck.audit.load.source import Source, Submission, Unreadable
from gradcheck.audit.result import Edit

MAX_FILE_MB = 256
MAX_FILES = 200
MAX_ENTRIES = 200_000
MAX_DEPTH = 20

_OURS = Path(__file__).parents[2]  # a notebook in our checkout imports us like a sibling
_LITTER = {"__MACOSX", "__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


def read(
    path: str | os.PathLike[str],
    *,
    edits: Sequence[Edit] = (),
    outside: bool = True,
    content: str | None = None,
) -> Submission:
    """Read a script, notebook or folder, or raise `Unreadable`. Nothing is run or changed.

    `edits` are applied in memory. With `outside` off, no file beside or above `path` is read.
    `content` stands in for the file at `path`, which then need not exist.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would rename a linked file
    sources, unread = [], []
    if folder := content is None and os.path.isdir(path):  # noqa: PTH112 - never raises
        for file in _code_files(path, follow_links=outside):
            try:
                sources.append(_source(file, path, edits))
            except Unreadable as error:
                unread.append(str(error))
    else:
        sources.append(_source(path, path.parent, edits, content))
    if not any(line.text.strip() for source in sources for line in source.lines):
        nothing = "holds no .py or .ipynb file with code" if folder else "is empty: it has no code"
        raise Unreadable(unread[0] if unread else f"{path.name} {nothing}")
    base = path if folder else path.parent
    submission = Submission(path.name, tuple(sources), (), tuple(unread), base.as_posix())
    return _with_imports(submission, edits, outside=outside)


def _code_files(folder: Path, *, follow_links: bool) -> list[Path]:
    found, entries = [], 0
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        if here != folder and _ENVIRONMENT & {*folders, *names}:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in _LITTER]
        files = (here / name for name in names if name.lower().endswith((".py", ".ipynb")))
        found += [
            file
            for file in files
            if file.name[0] != "." and (follow_links or not file.is_symlink())
        ]
        entries += len(folders) + len(names)
        for count, limit, what in (
            (len(found), MAX_FILES, "code files"),
            (entries, MAX_ENTRIES, "files"),
            (len(here.parts) - len(folder.parts), MAX_DEPTH, "levels of folders"),
        ):
            if count > limit:
                msg = f"{folder.name} holds more than the limit of {limit:,} {what}"
                raise Unreadable(msg)
    return sorted(found)


def _source(path: Path, base: Path, edits: Sequence[Edit], content: str | None = None) -> Source:
    file = posixpath.relpath(path.as_posix(), base.as_posix())
    file = file.encode(errors="replace").decode()  # a name that is not UTF-8 could not be printed
    cells = code_cells(file, _bytes(path, file) if content is None else content.encode())
    own = {edit for edit in edits if edit.file == file}
    for edit in sorted(own, key=lambda edit: (-edit.line, edit.new)):
        _apply(edit, cells)
    return to_source(file, cells)


def _bytes(path: Path, file: str) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_MB << 20:
            cause = f"is larger than the limit of {MAX_FILE_MB} MB"
        elif not path.is_file():
            cause = "is not a regular file"
        else:
            return path.read_bytes()
    except FileNotFoundError:
        cause = "does not exist"
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    msg = f"{file} {cause}"
    raise Unreadable(msg)


def _apply(edit: Edit, cells: Cells) -> None:
    old, new = split_lines(edit.old), split_lines(edit.new)
    span = slice(edit.line - 1, edit.line - 1 + len(old))
    lines = cells.get(edit.cell, [])
    if lines[span] != old:
        msg = f"{edit.file} no longer has the text that an edit to line {edit.line} replaces"
        raise Unreadable(msg)
    lines[span] = new


def _with_imports(submission: Submission, edits: Sequence[Edit], *, outside: bool) -> Submission:
    """Find the folders that imports search and, if allowed, read the modules found there."""
    base = Path(submission.base)
    seen = {imports.absolute(submission, source) for source in submission.sources}
    roots = dict.fromkeys([submission.base, *(_package_roots(base) if outside else ())])
    queue, unread = list(submission.sources), list(submission.unread)
    for source in queue:
        roots |= dict.fromkeys(imports.added_roots(submission, source))
        submission = replace(submission, roots=tuple(roots))
        for path in _imported_files(submission, source) if outside else ():
            if path in seen or Path(path).is_relative_to(_OURS):
                continue
            seen.add(path)
            if len(seen) > MAX_FILES:
                msg = f"{submission.id} imports more than the limit of {MAX_FILES} local files"
                raise Unreadable(msg)
            try:
                queue.append(_source(Path(path), base, edits))
            except Unreadable as error:
                unread.append(str(error))
    imported = tuple(queue[len(submission.sources) :])
    return replace(submission, imported=imported, unread=tuple(dict.fromkeys(unread)))


def _package_roots(folder: Path) -> Iterator[str]:
    for _ in range(imports.MAX_LEVELS_ABOVE):
        if not _is_file(f"{folder}/__init__.py"):
            return
        folder = folder.parent
        yield folder.as_posix()


def _imported_files(submission: Submission, source: Source) -> Iterator[str]:
    """Yield the file of each local module that `source` imports, and of the packages over it."""
    for module, level in dict.fromkeys(imports.imports_of(source)):
        stems = imports.module_stems(submission, source, module, level)
        files = ((stem, file) for stem in stems for file in imports.module_files(stem))
        for stem, file in files:
            if _is_file(file):
                packages = Path(stem).parents[: module.count(".")]
                inits = (f"{package.as_posix()}/__init__.py" for package in packages)
                yield from (file, *filter(_is_file, inits))
                break


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - `Path.is_file` raises on a long or forbidden path
