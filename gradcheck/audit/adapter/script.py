"""A plan's statements, rewritten in an adapter's terms: `code`, `params`, `X` and `Y`."""

import ast
import copy
import keyword
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradcheck.audit.adapter.subjects import BLANK
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.outline import DEFINITIONS, IMPORTS
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.runner import Runner
from gradcheck.audit.bind.supply import Supply

_LAYOUTS = ("{}", "{}.T", "{}[:, 0]", "{}.T[:, :, None]", "{}.T[:, None, :]")
_CLASSES = ("Y.argmax(axis=0)", "Y[0].astype(int)", "(Y.argmax(axis=0) + 1)")
_INPUTS = [layout.format("X") for layout in _LAYOUTS]
_LABELS = [layout.format("Y") for layout in _LAYOUTS]
_LABELS += [each + index for index in ("", "[None]", "[:, None]", "[0]") for each in _CLASSES]
_OURS = ("code", "params", "X", "Y", "np", "refnn", "build", "sizes")


def same(a: Any, b: Any) -> bool:
    """Tell whether two values are equal numbers in equal shapes and containers."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) or isinstance(b, list | tuple):
        return type(a) is type(b) and len(a) == len(b) and all(map(same, a, b))
    return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=1e-9, atol=1e-13))


@dataclass(frozen=True)
class Script:
    """`knobs` gives, by role, the adapter's variable for each option that it is to switch."""

    runner: Runner
    knobs: Mapping[str, str]

    @cached_property
    def _supply(self) -> Supply:
        return self.runner.supply(*self.runner.form.draw(0))

    @cached_property
    def data(self) -> dict[str | None, str]:
        """How to write the inputs, the labels, and both together."""
        x, y = self._spelt("x", _INPUTS), self._spelt("y", _LABELS)
        together = [f"({x}, {y})", f"list(zip({x}, {y}))", "np.vstack([X, Y]).T"]
        return {"x": x, "y": y, "pairs": self._spelt("pairs", together), "m": "X.shape[1]"}

    def _spelt(self, meant: Any, texts: list[str]) -> str:
        supply = self._supply
        wanted, scope = supply.fill("", None, meant), {"X": supply.X, "Y": supply.Y, "np": np}
        texts = [text for text in texts if BLANK not in text]
        texts += [
            f"{text}.tolist()" for text in texts if isinstance(wanted, list) and meant != "pairs"
        ]
        return next((text for text in texts if same(eval(text, scope), wanted)), BLANK)

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        nodes = (*self.runner.plan.setup, *self.runner.plan.draft.block)
        return [node for node in nodes if not isinstance(node, (*DEFINITIONS, *IMPORTS))]

    @cached_property
    def _shared(self) -> set[str]:
        """The globals that the author's functions read."""
        outline = self.runner.program.outline
        reached = (d.node for node in self._statements for d in outline.reach(node))
        return {name for node in reached for name in outline.facts(node).reads}

    @cached_property
    def _bound(self) -> set[str]:
        outline = self.runner.program.outline
        return {name for node in self._statements for name in outline.facts(node).binds}

    def variable(self, name: str) -> str:
        """Return what to write for one of the plan's names."""
        plan = self.runner.plan
        if name in plan.data:
            return self.data[plan.data[name]]
        if name in plan.holes and (value := self.value(name)):
            return value
        if name in plan.holes and name.endswith("_"):
            return BLANK  # an argument whose name does not tell what it is for
        if name in self._bound and name not in self._shared:
            plain = name.rstrip("_") or name
            taken = plain in (*_OURS, *self._bound - {name}) or keyword.iskeyword(plain)
            return {"params": "parameters"}.get(plain, f"{plain}_") if taken else plain
        builtin = name in self.runner.program.builtins and name not in self._bound
        return name if builtin or name == "np" else f"code.{name}"

    def value(self, name: str) -> str | None:
        """Return what to write for a value that only its name describes."""
        meant = role(name)
        if found := self.knobs.get(meant or "") or self.data.get(meant):
            return found
        value = self._supply.fill(name, None)
        return None if value is None else repr(value)

    def text(self, node: ast.AST) -> str:
        """Return a statement or an expression, rewritten."""
        return ast.unparse(_Rewriter(self).visit(copy.deepcopy(node))).replace(".T.T", "")

    @cached_property
    def setup(self) -> list[str]:
        """The statements that come before the step, with the globals that it needs."""
        outline, plan = self.runner.program.outline, self.runner.plan
        lines = [f"code.{n} = {self.variable(n)}" for n in plan.data if n in self._shared]
        for node in self._statements[: -len(plan.draft.block)]:
            facts = outline.facts(node)
            if not (facts.binds & plan.data.keys() or "seed" in map(callee, facts.calls)):
                lines.append(self.text(node))
        counts = sorted(name for name in self._shared if role(name) in ("m", "batch"))
        return lines + [f"code.{name} = X.shape[1]" for name in counts]

    @cached_property
    def block(self) -> list[str]:
        """The statements of the step."""
        return [self.text(node) for node in self.runner.plan.draft.block]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, script: Script) -> None:
        self.script = script

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _expression(self.script.variable(node.id))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        """Write the number of features as a number, so that the set-up needs no data."""
        self.generic_visit(node)
        sizes = {"X.shape[0]", "X.T.shape[1]"}, {"Y.shape[0]", "Y.T.shape[1]"}
        form, text = self.script.runner.form, ast.unparse(node).replace(".T.T", "")
        found = (n for n, texts in zip((form.n_x, form.n_y), sizes, strict=True) if text in texts)
        return next(map(ast.Constant, found), node)

    def visit_Call(self, node: ast.Call) -> Any:
        """Ask for one epoch, and pass each option that the adapter switches."""
        if callee(node) == "course_parameters":
            return _expression("params")
        if callee(node) == "course_activations":
            supply = self.script.runner.supply(*self.script.runner.form.draw(0))
            return _expression(repr(supply.activations(ast.literal_eval(node.args[0]))))
        names = self.script.runner.program.outline.signature(node)
        self.generic_visit(node)
        for position, name in enumerate(names):
            if knob := {"epochs": "1", **self.script.knobs}.get(role(name) or ""):
                if position < len(node.args):
                    node.args[position] = _expression(knob)
                else:
                    others = [each for each in node.keywords if each.arg != name]
                    node.keywords = [*others, ast.keyword(name, _expression(knob))]
        return node


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def names_in(lines: Iterable[str], context: type[ast.expr_context]) -> list[str]:
    """Return the names that some lines read, or that they bind."""
    nodes = ast.walk(ast.parse("\n".join(lines)))
    return [
        *dict.fromkeys(
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)
        )
    ]
