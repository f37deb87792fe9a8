"""`audit_notebook` in a real kernel."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import gradcheck

TUTORIAL = Path(__file__).parents[1] / "examples" / "tutorial.ipynb"
AFTERWARDS = """before = parameters["W1"].copy()
result = gradcheck.audit_notebook()
print(result.verdict, bool(result), np.array_equal(before, parameters["W1"]))"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """What each code cell of the tutorial showed, and one more cell."""
    folder = tmp_path_factory.mktemp("kernel")
    notebook = nbformat.read(TUTORIAL, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(AFTERWARDS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    assert list(folder.iterdir()) == []
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def test_the_fault_is_shown_inline_with_its_cell_and_line(outputs):
    [shown] = outputs[3]
    assert "cell 3, line 7" in shown.data["text/html"]
    assert "cell 3, line 7" in shown.data["text/plain"]
    assert "(1 - A1**2)" in shown.data["text/plain"]


def test_the_mended_network_passes_and_learns(outputs):
    assert "error[" not in json.dumps(outputs[5])
    assert float(outputs[6][0].text.split()[-1].rstrip("%")) >= 95


def test_the_result_is_truthy_and_the_kernels_variables_are_untouched(outputs):
    assert outputs[7][0].text == "pass True True\n"


def test_outside_a_notebook_the_error_names_the_command():
    with pytest.raises(RuntimeError, match="gradcheck audit PATH"):
        gradcheck.audit_notebook()
    with pytest.raises(ValueError, match="one of verdict, place, cause, fix"):
        gradcheck.audit_notebook(hints="all")
