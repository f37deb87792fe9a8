import re
from pathlib import Path

import pytest

from gradcheck.audit import assignment
from gradcheck.audit.settings import Limits, Required, Settings

ROOT = Path(__file__).parents[2]


def read(tmp_path, text):
    (tmp_path / "a.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return assignment.read(tmp_path / "a.toml")


def test_a_stored_file_of_format_1_still_opens_whole():
    task = assignment.read(ROOT / "tests/data/stored/assignment-1.toml")
    assert (task.title, task.points) == ("Woche 4 – Übung", {"forward": 1.5, "backward": 0})  # noqa: RUF001
    assert task.settings == Settings(
        hints="place",
        forgive_factor=True,
        required=Required(3, "relu", "softmax", "categorical_cross_entropy"),
        limits=Limits(seconds=2.5, memory_mb=512, output_mb=1, file_mb=2),
    )


def test_the_example_opens():
    assert assignment.read(ROOT / "examples/assignment.toml").settings.required.hidden == "tanh"


def test_an_empty_file_gives_the_defaults(tmp_path):
    task, default = read(tmp_path, "\ufeff\r\n"), assignment.Assignment()
    assert (task.settings, task.points) == (default.settings, default.points)


def test_the_adapter_is_found_beside_the_file(tmp_path):
    (tmp_path / "wire.py").write_text("x = 1\n")
    assert read(tmp_path, 'adapter = "wire.py"').settings.adapter == "x = 1\n"


def test_an_adapter_may_declare_its_encoding_as_any_script_may(tmp_path):
    (tmp_path / "wire.py").write_bytes("# coding: latin-1\nx = 'é'\n".encode("latin-1"))
    assert "é" in read(tmp_path, 'adapter = "wire.py"').settings.adapter


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('hint = "fix"', "a key cannot be `hint`"),
        ("points.backwards = 1", "`points.backwards`"),
        ('[limits]\nhints = "fix"', "`limits.hints`"),
        ('hints = "all"', "`hints` cannot be `all`; choose from verdict, place, cause, fix"),
        ('network.hidden = "rleu"', "`network.hidden` cannot be `rleu`"),
        ("network.layers = 2.5", "`network.layers`"),
        ("network = 2", "`network`"),
        ('points.cost = "many"', "`points.cost`"),
        ("points = {cost = -1, forward = 5}", "`points.cost`"),
        ("points.cost = nan", "`points.cost`"),
        ("[points]", "`points`"),
        ("limits.seconds = 0", "`limits.seconds`"),
        ('forgive_factor = "maybe"', "`forgive_factor`"),
        ('adapter = "absent.py"', "`adapter`"),
        ("format = 2\nnew = 1", "`format` is 2"),
        ("\ntitle = Week 3", "line 2"),
        ("title = 'é'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"a\.toml: .*{re.escape(message)}"):
        read(tmp_path, text)
