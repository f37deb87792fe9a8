"""Stand in for absent values by their roles, and turn the knobs that a program offers."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.forms import Form
from gradcheck.audit.bind.instrument import Site
from gradcheck.audit.bind.roles import Role, role
from gradcheck.audit.bind.usage import Usage
from gradcheck.subject import Array, course_shapes

# Keyed by a role, or by the text of an option such as "tanh".
Options = Mapping[str, Any]

# A large rate shows weights that are read after their update, and lifts the step above rounding.
RATE = 0.375
_NEUTRAL: dict[Role | None, Any] = {
    "flag": True, "seed": 1, "rate": RATE, "momentum": 0.5, "penalty": 0.0, "keep": 1.0,
    "drop": 0.0, "epochs": 1000, "index": 1,
}  # fmt: skip
DATA: tuple[Role, ...] = ("x", "y", "pairs")
_SIZES = ("m", "n_x", "n_y", "n_h", "batch")
_LONGEST_LIST = 10  # of layers; a longer one is data
_KNOBS = ("rate", "penalty", "keep", "drop")


@dataclass
class Supply:
    """The values for one run. It notes the knobs `offered`, and the sizes that it `chose`."""

    form: Form
    X: Array
    Y: Array
    usage: Usage
    options: Options = field(default_factory=dict)
    everywhere: bool = False  # whether data goes wherever a name asks for it
    paired: bool = False  # whether inputs and labels were asked for as one value
    batched: bool = False  # whether the author set a batch size above 1
    offered: dict[str, str] = field(default_factory=dict)
    chose: set[str] = field(default_factory=set)
    unfilled: list[str] = field(default_factory=list)
    _widths: dict[str, int] = field(default_factory=dict)

    def fill(self, name: str, absent: Any, meant: Role | None = None) -> Any:
        """Return a value fit for `name`, or `absent` if its role is unknown."""
        form, meant = self.form, meant or role(name) or self.usage.role(name)
        if meant in ("sizes", "n_h", "n_x", "n_y", "m"):
            self.chose.add(meant)
        match meant:
            case "x":
                return form.inputs(self.X)
            case "y":
                return form.labels(self.Y)
            case "pairs":
                self.paired = True
                return form.together(self.X, self.Y)
            case "n_x" | "n_y" | "m" | "batch":
                return getattr(form, meant)
            case "depth":
                self.chose.add("sizes")
                return len(form.hidden) + ("hidden" not in name.lower())
            case "sizes":
                return [form.n_x, *form.hidden, form.n_y]
            case "n_h" if re.search(r"(?i)^(?!n_|num).*(dims|sizes|layers|list)_?$", name):
                return list(form.hidden)
            case "n_h":
                widths = (*form.hidden, 8, 9)
                return self._widths.setdefault(name.rstrip("_"), widths[len(self._widths) % 3])
        return self.turn(name, _NEUTRAL.get(meant, self.usage.setting(name) or absent))

    def _role(self, name: str) -> Role | None:
        """Return the role of a name, which for `input_layer` may be a width and no data."""
        meant = role(name)
        if meant in ("x", "y") and "layer" in name.lower() and self.usage.role(name) == "n_h":
            return "n_x" if meant == "x" else "n_y"
        return meant

    def turn(self, name: str, value: Any) -> Any:
        """Return the setting of a knob whose author's setting is `value`."""
        if type(value) is str:
            self.offered[value] = name
            return self.options.get(value, value)
        meant = role(name)
        if value is False and meant in _KNOBS[1:]:  # a switch goes on with what it switches
            return not self.options.keys().isdisjoint(
                ["penalty"] if meant == "penalty" else _KNOBS[2:]
            )
        if (meant == "batch" or name == "batch") and type(value) is int and value > 0:
            self.batched |= value > 1
            return self.form.batch
        # `alpha` may as well be a leak or a penalty, which something else has to agree with.
        if meant in _KNOBS and type(value) in (int, float) and not name.startswith("alpha"):
            self.offered[meant] = name.rstrip("_")
            return self.options.get(meant, value)
        return value

    def assigned(self, site: Site, value: Any) -> Any:
        """Return what to assign, where the author's statement gives a literal or nothing."""
        source = site.node.value
        if not isinstance(value, Absent):
            literal = isinstance(source, ast.Constant)
            # Inside a function, a zero is the start of a sum and a string is no option.
            settable = site.function in (None, "__init__") or (value and type(value) is not str)
            return self.turn(site.names[0], value) if literal and settable else value
        unpacked = isinstance(site.node.targets[0], ast.Tuple | ast.List)
        filled = []
        for position, name in enumerate(site.names):
            part, meant = value[position] if unpacked else value, self._role(name)
            meant = _measured(part) or meant if meant == "pairs" else meant  # `data_count`
            if meant in DATA and site.function is None and not self.everywhere:
                # Its layout is not known, so sizes read off our data might be the wrong ones.
                filled.append(Absent(value.origin, meant))
            else:
                filled.append(self.fill(name, part, meant if meant in _SIZES else _measured(part)))
        return filled if unpacked else filled[0]

    def calling(self, function: Any, *, options: bool) -> Any:
        """Wrap one of the author's callables so that its arguments are filled and turned."""
        target = getattr(function, "__init__") if isinstance(function, type) else function  # noqa: B009
        code = getattr(target, "__code__", None)
        if isinstance(function, Absent) or code is None or not code.co_filename.startswith("<"):
            return function
        names = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(names[::-1], (target.__defaults__ or ())[::-1], strict=False))
        if isinstance(function, type) or hasattr(function, "__self__"):
            names = names[1:]
        adjust: Callable[[str, Any], Any] = lambda name, value: self._argument(name, value, options)  # noqa: E731

        def call(*args: Any, **kwargs: Any) -> Any:
            left = {name: defaults[name] for name in names[len(args) :] if name in defaults}
            given = [*map(adjust, names, args), *args[len(names) :]]
            return function(*given, **{k: adjust(k, v) for k, v in (left | kwargs).items()})

        return call

    def _argument(self, name: str, value: Any, options: bool) -> Any:
        if isinstance(value, Absent):
            size = _measured(value)
            # No layer is as wide as the batch.
            value = self.fill(name, value, self._role(name) or ("n_x" if size == "m" else size))
            self.unfilled += [name] if isinstance(value, Absent) else []
            return value
        if type(value) in (list, tuple) and value and any(isinstance(v, Absent) for v in value):
            if role(name) == "pairs" and len(value) == 2:
                return self.form.inputs(self.X), self.form.labels(self.Y)
            if any(isinstance(v, np.ndarray) for v in value):
                return value
            ends = {0: self.form.n_x, len(value) - 1: self.form.n_y}
            self.chose |= {"n_x", "n_y"}
            return [ends.get(i, 5) if isinstance(v, Absent) else v for i, v in enumerate(value)]
        if value is False and re.match(r"print_?(cost|loss)", name):
            return True
        if type(value) in (list, tuple, dict):
            return self._worded(name, value) if options else value
        return self.turn(name, value) if options or type(value) is not str else value

    def _worded(self, name: str, value: Any, depth: int = 2) -> Any:
        """Turn the words in a description of layers: `[(25, "relu"), (1, "sigmoid")]`."""
        if type(value) is str and self.usage.is_word(value):
            return self.turn(name, value)
        if not depth or type(value) not in (list, tuple, dict) or len(value) > _LONGEST_LIST:
            return value
        old = [*(value.values() if type(value) is dict else value)]
        new = [self._worded(name, part, depth - 1) for part in old]
        if all(map(operator.is_, old, new)):
            return value
        return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)

    def activations(self, extra: int) -> Any:
        """Return a word for each layer, after `extra` for an input layer that is counted too."""
        self.chose.add("activations")
        if (words := self.usage.activations()) is None:
            return Absent("a list of activations")
        hidden, output = (self.turn("activations", word) for word in words)
        return [hidden] * (len(self.form.hidden) + extra) + [output]

    def parameters(self, name: str, *, keepdims: bool = False) -> Any:
        """Return parameters in the course's shapes, for code that has no initialiser."""
        self.chose |= {"sizes", "params"}
        sizes = (self.form.n_x, *(self._widths.values() or self.form.hidden), self.form.n_y)
        rng = np.random.default_rng(0)
        made = {key: rng.normal(size=shape) for key, shape in course_shapes(sizes).items()}
        joined = [np.hstack([made[f"b{l}"], made[f"W{l}"]]) for l in range(1, len(sizes))]
        if self.form.layout not in ("columns", "stack"):
            made = {
                k: v.T.copy() if k[0] == "W" or keepdims else v.ravel() for k, v in made.items()
            }
        if name in ("w", "W", "weights") or (name == "theta" and not self.form.hidden):
            flat = self.form.coding == "flat" and self.form.n_y == 1
            return rng.normal(size=self.form.n_x if flat else (self.form.n_x, self.form.n_y))
        if name in ("b", "bias"):
            return 0.5
        if numbered := re.fullmatch(r"(?i)theta_?(\d)", name):
            return joined[(int(numbered[1]) - 1) % len(joined)]
        if re.search(r"(?i)theta|^nn_?|flat|vec|unroll", name):
            return np.concatenate([matrix.ravel() for matrix in joined])
        return made.get(name.replace("w", "W").replace("B", "b"), made)


def _measured(absent: Absent) -> Role | None:
    """Guess which size of absent data was asked for. Raw data has its examples in rows."""
    wide: Role = "n_y" if absent.hints[:1] == ("y",) else "n_x"
    if {"unique", "nunique"} & {*absent.hints[-2:]} or absent.hints[-2:] == ("y", "max"):
        return "n_y" if absent.hints[-1] != "unique" else None
    match absent.hints[-2:]:
        case ("shape", 0):
            return "m"
        case ("shape", int()) | (int(), "len"):
            return wide
        case (*_, "len"):
            return "m"
    return None
