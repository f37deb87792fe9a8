import pytest

TASK = """
def run(submission):
    names = {}
    for source in submission.sources:
        exec(compile(source.text, f"<{source.file}>", "exec"), names)
    return names.get("answer")

def examine(submission, settings):
    return {**run(submission), "seed": settings.seed, "hints": settings.hints}
"""


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """A folder on the path with the module `plain`, whose tasks run the code they are given."""
    folder = tmp_path_factory.mktemp("tasks")
    (folder / "plain.py").write_text(TASK)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("COURSE_TOKEN", "made-up")
        yield folder
