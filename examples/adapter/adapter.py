"""Calls the functions that one assignment prescribes, for every student in the class."""

from gradcheck import Subject


def subject(code):
    def gradients(params, X, Y):
        _, memo = code.predict(params, X)
        return code.blame(params, memo, Y)

    return Subject(
        forward=lambda params, X: code.predict(params, X)[0],
        cost=lambda params, X, Y: code.penalty(code.predict(params, X)[0], Y),
        gradients=gradients,
        sizes=(None, None, 1),  # two layers of any widths, with one output
    )
