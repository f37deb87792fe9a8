"""Every student gets exactly one row, with their own files and no one else's."""

import io
import stat
import tarfile
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradcheck.classroom import download, unpack
from gradcheck.classroom.entries import Refused
from tests.classroom.classes import folder, zipped


def opened(path, **options):
    """Return the download, and by id either the unpacked files or why they were refused."""
    work = {}
    with ExitStack() as stack, tempfile.TemporaryDirectory() as scratch:
        found = download.read(path, stack, **options)
        for number, handin in enumerate(found.handins):
            home = Path(scratch, str(number))
            try:
                unpack.unpack(handin.files, home)
            except Refused as error:
                work[handin.id] = str(error)
                assert not home.exists()
            else:
                files = (file for file in home.rglob("*") if file.is_file())
                work[handin.id] = {
                    f.relative_to(home).as_posix(): f.read_text("latin-1") for f in files
                }
    return found, work


def from_zip(tmp_path, files, **options):
    (tmp_path / "class.zip").write_bytes(zipped(files))
    return opened(tmp_path / "class.zip", **options)


@pytest.fixture(params=["folder", "zip", "wrapped zip"])
def read(request, tmp_path):
    return lambda files, **options: {
        "folder": lambda: opened(folder(tmp_path / "class", files), **options),
        "zip": lambda: from_zip(tmp_path, files, **options),
        "wrapped zip": lambda: from_zip(tmp_path, {f"w/{n}": files[n] for n in files}, **options),
    }[request.param]()


def test_files_and_folders_are_students_whatever_they_hold(read):
    found, work = read(
        {
            "ann/src/net.py": "a",
            "ann/data.csv": "1",
            "ann/.ipynb_checkpoints/old.ipynb": "x",
            "ann/env/pyvenv.cfg": "",
            "ann/env/bin/activate_this.py": "x",
            "bob.ipynb": "b",
            "bob.pdf": "x",
            "cy.docx": "x",
            "dee/": "",
            "eve/.DS_Store": "",
            "李雷/作业.py.txt": "l",
            "__MACOSX/._bob.ipynb": "x",
            "README.md": "",
            "roster.csv": "",
        }
    )
    assert work == {
        "ann": {"src/net.py": "a"},
        "bob.ipynb": {"bob.ipynb": "b"},
        "cy.docx": "no .py or .ipynb file was handed in, only cy.docx",
        "dee": "no .py or .ipynb file was handed in",
        "eve": "no .py or .ipynb file was handed in",
        "李雷": {"作业.py": "l"},
    }
    assert (found.lms, set(found.ignored)) == (None, {"README.md", "roster.csv"})


def test_canvas_files_are_grouped_by_user_id_and_get_their_names_back(read):
    found, work = read(
        {
            "doejane_LATE_123_456_hw-1.ipynb": "a",
            "doejane_LATE_123_457_layers-2.py": "new",
            "doejane_LATE_123_450_layers-1.py": "old",
            "doejane_124_458_week_2_3_net.py": "b",
            "müller2_125_text.html": "",
            "LATE_anon_aB3x9_459_hw.py": "c",
            "wu_126_460_code.zip": zipped({"hw/net.py": "d"}),
            "wu_126_461_notes.md": "",
            "yan_127_462_results.csv": "",
        }
    )
    assert found.lms == "canvas"
    assert work == {
        "anon_aB3x9": {"hw.py": "c"},
        "doejane_123": {"hw.ipynb": "a", "layers.py": "new", "layers-1.py": "old"},
        "doejane_124": {"week_2_3_net.py": "b"},
        "müller2_125": "no .py or .ipynb file was handed in, only müller2_125_text.html",
        "wu_126": {"hw/net.py": "d"},
        "yan_127": "no .py or .ipynb file was handed in, only results.csv",
    }
    anon, late, other = (handin.student for handin in found.handins[:3])
    assert (anon.lms_id, anon.late, late.lms_id, late.late) == (None, True, "123", True)
    assert (other.late, other.feedback) == (False, "doejane_124_458_week_2_3_net.feedback.html")


@pytest.mark.parametrize("name", ["hw_1_2_{}.py", "{}_2024_01_hw.py"])
def test_names_that_look_like_canvas_by_chance_stay_apart(read, name):
    found, work = read({name.format(who): who for who in ("ann", "bob")})
    assert (found.lms, len(work)) == (None, 2)


@pytest.mark.parametrize("name", ["2024_{}_hw.py", "hw3_2024_00{}_net.py"])
def test_a_few_files_numbered_under_one_year_are_not_one_canvas_student(read, name):
    found, work = read({name.format(number): "" for number in (1, 2)})
    assert (found.lms, len(work)) == (None, 2)


def test_every_moodle_layout_is_read_and_named_for_upload(read):
    found, work = read(
        {
            "Jane Doe_1_assignsubmission_file/hw.py": "a",
            "Jane Doe_1_assignsubmission_onlinetext/onlinetext.html": "",
            "Jane Doe_2_assignsubmission_file_/layers (1).py": "b",
            "Ли_3_assignsubmission_file_my_hw.py": "c",
            "Ли_3_assignsubmission_file_ops.py": "d",
        }
    )
    assert found.lms == "moodle"
    assert work == {
        "Jane Doe_1": {"hw.py": "a"},
        "Jane Doe_2": {"layers.py": "b"},
        "Ли_3": {"my_hw.py": "c", "ops.py": "d"},
    }
    assert [handin.student.feedback for handin in found.handins] == [
        "Jane Doe_1_assignsubmission_file/feedback.html",
        "Jane Doe_2_assignsubmission_file_/feedback.html",
        "Ли_3_assignsubmission_file_feedback.html",
    ]


METADATA = """---
submission_1:
  :submitters:
  - {":name": Jane Doe, ":sid": 007}
  - :name: Bo Li
...
submission_2:
  :submitters: []
"""


@pytest.mark.parametrize(
    ("metadata", "first"), [(METADATA, ("Jane Doe, Bo Li", "007")), ("{[", ("submission_1", None))]
)
def test_gradescope_names_come_from_the_metadata_if_it_can_be_read(read, metadata, first):
    files = {"submission_1/a.py": "", "submission_2/a.py": "", "submission_metadata.yml": metadata}
    found, _ = read({f"assignment_9_export/{name}": text for name, text in files.items()})
    names = [(handin.student.name, handin.student.lms_id) for handin in found.handins]
    assert (found.lms, names) == ("gradescope", [first, ("submission_2", None)])


def test_nbgrader_needs_to_be_told_which_of_several_assignments(read):
    files = {
        "source/ps1/p.ipynb": "answers",
        "submitted/ann/ps1/p.ipynb": "a",
        "submitted/ann/ps2/p.ipynb": "b",
        "submitted/bob/ps2/p.ipynb": "c",
    }
    with pytest.raises(ValueError, match="choose one of ps1, ps2 with --only"):
        read(files)
    assert read(files, only="ps1")[1] == {
        "ann": {"p.ipynb": "a"},
        "bob": "no .py or .ipynb file was handed in",
    }


def test_a_class_of_one_folder_is_one_student(tmp_path):
    files = {"ann/main.py": "a", "ann/blocks.py": "b"}
    assert opened(folder(tmp_path / "class", files))[1] == {
        "ann": {"main.py": "a", "blocks.py": "b"}
    }


def tarred(name, **fields):
    buffer, info = io.BytesIO(), tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO())
    return buffer.getvalue()


def nested(levels):
    return zipped({"in.zip": nested(levels - 1)} if levels > 1 else {"a.py": "a"})


def link(name):
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


def test_nested_archives_are_opened_and_no_file_replaces_another(read):
    files = {"ann/a.py": "loose", "ann/x.zip": nested(3), "ann/data.zip": "not a zip"}
    _, work = read(files | {"bob.tar.gz": tarred("b.py"), "cy.zip": zipped({"d\\c.py": "c"})})
    assert work == {
        "ann": {"a.py": "loose", "copy 2/a.py": "a"},
        "bob.tar.gz": {"b.py": ""},
        "cy.zip": {"d/c.py": "c"},
    }


REFUSED = {
    "leads outside": lambda: zipped({"a.py": "", "../evil.py": ""}),
    "/tmp/evil.py leads outside": lambda: zipped({"/tmp/evil.py": ""}),
    "C:/evil.py leads outside": lambda: zipped({"C:\\evil.py": ""}),
    "is a link": lambda: zipped({link("a.py"): "../bob/b.py"}),
    "b.py is a link": lambda: zipped({"x.tgz": tarred("b.py", type=tarfile.LNKTYPE)}),
    "limit of 3 archives": lambda: nested(4),
    "limit of 200 code files": lambda: zipped({f"{n}.py": "" for n in range(201)}),
    "limit of 64 MB": lambda: zipped({"a.py": bytes(65 << 20)}),
    "limit of 20 levels": lambda: zipped({"d/" * 21 + "a.py": ""}),
    "ann.zip cannot be unpacked": lambda: zipped({"a.py": ""})[:-9],
    "cannot be unpacked: File name too long": lambda: zipped({"a" * 300 + ".py": ""}),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_an_unsafe_or_oversized_archive_costs_only_its_own_row(tmp_path, reason):
    _, work = from_zip(tmp_path, {"ann.zip": REFUSED[reason](), "bob/b.py": "b"})
    assert reason in work["ann.zip"]
    assert work["bob"] == {"b.py": "b"}


def test_a_path_that_escapes_the_download_never_counts_against_whom_it_reaches(tmp_path):
    files = {"w/ann/../bob/b.py": "x", "../w/bob/b.py": "x", "w/bob/b.py": "b", "w/cy/c.py": "c"}
    _, work = from_zip(tmp_path, files)
    assert (work.pop("bob"), work.pop("cy")) == ({"b.py": "b"}, {"c.py": "c"})
    assert len(work) == 2
    assert all("leads outside" in reason for reason in work.values())


def test_links_in_a_folder_are_never_followed(tmp_path):
    root = folder(tmp_path / "class", {"ann/a.py": "a", "bob/": "", "cy/c.py": "c"})
    (root / "bob/a.py").symlink_to(root / "ann/a.py")
    (root / "cy/data").symlink_to(root / "ann")
    (root / "dee").symlink_to(root / "ann")
    _, work = opened(root)
    assert work["cy"] == {"c.py": "c"}
    assert "is a link" in work["bob"]
    assert "is a link" in work["dee"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_without_the_utf8_flag_are_read(tmp_path, encoding):
    raw = "José".encode(encoding)
    plain = zipped({"@" * len(raw) + "/a.py": "", "bob/b.py": ""})
    (tmp_path / "c.zip").write_bytes(plain.replace(b"@" * len(raw), raw))
    assert set(opened(tmp_path / "c.zip")[1]) == {"José", "bob"}


PIECES = ["a", "A", "é", "..", ".", "/", "/", "\\", "_1_2_", "_3_assignsubmission_file", "_", ".py"]
PIECES += [".zip", "submitted", "LATE", "-1", " ", "\n", "submission_metadata.yml", ".git", "C:"]
names = st.lists(
    st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=7
).map("".join)
archives = st.recursive(
    st.just(b"x"), lambda inner: st.dictionaries(names, inner, max_size=5).map(zipped), max_leaves=9
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(names, archives, max_size=6), st.lists(st.integers(0), max_size=2))
def test_any_download_gives_distinct_rows_or_one_clear_error(files, damaged):
    content = bytearray(zipped(files))
    for at in damaged:
        content[at % len(content)] ^= 1 + at % 255
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "class.zip")
        path.write_bytes(content)
        try:
            found, work = opened(path)
        except ValueError as error:
            assert "class.zip" in str(error) or "--only" in str(error)  # noqa: PT017
            return
        pages = [handin.student.feedback for handin in found.handins]
        assert len(work) == len({page.casefold() for page in pages}) == len(found.handins)
        folder(Path(scratch, "pages"), dict.fromkeys(pages, ""))
        assert sorted(child.name for child in Path(scratch).iterdir()) == ["class.zip", "pages"]
