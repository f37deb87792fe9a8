"""What the use of a number suggests that it is for, in whatever language it is named."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import Outline
from gradcheck.audit.bind.roles import Role, is_setting

_SETTINGS = re.compile(r"(?i)^(conf|config|configs|cfg|hyper_?param\w*|settings)$")
_MAKERS = re.compile("zeros|ones|empty|rand|randn|random|normal|uniform|standard_normal")


@dataclass(eq=False)
class Usage:
    """Guesses for the names that suggest nothing by themselves."""

    outline: Outline

    def role(self, name: str) -> Role | None:
        """Return the role of a name that is used as a width, a count of laps or a rate."""
        return self._roles.get(name.rstrip("_"))

    def setting(self, name: str) -> object:
        """Return the first word or whole number that a name is tested for, here or further in."""
        names, words = [name.rstrip("_")], self.outline.words
        for each in names if words else ():
            names += sorted(self._passed_on.get(each, set()).difference(names))
        tested = max((words.get(each, []) for each in names), key=len)
        return next(iter(words.get(names[0], tested)), None) or self._numbers.get(names[0])

    def is_word(self, text: str) -> bool:
        """Tell whether the code knows a text as the setting of an option."""
        return any(text in words for words in self.outline.words.values())

    def activations(self) -> tuple[str, str] | None:
        """Return a word for hidden layers and one for the output, if the code knows such."""
        known = [word for words in self.outline.words.values() for word in words]
        hidden, output = (
            next((word for kind in kinds for word in known if word.lower() == kind), None)
            for kinds in (("relu", "tanh", "sigmoid"), ("softmax", "sigmoid"))
        )
        return (hidden, output) if hidden and output else None

    @cached_property
    def _passed_on(self) -> dict[str, set[str]]:
        """The arguments and variables that each name is handed to as it is."""
        found: dict[str, set[str]] = {}
        for node in self.outline.nodes:
            pairs: Iterable[tuple[str, ast.expr]] = ()
            if isinstance(node, ast.Call):
                pairs = zip(self.outline.signature(node), node.args, strict=False)
            elif isinstance(node, ast.Assign):
                pairs = [(last_name(node.targets[0]), node.value)]
            for taker, given in pairs:
                if isinstance(given, ast.Name | ast.Attribute):
                    found.setdefault(last_name(given), set()).add(taker)
        return found

    def is_called(self, name: str) -> bool:
        """Tell whether a name is used as a function or a class."""
        return name in self._called

    @cached_property
    def _called(self) -> set[str]:
        calls = self.outline.whole.calls
        return {call.func.id for call in calls if isinstance(call.func, ast.Name)}

    @cached_property
    def _numbers(self) -> dict[str, object]:
        return {
            last_name(test.left): number
            for test in reversed(self.outline.whole.comparisons)
            if isinstance(test.ops[0], ast.Eq) and isinstance(test.left, ast.Name | ast.Attribute)
            if type(number := getattr(test.comparators[0], "value", None)) is int
        }

    @cached_property
    def _roles(self) -> dict[str, Role]:
        nodes = self.outline.nodes
        facts = self.outline.whole
        found: dict[str, Role] = {
            **{n: "rate" for update in facts.updates for n in _factors(update)},
            **{n: "epochs" for node in nodes for n in _laps(node) if self.outline.trains(node)},
            **{n: "n_h" for call in facts.calls for n in _widths(call)},
        }
        # What is indexed, transposed or multiplied as a matrix is no number.
        arrays: list[ast.AST] = [
            n.value for n in nodes if isinstance(n, ast.Attribute | ast.Subscript)
        ]
        arrays += [a for p in facts.products for a in ast.iter_child_nodes(p)]
        for array in arrays:
            found.pop(last_name(array), None)
        for node in reversed(nodes):  # `self.width = n`
            if isinstance(node, ast.Assign) and (meant := found.get(last_name(node.targets[0]))):
                found |= {node.value.id: meant} if isinstance(node.value, ast.Name) else {}
        return found


def is_sequence(function: ast.FunctionDef, name: str) -> bool:
    """Tell whether a function indexes an argument or takes its length, as of a plain list."""
    nodes = list(ast.walk(function))
    held = [n for n in nodes if last_name(getattr(n, "value", None) or n) == name]
    measured = (n for n in nodes if isinstance(n, ast.Call) and callee(n) == "len")
    listed = any(isinstance(n, ast.Subscript) for n in held) or any(
        last_name(arg) == name for call in measured for arg in call.args
    )
    return listed and not any(isinstance(n, ast.Attribute) and n.attr != name for n in held)


def is_settings(function: ast.FunctionDef, name: str) -> bool:
    """Tell whether an argument is a record of sizes, rates or data: `config["n_hidden"]`."""
    fields = (n for n in ast.walk(function) if getattr(getattr(n, "value", 0), "id", 0) == name)
    keys = {last_name(n) for n in fields if isinstance(n, ast.Attribute | ast.Subscript)}
    return bool(_SETTINGS.search(name)) or any(map(is_setting, keys - {name}))


def _terms(node: ast.expr) -> Iterator[str]:
    """Yield the plain names in `(n + 1, self.k)`."""
    if isinstance(node, ast.Tuple | ast.List):
        yield from (name for part in node.elts for name in _terms(part))
    elif isinstance(node, ast.BinOp) and isinstance(node.right, ast.Constant):
        yield from _terms(node.left)
    elif isinstance(node, ast.Name | ast.Attribute):
        yield last_name(node)


def _laps(node: ast.AST) -> list[str]:
    counted = node.iter if isinstance(node, ast.For) else None
    if isinstance(counted, ast.Call) and callee(counted) in ("range", "xrange"):
        return [name for argument in counted.args for name in _terms(argument)]
    return []


def _widths(call: ast.Call) -> list[str]:
    if not _MAKERS.fullmatch(callee(call)):
        return []
    shape = call.args[2:] if callee(call) in ("normal", "uniform") else call.args
    shape = [*shape, *(k.value for k in call.keywords if k.arg in ("size", "shape"))]
    return [name for argument in shape for name in _terms(argument)]


def _factors(update: ast.AST) -> Iterator[str]:
    """Yield the first factor of each product in an update, which is where a rate is written."""
    for node in ast.walk(update):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            yield from _terms(
                node.left.operand if isinstance(node.left, ast.UnaryOp) else node.left
            )
