"""A submission's code as Python 3 text, with a map back to the author's cells and lines."""

from dataclasses import dataclass


class Unreadable(Exception):
    """A submission or one of its files cannot be read. The message is one line: the cause."""


@dataclass(frozen=True)
class Line:
    """A line as the author wrote it, without its line ending."""

    cell: int | None
    number: int
    text: str


@dataclass(frozen=True)
class Broken:
    """A top-level statement that does not parse. It is blank in `Source.text`.

    `first`, `last` and `at`, the line of the error, count from 1 in `Source.text`.
    """

    first: int
    last: int
    at: int
    message: str


@dataclass(frozen=True)
class Source:
    """One script or notebook. `text` always parses, and its line n came from `lines[n - 1]`.

    `file` is a POSIX path relative to the submission; it starts with `../` for a module above it.
    """

    file: str
    text: str
    lines: tuple[Line, ...]
    broken: tuple[Broken, ...] = ()
    python2: bool = False


@dataclass(frozen=True)
class Submission:
    """The files handed in, and the local modules that they import but that were not handed in.

    `unread` gives the cause for each file that could not be read. `base` is the absolute folder
    that every `Source.file` is relative to, and `roots` are the folders that imports search.
    """

    id: str
    sources: tuple[Source, ...]
    imported: tuple[Source, ...] = ()
    unread: tuple[str, ...] = ()
    base: str = "/"
    roots: tuple[str, ...] = ()
