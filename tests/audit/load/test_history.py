"""Which runs in a kernel's history still count."""

import json
from pathlib import Path

import pytest

from gradcheck.audit.examine import evidence
from gradcheck.audit.load import read
from gradcheck.audit.load.history import current
from gradcheck.audit.settings import Settings

LOOP = "for i in range(9):\n    A = f(W @ X + b)\n    dW = (A - Y) @ X.T\n    W = W {} rate * dW"
SETUP = """import numpy as np
X, Y = np.load("x.npy"), np.load("y.npy")
def forward(w, X):
    return 1 / (1 + np.exp(-w @ X))
def cost(A, Y):
    return -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))"""
RIGHT = "def backward(A, X, Y):\n    error = A - Y\n    return error @ X.T / X.shape[1]"
WRONG = "def backward(A, X, Y):\n    return np.dot(A * (1 - A) - Y, np.transpose(X)) / len(Y[0])"
TRAIN = """w = np.zeros((1, X.shape[0]))
for i in range(100):
    A = forward(w, X)
    print(cost(A, Y))
    w -= 0.1 * backward(A, X, Y)"""


def test_a_cell_that_was_edited_and_run_again_counts_once():
    history = ["import numpy as np", LOOP.format("+"), "x = 1", LOOP.format("-")]
    assert current(history) == ["import numpy as np", "", "x = 1", LOOP.format("-")]


def test_similar_cells_that_define_different_names_both_count():
    history = [f"def {name}(W, X, Y):\n    {LOOP}" for name in ("plain", "regularised")]
    assert current(history) == history


def test_an_edit_to_the_spacing_does_not_make_another_cell():
    assert current([LOOP.format("+").replace(" @ ", "@").replace(" = ", "="), LOOP])[0] == ""


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(WRONG, RIGHT, "pass"), (RIGHT, WRONG, "fail")]
)
def test_a_function_rewritten_since_the_last_training_is_the_one_judged(old, new, verdict):
    cells = [{"source": text} for text in current([f"{SETUP}\n{old}", TRAIN, new])]
    submission = read(Path("notebook"), content=json.dumps({"cells": cells}), outside=False)
    assert evidence(submission, Settings(hints="verdict")).audit.verdict == verdict


@pytest.mark.parametrize(
    "again", ["while go():\n    step()", "def fit():\n    for i in n: 1\nfit()"]
)
def test_two_networks_that_share_names_and_were_both_trained_both_count(again):
    history = [WRONG, TRAIN, RIGHT, again]
    assert current(history) == history
    mended = current([*history, "def backward(A, X, Y):\n    raise NotImplementedError"])
    assert (mended[0], mended[2].strip()) == (WRONG, "")


def test_a_class_that_extends_its_namesake_keeps_it():
    history = ["class Net:\n    size = 3", "class Net(Net):\n    def fit(self, X, Y): pass"]
    history.append("class Net(Net):\n    def cost(self): return self.last_loss + self.penalty")
    assert current(history) == history
