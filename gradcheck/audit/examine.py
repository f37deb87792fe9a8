"""In the child: find a submission's networks, judge each, and diagnose what fails."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradcheck.audit import adapter
from gradcheck.audit.bind.bound import Bound, bound
from gradcheck.audit.bind.discover import Discovery, discover
from gradcheck.audit.bind.options import variants
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.claims import Claim, Evidence
from gradcheck.audit.describe import claim_of, describe, position, titles
from gradcheck.audit.diagnose.faults import Failure, diagnose
from gradcheck.audit.judge.network import Judgement, judge
from gradcheck.audit.judge.options import ignored_option
from gradcheck.audit.load import Submission
from gradcheck.audit.obstacles import obstacles
from gradcheck.audit.parts import with_parts
from gradcheck.audit.required import wrong_network
from gradcheck.audit.result import Audit, Finding, Listing, Network
from gradcheck.audit.settings import Settings
from gradcheck.audit.store import encode
from gradcheck.verdict import Verdict, worst

_FOR_WIRING, _NO_HURRY = 0.6, 12  # a share of the time limit, and the seconds that it has anyway


def examine(submission: Submission, settings: Settings) -> Any:
    """Return the evidence on a submission, as JSON data."""
    return encode(evidence(submission, settings))


def evidence(submission: Submission, settings: Settings) -> Evidence:
    """Return the audit of a submission, with the numbers that JAX is to confirm."""
    since, program = time.monotonic(), Program(submission)
    audit, claims, failures = _audited(program, settings)

    def again(edited: Submission) -> list[Failure] | None:
        audit, _, failures = _audited(Program(edited), settings)
        return [*failures] if failures or audit.verdict else None

    audit = diagnose(audit, failures, submission, settings, again, since=since)
    audit = replace(audit, listings=_listings(program, list(audit.findings)))
    return Evidence(audit, tuple(claim for claim in claims if claim))


def _audited(
    program: Program, settings: Settings
) -> tuple[Audit, list[Claim | None], dict[Failure, int | None]]:
    """Return the audit before diagnosis, its claims, and each failure with its network's index."""
    failures: dict[Failure, int | None] = {}
    submission = program.submission
    seconds = max(_FOR_WIRING * settings.limits.seconds, _NO_HURRY)
    found = Discovery(program) if settings.adapter else discover(program, settings.seed, seconds)
    if settings.adapter:
        paths, stopped = adapter.judged(program, settings)
    else:
        named = zip(titles(found.wirings), found.wirings, strict=True)
        paths = [_path(found, title, wiring, settings) for title, wiring in named]
        blocked = list(obstacles(found))
        stopped = [obstacle.finding for obstacle in blocked]
        failures |= dict.fromkeys(each for each in blocked if each.finding.severity == "error")
    networks: list[Network] = []
    claims: list[Claim | None] = []
    findings: list[Finding] = []
    for name, base, options in paths:
        also = [option for option, judgement in options if judgement.verdict]
        claims += [claim_of(j, len(networks), shown=False) for _, j in options if j.verdict]
        failed: list[tuple[str, Judgement, list[str]]] = [
            (f"{name} with {o}", j, []) for o, j in options if not j.verdict
        ]
        failed.sort(key=lambda each: each[1].verdict is not Verdict.FAIL)
        for title, judgement, passed in [(name, base, also), *failed[:1]]:
            claims.append(claim_of(judgement, len(networks), shown=True))
            network = describe(judgement, title, passed)
            stages = {
                f.stage: Verdict.FAIL
                for f in judgement.findings
                if f.severity == "error" and f.stage
            }
            failures |= {judgement: len(networks)} if judgement.verdict is Verdict.FAIL else {}
            assumed = (*program.assumed, *network.assumed)
            networks.append(replace(network, stages=network.stages | stages, assumed=assumed))
            findings += judgement.findings
    verdicts = [network.verdict for network in networks]
    if not stopped and (other := wrong_network([path[1] for path in paths], settings.required)):
        stopped = [other]
    for finding in stopped:
        findings.append(finding)
        verdicts.append(Verdict.FAIL if finding.severity == "error" else Verdict.INCONCLUSIVE)
    verdict = worst(verdicts)
    ordered = sorted(
        dict.fromkeys(findings),
        key=lambda f: (
            f.severity != "error",
            f.stage is not None and f.severity != "error",
            f.severity == "note",
        ),
    )
    audit = Audit(submission.id, verdict, tuple(ordered), tuple(networks), skipped=_skipped(found))
    audit = audit if settings.adapter else with_parts(audit, found)
    return audit, claims, failures


def _path(found: Discovery, title: str, wiring: Wiring, settings: Settings) -> adapter.Judged:
    """Judge a training path, and if it passes, each of its options."""
    base = _judged(bound(wiring), settings)
    options = list(_options(found, base, settings)) if base.verdict else []
    return title, base, options


def _judged(network: Bound, settings: Settings, spare: str | None = None) -> Judgement:
    """Judge a network. A failure stands only if it cannot be of our own making.

    `spare` is something absent that the network has already passed without.
    """
    wiring = network.wiring
    assert wiring is not None
    try:
        judgement = judge(network, settings)
    except Exception as error:  # noqa: BLE001 - the author's code may raise anything
        message = f"the step ran once, but on other numbers it raised {error!r}"[:300]
        return Judgement(network, Verdict.INCONCLUSIVE, (Finding("not-wired", "warning", message),))
    trial, reason = wiring.probe.trial, None
    if trial.halted:
        reason = Finding("stopped", "warning", f"the step stops at {trial.halted}")
    elif judgement.verdict is Verdict.FAIL and trial.absent not in (None, spare):
        reason = Finding(
            "missing-dependency", "warning", f"the network needs {trial.absent}, which is absent"
        )
    elif judgement.verdict is Verdict.FAIL and not wiring.is_certain:
        reason = Finding(
            "not-wired", "warning", "could not confirm what form the labels should have"
        )
    return Judgement(network, Verdict.INCONCLUSIVE, (reason,)) if reason else judgement


def _options(
    found: Discovery, base: Judgement, settings: Settings
) -> Iterator[tuple[str, Judgement]]:
    """Judge the network again with each of its options switched on."""
    assert base.network.wiring is not None
    for key, option, wiring in variants(found, base.network.wiring, settings.seed):
        judgement = _judged(bound(wiring), settings, base.network.wiring.probe.trial.absent)
        if ignored := ignored_option(base.network.wiring, wiring, key):
            judgement = replace(judgement, verdict=Verdict.FAIL, findings=(ignored,))
        yield option, judgement


def _listings(program: Program, findings: list[Finding]) -> tuple[Listing, ...]:
    places = dict.fromkeys((f.file, f.cell) for f in findings if f.file in program.sources)
    return tuple(
        Listing(
            str(file),
            cell,
            "\n".join(l.text for l in program.sources[str(file)].lines if l.cell == cell),
        )
        for file, cell in places
    )


def _skipped(found: Discovery) -> tuple[str, ...]:
    """List the functions that no step ran, and the statements that do not parse."""
    program = found.program
    run = {program.sites[site].function for w in found.wirings for site in w.probe.trial.visits}
    run |= {
        d.name
        for w in found.wirings
        for n in w.runner.plan.setup
        if not hasattr(n, "name")
        for d in program.outline.reach(n)
    }
    names = [
        name
        for name, same in program.outline.definitions.items()
        if name not in run and hasattr(same[0].node, "args")
    ]
    skipped = [f"not needed for a step: {', '.join(names)}"] if names and found.wirings else []
    for source in program.sources.values():
        skipped += [f"{position(source, broken.at)} does not parse" for broken in source.broken]
    return tuple(skipped)
