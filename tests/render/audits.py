"""Audits to render."""

from dataclasses import replace

from gradcheck.audit.result import Audit, Edit, Finding, Grade, Listing, Mark, Network, Row, Student
from gradcheck.verdict import Score, Verdict

PASS, FAIL, INCONCLUSIVE = Verdict
WRONG = "    dZ1 = W2.T @ dZ2 * (1 - Z1**2)"
CODE = f'''def backward(W2, dZ2, Z1, A1, X):
    """Return the gradients
    for the first layer."""
{WRONG}
    return dZ1 @ X.T / 5  # the mean
'''
SLOPE = Finding(
    "wrong-slope",
    "error",
    "`dZ1` is the first wrong value; dW1 and db1 follow from it",
    stage="backward",
    file="week3.ipynb",
    cell=9,
    line=4,
    span=(28, 30),
    function="backward",
    source=WRONG,
    notes=("the slope of tanh is 1 - A1**2, where A1 = tanh(Z1)",),
    example="sizes (1, 1, 1), m = 1: yours -0.112, true 0.207",
    fix=(Edit("week3.ipynb", 9, 4, WRONG, "    dZ1 = W2.T @ dZ2 * (1 - A1**2)"),),
)
RIGHT_ROW = Row("dW2", 2, Score(PASS, 3e-11), Score(PASS, 2e-16))
NETWORK = Network(
    "nn_model",
    FAIL,
    "2 layers (tanh, sigmoid), cross-entropy, examples in columns",
    sizes=(3, 4, 1),
    activations=("tanh", "sigmoid"),
    loss="cross-entropy",
    wiring=("forward: forward(X, parameters)",),
    stages={"forward": PASS, "cost": PASS, "backward": FAIL},
    rows=(RIGHT_ROW, Row("dW1", 1, Score(FAIL, 0.77), Score(FAIL, 0.77), ((0.1, 0.77), (0, 0.3)))),
    curve=((1e-8, 0.77), (1e-5, 0.77), (1e-2, 0.78)),
)
FAILED = Audit(
    "week3.ipynb",
    FAIL,
    (SLOPE,),
    (NETWORK,),
    (Listing("week3.ipynb", 9, CODE),),
    skipped=("cell 2: load_planar_dataset()",),
)
PASSED = Audit(
    "right.py",
    PASS,
    networks=(
        replace(
            NETWORK,
            verdict=PASS,
            stages={"forward": PASS, "backward": PASS},
            rows=(RIGHT_ROW,),
            curve=((1e-8, 1e-8), (1e-5, 3e-11), (1e-2, 1e-5)),
        ),
    ),
)
UNKNOWN = Audit(
    "private.py", INCONCLUSIVE, (Finding("missing-module", "warning", "`labkit` is absent"),)
)


def saying(text: str) -> Audit:
    """A failed audit with `text` wherever a student can put some."""
    finding = Finding(
        *(text, "error", text, "backward", text, None, 1, (0, 3), text, text, (text,), text),
        fix=(Edit(text + "2", None, 1, text, text),),
    )
    texts = (text,)
    network = Network(text, FAIL, text, (1, 1), texts, text, texts, texts, {"backward": FAIL})
    network = replace(network, rows=(Row(text, 1, Score(FAIL, float("nan")), heat=((1.0,),)),))
    return Audit(
        *(text, FAIL, (finding,), (network, network), (Listing(text, None, text),), texts),
        student=Student(text, "a.html", text),
        grade=Grade(0, 5, (Mark("backward", FAIL, 0, 5),)),
    )
