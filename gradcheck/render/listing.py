"""An author's code as HTML: numbered, coloured, and marked where a finding points."""

import keyword
import re
from collections.abc import Iterable
from html import escape

from markupsafe import Markup

from gradcheck.audit.result import Edit, Finding, Listing
from gradcheck.render.words import lines, plain

# Pygments would take longer over a submission than the rest of its page does, many times over.
_TOKEN = re.compile(
    r"(?P<c>#.*)"
    r'''|(?P<s>"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"[^"\n]*"|'[^'\n]*')'''
    rf"|\b(?P<k>{'|'.join(keyword.kwlist)})\b"
)


def source(listing: Listing, findings: Iterable[Finding]) -> Markup:
    """Return a whole script or cell."""
    texts = lines(listing.text)
    marks = {f.line: f for f in reversed(located(listing, findings))}
    coloured = _coloured("\n".join(map(plain, texts))).split("\n")
    return _block(
        _marked(text, marks[number]) if number in marks else _line(number, html)
        for number, (text, html) in enumerate(zip(texts, coloured, strict=True), 1)
    )


def located(listing: Listing, findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that point into a listing."""
    return [f for f in findings if f.line and (f.file, f.cell) == (listing.file, listing.cell)]


def excerpt(finding: Finding) -> Markup:
    """Return the line of a finding."""
    return _block([_marked(finding.source or "", finding)])


def diff(edit: Edit) -> Markup:
    """Return the lines that an edit takes out and puts in."""
    return _block(
        _line(number, _text(line), kind)
        for kind, text in (("old", edit.old), ("new", edit.new))
        for number, line in enumerate(lines(text) if text else (), edit.line)
    )


def _marked(text: str, finding: Finding) -> str:
    start, end = finding.span or (len(text) - len(text.lstrip()), len(text))
    html = f"{_text(text[:start])}<mark>{_text(text[start:end])}</mark>{_text(text[end:])}"
    return _line(finding.line or "", html, finding.severity)


def _coloured(code: str) -> str:
    return _TOKEN.sub(_token, escape(code, quote=False))


def _token(match: re.Match[str]) -> str:
    start = f"<i class={match.lastgroup}>"
    return start + match[0].replace("\n", f"</i>\n{start}") + "</i>"


def _text(code: str) -> str:
    return escape(plain(code), quote=False)


def _line(number: int | str, html: str, kind: str = "") -> str:
    return f"<span data-n='{number}'{kind and f' class={kind}'}>{html}\n</span>"


def _block(rows: Iterable[str]) -> Markup:
    return Markup(f"<pre><code>{''.join(rows)}</code></pre>")
