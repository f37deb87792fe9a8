"""Watch a run with the author's own parameters, to see which loops change what."""

import ast
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from gradcheck.audit.bind import state
from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.monitor import Monitor, Stop, author_frames
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.state import Slot
from gradcheck.audit.bind.supply import Supply
from gradcheck.subject import Array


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
    endless: bool = False  # it was stopped as a training loop that learns nothing

    def read(self) -> list[Array]:
        """Return the slots' present values."""
        places = state.scopes(self.frames)
        return [state.read(places, slot.paths, slot.value) for slot in self.slots]


class Survey(Monitor):
    """Watches the first laps of every loop, and stops once one of them is plainly training.

    Given the loops `until`, it stops as soon as they have all begun.
    """

    def __init__(
        self,
        sites: Sequence[Site],
        supply: Supply,
        trains: Callable[[ast.AST], bool],
        until: Collection[int] = (),
    ) -> None:
        super().__init__(sites, supply)
        self.trains, self.until = trains, until
        self.m = supply.form.m
        self.visited: set[int] = set()
        self.entered: set[int] = set()  # the loops that took a lap
        self.skipped: set[int] = set()  # and those that took none
        self.products = self.volume = 0  # how many, and their entries
        self.product_sizes: set[int] = set()
        self.rounds: dict[int, Round] = {}
        self.open: dict[int, Round] = {}  # by depth

    def enter_block(self, *, written_out: bool) -> None:
        super().enter_block(written_out=written_out)
        self.tracing = True

    def release(self) -> None:
        for watched in self.rounds.values():
            watched.frames.clear()

    def trace(self, site: int, value: Any) -> Any:
        self.visited.add(site)
        if isinstance(value, Absent):
            self.note_absent(site, value)
        elif self.sites[site].tag == "product":
            self.started = True
            self.products += 1
            self.volume += (size := getattr(value, "size", 0))
            self.product_sizes.add(size)
        return value

    def lap(self, site: int) -> bool:
        if super().lap(site):
            return True
        depth, count = len(self.loops), self.loops[-1][1]
        if count == 1 and self.tracing and site not in self.rounds and self._may_train(site, depth):
            frames = author_frames()
            self.rounds[site] = Round(site, frames, state.snapshot(frames), self.products)
            self.open[depth] = self.rounds[site]
            if self.until and all(each in self.rounds for each in self.until):
                raise Stop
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
        elif count > max(self.m, 8) and (watched.repeats or self._counts_epochs(watched)):
            watched.endless = not watched.repeats
            raise Stop

    def _counts_epochs(self, watched: Round) -> bool:
        """Tell a training loop by its name or its length, although it has changed nothing."""
        node = self.sites[watched.site].node
        if watched.laps > 300 and watched.products > 1:
            return True
        names = ast.walk(node.iter if isinstance(node, ast.For) else node.test)
        named = watched.laps == max(self.m, 8) + 1 and any(
            role(last_name(name)) == "epochs" for name in names
        )
        return (named or watched.laps > 1100) and self.trains(node)

    def _close(self, watched: Round) -> None:
        watched.after = watched.read()
        watched.products = self.products - watched.products

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        watched = self.open.pop(len(self.loops), None)
        if watched and watched.after is None and not isinstance(error, Stop):
            self._close(watched)
        site, laps = self.loops.pop()
        if self.tracing and error is None:
            (self.entered if laps else self.skipped).add(site)


def _is_long(loop: ast.For | ast.While) -> bool:
    return isinstance(loop, ast.While) or not re.search(
        r"\bL\b|layer|len\(|zip", ast.unparse(loop.iter)
    )
