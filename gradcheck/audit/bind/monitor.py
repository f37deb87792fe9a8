"""The hooks that instrumented code calls."""

import ast
import random
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradcheck.audit.bind.absent import Absent, Halted, Missing
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import Path
from gradcheck.subject import Array

if TYPE_CHECKING:
    from gradcheck.audit.bind.supply import Supply

Key = tuple[int, int]  # a site, and which visit to it
Taps = Mapping[Key, Callable[[Any], Any]]
_METHODS = ("value", "assign", "draw", "skip", "report", "call", "setting", "loop", "lap")
_HOOKS = [(sys.intern(f"_gc_{method}"), method) for method in _METHODS]
_MAX_ABSENCES = 1000  # assigned in one run: by then its loops only pass absent values around
MAX_LAPS, _STATEMENT = 400_000, 0.25  # an assignment counts for a quarter of a lap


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
        self.laps, self.absences = 0.0, 0
        self.absent: str | None = None
        self.halted: Halted | None = None
        self.error: BaseException | None = None
        self.setup_errors: list[Exception] = []

    def hooks(self) -> dict[str, Any]:
        """Return the names that instrumented code needs."""
        return {hook: getattr(self, method) for hook, method in _HOOKS}

    def enter_block(self, *, written_out: bool) -> None:
        """The set-up is over."""
        self.in_block = written_out

    def release(self) -> None:
        """The run is over, so let go of its frames."""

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
            self.absences += absent
            if self.supply and not (absent and self.started):
                value = self.supply.assigned(place, value)
            elif absent and isinstance(place.node.targets[0], ast.Tuple | ast.List):
                value = [value] * len(place.names)
        return self.trace(site, value) if self.tracing else value

    def draw(self, site: int, value: Any) -> Any:
        """Turn a random choice of examples into the examples in order."""
        flat = isinstance(value, np.ndarray) and value.ndim == 1
        if self.supply and (flat or (type(value) is list and all(map(np.isscalar, value)))):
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
        elif self.started and isinstance(error, Missing) and len(passed_through(error)) > 1:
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

    def setting(self, site: int, value: Any) -> Any:
        """Fill in a field of an absent record. A script's data has its place in the plan."""
        if self.supply is None or type(value) is not Absent:
            return value
        name, function = last_name(self.sites[site].node), self.sites[site].function
        planned = role(name) in ("x", "y") and not function and not self.supply.paired
        return value if planned else self.supply.fill(name, value)

    def loop(self, site: int) -> "Monitor":
        self.loops.append([site, 0])
        return self

    def lap(self, site: int) -> bool:
        """Begin a lap of the innermost loop. Return True to leave the loop instead."""
        self.loops[-1][1] += 1
        self.laps += 1
        if self.laps > MAX_LAPS:
            raise Endless("a loop that does not end")  # noqa: EM101
        return self.absences > _MAX_ABSENCES and self.loops[-1][1] > 3

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        self.loops.pop()

    def note_absent(self, site: int, value: Absent) -> None:
        """Remember that the network computed with something absent."""
        place = self.sites[site]
        if self.started and (place.tag == "product" or isinstance(place.node, ast.AugAssign)):
            self.absent = self.absent or value.origin


def passed_through(error: BaseException | None) -> list[tuple[FrameType, int]]:
    """Return the frames of submitted code in a traceback, outermost first, with their lines."""
    stack = traceback.walk_tb(error.__traceback__ if error else None)
    return [(frame, line) for frame, line in stack if "__source__" in frame.f_globals]


def author_frames() -> list[FrameType]:
    """Return the author's frames, from the script inwards."""
    found, frame = [], sys._getframe(1)
    while True:
        if "__source__" in frame.f_globals:
            found.append(frame)
            if frame.f_code.co_name == "<module>":
                return found[::-1]
        assert frame.f_back is not None
        frame = frame.f_back
