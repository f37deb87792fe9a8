"""The gradients agree with both oracles."""

from gradcheck import compare, textbook
from gradcheck.cases import Case
from gradcheck.properties import premises
from gradcheck.properties.law import RELATIVE, claim, law, need
from gradcheck.properties.observe import attempt, cost, gradients
from gradcheck.subject import Subject
from gradcheck.verdict import Verdict


@law("agreement", "backward")
def gradients_match_finite_differences(subject: Subject, case: Case) -> None:
    """dW and db are the slopes of the subject's own cost."""
    premises.unsaturated(subject, case)
    J = cost(subject, case)
    need(round(J, 8) != J, "the cost is rounded")
    need(subject.gradients, "there are no gradients")
    result = attempt("backward pass", compare.differences, subject, case)
    for array in (array for array in result.arrays if array.verdict is Verdict.FAIL):
        model = textbook.identify(subject, case)
        guard = 300 * model.epsilon if model else 0.0  # an epsilon in the log bends the cost
        slight = array.error is not None and array.error < RELATIVE + guard
        claim(slight, f"d{array.path[0]} is not the slope of the cost: {array.note}")
    need(any(array.verdict for array in result.arrays), result.reason)


@law("agreement", "backward")
def gradients_match_jax(subject: Subject, case: Case) -> None:
    """dW and db equal JAX's gradients of the textbook network with the same outputs and cost."""
    model = premises.known_model(subject, case)
    claimed = {f"d{name}": value for name, value in gradients(subject, case).items()}
    _, scores = compare.against_jax(claimed, model, case)
    for key, found in scores.items():
        claim(
            found.verdict is not Verdict.FAIL, f"{key} is off by {found.error or 1:.2g} of its size"
        )
    need(any(found.verdict for found in scores.values()), "the gradients are too small to measure")
