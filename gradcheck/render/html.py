"""Audits as self-contained HTML: a class report, one submission's page, a notebook's fragment."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gradcheck.audit.result import Audit, Results
from gradcheck.audit.rubric import stages
from gradcheck.render import charts, listing, words


def fragment(audit: Audit) -> str:
    """Return one submission with styles that touch nothing around it, and no script."""
    return f'<style>{_asset("card.css")}</style><div class="gradcheck">{card(audit)}</div>'


def card(audit: Audit) -> Markup:
    """Return the markup of one submission, which holds nothing about any other."""
    return Markup(_environment().get_template("card.html").render(audit=audit))


def single(audit: Audit, title: str, body: Markup | None = None) -> str:
    """Return the page of one submission. `body` is its `card`, if that was rendered before."""
    template = _environment().get_template("single.html")
    return template.render(audit=audit, title=title, card=body or card(audit))


def report(results: Results, cards: list[Markup] | None = None) -> str:
    """Return the page of a class. `cards` are its submissions', if they were rendered before."""
    audits = results.submissions
    groups = words.groups(audits)
    member_of: list[list[int]] = [[] for _ in audits]
    for number, group in enumerate(groups):
        for index in group.members:
            member_of[index].append(number)
    script = _asset("report.js")
    return (
        _environment()
        .get_template("report.html")
        .render(
            results=results,
            groups=groups,
            rows=zip(audits, member_of, strict=True),
            cards=cards or map(card, audits),
            grades=[audit.grade for audit in audits if audit.grade],
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache
def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _finalize(value: object) -> object:
    """Autoescaping leaves control characters alone, so every string is made plain first."""
    return words.plain(value) if type(value) is str else value


def _prose(text: str) -> Markup:
    """Set what stands between backticks as code."""
    parts = "\n".join(map(words.plain, words.lines(text))).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = [f"{parts[-2]}`{parts[-1]}"]
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        stages=stages, words=words, charts=charts, listing=listing, asset=_asset
    )
    environment.filters["prose"] = _prose
    return environment
