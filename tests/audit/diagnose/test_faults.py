import re
import time

import pytest

from gradcheck.audit.diagnose import faults
from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.run import audit
from gradcheck.audit.settings import Limits, Settings

NET = """\
import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def initialise(n_x, n_h):
    W1 = np.random.randn(n_h, n_x) * 0.1
    W2 = np.random.randn(2, n_h) * 0.1
    return W1, np.zeros((n_h, 1)), W2, np.zeros((2, 1))

def propagate(W1, b1, W2, b2, X, Y, lambd):
    m = X.shape[1]
    Z1 = W1 @ X + b1
    A1 = np.tanh(Z1)
    A2 = sigmoid(W2 @ A1 + b2)
    cost = -np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m
    cost += lambd / (2 * m) * (np.sum(W1 ** 2) + np.sum(W2 ** 2))
    dZ2 = A2 - Y
    dZ1 = W2.T @ dZ2 * (1 - A1 ** 2)
    dW2 = dZ2 @ A1.T / m + lambd / m * W2
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dW1 = dZ1 @ X.T / m + lambd / m * W1
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    return cost, dW1, db1, dW2, db2

X, Y = np.load("x.npy"), np.load("y.npy")
W1, b1, W2, b2 = initialise(3, 5)
for epoch in range(100):
    cost, dW1, db1, dW2, db2 = propagate(W1, b1, W2, b2, X, Y, 0.4)
    W1 -= 0.1 * dW1
    b1 -= 0.1 * db1
    W2 -= 0.1 * dW2
    b2 -= 0.1 * db2
"""
LAYERS = """\
import numpy as np

class Net:
    def __init__(self, sizes):
        self.weights = [np.random.randn(a, b) for a, b in zip(sizes, sizes[1:])]
        self.totals = [np.zeros_like(w) for w in self.weights]

    def train(self, X, Y, lr):
        outputs = [X]
        for w in self.weights:
            outputs.append(np.tanh(outputs[-1] @ w))
        delta = (outputs[-1] - Y) * (1 - outputs[-1] ** 2)
        for l in reversed(range(len(self.weights))):
            if l < len(self.weights) - 1:
                delta = delta @ self.weights[l + 1].T * (1 - outputs[l + 1] ** 2)
            self.weights[l] -= lr * outputs[l].T @ delta

X, Y = np.load("x.npy"), np.load("y.npy")
net = Net([3, 5, 4, 2])
for epoch in range(100):
    net.train(X, Y, 0.1)
"""


def errors(text, **settings):
    found = evidence(read("net.py", content=text), Settings(**settings)).audit.findings
    return [finding for finding in found if finding.severity == "error"]


def fixed(text, found):
    edits = [edit for finding in found for edit in finding.fix]
    [source] = read("net.py", content=text, edits=edits).sources
    return "".join(f"{line.text}\n" for line in source.lines)


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


@pytest.mark.parametrize(
    ("right", "wrong", "code", "stage"),
    [
        ("(1 - A1 ** 2)", "(1 - Z1 ** 2)", "wrong-slope", "backward"),
        ("dZ2 * (1 - A1 ** 2)", "dZ2  ", "missing-slope", "backward"),
        ("X.T / m + lambd / m * W1", "X.T / m  ", "missing-penalty", "backward"),
        ("sum(dZ1, axis=1, keepdims=True) / m", "sum(dZ1) / m", "wrong-axis", "backward"),
        ("b1 -= 0.1", "b1 += 0.1", "update-climbs", "update"),
        ("np.exp(-z)", "np.exp(z)", None, "forward"),
        ("1 / (1 + np.exp(-z))", "1 / 1 + np.exp(-z)", None, "forward"),
        ("sigmoid(W2 @ A1", "sigmoid(W2 @ Z1", "wrong-variable", "forward"),
        ("np.log(A2) + (1 - Y)", "np.log(A2) - (1 - Y)", None, "cost"),
        ("np.tanh(Z1)", "np.tanh(Z_1)", "wrong-name", "forward"),
        ("dZ1 @ X.T", "dZ1 @ X", "wrong-transpose", "backward"),
    ],
)
def test_a_planted_fault_is_placed_named_and_undone(right, wrong, code, stage):
    text = NET.replace(right, wrong, 1)
    found = errors(text)
    assert [(f.line, f.code if code else None, f.stage) for f in found] == [
        (line_of(NET, right), code, stage)
    ]
    assert fixed(text, found).split() == NET.split()


def test_two_faults_give_two_findings_and_one_passing_text():
    text = NET.replace("1 - A1 ** 2", "1 - A1").replace("b2 -= ", "b2 += ")
    found = errors(text)
    assert {f.line for f in found} == {line_of(NET, "dZ1 ="), line_of(NET, "b2 -=")}
    assert fixed(text, found) == NET


def test_one_slip_on_two_lines_is_one_finding():
    text = NET.replace("keepdims=True) / m", "keepdims=True)")
    [finding] = errors(text)
    assert finding.code == "missing-mean"
    assert fixed(text, [finding]) == NET


def test_a_symmetric_start_is_drawn_at_random():
    text = re.sub(r"np.random.randn(\(.*\)) \* 0.1", r"np.zeros(\1)", NET)
    [finding] = errors(text)
    assert (finding.code, finding.stage, finding.line) == ("symmetric-units", "initialiser", 7)
    assert errors(fixed(text, [finding]), hints="verdict") == []


def test_a_mask_that_never_applies_is_mended_in_its_target():
    right = NET.replace("np.tanh(Z1)", "np.maximum(Z1, 0)")
    right = right.replace(" * (1 - A1 ** 2)", "\n    dZ1[A1 <= 0] = 0")
    text = right.replace("A1 <= 0", "A1 < 0")
    [finding] = errors(text)
    assert finding.source[slice(*finding.span)] == "<"
    assert fixed(text, [finding]) == right


def test_a_right_slope_given_the_wrong_value_blames_its_caller():
    right = NET.replace("(1 - A1 ** 2)", "slope(Z1)")
    right = right.replace("def init", "def slope(z):\n    return 1 - np.tanh(z) ** 2\n\ndef init")
    text = right.replace("slope(Z1)", "slope(A1)")
    assert fixed(text, errors(text)) == right


def test_biases_that_are_never_updated_get_their_step():
    text = re.sub(r" +b\d -= .*\n", "", NET)
    [finding] = errors(text)
    assert (finding.code, finding.stage) == ("not-updated", "update")
    assert fixed(text, [finding]) == NET


def test_half_a_cross_entropy_is_completed_and_the_gradients_left_alone():
    text = NET.replace(" + (1 - Y) * np.log(1 - A2)", "")
    [finding] = errors(text)
    assert (finding.code, finding.stage) == ("missing-term", "cost")
    assert fixed(text, [finding]) == NET


def test_a_penalty_that_only_the_gradients_have_is_added_to_the_cost():
    text = re.sub(r" +cost \+= .*\n", "", NET)
    [finding] = errors(text)
    assert (finding.code, finding.stage, finding.line) == ("missing-penalty", "cost", 16)
    assert "+ lambd / m * W1" in fixed(text, [finding])


def test_weights_updated_an_iteration_earlier_are_read_from_a_copy():
    [finding] = errors(LAYERS)
    assert (finding.code, finding.line) == ("stale-weights", line_of(LAYERS, "delta = delta @"))
    assert errors(fixed(LAYERS, [finding]), hints="verdict") == []


def test_spans_count_characters_and_fixes_keep_tabs_and_comments():
    right = NET.replace("    ", "\t").replace("dZ1", "δ1").replace("A1 ** 2)", "A1 ** 2)  # é")
    text = right.replace("1 - A1", "1 - Z1")
    [finding] = errors(text)
    assert finding.source[slice(*finding.span)] == "Z1"
    assert fixed(text, [finding]) == right


def test_a_line_that_lacks_its_colon_is_mended():
    text = NET.replace("def sigmoid(z):", "def sigmoid(z)")
    found = errors(text)
    assert [f.code for f in found] == ["syntax-error"]
    assert fixed(text, found) == NET


def test_an_unknown_fault_gets_its_place_and_no_guessed_cause():
    helper = "def back(dZ):\n    return np.sin(dZ[[0, 1, 0, 1, 0]])\n\ndef init"
    text = NET.replace("W2.T @ dZ2 * (1 - A1 ** 2)", "back(dZ2)").replace("def init", helper)
    [finding] = errors(text)
    assert (finding.code, finding.line) == ("wrong-gradient", line_of(text, "return np.sin"))


@pytest.mark.parametrize("hints", ["place", "cause"])
def test_lower_hint_levels_name_the_same_line_and_make_no_fix(hints):
    [finding] = errors(NET.replace("1 - A1 ** 2", "1 + A1 ** 2"), hints=hints)
    assert (finding.line, finding.fix) == (line_of(NET, "dZ1 ="), None)


def test_the_example_has_the_smallest_batch_that_shows_the_fault():
    [slope] = errors(NET.replace("1 - A1 ** 2", "1 + A1 ** 2"))
    [mean] = errors(
        NET.replace("sum(dZ1, axis=1, keepdims=True) / m", "sum(dZ1, axis=1, keepdims=True)")
    )
    assert "m = 1:" in slope.example
    assert "m = 2:" in mean.example


def test_the_stage_of_the_cause_is_the_one_that_fails():
    text = NET.replace("np.log(A2) + (1 - Y)", "np.log(A2) - (1 - Y)")
    [network] = evidence(read("net.py", content=text), Settings(hints="cause")).audit.networks
    assert [stage for stage, verdict in network.stages.items() if not verdict] == ["cost"]


@pytest.mark.parametrize(
    "trouble", [lambda *_: 1 / 0, lambda *_: time.sleep(60)], ids=["breaks", "hangs"]
)
def test_a_diagnosis_that_breaks_or_hangs_leaves_the_verdict(monkeypatch, trouble):
    monkeypatch.setattr(faults, "repair", trouble)
    text = NET.replace("1 - A1 ** 2", "1 + A1 ** 2")
    found = evidence(read("net.py", content=text), Settings(limits=Limits(seconds=1))).audit
    assert (found.verdict, found.findings[0].code) == ("fail", "wrong-gradient")


def test_a_fix_survives_its_proof_in_a_fresh_child(tmp_path):
    (tmp_path / "net.py").write_text(NET.replace("1 - A1 ** 2", "1 + A1 ** 2"), encoding="utf-8")
    [edit] = audit(tmp_path / "net.py").findings[0].fix
    assert edit.new == "    dZ1 = W2.T @ dZ2 * (1 - A1 ** 2)"
