"""Score `check` on further families and random mixtures. Writes reports/check_hard.md."""

from collections import Counter

import numpy as np

from benchmarks.check_families import FAMILIES
from benchmarks.check_mixtures import mixture
from benchmarks.check_report import write
from benchmarks.check_zoo import LEGEND, section
from gradcheck import check

MIXTURES = 500
STREAM = 3  # of seeds; take a new one whenever a fix has been made to a case from it


def mixtures():
    """Return the targets for random mixtures, where nobody knows which cases are decidable."""
    counts = Counter()
    for seed in range(MIXTURES):
        _, f, good, bad, x, wrong = mixture(np.random.default_rng([STREAM, seed]))
        if not np.isfinite(f(x)):
            continue
        right, faulty = (check(f, grad, x, seed=seed) for grad in (good, bad))
        (key,) = wrong
        array, error = faulty.arrays[[*x].index(key)], np.linalg.norm(bad(x)[key] - good(x)[key])
        size = 1 if "absolute" in array.note else np.linalg.norm(good(x)[key])
        counts["pairs"] += 1
        counts["alarm"] += right.verdict == "fail"
        counts["unsure"] += right.verdict == "inconclusive"
        counts["miss"] += bool(array.verdict and error > array.sharpness * size)
    alarms, misses, pairs = counts["alarm"], counts["miss"], counts["pairs"]
    unsure = f"{counts['unsure'] / pairs:.1%} of right cases inconclusive"
    return [
        ("Random mixtures: no false alarm", f"{alarms} in {pairs}; {unsure}", not alarms),
        ("Random mixtures: no miss above the stated sharpness", f"{misses} in {pairs}", not misses),
    ]


def main() -> None:
    """Write the report."""
    targets, body = section("Further families", FAMILIES, peer_seeds=1)
    write(
        "check_hard",
        "Verdicts on further hard cases",
        targets + mixtures(),
        "The random mixtures combine kinks, edges, scales, offsets and rounding, on seeds that"
        " development did not use. Many cannot be decided from the values of `f`.",
        LEGEND,
        *body,
    )


if __name__ == "__main__":
    main()
