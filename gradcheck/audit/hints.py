"""What each hint level shows. Renderers print all that they are given, so this decides alone."""

from dataclasses import replace
from typing import get_args

from gradcheck.audit.result import Audit, Finding, Hints, Network, Row
from gradcheck.verdict import Score, Verdict

LEVELS: tuple[Hints, ...] = get_args(Hints)
"""From least to most revealing."""

_STAGES = {
    "forward": "the forward pass",
    "cost": "the cost",
    "backward": "the backward pass",
    "initialiser": "the initialiser",
    "update": "the update",
    None: "the network's code",
}


def reveal(audit: Audit, hints: Hints) -> Audit:
    """Return `audit` without what the level `hints` must not show.

    The stages at fault stay at every level, since points go by them. So does the reason why an
    audit is inconclusive: it is an obstacle to remove, not an answer.
    """
    if hints == "fix":
        return audit
    audit = replace(audit, findings=tuple(replace(f, fix=None) for f in audit.findings))
    if hints == "cause" or audit.verdict is not Verdict.FAIL:
        return audit
    # A warning beside an error often describes the same slip, so only errors are kept.
    errors = [finding for finding in audit.findings if finding.severity == "error"]
    if hints == "verdict":
        return replace(
            audit,
            findings=tuple(dict.fromkeys(map(_stage, errors))),
            networks=tuple(
                replace(network, rows=(), curve=(), wiring=(), assumed=())
                for network in audit.networks
            ),
            listings=(),
        )
    return replace(
        audit,
        findings=tuple(dict.fromkeys(map(_place, errors))),
        networks=tuple(map(_without_numbers, audit.networks)),
    )


def _stage(finding: Finding) -> Finding:
    # Built from nothing, so that a field added to Finding is hidden until it is listed here.
    return Finding("fault", "error", f"{_STAGES[finding.stage]} has a fault", finding.stage)


def _place(finding: Finding) -> Finding:
    return replace(
        _stage(finding),
        file=finding.file,
        cell=finding.cell,
        line=finding.line,
        span=finding.span,
        function=finding.function,
        source=finding.source,
    )


def _without_numbers(network: Network) -> Network:
    """The size of an error tells its cause: 2 is a sign, and m - 1 a missing mean."""
    rows = tuple(
        Row(
            row.name,
            row.layer,
            Score(row.differences.verdict),
            row.jax and Score(row.jax.verdict),
        )
        for row in network.rows
    )
    return replace(network, rows=rows, curve=())
