"""Notice a parameter that training updates, although the forward pass leaves it out."""

import re
from collections.abc import Collection

import numpy as np

from gradcheck.audit.bind.chain import Chain
from gradcheck.audit.bind.handout import named_gradient
from gradcheck.audit.bind.outline import is_update
from gradcheck.audit.bind.probe import Probe, place
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import Slot

_TALLY = re.compile(r"(?i)cost|loss|err|total|sum|acc|count|conf|hist|grad|delta|nabla|^d_?[wb]")


def is_bias(slot: Slot) -> bool:
    """Tell whether a slot has the name of a bias."""
    return role(slot.name.partition("[")[0]) == "params" and slot.name[:1] in ("b", "B")


def is_forgotten(probe: Probe, chain: Chain | None, position: int, kept: Collection[int]) -> bool:
    """Tell whether a slot outside the forward pass is trained as the `kept` ones are."""
    slot, value = probe.lap.slots[position], probe.values[position]
    lacks = chain and any(not l.b and len(l.Z) == value.size for l in chain.layers)
    if lacks and is_bias(slot):
        moved = not np.array_equal((probe.trial.after or probe.values)[position], value)
        return moved or np.any(named_gradient(probe, slot.name)).item()
    if not (lacks or value.squeeze().ndim == 2) or _TALLY.search(slot.name.rpartition(".")[2]):
        return False
    return _is_stepped_alike(probe, position, kept) and _only_accumulates(probe, position)


def _is_stepped_alike(probe: Probe, position: int, kept: Collection[int]) -> bool:
    """Tell whether the labels move it, by a statement like the one that moves a parameter."""

    def manner(i: int) -> object:
        event = probe.updates[i]
        if event is None or place(event) not in probe.on_labels:
            return None
        site = probe.site(event)
        operator = getattr(site.statement, "op", getattr(site.node, "op", None))
        steps = is_update(site.statement) or is_update(site.node)
        return (site.function, type(operator)) if steps else None

    return manner(position) is not None and manner(position) in map(manner, kept)


def _only_accumulates(probe: Probe, position: int) -> bool:
    """Tell it from a velocity or a total of gradients, which fades or moves something else."""
    shifts = [float(i == position) for i in range(len(probe.values))]
    values = [np.asarray(value + shift) for value, shift in zip(probe.values, shifts, strict=True)]
    after = probe.run(values, watch=()).after
    triples = zip(after or (), probe.trial.after or (), shifts, strict=False)
    return bool(after) and all(
        new.shape == old.shape and np.allclose(new - shift, old, rtol=0, atol=1e-12)
        for new, old, shift in triples
    )
