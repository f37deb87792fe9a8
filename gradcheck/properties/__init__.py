"""The laws that a network obeys, each a plain function of a Subject and a Case.

Importing this needs only NumPy. Hypothesis is imported by `strategies`, `runner` and `claims`.

>>> import refnn
>>> from gradcheck.cases import draw
>>> from gradcheck.subject import reference
>>> subject = reference(refnn.Network(("tanh", "sigmoid")), "zeros")
>>> CATALOGUE["initialiser_breaks_symmetry"](subject, draw(subject, (2, 3, 1), m=4)).status
'violated'
"""

from gradcheck.properties import (
    agreement,
    behaviour,
    broadcasting,
    derivatives,
    shapes,
    symmetry,
    updates,
    vectorisation,
)
from gradcheck.properties.law import Outcome, Property

_MODULES = (
    shapes,
    broadcasting,
    vectorisation,
    derivatives,
    symmetry,
    behaviour,
    updates,
    agreement,
)

CATALOGUE = {
    law.name: law for module in _MODULES for law in vars(module).values() if type(law) is Property
}
AUDITED = tuple(law for law in CATALOGUE.values() if law.audited)

__all__ = ["AUDITED", "CATALOGUE", "Outcome", "Property"]
