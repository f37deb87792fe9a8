"""Small programs with some text replaced, and their audits."""

from pathlib import Path

import pytest

from gradcheck.audit.decide import decide
from gradcheck.audit.examine import examine
from gradcheck.audit.load import read
from gradcheck.audit.settings import Settings

DATA = Path(__file__).parents[1] / "data"
DRIVER = 'X, Y = load("absent.h5")\ntrain(X, Y)'


def audited(path, **options):
    settings = Settings(hints="verdict", **options)
    return decide("", examine(read(path), settings), Settings())


def written(folder, program, edits):
    text = (DATA / "programs" / f"{program}.py").read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "net.py").write_text(text)
    return folder / "net.py"


def each_case(tables):
    """Parametrise over {verdict: {program: {name: edits}}}."""
    return pytest.mark.parametrize(
        ("program", "edits", "verdict"),
        [
            pytest.param(program, edits, verdict, id=f"{verdict}: {program}, {name}")
            for verdict, table in tables.items()
            for program, cases in table.items()
            for name, edits in cases.items()
        ],
    )
