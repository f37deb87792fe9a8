"""Tell whose files are whose in a class download."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from gradcheck.audit.result import Lms, Student
from gradcheck.classroom import entries, lms
from gradcheck.classroom.entries import ARCHIVE, CODE, DAMAGE, Entry, Refused

MAX_CLASS_ENTRIES = 2_000_000

_NBGRADER = {"source", "release", "autograded", "feedback"}
# What an instructor or an LMS leaves beside the students' work.
_ASIDE = re.compile(
    r"(?:readme|licen[cs]e|requirements)(?:\.(?!py|ipynb|zip)\w+)?|index\.html"
    r"|.*\.(?:[ct]sv|xlsx?|ods|toml|ya?ml|(?<!\.ipynb\.)json|md|db|log|h5|np[yz]|mat|pkl)"
    r"|nbgrader_config\.py",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Handin:
    """One student's files, with paths as the student had them."""

    id: str
    student: Student
    files: tuple[Entry, ...]


@dataclass(frozen=True)
class Download:
    """`ignored` names the files beside the students' that belong to none of them."""

    handins: tuple[Handin, ...]
    lms: Lms | None
    ignored: tuple[str, ...]


def read(
    path: Path, stack: ExitStack, *, only: str | None = None, skip: Collection[Path] = ()
) -> Download:
    """List a class's folder or zip, or raise a ValueError. Files stay open until `stack` closes.

    `only` keeps one subfolder of each student's. Paths in `skip` are left out.
    """
    try:
        if path.is_dir():
            listed = entries.in_folder(path, skip)
        else:
            file = stack.enter_context(path.open("rb"))
            listed = entries.in_archive(file, path.name, stack, MAX_CLASS_ENTRIES)
    except (*DAMAGE, Refused) as error:
        reason = getattr(error, "strerror", None) or error
        advice = "; `gradcheck audit` takes one submission" if CODE.search(path.name) else ""
        msg = f"{path} cannot be read as a class's folder or zip: {reason}{advice}"
        raise ValueError(msg) from None
    download = sort(listed, name=path.resolve().name if path.is_dir() else None, only=only)
    if not download.handins:
        msg = f"{path} holds no submissions"
        raise ValueError(msg)
    return download


def sort(listed: Sequence[Entry], *, name: str | None = None, only: str | None = None) -> Download:
    """Give each entry to one student. `name` is the class's folder; None for an archive."""
    strays = [entry for entry in listed if "/" in entry.parts[0]]  # paths that start outside
    listed, ignored, found = _unwrapped([e for e in listed if "/" not in e.parts[0]], name)
    tops = _tops(listed)
    named, claims = lms.claims(tops)
    groups: defaultdict[str, list[tuple[lms.Claim, list[Entry]]]] = defaultdict(list)
    for top, members in (tops | _tops(strays)).items():
        claim = claims.get(top)
        if claim is None and _is_aside(members):
            ignored.append(top)
        else:
            claim = claim or _own_claim(top, members)
            groups[claim.key].append((claim, members))
    handins = sorted(map(_handin, groups.values()), key=_order)
    if only is not None:
        handins = _within(handins, only)
    elif found == "nbgrader" and len(names := _subfolders(handins)) > 1:
        msg = f"there are several assignments; choose one of {', '.join(names)} with --only"
        raise ValueError(msg)
    return Download(tuple(_distinct(handins)), named or found, tuple(ignored))


def _tops(listed: Sequence[Entry]) -> dict[str, list[Entry]]:
    tops = defaultdict(list)
    for entry in listed:
        tops[entry.parts[0]].append(entry)
    return dict(tops)


def _is_file(members: Sequence[Entry]) -> bool:
    return all(len(entry.parts) == 1 and entry.open for entry in members)


def _is_aside(members: Sequence[Entry]) -> bool:
    return _is_file(members) and bool(_ASIDE.fullmatch(members[0].parts[0]))


def _kept(tops: lms.Tops) -> list[str]:
    return [top for top, members in tops.items() if not _is_aside(members)]


def _unwrapped(listed: list[Entry], name: str | None) -> tuple[list[Entry], list[str], Lms | None]:
    """Go down through the folders that wrap the class, to where the students are."""
    ignored: list[str] = []
    while True:
        tops = _tops(listed)
        kept = _kept(tops)
        if nbgrader := "submitted" in kept and (len(kept) == 1 or bool(_NBGRADER & {*kept})):
            top = "submitted"
        elif len(kept) == 1 and _is_wrapper(kept[0], tops[kept[0]], name):
            top = kept[0]
        else:
            return listed, ignored, None
        ignored += (other for other in tops if other != top)
        listed, name = [entry.below(1) for entry in tops[top] if entry.parts[1:]], top
        if nbgrader:
            stamped = any(entry.parts[2:] == ("timestamp.txt",) for entry in listed)
            return listed, ignored, "nbgrader" if stamped or len(kept) > 1 else None


def _is_wrapper(top: str, members: Sequence[Entry], parent: str | None) -> bool:
    """A lone folder is either the whole class or its only student."""
    if _is_file(members) or lms.names_a_student(top):
        return False
    inside = _tops([entry.below(1) for entry in members if entry.parts[1:]])
    if lms.claims(inside)[0]:
        return True
    if len(kept := _kept(inside)) == 1:
        return kept == ["submitted"] or _is_wrapper(kept[0], inside[kept[0]], top)
    work = {entry.parts[1] for entry in members if entry.is_work}
    loose = [name for name in work if _is_file(inside[name])]
    # A zip is made from a folder, and unzipping wraps that in a folder of the same name.
    return len(work) > 1 and (parent in (None, top) or not loose or len(loose) > 8)


def _own_claim(top: str, members: Sequence[Entry]) -> lms.Claim:
    """Outside an LMS, the name of a file or folder is the student's: ann.py and ann.pdf are one."""
    stem = top
    if _is_file(members):
        stem = top[: match.start()] if (match := CODE.search(top) or ARCHIVE.search(top)) else ""
        stem = stem or top.rpartition(".")[0] or top
    return lms.Claim(f"own {stem}", top, Student(stem, f"{stem.replace('/', '_')}.html"), top)


def _handin(claimed: Sequence[tuple[lms.Claim, list[Entry]]]) -> Handin:
    files: list[Entry] = []
    for claim, members in claimed:
        for entry in members:
            inside = (claim.file, *entry.parts[1:]) if _is_file(members) else entry.parts[1:]
            if inside or entry.danger:
                files.append(replace(entry, parts=inside or entry.parts))
    first = max(claimed, key=lambda pair: any(entry.is_work for entry in pair[1]))[0]
    late = any(claim.student.late for claim, _ in claimed)
    return Handin(first.id, replace(first.student, late=late), tuple(files))


def _order(handin: Handin) -> tuple[str, str]:
    return handin.student.name.casefold(), handin.id


def _subfolders(handins: Sequence[Handin]) -> list[str]:
    return sorted({e.parts[0] for handin in handins for e in handin.files if e.parts[1:]})


def _within(handins: Sequence[Handin], folder: str) -> list[Handin]:
    path = Path(folder).parts
    depth = len(path)
    kept = [
        tuple(e.below(depth) for e in handin.files if e.parts[:depth] == path and e.parts[depth:])
        for handin in handins
    ]
    if not any(kept):
        msg = f"--only {folder}: no student has files in such a folder"
        raise ValueError(msg)
    return [replace(handin, files=files) for handin, files in zip(handins, kept, strict=True)]


def _distinct(handins: Sequence[Handin]) -> Iterator[Handin]:
    """Make ids unique, and feedback's paths both unique and legal on any file system."""
    ids: set[str] = set()
    pages: set[str] = set()
    for handin in handins:
        parts = handin.student.feedback.removesuffix(".html").split("/")
        path = _fresh("/".join(map(_legal, parts)), pages) + ".html"
        student = replace(handin.student, feedback=path)
        yield replace(handin, id=_fresh(handin.id, ids, fold=False), student=student)


def _legal(name: str) -> str:
    name = re.sub(r'[\x00-\x1f\x7f\ud800-\udfff<>:"/\\|?*]|^\.|[. ]\Z', "_", name)
    while len(name.encode()) > 200:  # from the middle: an LMS reads both ends
        name = name[: len(name) // 2] + name[len(name) // 2 + 1 + len(name) // 100 :]
    return name or "_"


def _fresh(name: str, taken: set[str], *, fold: bool = True) -> str:
    names = (name if n == 1 else f"{name} ({n})" for n in range(1, len(taken) + 2))
    fresh = next(each for each in names if (each.casefold() if fold else each) not in taken)
    taken.add(fresh.casefold() if fold else fresh)
    return fresh
