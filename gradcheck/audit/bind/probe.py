"""Traces of one step, and what can be told by repeating it with something changed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.monitor import Event, Taps
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.trial import Lap, Trial
from gradcheck.subject import Array

Place = tuple[int, int, tuple[Any, ...]]

place: Callable[[Event], Place] = itemgetter(slice(3))
"""Returns what identifies an event from one run to the next."""


def differing(events: Sequence[Event], others: Sequence[Event]) -> set[Place]:
    """Return the places of the events that another run does not repeat."""
    values = {place(event): event.value for event in others}
    return {
        at
        for at, event in zip(map(place, events), events, strict=True)
        if at not in values or values[at].tobytes() != event.value.tobytes()
    }


def drawn(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw a parameter that hides nothing: no entry is near zero, and every Z is of order 1."""
    fan_in = max(shape) if len(shape) > 1 and min(shape) > 1 else np.prod(shape) ** 0.6
    U = rng.uniform(-0.8, 0.8, shape)
    return np.asarray((U + np.copysign(0.2, U)) * min(1.0, 2 / np.sqrt(fan_in)))


def _set_to(value: Array) -> Callable[[Any], Any]:
    def tap(held: Any) -> Any:
        if isinstance(held, np.ndarray) and held.size == value.size:
            held[...] = value.reshape(held.shape)
            return held
        return value.item() if isinstance(held, float) else held

    return tap


@dataclass(eq=False)
class Probe:
    """One step from given values of the slots, on the batch that `seed` draws."""

    runner: Runner
    lap: Lap
    values: Sequence[Array]
    seed: int

    @cached_property
    def batch(self) -> tuple[Array, Array]:
        """X and Y, in columns."""
        return self.runner.form.draw(self.seed)

    def site(self, event: Event) -> Site:
        """Return where an event happened."""
        return self.runner.program.sites[event.site]

    def run(
        self,
        values: Sequence[Array] | None = None,
        batch: tuple[Array, Array] | None = None,
        *,
        watch: Collection[int] | None = None,
        **options: Any,
    ) -> Trial:
        """Run the step again, by default on the same values and recording everything."""
        values = self.values if values is None else values
        return self.runner.trial(self.lap, values, batch or self.batch, watch=watch, **options)

    @cached_property
    def trial(self) -> Trial:
        """The step itself."""
        return self.run()

    @cached_property
    def guard(self) -> float:
        """The largest epsilon that the step adds under a logarithm or a division."""
        added = (event.value for event in self.trial.events if self.site(event).tag == "guard")
        return max([0.0, *(float(value) for value in added if not value.ndim and value <= 1e-3)])

    @cached_property
    def relabelled(self) -> Trial:
        """The step under other labels."""
        return self.run(batch=self.runner.form.draw(self.seed, shift=True))

    @cached_property
    def on_labels(self) -> set[Place]:
        """The events that depend on the labels."""
        return differing(self.trial.events, self.relabelled.events)

    @cached_property
    def forward(self) -> list[Event]:
        """The events that do not depend on the labels."""
        return [event for event in self.trial.events if place(event) not in self.on_labels]

    @cached_property
    def on_parameters(self) -> set[Place]:
        """The events that depend on the slots."""
        moved = self.run([np.asarray(value * 0.9) for value in self.values])
        return differing(self.trial.events, moved.events)

    def responds_to(self, X: Array, Y: Array) -> bool:
        """Tell whether the step is any different on another batch."""
        after = self.run(batch=(X, Y), watch=()).after
        return after is None or not all(map(np.array_equal, after, self.trial.after or ()))

    @cached_property
    def updates(self) -> list[Event | None]:
        """For each slot, the first event that holds its value after the step."""
        found: list[Event | None] = []
        for before, after in zip(self.values, self.trial.after or (), strict=False):
            same = (e for e in self.trial.events if e.value.size == after.size and not e.path)
            wanted = after.tobytes()
            moved = wanted != before.tobytes()
            found.append(next((e for e in same if moved and e.value.tobytes() == wanted), None))
        return found

    def undoing(self, values: Sequence[Array]) -> Taps:
        """Return taps that cancel the update, so that a cost computed after it is of `values`."""
        pairs = zip(self.updates, values, strict=False)
        return {(event.site, event.visit): _set_to(value) for event, value in pairs if event}
