"""The manual is true: its examples run, its commands print what it shows, and its links lead on."""

import doctest
import io
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TRANSCRIPTS = [ROOT / "README.md", ROOT / "docs/audit.md"]
SOURCES = sorted(path for top in ("gradcheck", "refnn") for path in (ROOT / top).rglob("*.py"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(path):
    return path.read_text(encoding="utf-8")


def name(path):
    return path.relative_to(ROOT).as_posix()


def with_examples(paths):
    return [path for path in paths if re.search(r"^ *>>> ", read(path), re.MULTILINE)]


def assert_examples_hold(tests):
    runner, log = doctest.DocTestRunner(False, None, doctest.ELLIPSIS), io.StringIO()
    for test in tests:
        runner.run(test, out=log.write)
    assert runner.tries
    assert not runner.failures, log.getvalue()


@pytest.mark.parametrize("page", with_examples(PAGES), ids=name)
def test_the_examples_of_a_page_hold(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = re.sub(r"^```$", "", read(page), flags=re.MULTILINE)
    if re.search(r">>> .*\btorch\b", text):
        pytest.importorskip("torch")
    scope = {"__name__": "__main__"}
    assert_examples_hold([doctest.DocTestParser().get_doctest(text, scope, name(page), page, 0)])


@pytest.mark.parametrize("source", with_examples(SOURCES), ids=name)
def test_the_examples_in_docstrings_hold(source):
    if "torch" in source.name:
        pytest.importorskip("torch")
    module = name(source).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    assert_examples_hold(doctest.DocTestFinder().find(import_module(module)))


def anchors(page):
    """Name each heading as GitHub does."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_relative_link_resolves(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    broken = []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}".rstrip("#"))
    assert broken == []


def commands(page):
    """Yield each `gradcheck` command of the page's console blocks, with the output shown for it."""
    for language, block in FENCE.findall(read(page)):
        if language == "console":
            yield from re.findall(r"^\$ (gradcheck .*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def normalised(output):
    """Leave out what differs between machines: rounding errors, and the spacing around them."""
    output = re.sub(r"(?<![\w.])\d(\.\d)?e[-+]\d+\b|(?<=\bok) +0\b(?!\.)", " ERROR ", output)
    return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


@pytest.mark.parametrize("page", TRANSCRIPTS, ids=name)
def test_commands_print_what_the_page_shows(page, tmp_path):
    for folder in ("examples", "tests/data"):  # a copy, since a command may write files
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shown = list(commands(page))
    assert shown
    for command, output in shown:
        words = [sys.executable, "-X", "utf8", "-m", *shlex.split(command, comments=True)]
        done = subprocess.run(
            words, cwd=tmp_path, capture_output=True, check=False, encoding="utf-8"
        )
        assert done.returncode in (0, 1, 3), f"{command}\n{done.stderr}"
        if output.strip():
            assert normalised(done.stdout) == normalised(output), command


def test_only_rounding_errors_and_spacing_are_overlooked():
    assert normalised("dW1  ok  3e-11   ok  0\n\n") == normalised("dW1 ok 1e-10 ok 2e-16")
    assert normalised("dW1 ok 3e-11") != normalised("dW1 wrong 3e-11")
    assert normalised("line 31") != normalised("line 32")
