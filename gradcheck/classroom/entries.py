"""List a folder or an archive in one form, without its litter and without extracting anything."""

import io
import os
import re
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, cast

MAX_UNPACKED_MB = 512
MAX_ENTRIES = 100_000
MAX_LEVELS = 20

MANIFEST = ".gradcheck-files.json"
"""Marks a folder of our own output."""

DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error),
    *(EOFError, OSError, RuntimeError, ValueError),
)
"""What reading a damaged, encrypted or unusual archive raises."""

# Browsers and mail programs add `.txt` or `.json` to code that they save.
CODE = re.compile(r"(\.py|\.ipynb)(?:\.txt|\.json)?\Z", re.IGNORECASE)
ARCHIVE = re.compile(r"\.(?:zip|tar|tar\.gz|tgz)\Z", re.IGNORECASE)
_LITTER = re.compile(
    r"\._.*|\.[\w.-]+|~\$.*|__MACOSX|__pycache__|node_modules|site-packages"
    r"|Thumbs\.db|desktop\.ini",
    re.DOTALL,
)
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


class Refused(Exception):
    """Files that are unsafe to unpack, or past a limit. The message says which."""


@dataclass(frozen=True)
class Entry:
    """A file or, without `open`, a folder. `danger` says why it must not be unpacked."""

    parts: tuple[str, ...]
    size: int = 0
    open: Callable[[], IO[bytes]] | None = None
    danger: str | None = None

    @property
    def is_work(self) -> bool:
        """Whether this is code, or an archive that may hold some."""
        name = self.parts[-1] if self.open else ""
        return bool(CODE.search(name) or ARCHIVE.search(name))

    def below(self, levels: int) -> "Entry":
        return replace(self, parts=self.parts[levels:])


def in_folder(root: Path, skip: Collection[Path] = ()) -> list[Entry]:
    """List a folder, but not the paths in `skip`. Links are never followed."""
    return list(_walk(os.fspath(root.resolve()), (), {os.fspath(p.resolve()) for p in skip}))


def in_archive(
    file: IO[bytes], name: str, stack: ExitStack, most: int = MAX_ENTRIES
) -> list[Entry]:
    """List a zip or tar file. Its entries can be opened until `stack` closes."""
    members = _in_tar if name.lower().endswith(("tar", "gz")) else _in_zip
    entries: list[Entry] = []
    for entry in members(file, stack):
        entries.append(entry)
        if len(entries) > most:
            msg = f"{name} holds more than the limit of {most:,} files"
            raise Refused(msg)
    return list(_without_litter(entries))


def _walk(folder: str, parts: tuple[str, ...], skip: set[str]) -> Iterator[Entry]:
    try:
        with os.scandir(folder) as listing:
            children = sorted(listing, key=lambda child: child.name)
    except OSError as error:
        if not parts:
            raise
        yield Entry(parts, danger=f"{parts[-1]} cannot be read: {error.strerror}")
        return
    names = {child.name for child in children}
    if parts and (MANIFEST in names or (len(parts) > 1 and _ENVIRONMENT & names)):
        return
    if parts:
        yield Entry(parts)
    for child in children:
        here = (*parts, unicodedata.normalize("NFC", child.name))
        if _LITTER.fullmatch(child.name) or child.path in skip:
            continue
        if child.is_dir(follow_symlinks=False):
            # Far enough that `unpack` sees what is past its limit, even below wrapper folders.
            yield from _walk(child.path, here, skip) if len(here) < 2 * MAX_LEVELS else ()
            continue
        status = child.stat(follow_symlinks=False)
        entry = Entry(here, status.st_size, partial(io.FileIO, child.path))
        if stat.S_ISREG(status.st_mode):
            yield entry
        elif entry.is_work or not parts:  # a clone's link to its data does no harm here
            yield replace(entry, danger=f"{child.name} is a link, not a regular file")


def _in_zip(file: IO[bytes], stack: ExitStack) -> Iterator[Entry]:
    archive = stack.enter_context(zipfile.ZipFile(file))
    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & 0x800:
            # macOS and `zip` write UTF-8 names but do not set the flag that says so.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        link = stat.S_ISLNK(info.external_attr >> 16)
        folder = name.endswith(("/", "\\"))
        yield _member(
            name, info.file_size, None if folder else partial(_unzip, archive, info), link
        )


def _unzip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1:
        msg = "it needs a password"
        raise zipfile.BadZipFile(msg)
    # zipfile inflates the other methods without a bound, whatever size is declared.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        msg = "it is not compressed with Deflate, the usual method"
        raise zipfile.BadZipFile(msg)
    return archive.open(info)


def _in_tar(file: IO[bytes], stack: ExitStack) -> Iterator[Entry]:
    archive = stack.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115
    for info in archive:
        # Reaching the next member inflates this one, so the limit is checked on the way.
        if info.offset_data + info.size > MAX_UNPACKED_MB << 20:
            msg = f"an archive unpacks to more than the limit of {MAX_UNPACKED_MB} MB"
            raise Refused(msg)
        opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, info))
        special = not (info.isfile() or info.isdir())
        yield _member(info.name, info.size, None if info.isdir() else opener, special)


def _member(name: str, size: int, opener: Callable[[], IO[bytes]] | None, link: bool) -> Entry:
    path = unicodedata.normalize("NFC", name).replace("\\", "/")
    parts = tuple(part for part in path.split("/") if part not in ("", "."))
    if len(parts) > 2 * MAX_LEVELS and ".." not in parts:
        parts = (*parts[: 2 * MAX_LEVELS], parts[-1])  # still past the limit, and cheap to sort
    if parts and (re.match(r"/|[A-Za-z]:", path) or ".." in parts):
        danger = f"the path {path} leads outside its archive"
        inside = parts[: parts.index("..")][:MAX_LEVELS] if ".." in parts and path[0] != "/" else ()
        # It counts against the folder that it starts in, and never against one that it reaches.
        return Entry((*inside, path), size, opener, danger)
    return Entry(parts, size, opener, f"{path} is a link, not a regular file" if link else None)


def _without_litter(entries: Collection[Entry]) -> Iterable[Entry]:
    environments = {
        entry.parts[:at]
        for entry in entries
        for at, part in enumerate(entry.parts)
        if part in _ENVIRONMENT and at
    }
    for entry in entries:
        for at, part in enumerate(entry.parts):
            if _LITTER.fullmatch(part) or entry.parts[: at + 1] in environments:
                # A student who handed in nothing but litter is still a student.
                entry = Entry(entry.parts[:at])
                break
        if entry.parts:
            yield entry
