"""The bytes of a script or notebook -> its code cells, as the author wrote them."""

import json
import re
from collections.abc import Iterator
from importlib.util import decode_source
from typing import Any

from gradcheck.audit.load.source import Unreadable

MAX_CODE_CHARACTERS = 4_000_000

Cells = dict[int | None, list[str]]

_PROSE = ("markdown", "raw", "heading", "html", "plaintext")  # the last three are of old formats
_NEWLINE = re.compile(r"\r\n|\r|\n")
_PYTHON_FENCE = re.compile(r"```\{?(python|code-cell)")
_NOTEBOOK = re.compile(rb'\s*\{\s*"(cells|nbformat|metadata)"\s*:')
# Read as a script, code inside a document would fail on syntax errors that are not the author's.
_NOT_CODE = {
    rb"PK\x03\x04": "a zip archive; unpack it, or use `gradcheck grade` for a class",
    rb"<(?:!doctype|html)\b": "a web page; use the script or notebook itself",
    rb"%PDF-": "a PDF; use the script or notebook itself",
    rb"\{\\rtf": "rich text; save the code as plain text",
}


def split_lines(text: str) -> list[str]:
    """Split where Python does. `str.splitlines` also splits at form feeds and the like."""
    return _NEWLINE.split(text.removesuffix("\n").removesuffix("\r"))


def code_cells(file: str, data: bytes) -> Cells:
    """Return the lines of each code cell by its number. A script is the one cell None."""
    if not data or data.isspace():
        return {}
    for start, kind in _NOT_CODE.items():
        if re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*" + start, data):
            msg = f"{file} is {kind}"
            raise Unreadable(msg)
    is_notebook = file.lower().endswith(".ipynb") or _NOTEBOOK.match(data)
    texts = _notebook(file, data) if is_notebook else {None: _script(file, data)}
    if sum(map(len, texts.values())) > MAX_CODE_CHARACTERS:
        msg = f"{file} holds more than the limit of {MAX_CODE_CHARACTERS:,} characters of code"
        raise Unreadable(msg)
    cells = {number: split_lines(text) for number, text in texts.items()}
    if not is_notebook and file.lower().endswith((".md", ".rmd", ".qmd")):
        return {None: list(_fenced(cells[None]))}
    return cells


def _fenced(lines: list[str]) -> Iterator[str]:
    """Blank all of a jupytext Markdown file but its Python cells, which keep their line numbers."""
    inside = False
    for line in lines:
        if line.startswith("```"):
            inside = bool(_PYTHON_FENCE.match(line))
        yield line if inside and not line.startswith(("```", ":", "---")) else ""


def _script(file: str, data: bytes) -> str:
    if b"\0" in data:
        msg = f"{file} is a binary or UTF-16 file, not Python source; save the code as UTF-8"
        raise Unreadable(msg)
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        msg = f"{file} is not text in UTF-8 or in its declared encoding ({error}); save it as UTF-8"
        raise Unreadable(msg) from None


def _notebook(file: str, data: bytes) -> dict[int | None, str]:
    try:
        notebook = json.loads(data, strict=False)
    except (ValueError, RecursionError) as error:
        msg = f"{file} is not a whole notebook: its JSON is cut short or damaged ({error})"
        raise Unreadable(msg) from None
    match notebook:
        case {"cells": list(cells)}:
            pass
        case {"worksheets": list(sheets)}:  # formats 2 and 3
            cells = [cell for sheet in sheets for cell in _sheet(sheet)]
        case _:
            msg = f"{file} is JSON, but not a notebook: it has no list of cells"
            raise Unreadable(msg)
    bare_lines = notebook.get("nbformat") == 2  # its lines carry no endings
    return {
        number: _cell_text(f"{file}, cell {number},", cell, "\n" if bare_lines else "")
        for number, cell in enumerate(cells, 1)
        if isinstance(cell, dict) and cell.get("cell_type") not in _PROSE
    }


def _sheet(sheet: Any) -> list[Any]:
    match sheet:
        case {"cells": list(cells)}:
            return cells
    return []


def _cell_text(where: str, cell: dict[str, Any], separator: str) -> str:
    if (kind := cell.get("cell_type", "code")) != "code":  # skipping it could change the verdict
        msg = f"{where} is damaged: its type is {kind!r:.40}, not 'code' or 'markdown'"
        raise Unreadable(msg)
    source = cell.get("source") or cell.get("input") or []
    parts = source if isinstance(source, list) else [source]
    if not all(isinstance(part, str) for part in parts):
        msg = f"{where} is damaged: its source is not text"
        raise Unreadable(msg)
    if separator:
        parts = [part.removesuffix("\n") for part in parts]
    # JSON can spell half a surrogate pair, which nothing downstream could compile or print.
    return separator.join(parts).encode(errors="replace").decode()
