"""Try one plan on one form of data, and find out what the step's values are."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gradcheck.audit.bind.chain import OWN, Block, Chain, Index, Layer, recognise
from gradcheck.audit.bind.forgotten import is_bias, is_forgotten
from gradcheck.audit.bind.handout import is_along
from gradcheck.audit.bind.outline import is_update
from gradcheck.audit.bind.output import Output, OutputFinder
from gradcheck.audit.bind.probe import Probe, drawn
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.state import Slot
from gradcheck.audit.bind.survey import Round, Survey
from gradcheck.audit.bind.trial import Lap
from gradcheck.audit.bind.wiring import Miss, Wiring

_DRAWS = 4


@np.errstate(all="ignore")
def wire(runner: Runner, seed: int) -> Wiring | Miss:
    """Run a plan on a form, and return its wiring or how far it got."""
    survey = runner.survey(*runner.form.draw(seed))
    miss = Miss(runner, survey, len(survey.visited) - 50 * len(survey.setup_errors))
    rounds = [r for r in survey.rounds.values() if r.after is not None and r.products + _moved(r)]
    if survey.error and not any(_moved(r, matrices=True) for r in rounds):
        return miss
    other = runner.survey(*runner.form.draw(seed + 1, shift=True), [r.site for r in rounds])
    laps = [(r, _candidates(r, other.rounds.get(r.site), runner.form.m)) for r in reversed(rounds)]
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
        endless = found and found.met and (watched.endless or watched.laps > max(runner.form.m, 50))
        if found and endless and (found.gradients or _stores(found)):
            return replace(found, moves=True)  # it is a training loop, which learns nothing
        outermost = watched.site == next(iter(survey.rounds))
        if found and outermost and not survey.error and _discards_its_step(found):
            return replace(found, moves=True)
        fallback = found if found and outermost and not survey.error else fallback
    if fallback and fallback.gradients:
        return fallback
    return replace(miss, idle=not (survey.error or miss.n_y))


def _stores(wiring: Wiring) -> bool:
    """Tell whether the step writes every parameter back as it was."""
    probe = wiring.probe
    stored = {e.value.tobytes() for e in probe.trial.events if probe.site(e).kind == "store"}
    return all(value.tobytes() in stored for value in probe.values)


def _discards_its_step(wiring: Wiring) -> bool:
    """Tell whether the author's outermost loop works out new parameters, and keeps the old."""
    probe, draft = wiring.probe, wiring.runner.plan.draft
    if not (draft.repeats and wiring.met and wiring.gradients) or draft.within:
        return False
    updates = [event.value for event in probe.trial.events if is_update(probe.site(event).node)]
    for value, G in zip(probe.values, wiring.gradients.read(probe.trial), strict=True):
        steps = ((new - value).ravel() for new in updates if new.shape == value.shape == G.shape)
        if not any(step.any() and is_along(G.ravel(), step) for step in steps):
            return False
    return True


def _all_move(wiring: Wiring) -> bool:
    pairs = zip(wiring.probe.values, wiring.probe.trial.after or (), strict=False)
    return not any(np.array_equal(before, after) for before, after in pairs)


def _moved(watched: Round, *, matrices: bool = False) -> int:
    pairs = zip(watched.slots, watched.after or (), strict=False)
    return sum(
        after is not slot.value and (not matrices or after.shape == slot.value.shape != ())
        for slot, after in pairs
    )


def _candidates(watched: Round, other: Round | None, m: int) -> list[tuple[Slot, bool]]:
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
                and not is_bias(slot)
            )
            padded = (value == 1).all() and (after == 1).any()
            if counter or padded or (type(slot.held) is list and after.size != value.size):
                continue
            # A bias may start as one number, which the first update spreads over the units.
            if value.size == 1 < after.size and (not value.ndim or m not in after.shape):
                slot = replace(slot, value=np.full(after.shape, value.item()))
        elif (whole and value.any()) or (value.ndim == 0 and not is_bias(slot)):
            continue
        found.append((slot, moved))
    return found


def _explore(
    runner: Runner, survey: Survey, watched: Round, slots: list[Slot], seed: int
) -> Wiring | Miss | None:
    """Give every candidate a random value, and keep those that the forward pass uses."""
    if (traced := _traced(runner, Lap(watched.site, tuple(slots)), seed)) is None:
        return None
    probe, chain, output = traced
    values, layers = probe.values, chain.layers if chain else ()
    moved = [
        not np.array_equal(*pair) for pair in zip(values, probe.trial.after or (), strict=True)
    ]
    owner = np.repeat(np.arange(len(slots)), [value.size for value in values])
    blocks = (block for layer in layers for block in (layer.W, layer.b) if block)
    chained = {int(i) for b in blocks for i in np.flatnonzero(np.bincount(owner[b.index].ravel()))}
    rest = [i for i in range(len(slots)) if i not in chained]
    dangling = bool(layers) and layers[-1].A is None  # the layers do not lead to the output
    if dangling and not (output and output.met and rest):
        return Miss(runner, survey, 0, n_y=[len(layer.Z) for layer in layers[::-1]][:2])
    extra: list[int] = []
    if not layers or any(layer.activation == OWN for layer in layers):
        if output is None or not output.places:
            return None
        unsure = not any(moved) or probe.trial.error  # a crash may have cut the update short
        learnt = (i for i in rest if moved[i] or unsure or values[i].squeeze().ndim == 2)
        extra = [i for i in learnt if not _is_buffer(probe, i) and _influences(probe, output, i)]
    if not (kept := sorted({*chained, *extra})) or (dangling and not extra):
        return None
    whole = None if dangling else chain
    extra += [i for i in rest if i not in kept and is_forgotten(probe, whole, i, kept)]
    kept = sorted({*kept, *extra})
    if len(kept) < len(slots):
        others = (slots[i] for i in rest if i not in kept and moved[i])
        lap = Lap(watched.site, tuple(slots[i] for i in kept), tuple(filter(_is_primed, others)))
        probe = Probe(runner, lap, [values[i] for i in kept], seed)
        chain = chain and _renumbered(chain, owner, kept)
    used = chain.used if chain else np.ones(runner.form.m, bool)
    moves = any(moved[i] for i in kept)
    wiring = Wiring(probe, survey, chain, output, used, moves, [slots[i] for i in extra])
    return None if probe.trial.after is None else wiring


def _is_primed(slot: Slot) -> bool:
    """Tell an array that starts filled with one small number, where most start with zeros."""
    value = slot.value
    return bool(value.ndim and not np.ptp(value) and 0 < abs(value.flat[0]) < 0.02)


def _traced(
    runner: Runner, lap: Lap, seed: int
) -> tuple[Probe, Chain | None, Output | None] | None:
    """Trace a step, drawing again while some layer's activation cannot be told."""
    rng, tried = np.random.default_rng([seed, 2]), []
    for _ in range(_DRAWS):
        probe = Probe(runner, lap, [drawn(slot.value.shape, rng) for slot in lap.slots], seed)
        if probe.trial.after is None or not probe.on_labels:
            return None
        chain, output = _forward(probe, np.ones(runner.form.m, bool))
        # No one array holds the outputs of them all, so some may only have been for validation.
        scattered = chain and chain.used.sum() > 1 and output and output.met and not output.places
        if scattered and not (trained := _trained_on(probe)).all() and trained.any():
            chain, output = _forward(probe, trained)
        if chain is None or not any(map(_is_unclear, chain.layers)):
            return probe, chain, output
        layers = (replace(l, activation=OWN) if _is_unclear(l) else l for l in chain.layers)
        tried.append((probe, replace(chain, layers=tuple(layers)), output))
    # A ReLU on the output is dead in many draws.
    return max(tried[::-1], key=lambda each: bool(each[2] and each[2].met))


def _trained_on(probe: Probe) -> NDArray[np.bool_]:
    """Tell, for each example, whether the step depends on it."""
    X, Y = probe.batch
    columns = np.eye(X.shape[1], dtype=bool)
    return np.array([probe.responds_to(X * np.where(column, 0.5, 1), Y) for column in columns])


def _is_unclear(layer: Layer) -> bool:
    """On one side of zero alone, ReLU cannot be told from identity or from a dead layer."""
    if layer.A is None:
        return layer.Z.size > 1 and bool((layer.Z < 0).all())
    return layer.activation == "relu" and not layer.Z.min() < 0 < layer.Z.max()


def _forward(probe: Probe, among: NDArray[np.bool_]) -> tuple[Chain | None, Output | None]:
    """Follow the layers until one gives an output that meets the labels."""
    X, Y = probe.batch
    chain, finder = None, OutputFinder(probe, Y)
    for chain in recognise(
        probe.forward, probe.values, X, [s.family for s in probe.lap.slots], among
    ):
        finder = finder if len(chain.layers) > 1 else OutputFinder(probe, Y[:, chain.used])
        for output, last in (
            finder.textbook(chain.layers[-1]) if len(chain.layers[-1].Z) == len(Y) else ()
        ):
            if output.met:
                return replace(chain, layers=(*chain.layers[:-1], last)), output
    if chain and len(chain.layers[-1].Z) != len(Y):
        taken = sum(b.index.size for layer in chain.layers for b in (layer.W, layer.b) if b)
        if sum(value.size for value in probe.values) - taken < len(chain.layers[-1].Z):
            return chain, None  # no weights are left to lead on to an output of this width
    other, own = finder.other(chain.layers[-1] if chain else None)
    return replace(chain, layers=(*chain.layers[:-1], own)) if chain and own else chain, other


def _is_buffer(probe: Probe, position: int) -> bool:
    """Tell an array that the forward pass fills in, whatever the labels, from one that learns."""
    event = probe.updates[position]
    if event is None or (event.site, 0, ()) in probe.on_labels:
        return False
    return not is_update(probe.site(event).statement)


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
