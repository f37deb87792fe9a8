"""A wiring as a Subject, with what else the audit needs to know to judge it fairly."""

import ast
import itertools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gradcheck.audit.bind.arguments import returned
from gradcheck.audit.bind.chain import OWN, Block
from gradcheck.audit.bind.costs import Cost, named_costs
from gradcheck.audit.bind.forms import LAYOUTS
from gradcheck.audit.bind.handout import hands_out_weights
from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.roles import role, stem, words
from gradcheck.audit.bind.state import NUMBERS
from gradcheck.audit.bind.trial import Trial
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.subject import Array, Masks, Params, Sizes, Subject

_KEPT = 8  # runs, since the judge comes back to its first case
CostFunction = Callable[[Params, Array, Array], Any]


@dataclass(frozen=True)
class OwnCost:
    """A cost of the author's. The gradients may be those of any of its multiples `scales`.

    With no scales it is only a figure to watch, such as the root of a mean square.
    `central` says that a function called the cost runs the forward pass and hands on its values.
    """

    function: CostFunction
    scales: tuple[float, ...] = (1.0,)
    logarithmic: bool = True
    maximised: bool = False
    central: bool = False


@dataclass(frozen=True, eq=False)
class Bound:
    """A network ready to be judged. Only a discovered one has a `wiring`.

    layers: the textbook activations and leak, where the forward pass was seen to be just that.
    handed: whether the gradients are handed out, and not merely glimpsed on the way to an update.
    guard: the largest epsilon added under a logarithm or a division.
    constants: the numbers in the code, among which are its rate and any fixed batch size.
    calls: the names of the functions that a step calls.
    other_labels: more labels to try, where one example can show only one.
    second_step: like `subject.step`, for a step that follows another.
    added: whether the gradients are meant to be added, by an update that the step does not reach.
    fixed: the biases, if the code never sets out to train any of them.
    figures: finds what is called a cost, where there is none made of logarithms or squares.
    """

    subject: Subject
    sizes: Sizes
    Y: Array
    costs: tuple[OwnCost, ...]
    layers: tuple[tuple[str, ...], float] | None
    layout: str = "through an adapter"
    masks: Masks | None = None
    handed: bool = True
    guard: float = 0.0
    constants: frozenset[float] = frozenset()
    calls: frozenset[str] = frozenset()
    names: Mapping[str, str] = field(default_factory=dict)
    other_labels: tuple[Array, ...] = ()
    second_step: Callable[[Params, Array, Array], Params] | None = None
    wiring: Wiring | None = None
    figures: Callable[[], tuple[CostFunction, ...]] = tuple
    added: bool = False
    fixed: tuple[str, ...] = ()


@dataclass(eq=False)
class Translator:
    """Calls a wired step in the course's notation, or in the author's where that does not fit."""

    wiring: Wiring
    _recent: deque[tuple[object, Trial]] = field(default_factory=lambda: deque(maxlen=_KEPT))

    @cached_property
    def ends(self) -> list[int]:
        """Where each slot ends in theta."""
        return list(itertools.accumulate(value.size for value in self.wiring.probe.values))

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """Where each named parameter lies in theta."""
        if self.wiring.blocks:
            return self.wiring.blocks
        found: dict[str, Block] = {}
        for slot, end in zip(self.wiring.probe.lap.slots, self.ends, strict=True):
            index = np.arange(end - slot.value.size, end).reshape(slot.value.shape)
            # A name like W1 would promise the course's shapes.
            name = f"({slot.name})" if f"({slot.name})" not in found else f"({slot.name}, {end})"
            found[name] = Block(np.atleast_1d(index))
        return found

    def owner(self, block: Block) -> int:
        """Return the position of the slot that holds a block."""
        return int(np.searchsorted(self.ends, block.index.flat[0], "right"))

    def values(self, params: Params) -> list[Array]:
        """Return the slots' values for these parameters."""
        probe = self.wiring.probe
        theta = np.concatenate([value.ravel() for value in probe.values])
        for name, block in self.blocks.items():
            theta[block.index] = block.sign * params[name]
        pairs = zip(probe.values, self.ends, strict=True)
        return [theta[end - value.size : end].reshape(value.shape) for value, end in pairs]

    def named(self, arrays: list[Array]) -> Params:
        """Return an array for each slot under the parameters' names. A misfit is left as it is."""
        fitted = []
        misfits: dict[int, Array] = {}
        for i, (array, value) in enumerate(zip(arrays, self.wiring.probe.values, strict=True)):
            fits = array.squeeze().shape == value.squeeze().shape or array.shape == (value.size,)
            fitted.append(array.ravel() if fits else value.ravel())
            misfits |= {} if fits else {i: array}
        theta = np.concatenate(fitted)
        blocks = self.blocks.items()
        if not misfits:
            return {name: block.of(theta) for name, block in blocks}
        return {name: misfits.get(self.owner(block), block.of(theta)) for name, block in blocks}

    def run(self, params: Params, X: Array, Y: Array, **options: Any) -> Trial:
        """Take one step. Raise what the author's code raises before the step is done."""
        wiring, runner = self.wiring, self.wiring.runner
        if wiring.used.all():
            form = runner.form
            runner = (
                runner
                if X.shape[1] == form.m
                else replace(runner, form=replace(form, m=X.shape[1]))
            )
            batch = X, Y
        else:
            batch = wiring.probe.batch[0].copy(), wiring.probe.batch[1].copy()
            batch[0][:, wiring.used], batch[1][:, wiring.used] = X, Y
        trial = runner.trial(wiring.probe.lap, self.values(params), batch, **options)
        if trial.after is None or (trial.error and not wiring.probe.trial.error):
            raise trial.error or RuntimeError("the step did not run")
        return trial

    def _observe(self, params: Params, X: Array, Y: Array, site: int | None = None) -> Trial:
        """Return the step on these values. If only `site` is wanted, it may end there."""
        key = (X.tobytes(), Y.tobytes(), *(np.asarray(v).tobytes() for v in params.values()))
        for known, trial in self._recent:
            if known == key:
                return trial
        once = site is not None and self.wiring.probe.trial.visits[site] == 1
        # The first values asked about are the case's own, and all will be wanted of those.
        if once and self._recent and X.shape[1] <= self.wiring.batch[0].shape[1]:
            return self.run(params, X, Y, watch={site}, until=site)
        self._recent.appendleft((key, trial := self.run(params, X, Y, watch=self._watched)))
        return trial

    @cached_property
    def _watched(self) -> set[int]:
        output, gradients = self.wiring.output, self.wiring.gradients
        places = [*(output.places if output else ())]
        places += [at for each in (gradients.places if gradients else ()) for at in each]
        return {at[0] for at in places} | {cost.site for cost in self.wiring.costs}

    def forward(self, params: Params, X: Array) -> Array:
        """Return the output."""
        Y = self.wiring.batch[1]
        Y = Y[:, np.arange(X.shape[1]) % Y.shape[1]]
        output = self.wiring.output
        assert output is not None
        site = output.places[0][0] if len(output.places) == 1 else None
        return output.read(self._observe(params, X, Y, site))

    def cost(self, cost: Cost, params: Params, X: Array, Y: Array) -> float:
        """Return one of the author's costs."""
        if not cost.undone and not cost.tail:
            return cost.read(self._observe(params, X, Y, cost.site))
        taps = self.wiring.probe.undoing(self.values(params)) if cost.undone else {}
        watch = {cost.site, *(site for site, _ in taps)}
        return cost.read(self.run(params, X, Y, watch=watch, taps=taps, tail=cost.tail))

    def gradients(self, params: Params, X: Array, Y: Array) -> Params:
        """Return the author's gradient arrays."""
        assert self.wiring.gradients is not None
        return self.named(self.wiring.gradients.read(self._observe(params, X, Y)))

    def step(self, params: Params, X: Array, Y: Array) -> Params:
        """Return the parameters after the update."""
        return self.named(self._observe(params, X, Y).after or [])

    def second_step(self, params: Params, X: Array, Y: Array) -> Params:
        """Return the parameters after the update, when another has gone before it."""
        return self.named(self.run(params, X, Y, steps=2).after or [])


def bound(wiring: Wiring) -> Bound:
    """Return a wiring as a network to judge."""
    calls, (X, Y), chain = Translator(wiring), wiring.batch, wiring.chain
    probe, plan, supply = wiring.probe, wiring.runner.plan, wiring.survey.supply
    assert supply is not None
    shapes = {name: block.index.shape for name, block in calls.blocks.items()}
    layers = chain.layers if chain and wiring.blocks else ()
    sizes = (len(X), *(len(layer.Z) for layer in layers[:-1]), len(Y))
    costs = tuple(_own_cost(calls, cost) for cost in wiring.costs)
    constants = _constants(wiring)
    gathered = wiring.output is None or len(wiring.output.places) != 1
    summed = wiring.gradients is not None and any(len(p) > 1 for p in wiring.gradients.places)
    fixed = (
        gathered or summed or Y.shape[1] == 1 or Y.shape[1] in constants or not wiring.used.all()
    )
    initial = calls.named([slot.value for slot in probe.lap.slots])
    masks = [layer.mask for layer in layers[:-1]]
    sites = [wiring.runner.program.sites[site] for site in probe.trial.visits]
    called = frozenset(callee(site.node) for site in sites if isinstance(site.node, ast.Call))
    subject = Subject(
        forward=calls.forward,
        cost=costs[0].function if costs else None,
        gradients=calls.gradients if wiring.gradients else None,
        step=calls.step if wiring.moves else None,
        initialise=None if "params" in supply.chose else lambda _: initial,
        sizes=sizes,
        examples=Y.shape[1] if fixed else None,
        labels="one-hot" if len(Y) > 1 else "binary",
        shapes=lambda _: shapes,
        dropout=any(mask is not None for mask in masks) or any(s.tag == "noise" for s in sites),
        name=plan.draft.name,
    )
    activations = tuple(layer.activation for layer in layers)
    leaks = {layer.leak for layer in layers if layer.activation == "leaky_relu"} or {0.01}
    textbook = layers and OWN not in activations and len(leaks) == 1
    whole = plan.draft.origin != "composed" or len(plan.draft.block) == 1
    slots = probe.lap.slots
    return Bound(
        subject,
        sizes,
        Y,
        costs,
        (activations, leaks.pop()) if textbook else None,
        LAYOUTS[wiring.runner.form.layout],
        masks if any(mask is not None for mask in masks) else None,
        wiring.handed,
        probe.guard,
        constants,
        called,
        {name: slots[calls.owner(block)].name for name, block in calls.blocks.items()},
        wiring.other_labels,
        calls.second_step if wiring.moves and whole else None,
        wiring,
        lambda: () if costs else tuple(partial(calls.cost, cost) for cost in named_costs(probe)),
        not wiring.moves and _adds(wiring),
        _fixed_biases(calls),
    )


def _fixed_biases(calls: Translator) -> tuple[str, ...]:
    """Return the biases if all weights move, and no bias moves or has a gradient worked out."""
    wiring, probe = calls.wiring, calls.wiring.probe
    if wiring.gradients or not wiring.blocks:
        return ()
    before, after = (calls.named([*each]) for each in (probe.values, probe.trial.after or ()))
    still = tuple(name for name in before if np.array_equal(before[name], after[name]))
    if still != tuple(name for name in before if name[0] == "b"):
        return ()
    slots = [probe.lap.slots[calls.owner(calls.blocks[name])] for name in still]
    if hands_out_weights(probe) or not all(slot.value.any() for slot in slots):
        return ()  # a bias of zero is there only to be trained
    sites = wiring.runner.program.sites
    assigned = {name for site in probe.trial.visits for name in sites[site].names}
    stems = {stem(slot.name.partition("[")[0]) for slot in slots}
    return () if stems & set(map(stem, assigned)) else still


def _adds(wiring: Wiring) -> bool:
    """Tell whether the program has updates with a rate in them, and no minus in any."""
    updates = wiring.runner.program.outline.whole.updates
    rated = [u for u in updates if any(role(last_name(n)) == "rate" for n in ast.walk(u))]
    signs = (type(node) for update in rated for node in ast.walk(update))
    return bool(rated) and {ast.Sub, ast.USub}.isdisjoint(signs)


def _own_cost(calls: Translator, cost: Cost) -> OwnCost:
    site = calls.wiring.runner.program.sites[cost.site]
    name = words("_".join((*site.names, site.function or "")))
    maximised = "likel" in name or "ll" in name.split("_") or "reward" in name
    outline, named = calls.wiring.runner.program.outline, role(site.function or "") == "cost"
    functions = outline.definitions.get(site.function or "", ()) if named else ()
    central = any(outline.facts(d.node).products and len(returned(d)) > 2 for d in functions)
    # A square that is worked out in passing, after the update, only reports progress.
    aside = cost.undone and not cost.logarithmic and site.kind != "return" and not named
    scales = () if aside and not calls.wiring.handed else cost.scales
    return OwnCost(partial(calls.cost, cost), scales, cost.logarithmic, maximised, central)


def _constants(wiring: Wiring) -> frozenset[float]:
    """Return the numbers that the step finds ready, and those in the arithmetic that it runs."""
    found = [slot.held for watched in wiring.survey.rounds.values() for slot in watched.slots]
    # Unless it is the author's own, a number equal to our batch size was counted from our batch.
    derived = set() if wiring.faithful else {wiring.runner.form.m}
    found = [value for value in found if isinstance(value, NUMBERS) and value not in derived]
    for site in wiring.probe.trial.visits:
        node = wiring.runner.program.sites[site].node
        if isinstance(node, ast.BinOp | ast.AugAssign):
            operands = [getattr(node, side, None) for side in ("left", "right", "value")]
            found += [operand.value for operand in operands if isinstance(operand, ast.Constant)]
    found += wiring.runner.options.values()
    return frozenset(abs(float(value)) for value in found if isinstance(value, NUMBERS))
