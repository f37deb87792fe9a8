"""Whatever the bytes, the loader gives text that compiles, or `Unreadable`."""

import ast
import json
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradcheck.audit.load import Unreadable, read, resolve

SCRIPTS = sorted((Path(__file__).parents[2] / "data" / "submissions").glob("f0[1-5]/*.py"))
PIECES = [
    *"\n\n\n\r\t\f\0\\()[]{}'\"#:;@%!?=.,\xa0\u2028\ufeff\ud800é",
    *("    ", '"""', "'''", "x", "x = 1\n", "def f(a):\n", "class A:", "if x:\n", "else:", "f'{"),
    *("return ", "print ", "xrange(", "%%time\n", "%time ", "%run ", "# %%\n", "# %", "await "),
    *("import ", "from . import ", "from __future__ import division\n", "global x\n", "```python"),
    *("sys.path.append('..')", "# coding: ", "%%writefile a.py\n", "\\\n", "x: int", "yield"),
    "# Commented out IPython magic to ensure Python compatibility.\n# ",
]
fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)
soup = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
anything = st.recursive(
    st.none() | st.integers() | soup | st.just("code"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["cells", "worksheets", "cell_type", "source", "input", "nbformat"]),
            inner,
        )
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def holds(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode(errors="surrogatepass"))
    try:
        submission = read(path)
    except Unreadable as error:
        return "\n" not in str(error)
    [source] = submission.sources
    with warnings.catch_warnings(action="ignore"):
        compile(source.text, source.file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    assert source.text.count("\n") == len(source.lines)
    assert all(1 <= b.first <= b.at <= b.last <= len(source.lines) for b in source.broken)
    return resolve(submission, source, "absent", 0) is None


@fuzz
@given(st.binary() | soup, st.sampled_from(["net.py", "net.ipynb", "net.md"]))
def test_any_bytes(folder, data, name):
    assert holds(folder / name, data)


@fuzz
@given(anything | st.builds(dict, cells=st.lists(anything, max_size=3)))
def test_any_json(folder, notebook):
    assert holds(folder / "net.ipynb", json.dumps(notebook))


@fuzz
@given(st.lists(soup, max_size=4))
def test_any_cells(folder, cells):
    assert holds(folder / "net.ipynb", json.dumps({"cells": [{"source": s} for s in cells]}))


@settings(fuzz, max_examples=60)
@given(st.sampled_from(SCRIPTS), st.floats(0, 1), st.integers(0, 40), soup)
def test_any_damage_to_a_real_script(folder, script, where, cut, insert):
    text = script.read_text()
    at = int(where * len(text))
    assert holds(folder / "net.py", text[:at] + insert + text[at + cut :])
