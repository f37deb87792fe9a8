"""Find the output, the cost and the gradients among the events of a step.

Each is found by data flow: by what depends on the labels, what feeds the update, what follows from
a logarithm. None is ever chosen because it agrees with the true gradient.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.audit.bind.chain import Layer, Seen, explained, in_columns, textbook_activations
from gradcheck.audit.bind.instrument import Site, last_name
from gradcheck.audit.bind.monitor import Event, Taps, Trial
from gradcheck.audit.bind.probe import Place, Probe, differing, place
from gradcheck.audit.bind.roles import role, stem
from gradcheck.audit.bind.state import label
from gradcheck.subject import Array

_OUTPUTS = ("softmax", "sigmoid", "tanh", "relu", "identity")
_BOOKKEEPING = re.compile(r"(?i)prev|old|last|best|min|smooth|diff|delta|change|running|ema")


@dataclass(frozen=True)
class Output:
    """Where the network's output appears. `met` is whether it was compared with our labels."""

    places: tuple[Place, ...]
    value: Array
    transposed: bool
    met: bool

    def read(self, trial: Trial) -> Array:
        """Return the output of another run, in columns."""
        found = {place(event): event.value for event in trial.events}
        whole = np.stack([found[at].ravel() for at in self.places])
        n = len(self.value)
        return whole.reshape(-1, n).T if self.transposed else whole.reshape(n, -1)


def find_output(probe: Probe, Y: Array, last: Layer | None) -> tuple[Output | None, Layer | None]:
    """Return the output, and the last layer with its activation. The best is one that met Y."""
    events, labelled = probe.trial.events, probe.on_labels
    forward = [event for event in events if place(event) not in labelled]
    errors = Seen(
        (abs(e.value) for e in events if place(e) in labelled and e.value.size <= Y.size * 8),
        1e-8 + 100 * probe.guard,
    )
    readings = list(in_columns(forward, *Y.shape))

    def met(A: Array) -> bool:
        right = A[Y == 1] if Y.any() else 1 - A.ravel()
        if not np.isfinite(right).all() or np.ptp(right) == 0 < right.size - 1:
            return False
        ways = (1 - right, np.log(abs(right)), 1 / right, (1 - right) / Y.shape[1])
        return any(errors.has(abs(way)).all() for way in ways)

    def located(A: Array, some: list[Event]) -> Output:
        whole = some[0].value.squeeze()
        upright = len(some) == 1 and whole.shape == A.shape and np.allclose(whole, A)
        return Output(tuple(map(place, some)), A, not upright, met(A))

    textbook: list[tuple[Output, Layer]] = []
    if last is not None and last.Z.shape == Y.shape:
        seen = Seen((e.value for e in events if e.value.size <= Y.size * 8), 1e-7)
        for layer in textbook_activations(last, _OUTPUTS[len(Y) == 1 :]):
            A = layer.A
            assert A is not None
            equal = (some for some, B in readings if abs(A - B).max() <= 1e-7 * abs(A).max())
            if (some := next(equal, None)) is not None:
                textbook.append((located(A, some), layer))
            elif layer.activation != "relu" and (seen.has(A).all() or met(A)):
                textbook.append((Output((), A, False, met(A)), layer))
        textbook.sort(key=lambda pair: not pair[0].places and not pair[0].met)
        if found := next((pair for pair in textbook if pair[0].met), None):
            return found
    moving = probe.on_parameters
    own = [(some, A) for some, A in readings if place(some[0]) in moving]
    for some, A in own:
        if probe.site(some[0]).kind != "part" and met(A):
            named = explained(last, A) if last is not None and last.Z.shape == A.shape else None
            return located(A, some), named if not named or named.mask is None else replace(
                named, activation="own", mask=None
            )
    if textbook and textbook[0][1].activation != "identity":
        return textbook[0]
    # Failing that, it is the last thing computed before the labels came in.
    mixed = next((i for i, e in enumerate(events) if place(e) in labelled & moving), len(events))
    early = set(map(place, events[:mixed]))
    for some, A in reversed(own):
        if place(some[0]) in early and probe.site(some[0]).kind != "part":
            named = explained(last, A) if last is not None and last.Z.shape == A.shape else None
            return located(A, some), named
    return textbook[0] if textbook else (None, None)


@dataclass(frozen=True)
class Cost:
    """Where the author's cost appears, as the `back`-th last visit to a site, or with 0 their sum.

    `scales` are the multiples of it that the author also calls the cost; none if it is only a step
    to some other figure. `taps` must be applied for it to be a function of the values that we set.
    """

    site: int
    back: int
    path: tuple[object, ...]
    logarithmic: bool
    scales: tuple[float, ...]
    taps: Taps
    tail: bool

    def read(self, trial: Trial) -> float:
        """Return the cost in another run."""
        found = [e.value for e in trial.events if e.site == self.site and e.path == self.path]
        return float(found[-self.back].sum() if self.back else sum(map(np.sum, found)))


def find_costs(probe: Probe, output: Output | None, Y: Array, *, tail: bool) -> list[Cost]:
    """Return the costs that the step reports: one from a logarithm, and one from a square."""
    taps = probe.undoing(probe.values)
    base = probe.run(taps=taps, tail=tail)
    if not all(map(np.array_equal, base.after or (), probe.values)):
        base, taps, tail = probe.trial, {}, False
        stores = (e for e in base.events if probe.site(e).kind == "store" and e.value.size > 1)
        sizes = {value.size for value in probe.values}
        moved = next((e for e in stores if e.value.size in sizes), None)
        limit = next((i for i, e in enumerate(base.events) if e is moved), len(base.events))
    else:
        limit = len(base.events)
    events, costs = base.events[:limit], []
    for kind in ("log", "square"):
        for seed in _seeds(probe, events, kind, output, Y):
            nudge = {(seed.site, seed.visit): lambda value: value * 1.25}
            other = probe.run(taps={**taps, **nudge}, tail=tail).events
            changed = differing(events, other)
            if (
                output
                and changed & set(output.places)
                and seed.value.size >= Y.size
                and _feeds(probe, seed, output)
            ):
                continue
            values = {place(e): e.value for e in other}
            moved_by = [
                (e, float(np.sum(values[place(e)] - e.value)))
                for e in events
                if place(e) in changed
                and np.shape(values.get(place(e))) == e.value.shape
                and place(e) in values
            ]
            # What is worked out for each example in turn is only a term of the cost.
            m = Y.shape[1]
            total = [
                p for p in moved_by if m == 1 or not p[0].visit + 1 < base.visits[p[0].site] >= m
            ]
            whole = _cost_among(probe, total, kind)
            if found := whole or _cost_among(probe, moved_by, kind):
                event, scales = found
                visits = [e for e in base.events if (e.site, e.path) == (event.site, event.path)]
                back = len(visits) - next(i for i, e in enumerate(visits) if e is event)
                back, scales = (back, scales) if whole else (0, scales and (1.0, 1 / m))
                position = next(i for i, e in enumerate(base.events) if e is event)
                early = not any(
                    e and place(e) in set(map(place, events[:position])) for e in probe.updates
                )
                late = any(e is visits[-1] for e in base.events[base.within :])
                costs.append(
                    Cost(
                        event.site,
                        back,
                        event.path,
                        kind == "log",
                        scales,
                        {} if early and not late else taps,
                        late,
                    )
                )
                break
    return costs


def _feeds(probe: Probe, seed: Event, output: Output) -> bool:
    """Tell a logarithm inside an activation from one in a log-softmax, which is a cost's too."""
    return not np.allclose(output.value.sum(axis=0), 1)


def _seeds(
    probe: Probe, events: Sequence[Event], kind: str, output: Output | None, Y: Array
) -> Iterator[Event]:
    """Yield the first logarithms, or squares, that might be part of a loss."""
    n, m = Y.shape
    tried: set[int] = set()
    known = set(map(place, probe.trial.events))
    residual = (output.value - Y) ** 2 if output else np.zeros(1)
    squares = Seen([residual, residual.sum(keepdims=True), residual.sum(axis=0)], 1e-6)
    for event in events:
        site, value = probe.site(event), event.value
        if event.site in tried or value.size not in (1, n, m, n * m, m * m, n * n, n * m * m):
            continue
        if kind == "log":
            fits = site.tag == "log" and (
                place(event) in probe.on_parameters or place(event) not in known
            )
        elif (
            site.tag in ("square", "product") and (squares.has(value) | squares.has(value**2)).all()
        ):
            fits = bool(value.any()) and (site.tag == "square" or value.size == 1)
        else:
            shaped = value.size not in {v.size for v in probe.values} and value.size > 1
            fits = site.tag == "square" and shaped and place(event) in probe.on_labels
        if fits and len(tried) < 6:
            tried.add(event.site)
            yield event


def _cost_among(
    probe: Probe, moved: list[tuple[Event, float]], kind: str
) -> tuple[Event, tuple[float, ...]] | None:
    """Pick the cost among the events that follow from a seed, each given with its change."""
    whole: list[tuple[Event, float]] = []
    rooted = (
        bool(moved)
        and last_name(getattr(probe.site(moved[0][0]).node, "func", probe.site(moved[0][0]).node))
        == "norm"
    )
    for event, change in moved:
        site = probe.site(event)
        if site.tag == "root" and (kind == "square" or event.value.size == 1):
            rooted = True
            break
        rooted = rooted and (site.tag != "square" or event is moved[0][0])
        if np.isfinite(change) and change and not _BOOKKEEPING.search(" ".join(site.names)):
            whole.append((event, change))
    scalars = [pair for pair in whole if pair[0].value.size == 1]
    returned = [pair for pair in scalars or whole if probe.site(pair[0]).kind == "return"]
    if not scalars:
        return (returned[-1][0], (1.0, 1 / returned[-1][0].value.size)) if returned else None
    named = [pair for pair in scalars if _is_called_cost(probe.site(pair[0]))]
    stated = [pair for pair in scalars if probe.site(pair[0]).kind != "part"]
    event, change = (named or returned or stated or scalars)[-1]
    if rooted and not (named or returned):
        return event, ()
    others = (*returned[:1], scalars[-1], *stated[-1:])
    return event, (1.0, *(abs(other / change) for _, other in others))


def _is_called_cost(site: Site) -> bool:
    names = (site.function or "",) if site.kind == "return" else site.names
    return site.kind != "part" and any(role(name) == "cost" for name in names)


@dataclass(frozen=True)
class Gradients:
    """Where each slot's gradient appears, summed over its places.

    They are `handed` out if a function returns or stores them for another to use.
    """

    places: tuple[tuple[Place, ...], ...]
    names: tuple[str, ...]
    transposed: tuple[bool, ...]
    handed: bool

    def read(self, trial: Trial) -> list[Array]:
        """Return the gradients in another run."""
        found = {place(event): event.value for event in trial.events}
        totals = (np.sum([found[at] for at in places], axis=0) for places in self.places)
        return [G.T if flip else G for G, flip in zip(totals, self.transposed, strict=True)]


@dataclass(frozen=True)
class _Offer:
    places: tuple[Place, ...]
    name: str
    value: Array
    handed: bool
    site: Site


def find_gradients(probe: Probe) -> Gradients | None:
    """Return the arrays from which the update is made, or that stand for gradients without one."""
    offers = list(_offers(probe))
    chosen: list[tuple[_Offer, bool]] = []
    after = probe.trial.after or probe.values
    for slot, before, now in zip(probe.lap.slots, probe.values, after, strict=True):
        taken = {offer.places for offer, _ in chosen}
        free = [offer for offer in offers if offer.places not in taken]
        shaped = [(o, False) for o in free if o.value.squeeze().shape == before.squeeze().shape]
        named = [(o, False) for o in free if _matches(o.name, slot.name) and o.handed]
        if now.size == before.size and (step := now.reshape(before.shape) - before).any():
            flipped = [
                (o, True) for o in free if before.ndim == 2 and o.value.shape == before.shape[::-1]
            ]
            found = _behind(step, shaped + flipped, slot.name) or (named and named[-1])
        else:
            # Without an update there are only names, and else the order of the last return.
            last = [
                p
                for p in shaped
                if p[0].site
                is next((o.site for o in offers[::-1] if o.site.kind == "return"), None)
            ]
            stored = [p for p in shaped if p[0].handed and p[0].site.kind == "store"]
            found = (named[-1:] or last[:1] or stored[-1:] or [None])[0]
        if not found:
            return None
        chosen.append(found)
    return Gradients(
        tuple(offer.places for offer, _ in chosen),
        tuple(offer.name for offer, _ in chosen),
        tuple(flip for _, flip in chosen),
        all(offer.handed for offer, _ in chosen),
    )


def _matches(gradient: str, parameter: str) -> bool:
    plain = re.sub(r"[\W_]", "", parameter.lower())
    return stem(gradient) in (plain, plain.removeprefix("self")) or gradient == parameter


def _offers(probe: Probe) -> Iterator[_Offer]:
    """Yield what whole statements computed from the labels, and its sums over the examples."""
    updating = {probe.site(event).function for event in probe.updates if event}
    results = {after.tobytes() for after in probe.trial.after or ()}
    groups: dict[object, list[_Offer]] = {}
    for event in probe.trial.events:
        site = probe.site(event)
        if site.kind == "part" or event.value.tobytes() in results:
            continue
        if place(event) not in probe.on_labels and not (site.kind == "return" and event.path):
            continue
        kept = site.kind == "store" and "self" in _targets(site) and site.function not in updating
        handed = kept or (site.kind == "return" and site.node.lineno > 0)
        offer = _Offer((place(event),), _name(site, event), event.value, handed, site)
        yield offer
        if site.kind == "return":
            groups.setdefault((event.site, event.path, event.value.shape), []).append(offer)
    for group in groups.values():
        if len(group) == probe.runner.form.m > 1:
            places = tuple(offer.places[0] for offer in group)
            yield replace(group[0], places=places, value=sum(offer.value for offer in group))


def _targets(site: Site) -> str:
    node = site.statement
    return ast.unparse(
        node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
    )


def _name(site: Site, event: Event) -> str:
    if site.kind != "return":
        return site.names[0] if site.names else ""
    node, path = site.node.value, event.path
    if path and isinstance(path[0], int) and path[0] < len(getattr(node, "elts", ())):
        node, path = node.elts[path[0]], path[1:]
    return label((last_name(node), *path))


def _behind(
    step: Array, offers: list[tuple[_Offer, bool]], name: str
) -> tuple[_Offer, bool] | None:
    """Return the offer that a step is a multiple of, or failing that has the signs of."""

    def value(pair: tuple[_Offer, bool]) -> Array:
        return (pair[0].value.T if pair[1] else pair[0].value).ravel()

    def along(G: Array, direction: Array) -> bool:
        cosine = G @ direction / (np.linalg.norm(G) * np.linalg.norm(direction) or 1)
        return bool(abs(cosine) > 1 - 1e-11)

    offers = [pair for pair in offers if value(pair).any()]
    if step.size == 1:
        offers = [pair for pair in offers if _matches(pair[0].name, name)] or offers
    multiples = [pair for pair in offers if along(value(pair), step.ravel())]
    clear = abs(step.ravel()) > 1e-9 * abs(step).max()
    signed = [
        p for p in offers if abs(np.sign(value(p) * step.ravel())[clear].sum()) == clear.sum()
    ]
    if signed and step.size > 3 and not any(signed[0] is pair for pair in multiples):
        first = next((p for p in signed if p[0].handed), signed[0])
        if (
            not multiples
            or np.ptp(abs(step.ravel()[clear])) < 1e-2 * abs(step).max()
            or _clipped(step)
        ):
            multiples = [pair for pair in signed if along(value(pair), value(first))]
    handed = [pair for pair in multiples if pair[0].handed]
    named = [pair for pair in handed if _matches(pair[0].name, name)]
    return (named or handed or multiples or [None])[-1]


def _clipped(step: Array) -> bool:
    return bool((abs(step) > (1 - 1e-9) * abs(step).max()).sum() > 1)
