"""How Canvas, Moodle and Gradescope name the files and folders of a download."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gradcheck.audit.result import Lms, Student
from gradcheck.classroom.entries import DAMAGE, Entry

_CANVAS = re.compile(
    r"(?:(?P<name>.*?)_)??(?:(?P<late>LATE|late)_)?(?:anon_(?P<anon>[A-Za-z0-9]+)|(?P<user>[1-9]\d*))"
    r"_(?:(?P<attachment>[1-9]\d*)_(?P<file>.+)|(?:text|link)\.html)",
    re.DOTALL | re.ASCII,
)
_REPEATED = re.compile(r"-(?:\d|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=\.\w+\Z)")
_MOODLE = re.compile(
    r"(?P<prefix>(?P<name>.*?)_(?P<id>\d*)_assignsubmission_[a-z0-9]+)(?:_(?P<file>.*))?", re.DOTALL
)
_GRADESCOPE = re.compile(r"submission_\d+")
_METADATA = "submission_metadata.yml"
_MOST_METADATA_BYTES = 256 << 20

Tops = Mapping[str, Sequence[Entry]]


@dataclass(frozen=True)
class Claim:
    """Whose a file or folder is. Claims of one `key` are one student's.

    `file` is the name that a file had before the LMS renamed it.
    """

    key: str
    id: str
    student: Student
    file: str


def claims(tops: Tops) -> tuple[Lms | None, dict[str, Claim]]:
    """Return the LMS that named these files and folders, and whose each of them is."""
    if found := _moodle(tops):
        return "moodle", found
    if found := _canvas(tops):
        return "canvas", found
    if _METADATA in tops:
        return "gradescope", _gradescope(tops)
    return None, {}


def names_a_student(folder: str) -> bool:
    return bool(_MOODLE.fullmatch(folder) or _GRADESCOPE.fullmatch(folder))


def _moodle(tops: Tops) -> dict[str, Claim]:
    found = {}
    for match in filter(None, map(_MOODLE.fullmatch, tops)):
        top, file = match[0], match["file"]
        feedback = f"{match['prefix']}_feedback.html" if file else f"{top}/feedback.html"
        student = Student(match["name"], feedback, match["id"] or None)
        key = f"moodle {match['id'] or match['name']}"
        found[top] = Claim(key, f"{match['name']}_{match['id']}", student, _restored(file, top))
    return found


def _canvas(tops: Tops) -> dict[str, Claim]:
    files = [top for top, members in tops.items() if all(len(e.parts) == 1 for e in members)]
    matches = [match for match in map(_CANVAS.fullmatch, files) if match]
    if not _is_canvas(matches, len(tops)):
        return {}
    given = {(_user(match), match["file"]) for match in matches}
    found = {}
    # Of two copies of one file, the newer gets the name that `import` looks for.
    for match in sorted(matches, key=lambda match: (match["attachment"] or "").zfill(20))[::-1]:
        top, user = match[0], _user(match)
        file = _restored(match["file"], top)
        if (user, original := _restored(_REPEATED.sub("", file), file)) not in given:
            given.add((user, file := original))
        feedback = f"{top.rpartition('.')[0] if '.' in file else top}.feedback.html"
        student = Student(match["name"] or user, feedback, match["user"], bool(match["late"]))
        name = f"{match['name']}_{user}" if match["name"] else user
        found[top] = Claim(f"canvas {user}", name, student, file)
    return found


def _restored(file: str | None, top: str) -> str:
    return file if file and file.strip(".") else top


def _user(match: re.Match[str]) -> str:
    return match["user"] or f"anon_{match['anon']}"


def _is_canvas(matches: Sequence[re.Match[str]], total: int) -> bool:
    """Names like hw_1_2_ann.py fit the pattern by chance, and would merge a class into one row."""
    users = {_user(match) for match in matches}
    named = {(_user(match), match["name"]) for match in matches}
    attachments = {match["attachment"] for match in matches}
    one_student = len(attachments) == len(matches) <= 8 and all(
        match["name"] or match["anon"] for match in matches
    )
    return (
        2 * len(matches) >= total and len(named) == len(users) and (len(users) > 1 or one_student)
    )


def _gradescope(tops: Tops) -> dict[str, Claim]:
    """Where the metadata names nobody, the folder's name stands for the student's."""
    metadata = _metadata(tops[_METADATA][0])
    found = {}
    for top in tops:
        about = metadata.get(top)
        people = about.get(":submitters") if isinstance(about, dict) else None
        if isinstance(people, list) and all(isinstance(person, dict) for person in people):
            names, ids = (
                ", ".join(str(person[key]) for person in people if person.get(key))
                for key in (":name", ":sid")
            )
            found[top] = Claim(
                f"own {top}", top, Student(names or top, f"{top}.html", ids or None), top
            )
    return found


def _metadata(entry: Entry) -> dict[object, object]:
    import yaml

    if entry.open is None or entry.danger or entry.size > _MOST_METADATA_BYTES:
        return {}
    try:
        with entry.open() as file:
            # Real exports have stray document markers between their entries.
            text = re.sub(rb"(?m)^(?:\.\.\.|---)\s*$", b"", file.read())
        # The base loader builds only strings, lists and dicts: an id keeps its leading zeros.
        data = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (*DAMAGE, yaml.YAMLError):
        return {}
    return data if isinstance(data, dict) else {}
