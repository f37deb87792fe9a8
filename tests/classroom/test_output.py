"""The output folder changes all at once, and only where it is ours."""

import signal
from pathlib import Path

import pytest

from gradcheck.classroom import output
from gradcheck.classroom.entries import MANIFEST

FIRST = {"grades.csv": b"1", "feedback/a/x.html": b"1", "feedback/b.html": b"1"}
SECOND = {"grades.csv": b"2", "feedback/c.html": b"2"}


def contents(out):
    files = (file for file in out.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(out).as_posix(): file.read_bytes() for file in files}


def test_a_new_run_removes_only_its_own_unchanged_files(tmp_path):
    output.write(tmp_path, FIRST)
    theirs = {"feedback/notes.txt": b"mine", "feedback/b.html": b"edited"}
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    output.write(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND | theirs
    assert not (tmp_path / "feedback/a").exists()


@pytest.mark.parametrize(("earlier", "message"), [({}, "not gradcheck's"), (FIRST, "was changed")])
def test_someone_elses_file_is_never_replaced(tmp_path, earlier, message):
    output.write(tmp_path, earlier)
    (tmp_path / "grades.csv").write_bytes(b"mine")
    with pytest.raises(ValueError, match=message):
        output.write(tmp_path, SECOND)
    assert contents(tmp_path) == earlier | {"grades.csv": b"mine"}


@pytest.mark.parametrize("path", ["feedback/../../x.html", "linked/x.html"])
def test_nothing_is_written_outside_the_folder(tmp_path, path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/linked").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="not a plain path"):
        output.write(tmp_path / "out", {path: b""})
    assert not (tmp_path / "x.html").exists()


def on_third_call(monkeypatch, method, act):
    real, calls = getattr(Path, method), []

    def patched(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            act()
        return real(*arguments)

    monkeypatch.setattr(Path, method, patched)


def fail():
    raise OSError(28, "No space left on device")


def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, monkeypatch):
    output.write(tmp_path, FIRST)
    on_third_call(monkeypatch, "write_bytes", fail)
    with pytest.raises(OSError, match="No space"):
        output.write(tmp_path, SECOND)
    assert contents(tmp_path) == FIRST


def test_ctrl_c_cannot_split_the_swap(tmp_path, monkeypatch):
    output.write(tmp_path, FIRST)
    on_third_call(monkeypatch, "replace", lambda: signal.raise_signal(signal.SIGINT))
    output.write(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND


def test_the_next_run_mends_a_swap_that_was_cut_off(tmp_path, monkeypatch):
    output.write(tmp_path, FIRST)
    on_third_call(monkeypatch, "replace", fail)
    with pytest.raises(OSError, match="No space"):
        output.write(tmp_path, SECOND)
    output.write(tmp_path, FIRST)
    assert contents(tmp_path) == FIRST
