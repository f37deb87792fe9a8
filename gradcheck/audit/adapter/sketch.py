"""The contents of an adapter, and its text."""

import ast
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from gradcheck.audit.adapter.script import names_in
from gradcheck.audit.adapter.subjects import BLANK

ARGUMENTS = {
    "forward": "params, X",
    "cost": "params, X, Y",
    "gradients": "params, X, Y",
    "step": "params, X, Y",
    "initialise": "sizes",
}
_ANSWERS = {
    "forward": "the output, of shape (n_y, m)",
    "cost": "one number; or leave `cost` out",
    "gradients": '{"dW1": ..., "db1": ...}; or give `step` in its place',
    "step": '{"W1": ..., "b1": ...} after one update; or leave `step` out',
}
_HEAD = '''"""Tells gradcheck how to call the network: gradcheck audit --adapter THIS_FILE PATH

`code` holds the submission's functions, classes and globals. Examples are columns:
X is (n_x, m), Y is (n_y, m), params["W1"] is (n_1, n_x), params["b1"] is (n_1, 1), and so on.
"""
'''


@dataclass(frozen=True)
class Body:
    """The statements of one of a Subject's functions, and the expression that it returns."""

    lines: Sequence[str] = ()
    result: str = BLANK


@dataclass
class Sketch:
    """One network. `build` runs first in every function that takes `params`.

    `knobs` gives each option's value when off and on. `settings` are the Subject's other fields,
    and `omitted` names the functions that the code has but that no call was found for.
    """

    build: list[str] = field(default_factory=list)
    bodies: dict[str, Body] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    knobs: dict[str, tuple[float, float]] = field(default_factory=dict)
    omitted: list[str] = field(default_factory=list)

    @property
    def blanks(self) -> int:
        """How many things are left to fill in."""
        texts = (text for body in self.bodies.values() for text in (*body.lines, body.result))
        return sum(BLANK in text for text in (*self.build, *texts))


def written(sketches: Sequence[Sketch], remarks: Sequence[str] = ()) -> str:
    """Return the text of an adapter. `remarks` go in as comments."""
    alone = len(sketches) == 1 and not sketches[0].knobs
    names = (
        ["subject"]
        if alone
        else ["network", *(f"network_{n + 1}" for n in range(1, len(sketches)))]
    )
    functions = [_function(name, sketch) for name, sketch in zip(names, sketches, strict=True)]
    if not alone:
        calls = []
        for name, sketch in zip(names, sketches, strict=True):
            calls += [
                f"{name}(code)",
                *(f"{name}(code, {k}={on})" for k, (_, on) in sketch.knobs.items()),
            ]
        functions.append(f"def subject(code):\n    return [{', '.join(calls)}]")
    code = "\n\n\n".join(functions)
    code = re.sub(r"""(?m)^[^"\n]*$""", lambda line: line[0].replace("'", '"'), code)
    imports = ["import numpy as np\n"] if re.search(r"(?<![\w.])np\.", code) else []
    imports += ["import refnn"] if "refnn." in code else []
    if any(sketch.blanks for sketch in sketches):
        remarks = [*remarks, f"Replace each {BLANK} below."]
    # A remark may quote the submission, and must not get out of its comment.
    plain = ("".join(c if c.isprintable() else " " for c in remark) for remark in remarks)
    comments = "".join(f"# {line}\n" for r in plain for line in textwrap.wrap(r, 96))
    head = "\n".join([_HEAD, *imports, "from gradcheck import Subject\n"])
    return head + (f"\n{comments}" if comments else "") + f"\n\n{code}\n"


def _function(name: str, sketch: Sketch) -> str:
    knobs = "".join(f", {knob}={off}" for knob, (off, _) in sketch.knobs.items())
    start, parts = sketch.build, []
    alias = re.fullmatch(r"(\w+) = params", "\n".join(start))
    start = [] if alias else start
    if len(start) > 1:
        using = (b for kind, b in sketch.bodies.items() if kind != "initialise")
        read = {n for body in using for n in names_in([*body.lines, body.result], ast.Load)}
        kept = ", ".join(n for n in names_in(start, ast.Store) if n in read)
        given = ", ".join(
            n for n in ("params", "X", "Y") if n == "params" or n in names_in(start, ast.Load)
        )
        parts.append(_definition("build", given, [*start, *[f"return {kept}"] * bool(kept)]))
        start = [f"{kept} = " * bool(kept) + f"build({given})"]
    for kind, body in sketch.bodies.items():
        hint = f"  # {_ANSWERS[kind]}" if BLANK in body.result and kind in _ANSWERS else ""
        lines = [*(start if kind != "initialise" else ()), *body.lines]
        if kind == "forward" and "Y" in names_in([*lines, body.result], ast.Load):
            n_y = sketch.settings["sizes"].strip("()").rpartition(" ")[2]
            lines.insert(0, f"Y = np.ones(({n_y}, X.shape[1]))  # any labels will do")
        text = _definition(kind, ARGUMENTS[kind], _returning(lines, body.result)) + hint
        parts.append(re.sub(rf"(?<![.'\w]){alias[1]}\b(?!=)", "params", text) if alias else text)
    fields = {**{kind: kind for kind in sketch.bodies}, **sketch.settings}
    listed = "".join(f"    {key}={value},\n" for key, value in fields.items())
    listed += "".join(
        f"    # `{kind}` is not checked until you add it here.\n" for kind in sketch.omitted
    )
    return _definition(name, f"code{knobs}", ["\n\n".join([*parts, f"return Subject(\n{listed})"])])


def _returning(lines: list[str], result: str) -> list[str]:
    """Return the last value directly, where it is assigned only to be returned."""
    name, _, value = (lines or [""])[-1].partition(" = ")
    return [*lines[:-1], f"return {value}"] if name == result else [*lines, f"return {result}"]


def _definition(name: str, arguments: str, lines: Sequence[str]) -> str:
    return f"def {name}({arguments}):\n" + textwrap.indent("\n".join(lines), "    ")
