"""Set the parameters, let one step run, and record its values."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.monitor import Event, Monitor, Stop, Taps, author_frames, reseed
from gradcheck.audit.bind.state import Slot
from gradcheck.audit.bind.supply import Supply
from gradcheck.subject import Array

_LARGE = 4096
_MAX_ENTRIES = 200_000  # recorded at one site: a loop over single entries would fill the memory


@dataclass(frozen=True)
class Lap:
    """The loop whose lap is one step of training, and the slots that we set before it.

    `velocities` start a little away from zero, which would bend the first step.
    """

    site: int
    slots: tuple[Slot, ...]
    velocities: tuple[Slot, ...] = ()


class Trial(Monitor):
    """Sets the parameters, lets one step run, and reads them back.

    It records the values at the sites in `watch`, or at all sites if that is None, and passes the
    values at `taps` through the given functions. With `tail`, progress reports are all due, and
    the program goes on after the step with its loops cut short. With `steps` = 2, it is the second
    step that counts. The run ends at the first value at the site `until`, if there is one.
    """

    def __init__(
        self,
        sites: Sequence[Site],
        supply: Supply,
        lap: Lap,
        values: Sequence[Array],
        *,
        watch: Collection[int] | None = (),
        taps: Taps | None = None,
        tail: bool = False,
        steps: int = 1,
        until: int | None = None,
    ) -> None:
        super().__init__(sites, supply)
        self.step, self.values, self.watch, self.taps = lap, values, watch, taps or {}
        self.tail, self.steps, self.until = tail, steps, until
        self.events: list[Event] = []
        self.visits: Counter[int] = Counter()
        self.after: list[Array] | None = None
        self.frames: list[FrameType] = []
        self._copies: dict[object, Array] = {}
        self._depth = self._leaving = 0

    def release(self) -> None:
        self.frames.clear()

    def value(self, site: int, value: Any) -> Any:
        watched = self.tracing and (self.watch is None or site in self.watch)
        return self.trace(site, value) if watched else value

    def trace(self, site: int, value: Any) -> Any:
        if self.watch is not None and site not in self.watch:
            return value
        visit = self.visits.get(site, 0)
        self.visits[site] = visit + 1
        if self.taps and (site, visit) in self.taps:
            value = self.taps[site, visit](value)
        array = isinstance(value, np.ndarray)
        size = value.size if array else 1
        if visit > 8 and visit * (size + 100) > _MAX_ENTRIES:
            return value
        if value.dtype.kind in "fiub" if array else isinstance(value, float):
            copy = np.array(value, float) if size < _LARGE else self._shared(value)
            self.events.append(Event(site, visit, (), copy))
        elif isinstance(value, Absent):
            self.note_absent(site, value)
        elif (kind := self.sites[site].kind) == "return":
            self.events += [Event(site, visit, p, a) for p, _, a in state.leaves(value)]
        elif kind != "part" and (numbers := state.as_array(value)) is not None:
            self.events.append(Event(site, visit, (), numbers))
        if site == self.until:
            self.after, self._depth = list(self.values), 0
            raise Stop
        return value

    def _shared(self, value: Array) -> Array:
        """Copy a large array once, however often the step reads it or hands it on."""
        key = value.shape, value.flat[0], value.flat[value.size // 2]
        if key not in self._copies or not np.array_equal(self._copies[key], value):
            self._copies[key] = np.array(value, float)
        return self._copies[key]

    def lap(self, site: int) -> bool:
        if super().lap(site):
            return True
        if site == self.step.site and self.after is None:
            if self._depth:
                self._end()
            if self.after is None:
                self._begin()
        if self.after is not None and self.loops[-1][1] > 5000:
            raise Stop
        return len(self.loops) <= self._leaving

    def report(self, site: int, due: Any) -> Any:
        return due or (self.tail and self.tracing)

    def _begin(self) -> None:
        self.frames, self._depth = author_frames(), len(self.loops)
        places = state.scopes(self.frames)
        for slot, value in zip(self.step.slots, self.values, strict=True):
            state.write(self.frames, places, slot.paths, value)
        for slot in self.step.velocities:  # not to zero, as the update may divide by it
            state.write(self.frames, places, slot.paths, slot.value * 1e-20)
        reseed()
        self.events.clear()
        self.visits.clear()
        self.started, self.tracing = True, self.watch is None or bool(self.watch)

    def _end(self) -> None:
        self.steps, self._depth = self.steps - 1, 0
        if self.steps > 0 and self.error is None:
            return
        places = state.scopes(self.frames)
        pairs = zip(self.step.slots, self.values, strict=True)
        self.after = [state.read(places, slot.paths, value) for slot, value in pairs]
        self._leaving, self.started = len(self.loops), False
        if not self.tail:
            raise Stop

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        try:
            if len(self.loops) == self._depth:
                self.error = error
                self._end()
        finally:
            self.loops.pop()
            self._leaving = min(self._leaving, len(self.loops))
