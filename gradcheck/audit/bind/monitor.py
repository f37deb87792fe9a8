"""The hooks that instrumented code calls, and the two ways in which we watch a run."""

import ast
import random
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradcheck.audit.bind import state
from gradcheck.audit.bind.absent import Absent, Halted, Missing
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.state import Path, Slot
from gradcheck.subject import Array

if TYPE_CHECKING:
    from gradcheck.audit.bind.supply import Supply

Key = tuple[int, int]  # a site, and which visit to it
Taps = Mapping[Key, Callable[[Any], Any]]
MAX_LAPS, _STATEMENT = 400_000, 0.25  # an assignment counts for a quarter of a lap
_MAX_ENTRIES = 200_000  # recorded at one site: a loop over single entries would fill the memory


class Stop(BaseException):
    """We have seen enough of this run."""


class Endless(Halted):
    """A loop ran for longer than any one step of training should."""


class Event(NamedTuple):
    """A value that appeared at a site. `path` leads into a returned tuple, list or dict."""

    site: int
    visit: int
    path: Path
    value: Array


def reseed() -> None:
    """Make what follows draw the same random numbers each time."""
    np.random.seed(0)  # noqa: NPY002 - it is the author's global generator
    random.seed(0)


class Monitor:
    """Lets code run, filling absent values from `supply` until the network starts."""

    def __init__(self, sites: Sequence[Site], supply: "Supply | None" = None) -> None:
        self.sites, self.supply = sites, supply
        self.loops: list[list[int]] = []  # the site and the laps begun, outermost first
        self.tracing = self.started = self.in_block = False
        self.laps = 0.0
        self.absent: str | None = None
        self.halted: Halted | None = None
        self.error: BaseException | None = None
        self.setup_errors: list[Exception] = []

    def hooks(self) -> dict[str, Any]:
        """Return the names that instrumented code needs."""
        names = ("value", "assign", "draw", "skip", "report", "call", "loop", "lap")
        return {f"_gc_{name}": getattr(self, name) for name in names}

    def enter_block(self, *, written_out: bool) -> None:
        """The set-up is over."""
        self.in_block = written_out

    def trace(self, site: int, value: Any) -> Any:
        """Look at a value, and return the one to go on with."""
        return value

    def value(self, site: int, value: Any) -> Any:
        return self.trace(site, value) if self.tracing else value

    def assign(self, site: int, value: Any) -> Any:
        self.laps += _STATEMENT
        if type(value) in (int, float, str) or isinstance(value, Absent):
            place = self.sites[site]
            absent = isinstance(value, Absent)
            if self.supply and not (absent and self.started):
                value = self.supply.assigned(place, value)
            elif absent and isinstance(place.node.targets[0], ast.Tuple | ast.List):
                value = [value] * len(place.names)
        return self.trace(site, value) if self.tracing else value

    def draw(self, site: int, value: Any) -> Any:
        """Turn a random choice of examples into the examples in order."""
        if self.supply and isinstance(value, np.ndarray | list) and np.ndim(value) == 1:
            picks, m = np.asarray(value), self.supply.form.m
            if picks.dtype.kind == "i" and picks.size and picks.min() >= 0 and picks.max() < m:
                ordered = np.arange(len(picks)) % m
                return ordered.tolist() if isinstance(value, list) else ordered
        return self.value(site, value)

    def skip(self, site: int) -> Any:
        error = sys.exception()
        if isinstance(error, Endless):
            raise error
        if self.started and isinstance(error, Halted):
            self.halted = self.halted or error
        elif self.started and isinstance(error, Missing) and _depth(error) > 1:
            self.absent = self.absent or str(error)
        absent = Absent(str(error))
        return self.assign(site, absent) if isinstance(self.sites[site].node, ast.Assign) else None

    def report(self, site: int, due: Any) -> Any:
        return due

    def call(self, site: int, function: Any) -> Any:
        if self.supply is None:
            return function
        # In a written-out loop, "relu" is passed to a layer and its partner: it is no option.
        return self.supply.calling(function, options=not self.in_block)

    def loop(self, site: int) -> "Monitor":
        self.loops.append([site, 0])
        return self

    def lap(self, site: int) -> bool:
        """Begin a lap of the innermost loop. Return True to leave the loop instead."""
        self.loops[-1][1] += 1
        self.laps += 1
        if self.laps > MAX_LAPS:
            raise Endless("a loop that does not end")  # noqa: EM101
        return False

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        self.loops.pop()

    def note_absent(self, site: int, value: Absent) -> None:
        """Remember that the network computed with something absent."""
        place = self.sites[site]
        if self.started and (place.tag == "product" or isinstance(place.node, ast.AugAssign)):
            self.absent = self.absent or value.origin


def _depth(error: BaseException) -> int:
    """Count the author's frames that an error passed through."""
    return sum(
        "__source__" in frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _is_long(loop: ast.For | ast.While) -> bool:
    return isinstance(loop, ast.While) or not re.search(
        r"\bL\b|layer|len\(|zip", ast.unparse(loop.iter)
    )


def _frames() -> list[FrameType]:
    """Return the author's frames, from the script inwards."""
    found, frame = [], sys._getframe(1)
    while True:
        if "__source__" in frame.f_globals:
            found.append(frame)
            if frame.f_code.co_name == "<module>":
                return found[::-1]
        assert frame.f_back is not None
        frame = frame.f_back


@dataclass
class Round:
    """The first lap of a loop: what the program held before it, and what the lap made of that."""

    site: int
    frames: list[FrameType] = field(repr=False)
    slots: list[Slot]
    products: int
    after: list[Array] | None = None
    laps: int = 1
    repeats: bool = False

    def read(self) -> list[Array]:
        """Return the slots' present values."""
        places = state.scopes(self.frames)
        return [state.read(places, slot.paths, slot.value) for slot in self.slots]


class Survey(Monitor):
    """Watches the first laps of every loop, and stops once one of them is plainly training."""

    def __init__(
        self, sites: Sequence[Site], supply: "Supply", trains: Callable[[ast.AST], bool]
    ) -> None:
        super().__init__(sites, supply)
        self.trains = trains
        self.m = supply.form.m
        self.visited: set[int] = set()
        self.products = 0
        self.rounds: dict[int, Round] = {}
        self.open: dict[int, Round] = {}  # by depth

    def enter_block(self, *, written_out: bool) -> None:
        super().enter_block(written_out=written_out)
        self.tracing = True

    def trace(self, site: int, value: Any) -> Any:
        self.visited.add(site)
        if isinstance(value, Absent):
            self.note_absent(site, value)
        elif self.sites[site].tag == "product":
            self.started = True
            self.products += 1
        return value

    def lap(self, site: int) -> bool:
        super().lap(site)
        depth, count = len(self.loops), self.loops[-1][1]
        if count == 1 and self.tracing and site not in self.rounds and self._may_train(site, depth):
            frames = _frames()
            self.rounds[site] = Round(site, frames, state.snapshot(frames), self.products)
            self.open[depth] = self.rounds[site]
        elif (watched := self.open.get(depth)) and count > 1:
            self._again(watched, count)
        return False

    def _may_train(self, site: int, depth: int) -> bool:
        """The call graph misses what is called through a variable, so outer loops always may."""
        if depth > 6 or len(self.open) < depth - 1:
            return False
        node, ours = self.sites[site].node, not self.sites[site].source.lines
        return (
            ours
            or not node.lineno
            or self.trains(node)
            or (depth == 2 and not self.products and _is_long(node))
        )

    def _again(self, watched: Round, count: int) -> None:
        watched.laps = count
        if self.absent and count > 3:
            raise Stop
        if count == 2:
            self._close(watched)
        elif count == 3 and watched.after:
            for slot, once, twice in zip(watched.slots, watched.after, watched.read(), strict=True):
                first = slot.value
                if first.shape == once.shape == twice.shape and first.size > 1:
                    again = bool(((first != once) & (once != twice)).any())
                    watched.repeats |= again
                    matrix = first.ndim == 2 and min(first.shape) > 1 and self.m not in first.shape
                    if again and matrix and first.any() and watched.products:
                        raise Stop
        # A loop that sums over the examples repeats too, but it ends by itself.
        elif count > max(self.m, 8) and (watched.repeats or (count > 300 and watched.products > 1)):
            raise Stop

    def _close(self, watched: Round) -> None:
        watched.after = watched.read()
        watched.products = self.products - watched.products

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        watched = self.open.pop(len(self.loops), None)
        if watched and watched.after is None and not isinstance(error, Stop):
            self._close(watched)
        self.loops.pop()


@dataclass(frozen=True)
class Lap:
    """The loop whose lap is one step of training, and the slots that we set before it."""

    site: int
    slots: tuple[Slot, ...]


class Trial(Monitor):
    """Sets the parameters, lets one step run, and reads them back.

    It records the values at the sites in `watch`, or at all sites if that is None, and passes the
    values at `taps` through the given functions. With `tail`, progress reports are all due, and
    the program goes on after the step with its loops cut short. With `steps` = 2, it is the second step that counts.
    """

    def __init__(
        self,
        sites: Sequence[Site],
        supply: "Supply",
        lap: Lap,
        values: Sequence[Array],
        *,
        watch: Collection[int] | None = (),
        taps: Taps | None = None,
        tail: bool = False,
        steps: int = 1,
    ) -> None:
        super().__init__(sites, supply)
        self.step, self.values, self.watch, self.taps = lap, values, watch, taps or {}
        self.tail, self.steps = tail, steps
        self.events: list[Event] = []
        self.visits: Counter[int] = Counter()
        self.after: list[Array] | None = None
        self.within = 0  # how many of the events came before the step ended
        self.frames: list[FrameType] = []
        self._depth = self._leaving = 0

    def trace(self, site: int, value: Any) -> Any:
        if self.watch is not None and site not in self.watch:
            return value
        visit = self.visits[site]
        self.visits[site] = visit + 1
        if self.taps and (site, visit) in self.taps:
            value = self.taps[site, visit](value)
        kind = self.sites[site].kind
        if (
            visit > 8
            and visit * (getattr(value, "size", 1) + 100 if not isinstance(value, Absent) else 1)
            > _MAX_ENTRIES
        ):
            return value
        if isinstance(value, np.ndarray | float) and getattr(value, "dtype", float) != object:
            if (array := state.as_array(value)) is not None:
                self.events.append(Event(site, visit, (), array))
        elif isinstance(value, Absent):
            self.note_absent(site, value)
        elif kind == "return":
            self.events += [Event(site, visit, p, a) for p, _, a in state.leaves(value)]
        elif kind != "part" and (array := state.as_array(value)) is not None:
            self.events.append(Event(site, visit, (), array))
        return value

    def lap(self, site: int) -> bool:
        super().lap(site)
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
        self.frames, self._depth = _frames(), len(self.loops)
        places = state.scopes(self.frames)
        for slot, value in zip(self.step.slots, self.values, strict=True):
            state.write(self.frames, places, slot.paths, value)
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
        self.within, self._leaving, self.started = len(self.events), len(self.loops), False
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
