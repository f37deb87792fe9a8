"""Find the author's gradient arrays: those that the update is made from.

Where there is no update, names and shapes decide. The true gradient is never consulted.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.monitor import Event
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.outline import root
from gradcheck.audit.bind.probe import Place, Probe, place
from gradcheck.audit.bind.roles import role, stem
from gradcheck.audit.bind.state import label
from gradcheck.audit.bind.trial import Trial
from gradcheck.subject import Array


@dataclass(frozen=True)
class Gradients:
    """Where each slot's gradient appears, as the sum over some places.

    They are `handed` out if a function returns them, or stores them for another to use. They are
    `apart` from the update if it is another function's, so that no decay in them is the update's.
    """

    places: tuple[tuple[Place, ...], ...]
    names: tuple[str, ...]
    transposed: tuple[bool, ...]
    handed: bool
    apart: bool

    def read(self, trial: Trial) -> list[Array]:
        """Return the gradients in another run."""
        found = {place(event): event.value for event in trial.events}
        totals = (np.sum([found[at] for at in places], axis=0) for places in self.places)
        return [G.T if flip else G for G, flip in zip(totals, self.transposed, strict=True)]


@dataclass(frozen=True, eq=False)
class _Offer:
    places: tuple[Place, ...]
    name: str
    value: Array
    handed: bool
    site: Site
    transposed: bool = False


def named_gradient(probe: Probe, parameter: str) -> Array | None:
    """Return the array that is handed out under the name of a parameter's gradient."""
    offers = (offer for offer in _offers(probe) if offer.handed)
    return next((offer.value for offer in offers if _belongs(offer.name, parameter)), None)


def hands_out_weights(probe: Probe) -> bool:
    """Tell whether arrays of the shapes of all the matrices are handed out."""
    shapes = {offer.value.shape for offer in _offers(probe) if offer.handed}
    return shapes >= {value.shape for value in probe.values if value.squeeze().ndim == 2} != set()


def find_gradients(probe: Probe) -> Gradients | None:
    """Return an array for every slot, or None if some slot has none."""
    offers = list(_offers(probe))
    last = next((offer.site for offer in reversed(offers) if offer.site.kind == "return"), None)
    chosen: list[_Offer] = []
    after = probe.trial.after or probe.values
    for position, (slot, before) in enumerate(zip(probe.lap.slots, probe.values, strict=True)):
        now = after[position]
        taken = {offer.places for offer in chosen}
        free = [offer for offer in offers if offer.places not in taken]
        shaped = [offer for offer in free if offer.value.squeeze().shape == before.squeeze().shape]
        named = [offer for offer in free if offer.handed and _belongs(offer.name, slot.name)]
        if now.size == before.size and (step := (now.reshape(before.shape) - before).ravel()).any():
            flipped = [o for o in free if before.ndim == 2 and o.value.shape == before.shape[::-1]]
            shaped += [replace(offer, value=offer.value.T, transposed=True) for offer in flipped]
            found = _behind(step, _signed_alike(probe, position, shaped), slot.name) or named
        else:
            returned = [offer for offer in shaped if offer.site is last]
            returned.sort(key=lambda offer: _unlikeness(offer, slot.name, before.shape))
            found = (
                named or returned[:1] or [o for o in shaped if o.handed and o.site.kind == "store"]
            )
        if not found:
            return None
        chosen.append(found[-1])
    backward = _multiplying(probe) - _updating(probe)
    return Gradients(
        tuple(offer.places for offer in chosen),
        tuple(offer.name for offer in chosen),
        tuple(offer.transposed for offer in chosen),
        all(offer.handed for offer in chosen),
        all(offer.handed or offer.site.function in backward for offer in chosen),
    )


def _belongs(gradient: str, parameter: str) -> bool:
    names = (parameter, parameter.rpartition(".")[2])  # `layers[0].b` is `self.b` to its layer
    return gradient in names or stem(gradient) in (re.sub(r"[\W_]", "", n.lower()) for n in names)


def _unlikeness(offer: _Offer, name: str, shape: tuple[int, ...]) -> tuple[bool, ...]:
    numbers = [re.findall(r"\d+", each) for each in (offer.name, name)]
    initial = stem(offer.name)[:1] == name[:1].lower()
    return offer.value.shape != shape, numbers[0] != numbers[1], not initial


def _updating(probe: Probe) -> set[str | None]:
    return {probe.site(event).function for event in probe.updates if event}


def _multiplying(probe: Probe) -> set[str | None]:
    program = probe.runner.program
    functions = {program.sites[site].function for site in probe.trial.visits}
    defined = (d for name in functions for d in program.outline.definitions.get(name or "", ()))
    return {d.name for d in defined if program.outline.closure(d.node).products}


def _offers(probe: Probe) -> Iterator[_Offer]:
    """Yield what whole statements computed from the labels, and its sums over the examples."""
    updating, multiplying = _updating(probe), _multiplying(probe)
    # What the helpers of a backward pass keep for that pass's own update is handed to nobody.
    outline = probe.runner.program.outline
    passes = (d for name in updating for d in outline.definitions.get(name or "", ()))
    updating |= {h.name for d in passes if "back" in d.name.lower() for h in outline.reach(d.node)}
    results = {array.tobytes() for array in (*probe.values, *(probe.trial.after or ()))}
    groups: dict[object, list[_Offer]] = {}
    for event in probe.trial.events:
        site = probe.site(event)
        if site.kind == "part" or event.value.tobytes() in results:
            continue
        # A gradient that ignores the labels is still one, if its name says so.
        name = _name(site, event)
        if place(event) not in probe.on_labels and not (event.path and role(name) == "grads"):
            continue
        kept = site.kind == "store" and site.function not in updating and _is_on_self(site)
        # What an optimiser returns or keeps is a velocity or a step.
        handed = (kept or site.kind == "return") and site.function in multiplying
        yield (offer := _Offer((place(event),), name, event.value, handed, site))
        if site.kind == "return":
            groups.setdefault((event.site, event.path, event.value.shape), []).append(offer)
    for group in groups.values():
        if len(group) == probe.runner.form.m > 1:
            places = tuple(offer.places[0] for offer in group)
            yield replace(group[0], places=places, value=np.sum([o.value for o in group], axis=0))


def _is_on_self(site: Site) -> bool:
    node = site.statement
    return root(node.targets[0] if isinstance(node, ast.Assign) else node.target) == "self"


def _name(site: Site, event: Event) -> str:
    if site.kind != "return":
        return site.names[0]
    node, path = site.node.value, event.path
    if not path and (array := re.search(r"(?<=[_d])[Wwb]\d$", site.function or "")):
        return f"d{array[0]}"
    if path and isinstance(path[0], int) and path[0] < len(getattr(node, "elts", ())):
        node, path = node.elts[path[0]], path[1:]
    return label((last_name(node), *path))


def is_along(G: Array, direction: Array) -> bool:
    """Tell whether one array is a multiple of another."""
    overlap = abs(np.vdot(G, direction))
    return bool(overlap > (1 - 1e-11) * np.linalg.norm(G) * np.linalg.norm(direction))


def _signed_alike(probe: Probe, position: int, offers: list[_Offer]) -> list[_Offer]:
    """Put first the offers whose signs follow the step under other labels too: few do by chance."""
    before, trial = probe.values[position], probe.relabelled
    if len(offers) < 2 or trial.after is None or trial.after[position].size != before.size:
        return offers
    if not _is_adaptive(moved := trial.after[position].ravel() - before.ravel()):
        return offers
    step = np.sign(moved)
    again = {place(event): event.value for event in trial.events if event.value.size == step.size}

    def strays(offer: _Offer) -> bool:
        value = again.get(offer.places[0], offer.value)
        signs = np.sign(value.T if offer.transposed else value).ravel()
        return bool(abs(signs @ step) < np.abs(step).sum()) or offer.value.shape != before.shape

    # Of those handed out the last comes first, since the earlier may be for single examples.
    handed = [offer for offer in reversed(offers) if offer.handed]
    events = takewhile(lambda event: event is not probe.updates[position], probe.trial.events)
    early = set(map(place, events))
    return sorted(
        [*handed, *(offer for offer in offers if not offer.handed)],
        key=lambda offer: (strays(offer), offer.places[-1] not in early, offer.transposed),
    )


def _is_adaptive(step: Array) -> bool:
    """Tell whether many entries of a step are as large as the largest, as under Adam."""
    sizes = abs(step[abs(step) > 1e-9 * abs(step).max()])
    return bool((sizes > 0.99 * sizes.max(initial=0)).sum() > max(1, 0.1 * sizes.size))


def _behind(step: Array, offers: list[_Offer], name: str) -> list[_Offer]:
    """Return the offers that a step is a multiple of, the likeliest last.

    A clipped or adaptive step keeps only the signs of its gradient, so there the signs decide.
    """
    offers = [offer for offer in offers if offer.value.any()]
    if step.size == 1:  # any number is a multiple of any other, so one must know it by name
        offers = (
            [o for o in offers if _belongs(o.name, name)]
            or [o for o in offers if role(o.name) == "grads"]
            or offers
        )
    found = [offer for offer in offers if is_along(offer.value, step)]
    if step.size > 1 and (not found or _is_adaptive(step)):
        clear = abs(step) > 1e-9 * abs(step).max()
        signs = [np.sign(offer.value.ravel() * step)[clear] for offer in offers]
        signed = [o for o, s in zip(offers, signs, strict=True) if abs(s.sum()) == len(s)]
        own = [offer for offer in signed if _belongs(offer.name, name)] or signed * (step.size > 3)
        if first := next((offer for offer in own if offer.handed), next(iter(own), None)):
            found = [offer for offer in signed if is_along(offer.value, first.value)]
    handed = [offer for offer in found if offer.handed]
    return [offer for offer in handed if _belongs(offer.name, name)] or handed or found
