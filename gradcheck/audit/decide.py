"""In the parent: confirm the child's numbers with JAX, and give the verdict."""

from dataclasses import replace

import numpy as np

from gradcheck.audit.claims import Claim, Evidence, case_of, entries
from gradcheck.audit.hints import reveal
from gradcheck.audit.result import Audit, Finding
from gradcheck.audit.settings import Settings
from gradcheck.audit.store import decode
from gradcheck.autodiff import oracle
from gradcheck.verdict import Score, Verdict, worst


def decide(id: str, reply: object, settings: Settings) -> Audit:
    """Return the audit that a reply supports. If the oracles disagree, it is inconclusive."""
    evidence = decode(Evidence, reply)
    audit = replace(evidence.audit, id=id)
    networks = list(audit.networks)
    for claim in evidence.claims:
        scores, network = _scores(claim), networks[claim.network]
        if claim.shown:
            rows = tuple(replace(row, jax=scores.get(row.name)) for row in network.rows)
            network = replace(network, rows=rows)
        wrong = any(score.verdict is Verdict.FAIL for score in scores.values())
        if wrong and all(claim.right.values()) and network.verdict:
            network = replace(network, verdict=Verdict.INCONCLUSIVE)
        networks[claim.network] = network
    audit = replace(audit, networks=tuple(networks))
    if audit.verdict and not worst(network.verdict for network in networks):
        reason = Finding("oracles-disagree", "warning", "JAX does not confirm the gradients")
        audit = replace(audit, verdict=Verdict.INCONCLUSIVE, findings=(reason, *audit.findings))
    return reveal(audit, settings.hints)


def _scores(claim: Claim) -> dict[str, Score]:
    case = case_of(claim.shapes, claim.sizes, np.array(claim.Y), claim.seed)
    masks = [None if mask is None else np.array(mask) for mask in claim.masks]
    exact = oracle.gradients(claim.model, case.params, case.X, case.Y, masks or None)
    scores = {}
    for name in claim.right:
        true, claimed = exact[f"d{name}"], np.array(claim.gradients.get(name, ()))
        if claimed.shape != entries(true).shape or not np.isfinite(claimed).all():
            scores[f"d{name}"] = Score(Verdict.FAIL)
        elif size := float(np.abs(true).max()):
            error = float(np.abs(claimed - entries(true)).max()) / size
            right = error <= 3 * claim.tolerance + 1e-9 / size
            if right and not claim.right[name] and true.size > claimed.size:
                scores[f"d{name}"] = Score(Verdict.INCONCLUSIVE)  # the wrong entries were not sent
            else:
                scores[f"d{name}"] = Score(Verdict.PASS if right else Verdict.FAIL, error)
    return scores
