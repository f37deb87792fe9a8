"""Run the catalogue under Hypothesis, and print what it found."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, TypedDict

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky

from gradcheck.cases import Case
from gradcheck.properties import CATALOGUE, Property, premises, strategies
from gradcheck.subject import Subject
from gradcheck.verdict import Verdict, worst

Status = Literal["pass", "fail", "warning", "not applicable"]

_SHRINK_SECONDS = 5.0  # Hypothesis would allow itself 300


class Row(TypedDict):
    """One property's result. `examples` counts the cases on which it held.

    `message` is the violation, or why the property does not apply. `reproduce` is Python that
    runs the shrunk counterexample again.
    """

    network: str
    name: str
    family: str
    statement: str
    stage: str
    status: Status
    examples: int
    message: str
    reproduce: str | None


class _Counterexample(Exception):
    """Tells Hypothesis to shrink."""


@dataclass
class _Tally:
    """What the cases so far have shown of one law. `found` is the latest counterexample."""

    law: Property
    held: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    found: tuple[Subject, Case, str] | None = None

    def breaks(self, subject: Subject, case: Case) -> bool:
        """Try the law on one more case."""
        outcome = self.law(subject, case)
        if outcome.status == "holds":
            self.held += 1
        elif outcome.status == "not applicable":
            self.reasons[outcome.message] += 1
        else:
            self.found = subject, case, outcome.message
        return outcome.status == "violated"

    def row(self, subject: Subject | None) -> Row:
        law, message, reproduce = self.law, "", None
        status: Status = "pass" if self.held else "not applicable"
        if self.found:
            culprit, case, message = self.found
            status = "fail" if law.severity == "error" else "warning"
            drawn = f"draw(subject, {case.sizes}, m={case.m}, seed={case.seed})"
            reproduce = f"CATALOGUE[{law.name!r}](subject, {drawn})"
            if subject is None:
                reproduce = f"subject = {culprit.name}; {reproduce}"
        elif self.reasons and not self.held:
            message = self.reasons.most_common(1)[0][0]
        return Row(
            network=subject.name if subject else "refnn",
            name=law.name,
            family=law.family,
            statement=law.statement,
            stage=law.stage,
            status=status,
            examples=self.held,
            message=message,
            reproduce=reproduce,
        )


def run(subject: Subject | None = None, *, examples: int = 50, seed: int = 0) -> list[Row]:
    """Run the whole catalogue on a subject, or with none on drawn refnn networks.

    Each case is drawn once for all laws, and only a broken law gets a search of its own, to
    shrink it. No Hypothesis profile applies, and no `.hypothesis` folder is left behind.
    """
    tallies = [_Tally(law) for law in CATALOGUE.values()]

    def try_all(drawn: tuple[Subject, Case]) -> None:
        each, case = drawn[0], premises.Shared(**vars(drawn[1]))
        for tally in tallies:
            if not tally.found:
                tally.breaks(each, case)

    with scratch_home():
        _explore(try_all, subject, seeded(examples), seed)
        for tally in tallies:
            if tally.found:
                tally.held = 0  # the same seed draws these cases again
                _shrink(tally, subject, seeded(examples), seed)
    return [tally.row(subject) for tally in tallies]


def seeded(examples: int) -> hypothesis.settings:
    """Return settings that owe nothing to the profile in force."""
    return hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


@contextmanager
def scratch_home() -> Iterator[None]:
    """Keep Hypothesis's files, which it writes even with no database, out of the user's folder."""
    with tempfile.TemporaryDirectory() as home:
        set_hypothesis_home_dir(home)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def search(
    law: Property,
    subject: Subject | None,
    settings: hypothesis.settings | None = None,
    seed: int | None = None,
) -> Row:
    """Look for a counterexample to one property, and shrink it. By default, follow the profile."""
    tally = _Tally(law)
    _shrink(tally, subject, settings or hypothesis.settings(), seed)
    return tally.row(subject)


def _shrink(
    tally: _Tally, subject: Subject | None, settings: hypothesis.settings, seed: int | None
) -> None:
    give_up = float("inf")

    def trial(drawn: tuple[Subject, Case]) -> None:
        nonlocal give_up
        if time.monotonic() <= give_up and tally.breaks(*drawn):
            give_up = min(give_up, time.monotonic() + _SHRINK_SECONDS)
            raise _Counterexample

    trial.__name__ = trial.__qualname__ = tally.law.name  # its key in the example database
    with suppress(_Counterexample, Flaky):  # a violation was seen, even if it does not come back
        _explore(trial, subject, settings, seed)


def _explore(
    trial: Callable[[tuple[Subject, Case]], None],
    subject: Subject | None,
    settings: hypothesis.settings,
    seed: int | None,
) -> None:
    subjects = strategies.subjects() if subject is None else st.just(subject)
    trials = subjects.flatmap(lambda each: st.tuples(st.just(each), strategies.cases(each)))
    test = hypothesis.settings(
        settings,
        deadline=None,  # JAX compiles on its first call
        phases=[phase for phase in settings.phases if phase is not Phase.explain],
        suppress_health_check=list(HealthCheck),
    )(hypothesis.given(trials)(trial))
    (test if seed is None else hypothesis.seed(seed)(test))()


def verdict(rows: Sequence[Row]) -> Verdict:
    """Fail if a property does. Pass only if an oracle also confirmed the gradients."""
    if any(row["status"] == "fail" for row in rows):
        return Verdict.FAIL
    confirmed = {r["network"] for r in rows if (r["family"], r["status"]) == ("agreement", "pass")}
    return worst(Verdict.PASS if r["network"] in confirmed else Verdict.INCONCLUSIVE for r in rows)


def show(rows: Sequence[Row]) -> None:
    """Print a line for each property, then each counterexample."""
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True, highlight=False)

    def say(*parts: tuple[str, str]) -> None:
        console.print(Text.assemble(*((_printable(text), style) for text, style in parts)))

    styles = {"pass": "green", "fail": "bold red", "warning": "yellow", "not applicable": "dim"}
    for network in dict.fromkeys(row["network"] for row in rows):
        own = [row for row in rows if row["network"] == network]
        width = max(len(row["name"]) for row in own)
        say((network, "bold"))
        for row in own:
            detail = {"pass": f", {row['examples']} cases", "not applicable": f": {row['message']}"}
            result = row["status"] + detail.get(row["status"], "")
            say(
                (f"  {row['family']:13}  {row['name']:{width}}  ", ""),
                (result, styles[row["status"]]),
            )
        for row in (row for row in own if row["reproduce"]):
            say()
            say(
                (f"{row['status']}[{row['name']}]", styles[row["status"]]),
                (f": {row['message']}", ""),
            )
            say((f"  = law: {row['statement']}", ""))
            say((f"  = reproduce: {row['reproduce']}", ""))
        counts = Counter(row["status"] for row in own)
        say()
        say((f"{verdict(own)}: " + ", ".join(f"{n} {s}" for s, n in counts.items()), "bold"))
        if verdict(own) is Verdict.INCONCLUSIVE:
            say(("no oracle could confirm the gradients here; `gradcheck audit` may", ""))


def _printable(text: str) -> str:
    """Names and messages come from the subject's code, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
