"""Files as people save them give the same code as the clean file, or one clear cause."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gradcheck.audit.load import Unreadable, cells, read, submission
from gradcheck.audit.result import Edit

SAMPLES = Path(__file__).parents[2] / "data" / "submissions"
CLEAN = "import math\n\ndef señal(z):\n    # días\n    return math.tanh(z)\n"


def notebook(*sources, **cell):
    code = [{"cell_type": "code", "source": s.splitlines(keepends=True), **cell} for s in sources]
    return {"nbformat": 4, "cells": [{"cell_type": "markdown", "source": "def no("}, *code]}


def old_notebook(version, lines):
    sheet = {"cells": [{"cell_type": "heading"}, {"cell_type": "code", "input": lines}]}
    return json.dumps({"nbformat": version, "worksheets": [sheet]}).encode()


@pytest.fixture
def source(tmp_path):
    """Read a script's text, or a notebook of several cells' texts."""

    def source(*texts, cells=False):
        path = tmp_path / ("net.ipynb" if cells or len(texts) > 1 else "net.py")
        path.write_text(json.dumps(notebook(*texts)) if path.suffix == ".ipynb" else texts[0])
        [result] = read(path).sources
        assert result.text.count("\n") == len(result.lines)
        return result

    return source


def run(source):
    names = {}
    exec(compile(source.text, source.file, "exec"), names)  # noqa: S102
    return names


VARIANTS = {
    "clean.py": CLEAN.encode(),
    "bom.py": CLEAN.encode("utf-8-sig"),
    "crlf.py": CLEAN.replace("\n", "\r\n").encode(),
    "cr.py": CLEAN.replace("\n", "\r").encode(),
    "latin.py": f"# -*- coding: latin-1 -*-\n{CLEAN}".encode("latin-1"),
    "tabs.py": CLEAN.replace("    ", "\t").encode(),
    "mixed.py": CLEAN.replace("    # días", "        '''x'''\n").replace("    r", "\tr").encode(),
    "no newline.py": CLEAN.rstrip().encode(),
    "сеть 网络 (1).PY": CLEAN.encode(),
    "form feed.py": CLEAN.replace("\n\n", "\n\f\n").encode(),
    "renamed.txt": CLEAN.encode(),
    "percent.py": f"# ---\n# jupyter:\n#   jupytext:\n# ---\n# %%\n# %%time\n{CLEAN}".encode(),
    "jupytext.md": f"# Net\n\n```\nnot code\n```\n\n```python\n{CLEAN}```\nThe end.\n".encode(),
    "jupytext.Rmd": f"---\ntitle: x\n---\n```{{python}}\n%%time\n{CLEAN}```\n".encode(),
    "myst.md": f"# Net\n```{{code-cell}} ipython3\n:tags: [a]\n\n{CLEAN}```\n".encode(),
    "clean.ipynb": json.dumps(notebook(CLEAN)).encode(),
    "bom.ipynb": json.dumps(notebook(CLEAN), ensure_ascii=False).encode("utf-8-sig"),
    "utf16.ipynb": json.dumps(notebook(CLEAN), ensure_ascii=False).encode("utf-16"),
    "crlf.ipynb": json.dumps(notebook(CLEAN.replace("\n", "\r\n"))).encode(),
    "metadata.ipynb": json.dumps(notebook(CLEAN, metadata=7, outputs=None, id=[])).encode(),
    "string.ipynb": json.dumps(notebook("", source=CLEAN)).encode(),
    "indented.ipynb": json.dumps(notebook("  " + CLEAN.replace("\n", "\n  "))).encode(),
    "notebook.ipynb.txt": json.dumps(notebook(CLEAN)).encode(),
    "v3.ipynb": old_notebook(3, CLEAN.splitlines(keepends=True)),
    "v2.ipynb": old_notebook(2, CLEAN.splitlines()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_function(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name])
    [source] = read(tmp_path / name).sources
    assert (source.file, source.broken) == (name, ())
    assert run(source)["señal"](0.5) == pytest.approx(0.46211716)
    statement = ast.parse(source.text).body[-1].body[-1]
    assert source.lines[statement.lineno - 1].text.strip() == "return math.tanh(z)"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("missing.py", None, "does not exist"),
        ("empty.py", b" \n", "is empty"),
        ("prose.ipynb", json.dumps(notebook()).encode(), "has no code"),
        ("image.py", b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        ("wide.py", CLEAN.encode("utf-16"), "UTF-16"),
        ("undeclared.py", CLEAN.encode("latin-1"), "save it as UTF-8"),
        ("unknown.py", b"# coding: klingon\nx = 1\n", "klingon"),
        ("work.zip", b"PK\x03\x04...", "zip archive"),
        ("export.html", f"\ufeff<html><pre>{CLEAN}".encode(), "a web page"),
        ("saved.ipynb", b"\n\n<!DOCTYPE html>", "a web page"),
        ("print.pdf", b"%PDF-1.7\n", "a PDF"),
        ("textedit.py", b"{\\rtf1\\ansi import math\\\n}", "rich text"),
        ("cut.ipynb", json.dumps(notebook(CLEAN)).encode()[:-20], "cut short"),
        ("deep.ipynb", b"[" * 200_000, "damaged"),
        ("type.ipynb", json.dumps(notebook("a", cell_type="Code")).encode(), "cell 2.*'Code'"),
        ("list.ipynb", b"[1]", "not a notebook"),
        ("cell.ipynb", json.dumps(notebook("", source=[1])).encode(), "cell 2, is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_one_line_with_the_cause(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(Unreadable, match=rf"\A{name}[^\n]*{cause}[^\n]*\Z"):
        read(tmp_path / name)


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "net.py")
    with pytest.raises(Unreadable, match="not a regular file"):
        read(tmp_path / "net.py")


def test_input_past_a_limit_is_refused(tmp_path):
    with (tmp_path / "huge.ipynb").open("wb") as file:
        file.truncate((submission.MAX_FILE_MB << 20) + 1)
    (tmp_path / "long.py").write_text("#" * (cells.MAX_CODE_CHARACTERS + 1))
    (tmp_path / "deep").joinpath(*"x" * (submission.MAX_DEPTH + 1)).mkdir(parents=True)
    (tmp_path / "many").mkdir()
    for n in range(submission.MAX_FILES + 1):
        (tmp_path / "many" / f"m{n}.py").touch()
    for name in ("huge.ipynb", "long.py", "deep", "many"):
        with pytest.raises(Unreadable, match="than the limit of"):
            read(tmp_path / name)


def test_lines_map_back_to_cells_counted_from_one_over_all_cells(source):
    lines = source("a = 1\nb = 2", "", "c = 3\n").lines
    assert [(x.cell, x.number) for x in lines if x.text] == [(2, 1), (2, 2), (4, 1)]


def test_magics_are_harmless_and_timed_code_stays_live(source):
    result = source(
        "%matplotlib inline\n!echo don't \\\n  stop\npip install numpy\nnp.dot?\nfiles = !ls",
        "%%time\na = 1",
        "%time b = (a +\n  1)\nif a:\n    !ls (\nc = %time a + b",
        "%%bash\na=5",
        "%%timeit\nb = 9",
    )
    names = run(result)
    assert (result.broken, names["a"], names["b"], names["c"]) == ((), 1, 2, 3)


def test_what_only_looks_like_a_magic_is_left_alone(source):
    names = run(source('!ls\nm = 4\na = (7\n%m)\nb = (1\n!= 2)\ns = """\n!x\n%time y"""\nls = 3'))
    assert (names["a"], names["b"], names["s"], names["ls"]) == (3, True, "\n!x\n%time y", 3)


def test_a_colab_export_gets_its_timed_cells_back(source):
    mark = "# Commented out IPython magic to ensure Python compatibility."
    result = source(
        f"!pip install x\n{mark}\n# %%time\n# def f():\n#     # one\n# \n#     return 1\n\n"
        f'{mark}\ndef g():\n    return ("%d %d"\n#         % (1, 2))\n\n'
        f"{mark}\n# %%bash\n# h=1\n\n{mark}\n# %time k = 2\n"
    )
    names = run(result)
    assert (result.broken, names["f"](), names["g"](), names["k"]) == ((), 1, "1 2", 2)
    assert "h" not in names


def test_a_block_that_jupytext_emptied_is_not_a_syntax_error(source):
    assert source("# %%\nif True:\n    # !pip install x\n\nx = 1\n").broken == ()


def test_python_2_runs_with_its_own_meaning(source):
    result = source(
        "def f((a, b), c):\n\tprint 'x', a\n        return a <> b\n\n"
        "def g(xs):\n    return zip(xs, map(abs, xs))[0], len(xrange(3)), 10L\n"
    )
    names = run(result)
    assert (result.python2, result.broken) == (True, ())
    assert (names["f"]((1, 2), 3), names["g"]([-1])) == (True, ((-1, 1), 3, 10))
    assert ast.parse(result.text).body[1].lineno == 5


def test_python_2_is_known_by_its_names_unless_the_author_ported_them(source):
    assert run(source("n = sum(xrange(4))\n"))["n"] == 6
    assert not source("xrange = range\nn = sum(xrange(4))\n").python2


def test_quotes_that_only_newer_pythons_allow_are_not_a_syntax_error(source):
    names = run(source('p = {"W1": 2}\nl = 1\ns = f"{p["W1"]} and {p[f"W{l}"]}" + "{}"\n'))
    assert names["s"] == "2 and 2{}"


def test_a_later_cell_may_open_with_future_or_global(source):
    result = source("a = 1", "from __future__ import (\n division)\nb = 2", "global a\na = 3")
    assert (result.broken, run(result)["a"], run(result)["b"]) == ((), 3, 2)


@pytest.mark.parametrize(
    ("statement", "at"),
    [
        ("def bad(x):\n    y = (x +\n    return y", 2),
        ("def bad(x):\n    y = \n    return y", 2),
        ("@staticmethod\ndef bad(x)\n    return x", 2),
        ("def bad(x, x):\n    return x", 1),
        ("def bad(x):\n    y = x\nz = y\n    return z", 4),
        ("def bad(x):\n    y = x\nreturn y", 3),
        ("class bad:\n    def f(self):\n        pass\n# note\n    def g(self)\n        pass", 5),
        ("if a:\n    bad = 1\nelse\n    bad = 2", 3),
        ('bad = """never closed', 1),
        ("bad = f(1,\n  2", 1),
        ("bad = " + "(" * 500 + ")" * 500, 1),
    ],
    ids=range(11),
)
def test_only_the_statement_that_does_not_parse_is_blanked(source, statement, at):
    result = source(f"a = [\n1]\n{statement}\n\n# next\ndef good():\n    return '''\nx('''\n")
    names = run(result)
    assert (names["a"], names["good"](), "bad" in names) == ([1], "\nx(", False)
    [broken] = result.broken
    assert (broken.first, broken.at, broken.last) == (3, 2 + at, 3 + statement.count("\n"))


def test_a_broken_cell_does_not_swallow_the_next(source):
    result = source('s = """open', "a = 1", 'shut"""')
    assert [result.lines[broken.at - 1].cell for broken in result.broken] == [2, 4]
    assert run(result)["a"] == 1


def test_edits_apply_in_memory_to_the_authors_lines(tmp_path):
    path = tmp_path / "net.ipynb"
    path.write_text(before := json.dumps(notebook("%%time\na = 1\nb = (\nc = 3")))
    first = Edit("net.ipynb", 2, 2, "a = 1", "z = 4\na = z")
    edits = [first, Edit("net.ipynb", 2, 3, "b = (\nc = 3", "b = 5"), first]
    [source] = read(path, edits=edits).sources
    assert (source.text, path.read_text()) == ("\nz = 4\na = z\nb = 5\n", before)
    with pytest.raises(Unreadable, match="no longer has the text"):
        read(path, edits=[Edit("net.ipynb", 2, 2, "a = 2", "a = 3")])


@pytest.mark.parametrize("folder", sorted(SAMPLES.glob("[cf][0-9]*")), ids=lambda path: path.name)
def test_the_samples_keep_every_line_of_python_3_as_written(folder):
    for source in read(folder).sources:
        pairs = zip(source.text.split("\n"), source.lines, strict=False)
        changed = [line.text for text, line in pairs if text != line.text]
        assert source.broken == ()
        assert source.python2 or all(text.lstrip()[0] in "%!#" for text in changed)


def test_reading_a_clean_notebook_imports_nothing_heavy():
    code = (
        "import sys; from gradcheck.audit.load import read; read(sys.argv[1]); "
        "print({'numpy', 'IPython', 'nbformat', 'fissix'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, SAMPLES / "c04"]) == b"set()\n"
