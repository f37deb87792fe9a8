"""Run a plan from the top. Every run builds the program's state afresh, so none leaks."""

import copy
import gc
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.monitor import Monitor, Stop, reseed
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import Role, role
from gradcheck.audit.bind.state import is_huge
from gradcheck.audit.bind.supply import DATA, Options, Supply
from gradcheck.audit.bind.survey import Survey
from gradcheck.audit.bind.trial import Lap, Trial
from gradcheck.subject import Array

_LARGE = 200_000
Watcher = TypeVar("Watcher", bound=Monitor)


@dataclass(frozen=True)
class Runner:
    """A plan, with a form for its data and a setting for its options."""

    program: Program
    plan: Plan
    form: Form
    options: Options = field(default_factory=dict)

    def survey(self, X: Array, Y: Array, until: Collection[int] = ()) -> Survey:
        """Run with the author's own parameters, to see which loops change what."""
        trains = self.program.outline.trains
        return self._run(Survey(self.program.sites, self.supply(X, Y), trains, until))

    def as_written(self) -> Survey:
        """Run on the data that the script itself makes."""
        supply = self.supply(*self.form.draw(0))
        survey = Survey(self.program.sites, supply, self.program.outline.trains)
        return self._run(survey, copy.deepcopy(self.plan.samples))

    def trial(
        self, lap: Lap, values: Sequence[Array], batch: tuple[Array, Array], **options: Any
    ) -> Trial:
        """Run one step from the given values of the lap's slots. The options are `Trial`'s."""
        if sum(value.size for value in values) > _LARGE:
            gc.collect()  # a finished run is a cycle of frames, and the collector ignores sizes
        return self._run(Trial(self.program.sites, self.supply(*batch), lap, values, **options))

    def supply(self, X: Array, Y: Array) -> Supply:
        """Return the values for a run on a batch."""
        usage = self.program.usage
        return Supply(self.form, X, Y, usage, self.options, everywhere=not self.plan.data)

    def _run(self, monitor: Watcher, samples: Mapping[Role, Any] | None = None) -> Watcher:
        program, plan, supply = self.program, self.plan, monitor.supply
        assert supply is not None
        source = plan.draft.source
        scope = program.namespace(source)
        scope.update(course_parameters=supply.parameters, course_activations=supply.activations)
        for name in plan.holes:
            scope.setdefault(name, supply.fill(name, Absent(f"`{name}`")))
        data = {
            name: samples[meant] if samples else supply.fill(name, None, meant)
            for name, meant in plan.data.items()
        }
        scope.update(data)
        program.watch(monitor)
        reseed()
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                for node in plan.setup:
                    if error := program.attempt(source, node, scope):
                        monitor.setup_errors.append(error)
                        for name in program.outline.facts(node).binds:
                            if isinstance(scope[name], Absent) and role(name) not in DATA:
                                scope[name] = supply.fill(name, scope[name])
                    scope.update(data)
                    for module, name in program.counts:
                        setattr(module, name, supply.fill(name, None))
                for name, value in scope.items():
                    wanted = isinstance(value, Absent) and role(name) in DATA
                    if wanted and not program.usage.is_called(name):
                        scope[name] = supply.fill(name, value)
                monitor.enter_block(written_out=plan.draft.origin == "loop")
                for node in (plan.loop, *(plan.epilogue if isinstance(monitor, Trial) else ())):
                    exec(program.code(source, node), scope)  # noqa: S102 - running it is our job
            except Stop:
                pass
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it may raise anything
                if not isinstance(monitor, Trial) or monitor.after is None:
                    monitor.error = error
        program.laps += monitor.laps
        if not program.is_edited:
            monitor.release()
            # The scope is a cycle, so free it by hand. A traceback needs what it can show.
            failed = monitor.error or monitor.setup_errors or monitor.halted
            for name in [name for name in scope if not failed or is_huge(scope[name])]:
                del scope[name]
        return monitor
