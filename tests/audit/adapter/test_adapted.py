import subprocess
import sys
from pathlib import Path

import pytest

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.settings import Required, Settings

EXAMPLE = Path(__file__).parents[3] / "examples" / "adapter"
ADAPTER, NETWORK = ((EXAMPLE / name).read_text() for name in ("adapter.py", "network.py"))


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


@pytest.fixture
def audit(tmp_path):
    def run(adapter=ADAPTER, required=None, **files):
        for name, text in (files or {"network": NETWORK}).items():
            (tmp_path / f"{name}.py").write_text(text)
        settings = Settings(hints="cause", adapter=adapter, required=required or Required())
        return evidence(read(tmp_path), settings).audit

    return run


def test_right_code_passes_and_its_layers_are_recognised(audit):
    result = audit()
    assert result.verdict == "pass"
    assert result.networks[0].activations == ("tanh", "sigmoid")


@pytest.mark.parametrize(
    ("old", "new"), [("A1**2", "A1"), (" / Y.shape[1]", ""), ("(A2 - Y)", "(Y - A2)")]
)
def test_the_same_adapter_fails_wrong_code(audit, old, new):
    assert audit(network=edited(NETWORK, old, new)).verdict == "fail"


def test_an_epsilon_in_the_logarithm_passes(audit):
    assert audit(network=edited(NETWORK, "np.log(A2)", "np.log(A2 + 1e-7)")).verdict == "pass"


def test_names_come_from_every_file_and_not_from_an_old_draft(audit):
    forward, backward = NETWORK.split("def penalty")
    old = "def blame(net, memo, Y):\n    return {}\n"
    rest = f"import numpy as np\ndef penalty{backward}"
    assert audit(a_draft=old, forward=forward, rest=rest).verdict == "pass"


def test_an_adapter_can_set_a_global(audit):
    network = edited(NETWORK, "Y.shape[1]", "m")
    assert audit(network=network).verdict == "inconclusive"
    adapter = edited(ADAPTER, "        _, memo", "        code.m = X.shape[1]\n        _, memo")
    assert audit(adapter, network=network).verdict == "pass"


def test_every_subject_of_a_list_is_judged(audit):
    adapter = edited(ADAPTER, "def subject(", "def one(") + (
        "\nfrom dataclasses import replace\n"
        "def subject(code):\n"
        "    right = one(code)\n"
        "    return [right, replace(right, cost=lambda *case: 3 * right.cost(*case))]\n"
    )
    assert [network.verdict for network in audit(adapter).networks] == ["pass", "fail"]


@pytest.mark.parametrize("new", ["(1 - hiden**2)", "(1 - np.sqare(A1))"])
def test_a_crash_of_the_authors_fails_at_their_line(audit, new):
    result = audit(network=edited(NETWORK, "(1 - A1**2)", new))
    assert result.verdict == "fail"
    assert (result.findings[0].code, result.findings[0].line) == ("crash", 19)


def test_a_function_that_does_not_parse_fails(audit):
    result = audit(network=edited(NETWORK, "(1 - A1**2)", "(1 - A1**2) +"))
    assert (result.verdict, result.findings[0].code) == ("fail", "syntax-error")


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("code.blame", "code.backward", "adapter-name", "does not define `backward`"),
        ("(params, memo, Y)", "(params, Y, memo)", "adapter-crash", "as the adapter calls it"),
        ("(params, memo, Y)", "(params, memo)", "adapter-mistake", "line 9 of the adapter"),
        ("code.blame(params, memo, Y)", "FILL_IN", "adapter-mistake", "still has a blank"),
        ("code.blame(params, memo, Y)", "{}", "adapter-mistake", "nothing for `W1`"),
        ("code.blame(params, memo, Y)", "[]", "adapter-mistake", "not a dict"),
        (
            "code.blame(params, memo, Y)",
            "{k: v.T for k, v in code.blame(params, memo, Y).items()}",
            "adapter-mistake",
            "the transpose",
        ),
        ("X)[0],\n        cost", "X)[0].T,\n        cost", "adapter-mistake", "(n_y, m)"),
        ("def subject", "def other", "adapter-mistake", "no function `subject"),
        ("return Subject(", "return dict(", "adapter-mistake", "must give a Subject"),
        ("gradients=gradients,", "", "adapter-mistake", "nothing to check"),
        ("(None, None, 1)", "3", "adapter-mistake", "`sizes`"),
    ],
)
def test_a_mistake_in_the_adapter_is_inconclusive_and_named(audit, old, new, code, said):
    result = audit(edited(ADAPTER, old, new))
    assert (result.verdict, result.findings[0].code) == ("inconclusive", code)
    assert said in result.findings[0].message


def test_an_absent_module_is_not_the_authors_fault(audit):
    network = "from labkit import gate\n" + edited(NETWORK, "np.tanh", "gate")
    result = audit(network=network)
    assert (result.verdict, result.findings[0].code) == ("inconclusive", "missing-dependency")


def test_the_required_network_holds_through_an_adapter(audit):
    assert audit(required=Required(layers=2, hidden="tanh")).verdict == "pass"
    assert audit(required=Required(hidden="relu")).findings[0].code == "wrong-network"


def test_the_command_line_drafts_an_adapter_that_it_then_uses(tmp_path):
    path, adapter = Path(__file__).parents[2] / "data" / "submissions" / "c15", tmp_path / "a.py"
    for arguments in (["adapter", path, "-o", adapter], ["audit", path, "--adapter", adapter]):
        command = [sys.executable, "-m", "gradcheck", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "through an adapter" in " ".join(done.stdout.split())
