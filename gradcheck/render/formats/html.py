"""A self-contained web page, with the marked code and charts."""

from gradcheck.audit.result import Results
from gradcheck.render import html


def document(results: Results) -> str:
    """Return the page of the only submission, or the report on several."""
    if len(results.submissions) == 1:
        return html.single(results.submissions[0], results.title)
    return html.report(results)
