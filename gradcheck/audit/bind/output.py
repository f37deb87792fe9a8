"""Find the network's output among the events of a step: the value that meets the labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradcheck.audit.bind.chain import OWN, Layer, Seen, explained, in_columns, textbook_activations
from gradcheck.audit.bind.monitor import Event
from gradcheck.audit.bind.probe import Place, Probe, place
from gradcheck.audit.bind.trial import Trial
from gradcheck.subject import Array

_TEXTBOOK = ("softmax", "sigmoid", "tanh", "relu", "identity")


@dataclass(frozen=True)
class Output:
    """Where the output appears. `met` is whether the step compared it with the labels we meant.

    It has no places if it is never formed whole, as under a log-softmax.
    """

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


@dataclass(eq=False)
class OutputFinder:
    """Looks for the output in one probe, whose step trained on the labels `Y`."""

    probe: Probe
    Y: Array
    relabelled: Trial | None = None  # the run to look in, if not the probe's own

    @cached_property
    def _readings(self) -> list[tuple[list[Event], Array]]:
        return list(in_columns(self.probe.forward, *self.Y.shape))

    @cached_property
    def _errors(self) -> Seen:
        """The sizes of the numbers that depend on the labels."""
        # A larger array is one over which the labels were broadcast.
        probe, largest = self.probe, self.Y.size
        mixed = (
            e.value for e in (self.relabelled or probe.trial).events if place(e) in probe.on_labels
        )
        return Seen((abs(v) for v in mixed if v.size <= largest), 1e-8 + 100 * probe.guard)

    def meets(self, A: Array) -> bool:
        """Tell whether y - a was formed, or log(a) or 1 / a at the very entries where y is 1."""
        Y = self.Y
        right = A[Y == 1] if Y.any() else 1 - A.ravel()
        if not np.isfinite(right).all() or np.isin(right, (0, 1)).all():
            return False
        if any(self._errors.has(abs(way)).all() for way in (np.log(abs(right)), 1 / right)):
            return True
        scales = (1, 2, 1 / Y.shape[1], 2 / Y.shape[1], 2 / Y.size)
        return any(self._errors.has(scale * abs(A - Y)).all() for scale in scales)

    def _at(self, some: list[Event], A: Array) -> Output:
        whole = some[0].value.squeeze()
        upright = len(some) == 1 and whole.shape == A.shape and np.allclose(whole, A)
        return Output(tuple(map(place, some)), A, not upright, self.meets(A))

    def textbook(self, last: Layer) -> Iterator[tuple[Output, Layer]]:
        """Yield each textbook activation of the last layer whose values the step formed."""
        for layer in textbook_activations(last, _TEXTBOOK[len(self.Y) == 1 :]):
            A = layer.A
            assert A is not None
            close = 1e-7 * abs(A).max()
            if some := next((e for e, B in self._readings if abs(A - B).max() <= close), None):
                yield self._at(some, A), layer
            elif layer.activation != "relu" and self.meets(A):
                yield Output((), A, transposed=False, met=True), layer

    def other(self, last: Layer | None) -> tuple[Output | None, Layer | None]:
        """Return the output where no textbook activation met the labels, and the last layer."""
        probe, events = self.probe, self.probe.trial.events
        last = last if last and last.Z.shape == self.Y.shape else None

        def own(some: list[Event], A: Array) -> tuple[Output, Layer | None]:
            named = last and explained(last, A)
            if named and named.mask is not None:
                named = replace(named, activation=OWN, mask=None)
            return self._at(some, A), named

        stated = [
            (some, A)
            for some, A in self._readings
            if place(some[0]) in probe.on_parameters and probe.site(some[0]).kind != "part"
        ]
        if met := next((pair for pair in stated if self.meets(pair[1])), None):
            return own(*met)
        textbook = next(self.textbook(last), None) if last else None
        if textbook and textbook[1].activation != "identity":
            return textbook
        # Failing that, it is the last thing computed before the labels came in.
        mixed = probe.on_labels & probe.on_parameters
        first = next((i for i, event in enumerate(events) if place(event) in mixed), len(events))
        early = set(map(place, events[:first]))
        if before := [pair for pair in stated if place(pair[0][0]) in early]:
            return own(*before[-1])
        return textbook or (None, None)
