"""The files that a graded class is handed back as."""

import io
import zipfile
from collections.abc import Iterable, Mapping

from gradcheck.audit import store
from gradcheck.audit.result import Lms, Results, Student
from gradcheck.render import grades, html

RESULTS = "results.json"

_FOR_THE_LMS: Mapping[Lms | None, tuple[str, ...]] = {
    "canvas": ("canvas.csv", "feedback.zip"),
    "moodle": ("feedback.zip",),
}


def names(students: Iterable[Student], lms: Lms | None) -> list[str]:
    """Return the paths that `render` gives for a class."""
    pages = [f"feedback/{student.feedback}" for student in students]
    return [RESULTS, "report.html", "grades.csv", *_FOR_THE_LMS.get(lms, ()), *pages]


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
    if "canvas.csv" in (wanted := _FOR_THE_LMS.get(results.lms, ())):
        files["canvas.csv"] = grades.canvas(results).encode()
    if "feedback.zip" in wanted:
        files["feedback.zip"] = _zipped(pages)
    return files


def _zipped(pages: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, page in pages.items():
            # ZipInfo's fixed date keeps the same results the same bytes.
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            archive.writestr(info, page, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()
