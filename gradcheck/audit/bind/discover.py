"""Find every training path of a submission, and every option that each one offers."""

import ast
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from gradcheck.audit.bind.drafts import Draft, drafts, last_resorts, redefined
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.narrow import late_crash
from gradcheck.audit.bind.outline import DEFINITIONS
from gradcheck.audit.bind.plans import Plan, plans
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.search import Lost, search
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.load import Source

_MOST_NETWORKS, _MOST_SEARCHES = 12, 40
_NUMBER = re.compile(r"\b\d[\d.e-]*")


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


def discover(program: Program, seed: int, seconds: float = math.inf) -> Discovery:
    """Wire the submission's own drivers, and then whatever gradient code they leave unrun."""
    found, deadline = Discovery(program), time.monotonic() + seconds
    sources = sorted(program.submission.sources, key=lambda s: not _has_driver(program, s))
    own = (d for s in sources for d in drafts(program, s, found.leaves_unrun))
    _wire_all(found, own, seed, deadline)
    # What follows may not be meant as a step at all, so only success says anything.
    other = Discovery(program, [wiring for wiring in found.wirings if wiring.met])
    if other.wirings:
        extras = (d for s in sources for d in redefined(program, s, found.leaves_unrun))
    else:
        extras = (d for s in sources for d in last_resorts(program, s))
    _wire_all(other, extras, seed, deadline)
    for wiring in other.wirings:
        sound = wiring.chain and (wiring.met or not (found.wirings or found.lost))
        if sound and wiring not in found.wirings:
            _add(found, wiring)
    return found


def _wire_all(found: Discovery, candidates: Iterator[Draft], seed: int, deadline: float) -> None:
    """Search each draft that would run something new."""
    program = found.program
    done: set[Draft] = set()
    habits: set[str] = set()
    searches = 0
    for draft in candidates:
        covered = found.covered(weak=False)
        if done.intersection(draft.within) or not _is_worth_composing(found, draft):
            continue
        facts = program.outline.closure(*draft.block)
        novel = not covered.issuperset(facts.products)
        if not novel and covered.isdisjoint(facts.updates):
            continue
        results: list[Wiring | Lost] = []
        for plan in plans(program, draft):
            if searches >= _MOST_SEARCHES or not (novel or _habits(program, plan) - habits):
                break
            if any(
                _but_for_numbers(plan, wiring.runner.plan) for wiring in found.wirings if wiring.met
            ):
                break
            searches += 1
            budget, seconds = 150 if searches < 5 else 70, (deadline - time.monotonic()) / 2
            results.append(result := search(program, plan, seed, budget, seconds))
            if isinstance(result, Wiring) and result.met:
                done.add(draft)
                habits |= _habits(program, plan)
                break
        _keep(found, results, seed)
        if len(found.wirings) >= _MOST_NETWORKS:
            return


def _keep(found: Discovery, results: list[Wiring | Lost], seed: int) -> None:
    """Keep the best wiring of a draft, or else the plan that got furthest."""
    if wirings := [result for result in results if isinstance(result, Wiring)]:
        _add(found, best := max(wirings, key=lambda wiring: wiring.quality))
        if miss := late_crash(best, seed):
            found.lost.append(Lost([miss], certain=True))
    elif lost := [result for result in results if isinstance(result, Lost)]:
        found.lost.append(max(lost, key=lambda each: each.misses[0].progress))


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
    own = (w for w in found.wirings if w.runner.plan.draft.origin != "composed")
    driven = any(w.met or w.recodes for w in own)
    return not driven or found.program.outline.trains(draft.goal)


def _but_for_numbers(plan: Plan, other: Plan) -> bool:
    """Tell whether two plans make the same call, and differ only in sizes or rates."""

    def words(each: Plan) -> list[object]:
        nodes = (*each.setup, *each.draft.block)
        return [n if isinstance(n, DEFINITIONS) else _NUMBER.sub("", ast.unparse(n)) for n in nodes]

    calls = plan.draft.origin == other.draft.origin == "call"
    return calls and plan.draft.name == other.draft.name and words(plan) == words(other)


def _habits(program: Program, plan: Plan) -> set[str]:
    """Return what a plan calls and the words that it passes: what could make it another network."""
    outline = program.outline
    made = (call for node in plan.script for call in outline.facts(node).calls)
    calls = [call for call in made if callee(call) in outline.definitions]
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
