"""JUnit XML: a suite for each submission, a test for each stage."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gradcheck.audit.result import Audit, Finding, Results
from gradcheck.audit.rubric import stages
from gradcheck.render import terminal, words
from gradcheck.render.words import plain
from gradcheck.verdict import Verdict


def document(results: Results) -> str:
    """Return the XML. What is inconclusive is "skipped": neither passed nor failed."""
    root = Element("testsuites", name=plain(results.title))
    seen: Counter[str] = Counter()
    for audit in results.submissions:
        name = plain(audit.id)
        seen[name] += 1
        # GitLab keeps only the first of two tests with the same names.
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        suite = SubElement(root, "testsuite", name=name)
        suite.extend(_cases(audit, name))
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _cases(audit: Audit, classname: str) -> Iterator[Element]:
    errors = [finding for finding in audit.findings if finding.severity == "error"]
    verdicts = stages(audit)
    for stage, verdict in verdicts.items():
        findings = [
            f for f in (audit.findings if verdict != "fail" else errors) if f.stage == stage
        ]
        yield _case(classname, stage, verdict, findings)
    if audit.verdict is Verdict.INCONCLUSIVE:
        yield _case(classname, "audit", audit.verdict, list(audit.findings))
    elif (rest := [f for f in errors if not f.stage]) or audit.verdict not in verdicts.values():
        yield _case(classname, "audit", audit.verdict, rest)


def _case(classname: str, name: str, verdict: Verdict, findings: list[Finding]) -> Element:
    case = Element("testcase", classname=classname, name=name)
    if verdict:
        return case
    outcome = SubElement(case, "failure" if verdict is Verdict.FAIL else "skipped")
    outcome.set("message", plain(findings[0].message if findings else words.OUTCOMES[verdict]))
    outcome.text = "\n\n".join(map(terminal.diagnostic, findings))
    for first in findings[:1]:
        if verdict is Verdict.FAIL:
            outcome.set("type", plain(first.code))
        if first.file:
            case.set("file", plain(first.file))
        if first.line and first.cell is None:
            case.set("line", str(first.line))
    return case


def _count(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
