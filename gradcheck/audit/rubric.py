"""Points for an audit, stage by stage."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import get_args

from gradcheck.audit.result import Audit, Grade, Mark, Stage
from gradcheck.verdict import Verdict, worst

POINTS: Mapping[Stage, float] = MappingProxyType(
    {"forward": 2.0, "cost": 1.0, "backward": 5.0, "initialiser": 1.0, "update": 1.0}
)


def stages(audit: Audit) -> dict[Stage, Verdict]:
    """Return the verdict on each stage that the code has, over all of its networks."""
    seen = [pair for network in audit.networks for pair in network.stages.items()]
    seen += [(f.stage, Verdict.FAIL) for f in audit.findings if f.severity == "error" and f.stage]
    return {
        stage: worst(verdict for name, verdict in seen if name == stage)
        for stage in get_args(Stage)
        if any(name == stage for name, _ in seen)
    }


def has_stageless_fault(audit: Audit) -> bool:
    """Tell whether some error belongs to the work as a whole, as the wrong network does."""
    return any(f.severity == "error" and f.stage is None for f in audit.findings)


def grade(audit: Audit, points: Mapping[Stage, float] = POINTS) -> Grade | None:
    """Return the points earned; None for inconclusive work, which is never scored.

    A pass earns everything. In a fail, each stage earns all of its points or none.
    """
    if audit.verdict is Verdict.INCONCLUSIVE:
        return None
    verdicts = stages(audit)
    if audit.verdict is Verdict.FAIL:
        if has_stageless_fault(audit) or Verdict.FAIL not in verdicts.values():
            # A fault of no stage, such as a syntax error or the wrong network, must still cost.
            verdicts["forward"] = Verdict.FAIL
        verdicts.setdefault("backward", Verdict.INCONCLUSIVE)
    # An absent stage costs a passing submission nothing, so it costs nothing beside a fault
    # either, provided that the code ran far enough to tell absent from unreached.
    ran = any(any(network.stages.values()) for network in audit.networks)
    marks = []
    for stage, possible in points.items():
        verdict = verdicts.get(stage)
        earned = audit.verdict or (ran if verdict is None else verdict)
        marks.append(Mark(stage, verdict, possible if earned else 0.0, possible))
    return Grade(
        round(sum(mark.earned for mark in marks), 6), round(sum(points.values()), 6), tuple(marks)
    )
