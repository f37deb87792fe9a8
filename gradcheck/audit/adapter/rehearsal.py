"""Fill in an adapter by running its lines, and looking for the values that discovery saw."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import refnn
from gradcheck.audit.adapter.code import Code
from gradcheck.audit.adapter.script import Script, names_in, same
from gradcheck.audit.adapter.sketch import Body, Sketch
from gradcheck.audit.adapter.subjects import Watch
from gradcheck.audit.bind import state
from gradcheck.audit.bind.bound import Translator, bound
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.wiring import Wiring
from gradcheck.audit.judge.network import cases
from gradcheck.subject import Params, course_shapes

_TO_THEIRS = ("{}", "{}.T", "{}[:, 0]", "{}[0]", "{}.item()")
_TO_OURS = (
    *("{}", "{}.T", "{}[:, None]", "{}[None]", "np.reshape({}, (1, 1))"),
    *("np.array({})", "np.array({}).T", "np.array({})[:, None]", "{}[:, :, 0].T"),
)


class Rehearsal:
    """Runs lines of an adapter on one case. No true gradient is ever looked at."""

    def __init__(self, wiring: Wiring, knobs: dict[str, tuple[float, float]]) -> None:
        self.wiring, self.network, self.knobs = wiring, bound(wiring), knobs
        program = wiring.runner.program
        self.script = Script(wiring.runner, {str(role(name)): name for name in knobs})
        self.code = Code(program, program.outline.closure(*wiring.runner.plan.draft.block).reads)
        self.watch = Watch(program)
        modules = (program.module(source) for source in program.sources.values())
        self._globals = [(vars(module), dict(vars(module))) for module in modules]
        self.case = next(cases(self.network, 0))
        self.params = self.case.params
        self.slots = Translator(wiring).values(self.case.params)

    def close(self) -> None:
        """Undo what the lines did to the submission's globals."""
        for present, original in self._globals:
            present.clear()
            present.update(original)

    def scope(self, lines: Sequence[str], result: str = "None") -> dict[str, Any]:
        """Return the variables after some lines, with the value of `result` under "result"."""
        self.close()
        _, X, Y = self.case.arguments()
        scope = {"code": self.code, "np": np, "refnn": refnn, "print": lambda *_, **__: None}
        scope |= {"params": {k: v.copy() for k, v in self.params.items()}, "X": X, "Y": Y}
        scope |= {name: off for name, (off, _) in self.knobs.items()}
        self.watch.watched(exec)("\n".join([*lines, f"result = {result}"]), scope)
        return scope

    def gives(self, lines: Sequence[str], result: str, wanted: Any) -> bool:
        """Tell whether lines run, and leave an expression with the wanted value."""
        with suppress(Exception):
            return same(self.scope(lines, result)["result"], wanted)
        return False

    def runnable(self, lines: Sequence[str], *, unless: Sequence[str] = ()) -> list[str]:
        """Return the lines that run, and that read none of some names."""
        kept: list[str] = []
        for line in lines:
            if not {*unless} & {*names_in([line], ast.Load)} and self.gives([*kept, line], "0", 0):
                kept.append(line)
        return kept

    def sketch(self) -> Sketch:
        """Return the adapter, with a blank for whatever could not be found."""
        subject, (params, X, Y) = self.network.subject, self.case.arguments()
        setup = self.runnable(self.script.setup)
        load, read, shapes = self._parameters(setup)
        build, block = [*setup, *load], self.script.block
        wanted: dict[str, Any] = {"forward": subject.forward(params, X)}
        bodies = {"forward": self._output(build, wanted["forward"])}
        if subject.cost:
            wanted["cost"] = subject.cost(params, X, Y)
            forms = ("{}", "np.sum({})", "np.mean({})")
            bodies["cost"] = self._found(build, {"": wanted["cost"]}, forms) or Body()
        if subject.gradients and self.network.handed:
            wanted["gradients"] = self._named(subject.gradients(params, X, Y), "d")
            body = self._found(build, wanted["gradients"], _TO_OURS)
            bodies |= {"gradients": body or Body()} if body or not subject.step else {}
        if subject.step:
            wanted["step"] = self._named(subject.step(params, X, Y), "")
            direct = (
                Body(block, read) if self.gives([*build, *block], read, wanted["step"]) else None
            )
            bodies["step"] = direct or self._found(build, wanted["step"], _TO_OURS) or Body()

        def hold(build: list[str], some: dict[str, Body]) -> bool:
            return all(self.gives([*build, *b.lines], b.result, wanted[k]) for k, b in some.items())

        # The author's dict of gradients may hold more than was looked for.
        done = {k: body for k, body in bodies.items() if body.result != Body.result}
        wanted = {k: self.scope([*build, *b.lines], b.result)["result"] for k, b in done.items()}

        def shortened(kind: str, body: Body) -> Body:
            lines = _fewest(body.lines, lambda rest: hold(build, {kind: replace(body, lines=rest)}))
            return replace(body, lines=lines)

        done = {kind: shortened(kind, body) for kind, body in done.items()}
        bodies |= done
        build = (
            [*_fewest(setup, lambda rest: hold([*rest, *load], done)), *load]
            if done == bodies
            else build
        )
        if subject.initialise:
            bodies |= self._initialiser(setup, read)
        settings = {"sizes": repr(self.network.sizes)}
        settings |= {"labels": '"one-hot"'} if subject.labels == "one-hot" else {}
        settings |= {"examples": str(subject.examples)} if subject.examples else {}
        settings |= {"shapes": f"lambda sizes: {shapes!r}"} if shapes else {}
        return Sketch(build, bodies, settings, self.knobs)

    @cached_property
    def _passed(self) -> dict[str, str]:
        """What the step passes to the author's functions, by the names that they give it."""
        outline = self.wiring.runner.program.outline
        calls = (
            c for node in self.wiring.runner.plan.draft.block for c in outline.facts(node).calls
        )
        pairs = (
            pair for call in calls for pair in zip(outline.signature(call), call.args, strict=False)
        )
        return {name: self.script.text(argument) for name, argument in pairs}

    def _parameters(self, setup: list[str]) -> tuple[list[str], str, dict[str, Any]]:
        """Return lines that put `params` in place, how to read them back, and any odd shapes."""
        scope = self.scope(setup)
        places = []
        for slot in self.wiring.probe.lap.slots:
            depth, name, *keys = min(slot.paths, key=lambda path: path[0])
            variable = self._passed[name] if depth else self.script.variable(name)
            places.append(_spelt(variable, eval(variable, scope), keys))
        found = [
            _match(value, {f"params[{k!r}]": v for k, v in self.params.items()}, _TO_THEIRS)
            for value in self.slots
        ]
        if None in found or len(found) != len(self.params):
            # Bias columns or a flat vector: the parameters keep the author's shapes.
            self.params = {f"theta{n}": np.atleast_1d(v) for n, v in enumerate(self.slots, start=1)}
            found = [
                f"params[{k!r}]" + ".item()" * (not v.ndim)
                for k, v in zip(self.params, self.slots, strict=True)
            ]
        lists = [".tolist()" * isinstance(eval(place, scope), list) for place in places]
        load = [f"{p} = {text}{end}" for p, text, end in zip(places, found, lists, strict=True)]
        scope = self.scope([*setup, *load])
        held = {place: eval(place, scope) for place in places}
        back = {name: str(_match(value, held, _TO_OURS)) for name, value in self.params.items()}
        read = _dict(back)
        if not read.startswith("{") and eval(read, scope).keys() == back.keys():
            load = [f"{read} = params"]
        shapes = {name: value.shape for name, value in self.params.items()}
        return load, read, {} if shapes == course_shapes(self.network.sizes) else shapes

    def _named(self, arrays: Any, prefix: str) -> Params:
        """Return what discovery saw, under the adapter's names for the parameters."""
        if self.params is not self.case.params:
            arrays = dict(
                zip(
                    self.params,
                    map(np.atleast_1d, Translator(self.wiring).values(arrays)),
                    strict=True,
                )
            )
        return {prefix + name: array for name, array in arrays.items()}

    def _initialiser(self, setup: list[str], read: str) -> dict[str, Body]:
        lines = self.runnable(setup, unless=("X", "Y", "params"))
        with suppress(Exception):
            made = self.scope(lines, read)["result"]
            if all(np.shape(made[name]) == value.shape for name, value in self.params.items()):
                needed = _fewest(lines, lambda rest: self.gives(rest, f"len({read})", len(made)))
                return {"initialise": Body(needed, read)}
        return {}

    def _output(self, build: list[str], output: Any) -> Body:
        """Find the output, or else the logits that the cost takes in its place."""
        if body := self._found(build, {"": output}, _TO_OURS):
            return body
        activations, leak = self.network.layers or (("",), 0.0)
        last = activations[-1]
        squash = "refnn.softmax" if last == "softmax" else f"refnn.ACTIVATIONS[{last!r}].function"
        if body := self._found(build, {"": output}, (f"{squash}({{}})", f"{squash}({{}}.T)")):
            return body
        remark = "# No function returns the output, so this stands in for the forward pass."
        ours = f"refnn.forward(refnn.Network({activations!r}, leak={leak}), params, X)[0]"
        return Body([remark], ours) if self.gives([], ours, output) else Body()

    def _found(self, build: list[str], wanted: Params, forms: Sequence[str]) -> Body | None:
        """Return the shortest start of the step, with at most one more call, that shows values."""
        block = self.script.block
        starts = [block[:count] for count in range(len(block) + 1)]
        calls = list(self._calls(build))
        longer = [[*lines, f"value = {call}"] for lines in starts for call in calls]
        tries = [(lines, True) for lines in (*starts, *longer)] + [(block, False)]
        for lines, sparing in tries:
            with suppress(Exception):
                scope = self.scope([*build, *lines])
                names = names_in([*build, *lines], ast.Store)
                held = {name: scope[name] for name in names if name in scope}
                leaves = (
                    (k, *leaf) for k, v in held.items() for leaf in state.leaves(v, objects=True)
                )
                # A plain variable reads best, and a list of past costs worst.
                ordered = sorted(leaves, key=lambda leaf: bool(leaf[1]))
                values = {
                    _spelt(name, held[name], path): value
                    for name, path, value, array in ordered
                    if array.size > 1 or not isinstance(value, list) or not sparing
                }
                found = {key: _match(value, values, forms) for key, value in wanted.items()}
                if None not in found.values():
                    return Body(lines, found.get("") or _dict(found))
        return None

    def _calls(self, build: list[str]) -> Iterator[str]:
        """Yield the calls nested in the step, and others whose arguments are plain by name."""
        outline, script = self.wiring.runner.program.outline, self.script
        for node in (*script.runner.plan.draft.block, *script.runner.plan.epilogue):
            calls = (c for c in outline.facts(node).calls if callee(c) in outline.definitions)
            yield from map(script.text, calls)
        scope = self.scope(build)
        for name, (*_, final) in outline.definitions.items():
            if isinstance(final.node, ast.FunctionDef) and not outline.trains(final.node):
                required = final.parameters[: len(final.parameters) - len(final.node.args.defaults)]
                arguments = [
                    self._passed.get(each) or script.data.get(role(each)) for each in required
                ]
            elif isinstance(final.node, ast.FunctionDef) and role(name) == "cost":
                arguments = [script.data["x"]]
            else:
                continue
            holders = [
                k for k in names_in(build, ast.Store) if final.owner and hasattr(scope.get(k), name)
            ]
            if "x" in map(role, final.parameters) and None not in arguments and name != "__init__":
                yield from (
                    f"{k}.{name}({', '.join(map(str, arguments))})" for k in holders or ["code"]
                )


def _spelt(text: str, value: Any, keys: Sequence[Any]) -> str:
    """Return the expression that follows some keys and attributes from a value."""
    for key in keys:
        indexed = isinstance(value, dict | list | tuple | np.ndarray)
        text += f"[{key!r}]" if indexed else f".{key}"
        value = value[key] if indexed else getattr(value, key)
    return text


def _match(wanted: Any, values: dict[str, Any], forms: Sequence[str]) -> str | None:
    """Return the plainest expression, over the named values, that equals the wanted one."""
    for form in forms:
        for text, value in values.items():
            with suppress(Exception):
                if same(eval(form.format("v"), {"v": value, "np": np, "refnn": refnn}), wanted):
                    return form.format(text)
    return None


def _dict(entries: dict[str, Any]) -> str:
    """Return a dict's text, or the name of the author's dict that holds just these entries."""
    holders = {
        text.removesuffix(f"[{key!r}]") if text.endswith(f"[{key!r}]") else key
        for key, text in entries.items()
    }
    if len(holders) == 1 and not holders & entries.keys():
        return str(holders.pop())
    return "{\n" + "".join(f"    {key!r}: {text},\n" for key, text in entries.items()) + "}"


def _fewest(lines: Sequence[str], suffice: Callable[[list[str]], bool]) -> list[str]:
    """Drop each line, from the last, that is not needed."""
    kept = list(lines)
    for position in reversed(range(len(kept))):
        if kept[position][0] != "#" and suffice(rest := kept[:position] + kept[position + 1 :]):
            kept = rest
    return kept
