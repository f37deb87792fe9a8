"""Score `check` and its peers on hard right/wrong pairs. Writes reports/check_zoo.md."""

import warnings
from collections import Counter

import torch

from benchmarks.check_report import table, write
from benchmarks.peers import PEERS
from benchmarks.zoo import ZOO
from gradcheck import check

SEEDS = 20
LEGEND = (
    "Cells are false alarms / misses: right gradients rejected or crashed on, and wrong ones"
    " accepted. A few cases are marked undecidable, because the values of `f` cannot settle them;"
    " `inconclusive` is a right answer there, but does not count as both twins right. `check` was"
    " developed against these families."
)


def verdict(checker, case, seed):
    if checker == "check":
        return str(check(case.f, case.grad, case.x, seed=seed).verdict)
    try:
        return "pass" if PEERS[checker](case) else "fail"
    except Exception:  # noqa: BLE001  # a crash accepts nothing
        return "fail"


def score(checker, source, seeds):
    """Count outcomes by family and in total. Cases are drawn afresh, as some change their input."""
    counts = Counter()
    for seed in range(seeds):
        both = True
        for case in source.cases(seed):
            got = verdict(checker, case, seed)
            true = got == ("pass" if case.right else "fail")
            both = true and (case.right or both)
            for family in (case.family, "total"):
                counts[family, "alarm"] += case.right and got == "fail"
                counts[family, "miss"] += not case.right and got == "pass"
                counts[family, "unsure"] += case.decidable and got == "inconclusive"
                counts[family, "decidable"] += case.decidable
                counts[family, "pairs"] += not case.right
                counts[family, "both"] += not case.right and both
    return counts


def section(name, source, peer_seeds):
    """Return the targets and the text for one source of cases."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    ours = score("check", source, SEEDS)
    scores = {"`check`": ours} | {peer: score(peer, source, peer_seeds) for peer in PEERS}
    alarms, misses, unsure = (ours["total", kind] for kind in ("alarm", "miss", "unsure"))
    share = unsure / ours["total", "decidable"]
    targets = [
        (f"{name}: no false alarm", f"{alarms} in {ours['total', 'pairs']:,}", not alarms),
        (f"{name}: no miss", f"{misses} in {ours['total', 'pairs']:,}", not misses),
        (f"{name}: at most 2% of decidable cases inconclusive", f"{share:.2%}", share <= 0.02),
    ]
    families = [*dict.fromkeys(case.family for case in source.cases()), "total"]
    rows = [
        [family, ours[family, "unsure"]]
        + [f"{counts[family, 'alarm']} / {counts[family, 'miss']}" for counts in scores.values()]
        for family in families
    ]
    shares = (f"{c['total', 'both'] / c['total', 'pairs']:.0%}" for c in scores.values())
    rows.append(["both twins right", "", *shares])
    text = f"Seeds: {SEEDS} for `check`, and {peer_seeds} for each peer."
    return targets, [text, table(["Family", "`check`, inconclusive", *scores], rows)]


def main() -> None:
    """Write the report."""
    targets, body = section("The zoo", ZOO, peer_seeds=SEEDS)
    write("check_zoo", "Verdicts on the zoo", targets, LEGEND, *body)


if __name__ == "__main__":
    main()
