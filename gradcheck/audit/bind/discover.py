"""Find every training path of a submission, and every option that each one offers."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gradcheck.audit.bind.explore import wire
from gradcheck.audit.bind.instrument import callee, last_name
from gradcheck.audit.bind.monitor import passed_through
from gradcheck.audit.bind.outline import DEFINITIONS
from gradcheck.audit.bind.plans import Draft, Plan, drafts, plans
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.search import Lost, search
from gradcheck.audit.bind.wiring import Miss, Wiring
from gradcheck.audit.load import Source

_MOST_NETWORKS, _MOST_SEARCHES = 12, 40
_ABOUT_SHAPES = re.compile("shape|dimension")
_SWITCHED_ON = {"penalty": 0.625, "keep": 0.6875, "drop": 0.3125}  # unlike any author's own setting


@dataclass
class Discovery:
    """The training paths that run, and those that could not be made to."""

    program: Program
    wirings: list[Wiring] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)

    def covered(self, *, weak: bool = True) -> set[ast.AST]:
        """Return the nodes that the wired steps run."""
        sound = (w for w in self.wirings if weak or w.met)
        return {node for wiring in sound for node in executed(wiring)}

    def leaves_unrun(self, function: ast.FunctionDef) -> bool:
        """Tell whether a function holds arithmetic of a network that no sound step runs."""
        covered, outline = self.covered(weak=False), self.program.outline
        facts = outline.facts(function)
        if not covered.isdisjoint(facts.calls + facts.products):
            return False
        return bool(facts.updates) or not covered.issuperset(outline.closure(function).products)


def executed(wiring: Wiring) -> set[ast.AST]:
    """Return the nodes that a step runs."""
    sites = wiring.runner.program.sites
    return {sites[site].node for site in wiring.probe.trial.visits}


def discover(program: Program, seed: int) -> Discovery:
    """Wire the submission's own drivers, and then whatever gradient code they leave unrun."""
    found, outline = Discovery(program), program.outline
    done: set[Draft] = set()
    habits: set[str] = set()
    searches = 0
    sources = sorted(program.submission.sources, key=lambda s: not _has_driver(program, s))
    for draft in (
        draft for source in sources for draft in drafts(program, source, found.leaves_unrun)
    ):
        covered = found.covered(weak=False)
        if done.intersection(draft.within) or not _is_worth_composing(found, draft):
            continue
        facts = outline.closure(*draft.block)
        novel = not covered.issuperset(facts.products)
        if not novel and covered.isdisjoint(facts.updates):
            continue
        results: list[Wiring | Lost] = []
        for plan in plans(program, draft):
            if searches >= _MOST_SEARCHES or not (novel or _habits(program, plan) - habits):
                break
            searches += 1
            results.append(result := search(program, plan, seed, 150 if searches < 5 else 70))
            if isinstance(result, Wiring) and result.met:
                done.add(draft)
                habits |= _habits(program, plan)
                break
        if wirings := [result for result in results if isinstance(result, Wiring)]:
            _add(found, best := max(wirings, key=lambda wiring: wiring.quality))
            if _crashes_late(best, miss := Miss(best.runner, best.survey, 0)):
                found.lost.append(Lost([miss], faithful=False, certain=True))
        elif lost := [result for result in results if isinstance(result, Lost)]:
            found.lost.append(max(lost, key=lambda each: each.misses[0].progress))
        if len(found.wirings) >= _MOST_NETWORKS:
            break
    return found


def _crashes_late(wiring: Wiring, miss: Miss) -> bool:
    """Tell whether a step is taken, and then cost or update raise what no choice of sizes would."""
    error = wiring.survey.error
    if not wiring.met or not isinstance(error, NameError | np.exceptions.AxisError | KeyError):
        return False
    if isinstance(error, KeyError) and miss.in_update:
        return True
    frame, _ = passed_through(error)[-1]
    plan = wiring.runner.plan
    labels = {
        n
        for node in plan.draft.block
        for n in wiring.runner.program.outline.facts(node).reads
        if role(n) == "y"
    }
    return role(frame.f_code.co_name) == "cost" and labels <= plan.data.keys()


def _has_driver(program: Program, source: Source) -> bool:
    script = program.outline.statements(source)
    return any(program.outline.trains(n) for n in script if not isinstance(n, DEFINITIONS))


def _is_worth_composing(found: Discovery, draft: Draft) -> bool:
    """Beside the author's own driver, only a whole training function is a path of its own."""
    if draft.goal is None:
        return True
    if not found.leaves_unrun(draft.goal):
        return False
    if found.wirings and draft.origin == "composed" and not draft.goal.args.args:
        return False
    driven = any(w.met and w.runner.plan.draft.origin != "composed" for w in found.wirings)
    return not driven or found.program.outline.trains(draft.goal)


def _habits(program: Program, plan: Plan) -> set[str]:
    """Return what a plan calls and the words that it passes: what could make it another network."""
    outline = program.outline
    nodes = [n for n in (*plan.setup, *plan.draft.block) if not isinstance(n, DEFINITIONS)]
    calls = [c for n in nodes for c in outline.facts(n).calls if callee(c) in outline.definitions]
    given = [a for call in calls for a in (*call.args, *(k.value for k in call.keywords))]
    words = {a.value for a in given if isinstance(a, ast.Constant) and isinstance(a.value, str)}
    passed = {last_name(argument) for argument in given} & outline.definitions.keys()
    return {*words, *passed, *map(callee, calls)}


def _add(found: Discovery, wiring: Wiring) -> None:
    """Keep a wiring, unless a sound one runs the same arithmetic. It replaces unsound ones."""

    def arithmetic(each: Wiring) -> set[ast.AST]:
        return {node for node in executed(each) if isinstance(node, ast.BinOp | ast.AugAssign)}

    ours = arithmetic(wiring)
    for other in list(found.wirings):
        theirs = arithmetic(other)
        same = len(ours & theirs) > 0.7 * min(len(ours), len(theirs))
        if (same or wiring.met) and not other.met and wiring.quality > other.quality:
            found.wirings.remove(other)
        elif (ours <= theirs and _layers(other) == _layers(wiring)) or (same and not wiring.met):
            return
    found.wirings.append(wiring)


def _layers(wiring: Wiring) -> object:
    return wiring.chain and [layer.activation for layer in wiring.chain.layers]


def variants(found: Discovery, wiring: Wiring, seed: int) -> Iterator[tuple[str, str, Wiring]]:
    """Yield the key, a description and the wiring of each option that the step offers.

    A penalty or dropout that crashes joins the paths that were lost.
    """
    assert wiring.survey.supply is not None
    offered = wiring.survey.supply.offered
    changes: list[tuple[str, object]] = [
        (key, value) for key, value in _SWITCHED_ON.items() if key in offered
    ]
    for word in offered.keys() - {*_SWITCHED_ON, "rate"}:
        changes += [(word, other) for other in _alternatives(wiring, word)]
    for key, value in sorted(changes, key=str)[:12]:
        other = wire(replace(wiring.runner, options={**wiring.runner.options, key: value}), seed)
        if isinstance(other, Miss):
            error = other.survey.error
            # An assertion or a `raise` is the author saying that the option does not apply.
            broken = isinstance(error, NameError | LookupError | TypeError) or _ABOUT_SHAPES.search(
                str(error)
            )
            if key in _SWITCHED_ON and broken and not isinstance(error, AssertionError):
                found.lost.append(Lost([other], faithful=False, certain=True))
        elif other.quality >= wiring.quality and _is_apt(wiring, other):
            yield key, f"{offered[key]}={value!r}", replace(other, faithful=wiring.faithful)


def _alternatives(wiring: Wiring, word: str) -> list[str]:
    """Return the other words that the code compares with whatever it compares with `word`."""
    groups = wiring.runner.program.outline.words.values()
    return sorted({other for words in groups if word in words for other in words} - {word})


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
    alike = all(layer.activation == last.activation for layer in hidden) and bool(hidden)
    squared = not any(cost.logarithmic for cost in base.costs)
    return other.chain.layers[-1].activation == last.activation or (alike and squared)


def _logs(wiring: Wiring) -> set[int]:
    sites = wiring.runner.program.sites
    return {site for site in wiring.probe.trial.visits if sites[site].tag == "log"}
