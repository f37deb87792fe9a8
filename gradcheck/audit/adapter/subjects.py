"""Run an adapter, and return its Subjects in a form that the checks can rely on."""

import ast
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from gradcheck.audit.adapter.code import Code
from gradcheck.audit.bind.absent import Absent, Missing
from gradcheck.audit.bind.monitor import Monitor, reseed
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.state import NUMBERS
from gradcheck.subject import Labels, Subject

FILE = "(adapter)"
BLANK = "FILL_IN"
_CALLED = ("forward", "cost", "gradients", "step", "initialise", "unroll")


class Mistake(Exception):
    """The adapter does not keep to its contract. The message completes "the adapter ..."."""


class Watch(Monitor):
    """Notes which of the author's code runs, and the largest epsilon in it."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.sites)
        self.program = program
        self.visited: set[int] = set()
        self.guard = 0.0
        self.tracing = self.started = True

    def trace(self, site: int, value: Any) -> Any:
        self.visited.add(site)
        if isinstance(value, Absent):
            self.note_absent(site, value)
        elif isinstance(value, NUMBERS) and self.sites[site].tag == "guard" and value <= 1e-3:
            self.guard = max(self.guard, float(value))
        return value

    def watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that draws the same random numbers each time, and is watched."""

        def call(*args: Any) -> Any:
            self.laps, self.absent, self.halted = 0, None, None
            self.program.watch(self)
            reseed()
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    return function(*args)
            finally:
                # A statement that needed something absent was skipped, so nothing after it counts.
                if self.halted or self.absent:
                    raise self.halted or Missing(self.absent)

        return call


@dataclass(frozen=True)
class Adapted:
    """The networks that an adapter describes, and the watch that is kept on their code."""

    subjects: list[Subject]
    watch: Watch
    tree: ast.Module


def adapted(program: Program, text: str) -> Adapted:
    """Run an adapter on a submission. Raise what the adapter or the author's code raises."""
    tree = ast.parse(text, FILE)
    code = Code(program, {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)})
    scope: dict[str, Any] = {"__name__": "adapter"}
    exec(compile(tree, FILE, "exec", dont_inherit=True), scope)  # noqa: S102
    if not callable(scope.get("subject")):
        msg = "has no function `subject(code)`"
        raise Mistake(msg)
    watch = Watch(program)
    given = watch.watched(scope["subject"])(code)
    subjects = list(given) if isinstance(given, list | tuple) and given else [given]
    return Adapted([_watched(subject, watch) for subject in subjects], watch, tree)


def _watched(subject: Subject, watch: Watch) -> Subject:
    _validate(subject)
    functions = {name: getattr(subject, name) for name in _CALLED}
    if cost := subject.cost:
        functions["cost"] = lambda *case: float(np.sum(cost(*case)))
    calls: dict[str, Any] = {name: watch.watched(f) for name, f in functions.items() if f}
    options = {name: _watched(other, watch) for name, other in subject.options.items()}
    return replace(subject, **calls, options=options)


def _validate(subject: Any) -> None:
    problem = None
    if not isinstance(subject, Subject):
        problem = f"must give a Subject or a list of them, not {subject!r:.60}"
    elif not (subject.gradients or subject.step):
        problem = "gives neither `gradients` nor `step`, so there is nothing to check"
    elif odd := [n for n in _CALLED if not callable(getattr(subject, n) or print)]:
        problem = f"must give a function for `{odd[0]}`"
    elif subject.labels not in get_args(Labels):
        problem = f"must choose `labels` from {', '.join(get_args(Labels))}"
    elif subject.sizes is not None and not _are_sizes(subject.sizes):
        problem = "must give `sizes` as (n_x, ..., n_y), each a positive integer or None"
    elif not isinstance(subject.options, Mapping):
        problem = "must give `options` as a dict of Subjects"
    if problem:
        raise Mistake(problem)


def _are_sizes(sizes: Any) -> bool:
    listed = isinstance(sizes, list | tuple) and len(sizes) > 1
    return listed and all(n is None or (isinstance(n, int) and n > 0) for n in sizes)
