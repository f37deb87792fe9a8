"""Which local file an import means. Nothing here touches the disk."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from gradcheck.audit.load.source import Source, Submission

MAX_LEVELS_ABOVE = 3

_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)[ \t]*([\w.]*)[ \t]+)?import\b[ \t]*"
    r"(\([^()]*\)|(?:\\\n|[^\n;#])*)",
    re.MULTILINE,
)
_PATH_CHANGE = re.compile(r"^[^#\n]*?\b(?:sys\.path\b|os\.chdir\b)(.*)", re.MULTILINE)
_WRITES = re.compile(r"%%(?:write)?file\s+(\S+)\.py\s*$")
_STRING = re.compile(r"""["']([^"']*)["']""")


def resolve(submission: Submission, importer: Source, module: str, level: int) -> Source | None:
    """Return the source of `module` as `importer` imports it, with `level` leading dots.

    A package gives its `__init__.py`, or an empty one if it has none. None means not local.
    """
    known = {
        absolute(submission, source): source
        for source in (*submission.imported, *submission.sources)
    }
    stems = list(module_stems(submission, importer, module, level))
    installed = not level and _is_installed(module)
    if not level and not installed:
        # The author's own machine had some path to it that we cannot know.
        tail = "/" + module.replace(".", "/")
        inside = (f"{posixpath.basename(submission.base)}/{s.file}" for s in submission.sources)
        heads = {path[: path.rindex(tail)] for each in inside if tail in (path := f"/{each}")}
        parent = posixpath.dirname(submission.base).rstrip("/")
        stems += [f"{parent}{head}{tail}" for head in sorted(heads)]
    if not level and _writes(importer, module):
        return importer
    for stem in stems:
        for path in module_files(stem):
            if path in known and (known[path] is not importer or level):
                return known[path]
    for stem in [] if installed else stems:
        if any(path.startswith(f"{stem}/") for path in known):
            return Source(posixpath.relpath(f"{stem}/__init__.py", submission.base), "", ())
    return None


def absolute(submission: Submission, source: Source) -> str:
    """Return where `source` was read from."""
    return posixpath.normpath(posixpath.join(submission.base, source.file))


def module_files(stem: str) -> tuple[str, ...]:
    """Return the files that could hold the module at `stem`, best first."""
    return f"{stem}/__init__.py", f"{stem}.py", f"{stem}.ipynb"


def module_stems(
    submission: Submission, importer: Source, module: str, level: int
) -> Iterator[str]:
    """Yield each place where the module could be, without a suffix, in the order of search."""
    here = posixpath.dirname(absolute(submission, importer))
    if level:
        folders = [posixpath.join(here, *[".."] * (level - 1))]
    elif _is_installed(module):
        folders = [here]  # only a sibling hides these
    else:
        folders = [here, *submission.roots]
        if "." in module:  # `package.module` found whole in a folder above is no accident
            folders += _above(here)
    for folder in folders:
        yield posixpath.normpath(posixpath.join(folder, *module.split(".")))


def imports_of(source: Source) -> Iterator[tuple[str, int]]:
    """Yield (module, level) for all that `source` might import."""
    for dots, package, names in _IMPORT.findall(source.text):
        for item in re.sub(r"#.*|[()\\]", " ", names).split(","):
            name = "".join(item.split()[:1]).strip("*")
            yield ".".join(filter(None, (package, name))), len(dots)
        if package or dots:
            yield package, len(dots)


def added_roots(submission: Submission, source: Source) -> Iterator[str]:
    """Yield the folders that `source` may put on `sys.path`."""
    if "sys.path" not in source.text and "os.chdir" not in source.text:
        return
    here = posixpath.dirname(absolute(submission, source))
    for change in _PATH_CHANGE.findall(source.text):
        for name in re.findall(r"[(,]\s*(\w+)\s*\)", change):  # a folder named a line earlier
            change += "".join(re.findall(rf"^\s*{name}\s*=(.*)", source.text, re.MULTILINE)[-1:])
        parts = [part.replace("\\", "/") for part in _STRING.findall(change)]
        written = "/".join(part for part in parts if part != "__file__") or "."
        computed = re.search(r"[(,]\s*[A-Za-z_]", _STRING.sub("", change))
        for folder in [here, *_above(here)] if computed else [here]:
            yield posixpath.normpath(f"{folder}/{written}")


def _writes(notebook: Source, module: str) -> bool:
    """Tell whether a cell of the notebook saves itself as `module`."""
    saved = (_WRITES.match(line.text) for line in notebook.lines if line.number == 1)
    return module.replace(".", "/") in (magic[1] for magic in saved if magic)


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    return package == "numpy" or package in sys.stdlib_module_names


def _above(folder: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(folder).parents[:MAX_LEVELS_ABOVE]]
