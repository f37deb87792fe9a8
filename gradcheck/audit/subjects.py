"""A submission's networks as Subjects, for the catalogue of properties and the pytest plugin."""

from dataclasses import replace

from gradcheck.audit.bind.bound import Bound, bound
from gradcheck.audit.bind.discover import discover
from gradcheck.audit.bind.program import Program
from gradcheck.audit.judge.gradients import claim
from gradcheck.audit.judge.network import judge
from gradcheck.audit.load import Submission
from gradcheck.audit.settings import Settings
from gradcheck.cases import Case
from gradcheck.subject import Array, Params, Subject


def subjects(submission: Submission) -> list[Subject]:
    """Return the networks of a submission. Its code runs in this process."""
    return [_completed(bound(wiring)) for wiring in discover(Program(submission), seed=0).wirings]


def _completed(network: Bound) -> Subject:
    """Where the code has no cost, or shows only an update, use what the audit would."""
    found = judge(network, Settings()).measure
    if found is None or (found.objective.own and network.handed and not found.fit.verdict):
        return network.subject

    def gradients(params: Params, X: Array, Y: Array) -> Params:
        given = claim(network, Case(params, X, Y), stepped=found.stepped)
        return found.fit.normalised(given, params)

    # The factor may hold for this batch size alone.
    examples = network.subject.examples or (
        found.case.m if abs(found.fit.factor - 1) > 1e-6 else None
    )
    cost = found.objective.function
    return replace(network.subject, cost=cost, gradients=gradients, examples=examples)
