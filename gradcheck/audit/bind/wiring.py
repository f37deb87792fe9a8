"""What is known of a step that runs, and of one that does not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradcheck.audit.bind.chain import Block, Chain
from gradcheck.audit.bind.costs import Cost, find_costs, sees_the_masks
from gradcheck.audit.bind.handout import Gradients, find_gradients
from gradcheck.audit.bind.monitor import Event, passed_through
from gradcheck.audit.bind.output import Output, OutputFinder
from gradcheck.audit.bind.probe import Probe, place
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.state import Slot
from gradcheck.audit.bind.survey import Survey
from gradcheck.subject import Array


@dataclass(frozen=True)
class Miss:
    """A form that did not work. `progress` tells how far it got; the sizes are worth a try."""

    runner: Runner
    survey: Survey
    progress: int
    n_y: Sequence[int] = ()
    idle: bool = False  # it ran to the end, and was no step of training

    @cached_property
    def told(self) -> list[int]:
        """The sizes that the error names, and those on the line that raised it."""
        error = self.survey.error or next(iter(self.survey.setup_errors), None)
        text = str(error or "")
        if isinstance(error, AssertionError):
            for frame, line in passed_through(error)[-1:]:
                text += "".join(frame.f_globals["__source__"].text.splitlines()[line - 1 : line])
        return [int(n) for n in re.findall(r"(?<![\w.])\d+", text)[:8] if int(n) > 1]

    @cached_property
    def foreign(self) -> list[int]:
        """The sizes told that are neither our data's nor a parameter's: the code has them in it."""
        form, rounds = self.runner.form, self.survey.rounds.values()
        known = {size for watched in rounds for slot in watched.slots for size in slot.value.shape}
        known |= {form.n_x, form.n_y, form.m, form.n_y * form.m, form.n_x * form.m}
        return [n for n in self.told if not known & {n - 1, n}]

    @cached_property
    def slots(self) -> list[Slot]:
        """What the program held as its outer loops began."""
        return [slot for watched in [*self.survey.rounds.values()][:2] for slot in watched.slots]

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the matrices among them, without our data's if there are others."""
        shapes = [slot.value.shape for slot in self.slots if slot.value.ndim == 2]
        m = self.runner.form.m
        return [shape for shape in shapes if m not in shape or m == 1] or shapes

    @cached_property
    def outputs(self) -> int | None:
        """The width at which those matrices end, if they are plainly a network's layers."""
        matrices = [shape for shape in dict.fromkeys(self.shapes) if 1 not in shape]
        if len(matrices) < 2 or self.shapes[-1] == (1, 1):
            return None
        ends = [n for n in matrices[-1] if not {n - 1, n} & {*matrices[-2]}]
        biases = {max(shape) for shape in self.shapes if 1 in shape}
        last = matrices[-1] == self.shapes[-1] or set(ends) <= biases
        return ends[0] if len(ends) == 1 and last else None

    @property
    def starved(self) -> bool:
        """Whether a variable is unset after a loop that took no lap, as over too small a batch."""
        return bool(self.survey.skipped) and isinstance(self.survey.error, UnboundLocalError)

    @property
    def in_update(self) -> bool:
        """Whether the run got as far as a statement that updates an array, and that raised."""
        lines = [line for _, line in passed_through(self.survey.error)]
        updates = self.runner.program.outline.closure(*self.runner.plan.draft.block).updates
        return any(getattr(node, "lineno", None) in lines[-1:] for node in updates)


@dataclass(frozen=True, eq=False)
class Wiring:
    """A step that runs. The probe's slots are the parameters, and `used` marks its examples."""

    probe: Probe
    survey: Survey
    chain: Chain | None
    output: Output | None
    used: NDArray[np.bool_]
    moves: bool
    extra: Sequence[Slot] = ()
    faithful: bool = False  # the data has exactly the shapes of the author's own

    @property
    def runner(self) -> Runner:
        """How the step is run."""
        return self.probe.runner

    @cached_property
    def batch(self) -> tuple[Array, Array]:
        """The examples that the step trains on."""
        X, Y = self.probe.batch
        return X[:, self.used], Y[:, self.used]

    @cached_property
    def costs(self) -> list[Cost]:
        """The costs that the author computes of the very pass that the step trains on."""
        tail, handed = bool(self.used.all()), self.handed
        costs = find_costs(self.probe, self.output, self.batch[1], tail=tail, handed=handed)
        return [cost for cost in costs if sees_the_masks(self.probe, self.output, cost)]

    @cached_property
    def gradients(self) -> Gradients | None:
        """The author's gradient arrays, where the step shows them."""
        return find_gradients(self.probe)

    @property
    def handed(self) -> bool:
        """Whether the gradients are handed out, and not merely glimpsed on the way to an update."""
        return bool(self.gradients and self.gradients.handed)

    @cached_property
    def blocks(self) -> dict[str, Block] | None:
        """W1, b1, ... as places in theta, if they are all the parameters and share no entry."""
        if self.chain is None or self.extra or self.chain.layers[-1].A is None:
            return None
        found = {}
        for l, layer in enumerate(self.chain.layers, start=1):
            found[f"W{l}"] = layer.W
            found |= {f"b{l}": layer.b} if layer.b else {}
        counts = np.bincount(np.concatenate([block.index.ravel() for block in found.values()]))
        return found if counts.max() == 1 else None

    @cached_property
    def broadcast(self) -> Event | None:
        """The first event in which outputs and labels spread into a table of every pair."""
        (n, m), probe = self.batch[1].shape, self.probe
        widths = {size for value in probe.values for size in value.shape}
        sizes = {value.size for value in probe.values}
        side = m if m > 1 else n
        for event in probe.trial.events:
            if event.value.shape.count(side) > 1 and side > 1 and place(event) in probe.on_labels:
                plain = m > 1 and m not in widths and m != n
                if plain or (probe.site(event).tag != "product" and event.value.size not in sizes):
                    return event
        return None

    @cached_property
    def spoilt(self) -> bool:
        """Whether such a table reaches the update, and not only the cost."""
        if (event := self.broadcast) is None:
            return False
        trial = self.probe.run(taps={(event.site, event.visit): lambda table: table * 1.25})
        return not all(map(np.array_equal, trial.after or (), self.probe.trial.after or ()))

    @cached_property
    def other_labels(self) -> tuple[Array, ...]:
        """The label that a batch of one lacks, if the step takes that as we mean it too."""
        form, trial = self.runner.form, self.probe.relabelled
        if form.m > 1 or self.output is None or trial.error or trial.after is None:
            return ()
        Y = form.draw(self.probe.seed, shift=True)[1]
        return (Y,) if OutputFinder(self.probe, Y, trial).meets(self.output.value) else ()

    @property
    def is_certain(self) -> bool:
        """Whether a wrong gradient is surely the author's, and no misreading of the labels."""
        if self.met:
            return True
        if not self.chain and self._takes_several_steps:
            return False
        if not self.costs and self.recodes:
            return False
        plain = self.runner.form.coding == "matrix" and self.broadcast is None
        return self.faithful or bool(self.chain and plain)

    @property
    def _takes_several_steps(self) -> bool:
        """Whether the lap updates once for each example, and so is no single step."""
        probe, m = self.probe, self.runner.form.m
        return m > 1 and any(probe.trial.visits[e.site] >= m for e in probe.updates if e)

    @property
    def recodes(self) -> bool:
        """Whether the step makes targets of its own out of our labels."""
        return any(map(self._is_recoding, self.probe.trial.events))

    def _is_recoding(self, event: Event) -> bool:
        """Tell whether an event turns our labels into targets such as -1 and 1, or 0.1 and 0.9."""
        if event.value.size != self.batch[1].size or place(event) not in self.probe.on_labels:
            return False
        values = set(event.value.flat)
        return len(values) == 2 and 0 not in values

    @property
    def keeps_sizes(self) -> bool:
        """Whether no parameter is spread over the batch by the update."""
        pairs = zip(self.probe.values, self.probe.trial.after or (), strict=True)
        return all(before.size == after.size for before, after in pairs)

    @property
    def met(self) -> bool:
        """Whether the step was seen to compare its output with the labels as we meant them."""
        return bool(self.output and self.output.met)

    @property
    def quality(self) -> tuple[bool, bool, bool, bool]:
        """The evidence that this is how the author meant it. No gradient is looked at."""
        finished = self.probe.trial.error is None
        return self.met, self.broadcast is None, finished, self.chain is not None
