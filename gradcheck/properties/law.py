"""What a property is, and the words in which one is written."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gradcheck.cases import Case
from gradcheck.subject import Params, Subject

Stage = Literal["forward", "cost", "backward", "initialiser", "update"]
Severity = Literal["error", "warning"]
Statement = Callable[[Subject, Case], None]

# Broken laws are broken by far more than this; float32 and an epsilon in a log by far less.
RELATIVE = 1e-4


class Violated(Exception):
    """The case is a counterexample."""


class NotApplicable(Exception):
    """The subject lacks what the property needs, or this case cannot tell."""


@dataclass(frozen=True)
class Outcome:
    """What one case showed of one property."""

    status: Literal["holds", "violated", "not applicable"]
    message: str = ""


@dataclass(frozen=True)
class Property:
    """A named law. `stage` is what a violation blames, and a warning fails nothing.

    `audited` marks a law that cheap evidence settles and that no right network breaks.
    """

    name: str
    family: str
    statement: str
    stage: Stage
    severity: Severity
    audited: bool
    function: Statement

    @property
    def decides(self) -> bool:
        """Whether a violation is fit to fail a student."""
        return self.audited and self.severity == "error"

    def __call__(self, subject: Subject, case: Case) -> Outcome:
        """Try the law on one case."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                self.function(subject, case)
        except Violated as violation:
            return Outcome("violated", str(violation))
        except NotApplicable as reason:
            return Outcome("not applicable", str(reason))
        return Outcome("holds")


def law(
    family: str, stage: Stage, *, severity: Severity = "error", audited: bool = False
) -> Callable[[Statement], Property]:
    """Make a property of a function. The first paragraph of its docstring is the statement."""

    def define(function: Statement) -> Property:
        statement = " ".join((function.__doc__ or "").split("\n\n")[0].split())
        return Property(function.__name__, family, statement, stage, severity, audited, function)

    return define


def need(condition: Any, reason: str) -> None:
    """The property says nothing unless `condition` is true."""
    if not condition:
        raise NotApplicable(reason)


def claim(condition: Any, otherwise: str) -> None:
    """The property is violated unless `condition` is true."""
    if not condition:
        raise Violated(otherwise)


def close(a: Any, b: Any, slack: float = 1e-6) -> bool:
    """Whether two arrays are equal but for rounding and an absolute `slack`."""
    size = max(np.abs(a).max(), np.abs(b).max())
    return bool(np.abs(np.subtract(a, b)).max() <= RELATIVE * size + slack)


def claim_equal(got: Any, wanted: Any, what: str, slack: float = 1e-6) -> None:
    """Claim that two arrays are close, or else show the entry that is furthest off."""
    if not close(got, wanted, slack):
        got, wanted = np.broadcast_arrays(got, wanted)
        worst = np.argmax(np.abs(got - wanted))
        msg = f"{what}: got {got.flat[worst]:.4g}, expected {wanted.flat[worst]:.4g}"
        raise Violated(msg)


def slack_of(*gradients: Params) -> float:
    """Return the rounding that arrays inherit from the largest gradient of their network."""
    return 1e-6 * max(1.0, *(float(np.abs(g).max()) for each in gradients for g in each.values()))


def claim_gradients(got: Params, wanted: Params, when: str) -> None:
    """Claim that each wanted gradient, keyed by its parameter, is close to the one got."""
    for name, value in wanted.items():
        claim_equal(got[name], value, f"d{name} {when}", slack_of(got))
