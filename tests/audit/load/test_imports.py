"""Which files belong to a submission, and which of them an import means."""

import json
from pathlib import Path

import pytest

import gradcheck
from gradcheck.audit.load import Unreadable, read, resolve


@pytest.fixture
def tree(tmp_path):
    def tree(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return tree


def files(sources):
    return sorted(source.file for source in sources)


def found(submission, module, level=0):
    source = resolve(submission, submission.sources[0], module, level)
    return source and source.file


def test_a_folder_gives_its_code_without_the_litter(tree):
    litter = "._a.py .ipynb_checkpoints/a.py __MACOSX/a.py env/pyvenv.cfg env/bin/a.py data.csv"
    root = tree(dict.fromkeys(["a.py", "sub/b.py", *litter.split()], "x = 1"))
    assert files(read(root).sources) == ["a.py", "sub/b.py"]


def test_a_folder_without_code_is_unreadable(tree):
    with pytest.raises(Unreadable, match=r"no \.py or \.ipynb file"):
        read(tree({"report.pdf": "x"}))


def test_a_damaged_file_in_a_folder_is_named_and_the_rest_is_read(tree):
    submission = read(tree({"a.py": "x = 1", "b.ipynb": '{"cells": ['}))
    assert files(submission.sources) == ["a.py"]
    assert [cause.split()[0] for cause in submission.unread] == ["b.ipynb"]


def test_a_file_brings_what_it_imports_and_nothing_else(tree):
    root = tree(
        {
            "net.py": "import os, a as b\ndef f():\n    from pkg import (\n  ops,  # x\n  name)",
            "a.py": "from b import *\nimport net",
            "b.py": "import a; import space.c",
            "pkg/__init__.py": "",
            "pkg/ops.py": "from .inner import x",
            "pkg/inner.py": "",
            "pkg/unused.py": "",
            "space/c.py": "",
            "other.py": "",
        }
    )
    submission = read(root / "net.py")
    wanted = "a.py b.py pkg/__init__.py pkg/inner.py pkg/ops.py space/c.py"
    assert files(submission.imported) == wanted.split()
    assert found(submission, "pkg.ops") == "pkg/ops.py"
    assert found(submission, "space") == "space/__init__.py"
    assert [found(submission, name) for name in ("os", "other", "pkg.name")] == [None] * 3


@pytest.mark.parametrize(
    ("text", "module", "level"),
    [
        ("from lib.ops import f", "lib.ops", 0),
        ("from lib import ops", "lib.ops", 0),
        ("from ..lib.ops import f", "lib.ops", 2),
        ("%run ../lib/ops.py", "lib.ops", 2),
        ("import sys\nsys.path.append('../lib')\nimport ops", "ops", 0),
        ("sys.path.insert(0, join(dirname(dirname(__file__)), 'lib'))\nimport ops", "ops", 0),
        ("LIB = os.path.join('..', 'lib')\nsys.path.append(LIB)\nimport ops", "ops", 0),
    ],
)
def test_a_module_above_the_file_is_found_unless_that_is_forbidden(tree, text, module, level):
    path = tree({"src/net.py": text, "lib/ops.py": "f = 1"}) / "src/net.py"
    assert found(read(path), module, level) == "../lib/ops.py"
    assert found(read(path, outside=False), module, level) is None


def test_an_unrelated_file_above_is_not_taken_for_an_absent_module(tree):
    root = tree({"work/net.py": "import utils", "utils.py": ""})
    assert read(root / "work/net.py").imported == ()


def test_a_student_gets_neither_a_neighbours_file_nor_a_link_to_it(tree):
    root = tree({"a.py": "import b", "b.py": "x = 1", "c/net.py": "import b"})
    (root / "c/b.py").symlink_to(root / "b.py")
    assert read(root / "a.py", outside=False).imported == ()
    assert files(read(root / "c", outside=False).sources) == ["net.py"]


def test_a_folder_that_is_the_package_imports_itself_by_name(tree):
    root = tree({"nn/a.py": "from nn.ops import f", "nn/ops.py": ""})
    submission = read(root / "nn", outside=False)
    assert (found(submission, "nn"), found(submission, "nn.ops")) == ("__init__.py", "ops.py")


def test_a_handed_in_module_is_found_wherever_the_authors_path_led(tree):
    root = tree({"a.py": "x = 1", "deep/er/ops.py": "", "deep/random.py": "", "layers.py": ""})
    submission = read(root)
    assert found(submission, "ops") == "deep/er/ops.py"
    assert [found(submission, name) for name in ("random", "keras.layers", "op")] == [None] * 3


def test_a_folder_above_the_submission_does_not_pass_for_a_library(tree):
    root = tree({"sklearn/hw/a.py": "import sklearn"})
    assert found(read(root / "sklearn/hw"), "sklearn") is None


def test_a_module_that_a_notebook_writes_is_that_notebook(tree):
    cells = [{"source": "%%writefile ops.py\nf = 1"}, {"source": "import ops"}]
    submission = read(tree({"a.ipynb": json.dumps({"cells": cells})}) / "a.ipynb")
    assert (found(submission, "ops"), found(submission, "other")) == ("a.ipynb", None)


def test_gradcheck_itself_is_never_part_of_a_submission_but_a_namesake_is(tree):
    checkout = Path(gradcheck.__file__).parents[1]
    assert read(checkout / "notebook", content="import gradcheck").imported == ()
    root = tree({"a.py": "import gradcheck", "gradcheck.py": ""})
    assert files(read(root / "a.py").imported) == ["gradcheck.py"]
