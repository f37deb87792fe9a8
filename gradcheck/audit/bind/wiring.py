"""Try one plan on one form of data, and find out what the step's values are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradcheck.audit.bind.chain import OWN, Block, Chain, Index, Layer, recognise
from gradcheck.audit.bind.costs import Cost, find_costs
from gradcheck.audit.bind.handout import Gradients, find_gradients, named_gradient
from gradcheck.audit.bind.monitor import Event, Lap, Round, Survey
from gradcheck.audit.bind.output import Output, OutputFinder
from gradcheck.audit.bind.probe import Probe, drawn, place
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.state import Slot
from gradcheck.subject import Array

_DRAWS = 4


@dataclass(frozen=True)
class Miss:
    """A form that did not work. `progress` tells how far it got; the sizes are worth a try."""

    runner: Runner
    survey: Survey
    progress: int
    n_y: Sequence[int] = ()
    idle: bool = False  # it ran to the end, and was no step of training


@dataclass(frozen=True, eq=False)
class Wiring:
    """A step that runs. The probe's slots are the parameters, and `used` marks its examples."""

    probe: Probe
    survey: Survey
    chain: Chain | None
    output: Output | None
    used: Array
    moves: bool
    extra: Sequence[Slot] = ()
    faithful: bool = False  # the data has exactly the shapes of the author's own

    @property
    def runner(self) -> Runner:
        """How the step is run."""
        return self.probe.runner

    @cached_property
    def batch(self) -> tuple[Array, Array]:
        """The examples that the step trains on."""
        X, Y = self.probe.batch
        return X[:, self.used], Y[:, self.used]

    @cached_property
    def costs(self) -> list[Cost]:
        """The costs that the author computes."""
        return find_costs(self.probe, self.output, self.batch[1], tail=bool(self.used.all()))

    @cached_property
    def gradients(self) -> Gradients | None:
        """The author's gradient arrays, where the step shows them."""
        return find_gradients(self.probe)

    @cached_property
    def blocks(self) -> dict[str, Block] | None:
        """W1, b1, ... as places in theta, if they are all the parameters and share no entry."""
        if self.chain is None or self.extra or self.chain.layers[-1].A is None:
            return None
        found = {}
        for l, layer in enumerate(self.chain.layers, start=1):
            found[f"W{l}"] = layer.W
            found |= {f"b{l}": layer.b} if layer.b else {}
        counts = np.bincount(np.concatenate([block.index.ravel() for block in found.values()]))
        return found if counts.max() == 1 else None

    @cached_property
    def broadcast(self) -> Event | None:
        """The first event in which outputs and labels spread into a table of every pair."""
        (n, m), probe = self.batch[1].shape, self.probe
        widths = {size for value in probe.values for size in value.shape}
        sizes = {value.size for value in probe.values}
        side = m if m > 1 else n
        for event in probe.trial.events:
            if event.value.shape.count(side) > 1 and side > 1 and place(event) in probe.on_labels:
                plain = m > 1 and m not in widths and m != n
                if plain or (probe.site(event).tag != "product" and event.value.size not in sizes):
                    return event
        return None

    @cached_property
    def spoilt(self) -> bool:
        """Whether such a table reaches the update, and not only the cost."""
        if (event := self.broadcast) is None:
            return False
        trial = self.probe.run(taps={(event.site, event.visit): lambda table: table * 1.25})
        return not all(map(np.array_equal, trial.after or (), self.probe.trial.after or ()))

    @cached_property
    def other_labels(self) -> tuple[Array, ...]:
        """The label that a batch of one lacks, if the step takes that as we mean it too."""
        form, trial = self.runner.form, self.probe.relabelled
        if form.m > 1 or self.output is None or trial.error or trial.after is None:
            return ()
        Y = form.draw(self.probe.seed, shift=True)[1]
        return (Y,) if OutputFinder(self.probe, Y, trial).meets(self.output.value) else ()

    @property
    def is_certain(self) -> bool:
        """Whether a wrong gradient is surely the author's, and no misreading of the labels."""
        Y, probe = self.batch[1], self.probe
        if self.quality[0]:
            return True
        for event in probe.trial.events:
            recoded = event.value.size == Y.size and len(values := np.unique(event.value)) == 2
            if (
                recoded
                and set(values) != {0, 1}
                and place(event) in probe.on_labels
                and not self.costs
            ):
                if probe.site(event).kind != "part" or values[0] not in (0, -1):  # noqa: SIM102
                    return False  # targets such as -1 and 1, or 0.1 and 0.9
        plain = self.runner.form.coding == "matrix" and self.broadcast is None
        return self.faithful or bool(self.chain and plain)

    @property
    def quality(self) -> tuple[bool, ...]:
        """The evidence that this is how the author meant it. No gradient is looked at."""
        met = bool(self.output and self.output.met)
        return met, self.broadcast is None, self.probe.trial.error is None, self.chain is not None


@np.errstate(all="ignore")
def wire(runner: Runner, seed: int) -> Wiring | Miss:
    """Run a plan on a form, and return its wiring or how far it got."""
    survey = runner.survey(*runner.form.draw(seed))
    miss = Miss(runner, survey, len(survey.visited) - 50 * len(survey.setup_errors))
    rounds = [r for r in survey.rounds.values() if r.after is not None and r.products + _moved(r)]
    if survey.error and not any(_moved(r, matrices=True) for r in rounds):
        return miss
    other = runner.survey(*runner.form.draw(seed + 1, shift=True))
    laps = [(r, _candidates(r, other.rounds.get(r.site))) for r in reversed(rounds)]
    laps.sort(
        key=lambda pair: -sum(s.value.size for s, moved in pair[1] if moved and s.value.any())
    )
    fallback = None
    for watched, candidates in [pair for pair in laps if pair[1]][:4] + laps[-1:]:
        if not candidates:
            continue
        found = _explore(runner, survey, watched, [slot for slot, _ in candidates], seed)
        if isinstance(found, Miss):
            miss = replace(miss, n_y=[*miss.n_y, *found.n_y])
            continue
        if found and found.moves and not (found.probe.trial.error and not _all_move(found)):
            return found
        if found and watched.laps > max(runner.form.m, 50) and found.gradients and found.quality[0]:
            return replace(found, moves=True)  # it is a training loop, which learns nothing
        outermost = watched.site == next(iter(survey.rounds))
        fallback = found if found and outermost and not survey.error else fallback
    if fallback and fallback.gradients:
        return fallback
    return replace(miss, idle=not (survey.error or miss.n_y))


def _all_move(wiring: Wiring) -> bool:
    pairs = zip(wiring.probe.values, wiring.probe.trial.after or (), strict=False)
    return not any(np.array_equal(before, after) for before, after in pairs)


def _moved(watched: Round, *, matrices: bool = False) -> int:
    pairs = zip(watched.slots, watched.after or (), strict=False)
    return sum(
        after is not slot.value and (not matrices or after.shape == slot.value.shape != ())
        for slot, after in pairs
    )


def _candidates(watched: Round, other: Round | None) -> list[tuple[Slot, bool]]:
    """Return the slots that may be parameters, each with whether the lap changed it."""
    again = {slot.paths[0]: slot.value for slot in other.slots} if other else {}
    held = {id(slot.held) for slot in watched.slots}
    found = []
    for slot, after in zip(watched.slots, watched.after or (), strict=True):
        value, moved = slot.value, after is not slot.value
        if not value.size or not np.array_equal(value, again.get(slot.paths[0], np.nan)):
            continue  # it follows from the data
        if id(getattr(slot.held, "base", None)) in held:
            continue
        whole = bool((value == value.round()).all())
        if moved:
            counter = (
                not value.ndim
                and whole
                and bool((after == after.round()).all())
                and not _is_bias(slot)
            )
            padded = value.ndim == 1 and (value == 1).all() and (after == 1).any()
            if counter or padded or (type(slot.held) is list and after.size != value.size):
                continue
            if value.ndim == 0 and after.size > 1 and watched.slots:
                slot = replace(slot, value=np.full(after.shape, value))
        elif (whole and value.any()) or (value.ndim == 0 and not _is_bias(slot)):
            continue
        found.append((slot, moved))
    return found


def _is_bias(slot: Slot) -> bool:
    return role(slot.name) == "params" and bool(re.match(r"(?i)b", slot.name))


def _explore(
    runner: Runner, survey: Survey, watched: Round, slots: list[Slot], seed: int
) -> Wiring | Miss | None:
    """Give every candidate a random value, and keep those that the forward pass uses."""
    rng = np.random.default_rng([seed, 2])
    for _ in range(_DRAWS):
        values = [drawn(slot.value.shape, rng) for slot in slots]
        probe = Probe(runner, Lap(watched.site, tuple(slots)), values, seed)
        after, form = probe.trial.after, runner.form
        if after is None or not probe.on_labels:
            return None
        chain, output = _forward(probe)
        if not (chain and any(map(_is_unclear, chain.layers))):
            break
    else:
        layers = (replace(l, activation=OWN) if _is_unclear(l) else l for l in chain.layers)
        chain = replace(chain, layers=tuple(layers))
    used = chain.used if chain else np.ones(form.m, bool)
    last = chain and chain.layers[-1].A is not None
    moved = [not np.array_equal(*pair) for pair in zip(values, after, strict=True)]
    blocks = [b for layer in (chain.layers if chain else ()) for b in (layer.W, layer.b) if b]
    owner = np.repeat(np.arange(len(slots)), [value.size for value in values])
    chained = {int(i) for b in blocks for i in np.flatnonzero(np.bincount(owner[b.index].ravel()))}
    if chain and not last and not (output and output.met and len(chained) < len(slots)):
        return Miss(runner, survey, 0, n_y=[len(layer.Z) for layer in chain.layers[::-1]][:2])
    extra = []
    if not (chain and last and all(layer.activation != OWN for layer in chain.layers)):
        if output is None or not output.places:
            return None
        rest = [
            i
            for i in range(len(slots))
            if i not in chained and (moved[i] or not any(moved) or values[i].squeeze().ndim == 2)
        ]
        extra = [i for i in rest if _influences(probe, output, i)]
    if chain and last:
        extra += [
            i
            for i in range(len(slots))
            if i not in {*chained, *extra} and _is_forgotten(probe, chain, i)
        ]
    kept = sorted({*chained, *extra})
    if not kept or (chain and not last and not extra):
        return None
    if len(kept) < len(slots):
        lap = Lap(watched.site, tuple(slots[i] for i in kept))
        probe = Probe(runner, lap, [values[i] for i in kept], seed)
        chain = chain and _renumbered(chain, owner, kept)
        if probe.trial.after is None:
            return None
    moves = any(moved[i] for i in kept)
    return Wiring(probe, survey, chain, output, used, moves, [slots[i] for i in extra])


def _is_unclear(layer: Layer) -> bool:
    """On one side of zero alone, ReLU cannot be told from identity or from a dead layer."""
    if layer.A is None:
        return layer.Z.size > 1 and bool((layer.Z < 0).all())
    return layer.activation == "relu" and not layer.Z.min() < 0 < layer.Z.max()


def _forward(probe: Probe) -> tuple[Chain | None, Output | None]:
    """Follow the layers until one gives an output that meets the labels."""
    X, Y = probe.batch
    chain, finder = None, OutputFinder(probe, Y)
    for chain in recognise(probe.forward, probe.values, X, [s.family for s in probe.lap.slots]):
        finder = finder if len(chain.layers) > 1 else OutputFinder(probe, Y[:, chain.used])
        for output, last in (
            finder.textbook(chain.layers[-1]) if len(chain.layers[-1].Z) == len(Y) else ()
        ):
            if output.met:
                return replace(chain, layers=(*chain.layers[:-1], last)), output
    other, own = finder.other(chain and chain.layers[-1])
    return replace(chain, layers=(*chain.layers[:-1], own)) if chain and own else chain, other


def _is_forgotten(probe: Probe, chain: Chain, position: int) -> bool:
    """Tell whether a slot is a bias that gets a gradient, though the forward pass leaves it out."""
    slot = probe.lap.slots[position]
    if not _is_bias(slot) or all(l.b or len(l.Z) != slot.value.size for l in chain.layers):
        return False
    after = (probe.trial.after or probe.values)[position]
    return (
        not np.array_equal(after, probe.values[position])
        or np.any(named_gradient(probe, slot.name)).item()
    )


def _influences(probe: Probe, output: Output, position: int) -> bool:
    values = [np.asarray(v * 0.9) if i == position else v for i, v in enumerate(probe.values)]
    trial = probe.run(values, watch={at[0] for at in output.places})
    try:
        return not np.allclose(output.read(trial), output.value, rtol=1e-12, atol=0)
    except KeyError:
        return False


def _renumbered(chain: Chain, owner: Index, kept: list[int]) -> Chain:
    """Return the chain with its indices counted over the kept slots alone."""
    number = np.cumsum(np.isin(owner, kept)) - 1

    def moved(block: Block) -> Block:
        return replace(block, index=number[block.index])

    layers = (replace(l, W=moved(l.W), b=l.b and moved(l.b)) for l in chain.layers)
    return replace(chain, layers=tuple(layers))
