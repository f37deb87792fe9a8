"""Names only propose a wiring, so meaningless ones never turn a verdict round."""

import ast
import builtins
import csv
import re
from pathlib import Path

import pytest

from gradcheck.audit.decide import decide
from gradcheck.audit.examine import examine
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

DATA = Path(__file__).parents[1] / "data"
SAMPLES = list(
    csv.DictReader((DATA / "submissions/expected.tsv").read_text().splitlines(), delimiter="\t")
)


def renamed(sources):
    """Give every identifier that the author chose a meaningless name, in all files alike."""
    trees = {source.file: ast.parse(source.text) for source in sources}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    own = {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    stored = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
    own |= {getattr(n, "id", None) or getattr(n, "attr", None) for n in stored}
    kept = {None, "self", "T", "shape", "size", "rcParams", "data", *vars(builtins)}
    names = {n: f"q{i}q" for i, n in enumerate(sorted(own - kept)) if not re.match("__", n)}
    for node in nodes:
        foreign = isinstance(node, ast.Attribute) and ast.unparse(node).startswith(
            ("np.", "numpy.")
        )
        for field in (
            () if foreign or isinstance(node, ast.keyword) else ("id", "attr", "arg", "name")
        ):
            if getattr(node, field, None) in names:
                setattr(node, field, names[getattr(node, field)])
        called = getattr(getattr(node, "func", None), "id", "")
        for keyword in node.keywords if called in names else ():
            keyword.arg = names.get(keyword.arg, keyword.arg)
    return {file: ast.unparse(tree) for file, tree in trees.items()}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["name"])
def test_meaningless_names_never_flip_a_verdict(tmp_path, sample):
    for file, text in renamed(read(DATA / "submissions" / sample["name"]).sources).items():
        path = (tmp_path / file).with_suffix(".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    audit = decide("", examine(read(tmp_path), Settings(hints="verdict")), Settings())
    assert audit.verdict in (sample["verdict"], "inconclusive")
