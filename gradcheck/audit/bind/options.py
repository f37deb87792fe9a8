"""Wire a training path again with each option that it offers."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from gradcheck.audit.bind.chain import OWN
from gradcheck.audit.bind.compose import parsed
from gradcheck.audit.bind.discover import Discovery
from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.monitor import passed_through
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.search import Lost
from gradcheck.audit.bind.setters import choices
from gradcheck.audit.bind.wiring import Miss, Wiring

_ABOUT_SHAPES = re.compile("shape|dimension")
_MOST = 12
_MISCALLED = re.compile(r"missing \d+ required|takes .* positional arguments? but")
_HIDDEN = re.compile("(?i)relu|tanh|sigmoid|logistic|elu|softplus")
_LINEAR = re.compile("(?i)linear|identity")
_ELSE = "anything else"
_TASK = re.compile(f"(?i)regress|{_ELSE}")
SWITCHED_ON = {"penalty": 0.625, "keep": 0.6875, "drop": 0.3125}  # unlike any author's own setting


def variants(found: Discovery, wiring: Wiring, seed: int) -> Iterator[tuple[str, str, Wiring]]:
    """Yield the key, a description and the wiring of each option that the step offers.

    A penalty, dropout or activation that crashes joins the paths that were lost.
    """
    assert wiring.survey.supply is not None
    offered = wiring.survey.supply.offered
    changes: list[tuple[str, object]] = [
        (key, value) for key, value in SWITCHED_ON.items() if key in offered
    ]
    for word in offered.keys() - {*SWITCHED_ON, "rate"}:
        changes += [(word, other) for other in _alternatives(wiring, word)]
        changes += [(word, None)] * _may_be_none(wiring, word)
    for key, value in sorted(changes, key=str)[:_MOST]:
        other = wire(replace(wiring.runner, options={**wiring.runner.options, key: value}), seed)
        if isinstance(other, Miss):
            if _is_broken(wiring, other, key, value):
                found.lost.append(Lost([other], certain=True))
        elif other.quality >= wiring.quality:
            # Another task may need another output, which is a second option.
            task = _TASK.search(str(value)) and _logs(wiring) != _logs(other)
            alone = not task and _is_apt(wiring, other)
            if apt := other if alone else _as_regression(wiring, other, seed):
                said = (f"{offered[k]}={v!r}" for k, v in apt.runner.options.items() if k != "rate")
                yield key, ", ".join(said), replace(apt, faithful=wiring.faithful)
    yield from _by_setters(found, wiring, seed)


def _by_setters(found: Discovery, wiring: Wiring, seed: int) -> Iterator[tuple[str, str, Wiring]]:
    """Yield the wiring after each call that chooses another optimiser."""
    runner = wiring.runner
    for call in islice(choices(runner.program.outline, runner.plan.script), _MOST):
        plan = replace(runner.plan, setup=[*runner.plan.setup, *parsed(call)])
        other = wire(replace(runner, plan=plan), seed)
        if len(other.survey.setup_errors) > len(wiring.survey.setup_errors):
            continue  # it wants more than a word
        if isinstance(other, Wiring) and other.quality >= wiring.quality:
            yield call, call, replace(other, faithful=wiring.faithful)
        elif _MISCALLED.search(str(other.survey.error)):
            found.lost.append(Lost([Miss(other.runner, other.survey, 0)], certain=True))


def _as_regression(base: Wiring, other: Wiring, seed: int) -> Wiring | None:
    """Pair an option that turns the cost into a square with a linear output, where it belongs."""
    assert base.survey.supply is not None
    if not _logs(base) or _logs(other) or not other.costs or not other.chain:
        return None
    if other.chain.layers[-1].activation == "identity":
        return other
    for word in sorted(base.survey.supply.offered):
        if word.lower() == other.chain.layers[-1].activation:
            for linear in filter(_LINEAR.fullmatch, _alternatives(base, word)):
                options = {**other.runner.options, word: linear}
                found = wire(replace(other.runner, options=options), seed)
                if isinstance(found, Wiring) and found.quality >= base.quality:
                    return found
    return None


def _is_broken(base: Wiring, miss: Miss, key: str, value: object) -> bool:
    """Tell an option that crashes from one that the author says does not apply here."""
    error = miss.survey.error
    if isinstance(error, AssertionError) or not (stack := passed_through(error)):
        return False
    if key in SWITCHED_ON:
        slip = isinstance(error, NameError | LookupError | TypeError)
        return slip or bool(_ABOUT_SHAPES.search(str(error)))
    # A word may be for another place, such as the output. So only the word's own code counts.
    frame, number = stack[-1]
    source, sites = frame.f_globals["__source__"], base.runner.program.sites
    ran = (sites[site] for site in base.survey.visited)
    shared = any(site.source is source and site.node.lineno == number for site in ran)
    refused = "raise" in source.lines[number - 1].text if source.lines and number else True
    if value == "softmax" and "broadcast" in str(error):
        # The line that applies every layer's slope, the output's too, cannot take softmax's.
        visits = base.probe.trial.visits
        on_line = (site for site in visits if sites[site].source is source)
        counts = {visits[site] for site in on_line if sites[site].node.lineno == number}
        return base.chain is not None and counts == {len(base.chain.layers)}
    # Another output may want other labels, which would show in the shapes.
    output = key == "softmax" and isinstance(error, KeyError | TypeError)
    activations = (output or _HIDDEN.search(key)) and _HIDDEN.search(str(value))
    return bool(activations) and not shared and not refused and not isinstance(error, NameError)


def _alternatives(wiring: Wiring, word: str) -> list[str]:
    """Return the other words that the code compares with whatever it compares with `word`."""
    outline = wiring.runner.program.outline
    groups = (words for words in outline.words.values() if word in words)
    if (known := {other for words in groups for other in words}) != {word}:
        return sorted(known - {word})
    forks = (node for node in outline.nodes if isinstance(node, ast.If | ast.IfExp) and node.orelse)
    tests = (getattr(fork.test, "comparators", ()) for fork in forks)
    return [_ELSE] * any(getattr(side, "value", None) == word for test in tests for side in test)


def _may_be_none(wiring: Wiring, word: str) -> bool:
    """Tell whether the code has a branch for no activation, where it has one for `word`."""
    outline = wiring.runner.program.outline
    tests = outline.whole.comparisons
    nones = (test.left for test in tests if getattr(test.comparators[0], "value", 0) is None)
    return bool(_HIDDEN.search(word)) and any(
        word in outline.words.get(last_name(n), ()) for n in nones
    )


def _is_apt(base: Wiring, other: Wiring) -> bool:
    """A loss and an output activation go together, and softmax is for the output alone."""
    if "softmax" in other.runner.options.values():
        return False
    if [cost.site for cost in base.costs] != [cost.site for cost in other.costs] or _logs(
        base
    ) != _logs(other):
        fused = base.chain and base.chain.layers[-1].activation == "softmax"
        named = any(isinstance(value, str) for value in other.runner.options.values())
        if named and (fused or any(cost.logarithmic for cost in other.costs)):
            return False
    if not base.chain or not other.chain:
        return bool(base.chain) == bool(other.chain)
    *hidden, last = base.chain.layers
    # A ReLU that was only seen above zero could not be named.
    unnamed = last.activation == OWN and last.A is not None and np.array_equal(last.A, last.Z)
    alike = {layer.activation for layer in hidden} == {"relu" if unnamed else last.activation}
    squared = not any(cost.logarithmic for cost in base.costs)
    any_output = squared and (alike or bool(base.costs))
    return any_output or other.chain.layers[-1].activation == last.activation


def _logs(wiring: Wiring) -> set[int]:
    sites = wiring.runner.program.sites
    return {site for site in wiring.probe.trial.visits if sites[site].tag == "log"}
