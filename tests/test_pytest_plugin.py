import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gradcheck.properties import CATALOGUE

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin_project"
PROFILE = """
import hypothesis
hypothesis.settings.register_profile("brief", max_examples=4, derandomize=True)
"""


@pytest.fixture
def project(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "conftest.py").write_text(PROFILE)
    return tmp_path


def run(folder, *arguments):
    """Return pytest's output, and each test's outcome from the JUnit file."""
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    tests = ElementTree.parse(folder / "out.xml").iter("testcase")
    outcomes = {
        (t.get("classname"), t.get("name")): t[0].tag if len(t) else "passed" for t in tests
    }
    return done.stdout, outcomes


def test_the_example_project_passes_under_xdist(project):
    output, outcomes = run(project, "--hypothesis-profile=brief", "-n", "2", "-m", "gradcheck")
    assert len(outcomes) == 2 * (len(CATALOGUE) + 1), output
    assert set(outcomes.values()) == {"passed", "skipped"}, output
    for module in ("test_by_path", "test_by_subject"):
        assert outcomes[f"{module}.test_net", "gradients"] == "passed"
        assert outcomes[f"{module}.test_net", "symmetry-initialiser_breaks_symmetry"] == "skipped"


def test_a_fault_fails_the_selected_tests_with_a_way_to_reproduce_it(project):
    net = project / "net.py"
    net.write_text(net.read_text().replace("dZ1 @ X.T / m", "dZ1 @ X.T"))
    output, outcomes = run(project, "test_by_subject.py", "-k", "finite_differences or images")
    assert list(outcomes.values()) == ["skipped", "failure"]
    assert "dW1 is not the slope of the cost" in output
    assert "draw(subject, (1, 1, 1), m=2, seed=0)" in output


def test_a_fault_in_a_file_fails_with_the_audits_report(project):
    net = project / "net.py"
    net.write_text(net.read_text().replace("dZ1 @ X.T / m", "dZ1 @ X.T"))
    output, outcomes = run(project, "test_by_path.py::test_net::gradients")
    assert list(outcomes.values()) == ["failure"]
    assert "net.py   2 layers" in output
    assert "error[" in output


def test_the_profile_sets_the_number_of_examples(project):
    (project / "test_count.py").write_text(
        "import gradcheck\n"
        "calls = []\n"
        "test_net = gradcheck.suite(gradcheck.Subject(forward=lambda p, X: calls.append(X)))\n"
        "def test_count(): assert len(calls) == 4\n"
    )
    selected = "every_accepted_shape_runs or test_count and not test_net"
    output, outcomes = run(project, "test_count.py", "--hypothesis-profile=brief", "-k", selected)
    assert list(outcomes.values()) == ["passed", "passed"], output


def test_a_bad_target_is_a_collection_error_that_names_it(tmp_path):
    source = (
        "import gradcheck\ntest_a = gradcheck.suite('gone.py')\ntest_b = gradcheck.suite(len)\n"
    )
    (tmp_path / "test_bad.py").write_text(source)
    output, _ = run(tmp_path)
    assert "gone.py does not exist" in output
    assert "takes a Subject or a path" in output


def test_loading_the_plugin_imports_nothing_heavy():
    code = "import sys, gradcheck.pytest_plugin; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"numpy", "jax", "hypothesis"} & set(done.stdout.split())
