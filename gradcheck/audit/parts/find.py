"""Pair forward code with its backward code, without running either."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.outline import Definition, Outline
from gradcheck.audit.bind.roles import role, words

_FORWARD = "forward|forwards|fwd|fw|fprop|feedforward"
_BACKWARD = "backward|backwards|back|bwd|bw|bprop|backprop|backpropagate|backpropagation"
_SLOPE = "prime|derivative|derivatives|derivate|deriv|der|grad|gradient|slope|diff|d|df|derivada"
_FILLERS = "pass|prop|propagation|propagate|func|function|fn|of|compute|calc|calculate|get"
_FILLER = re.compile(rf"(^|_)({_FILLERS})(?=_|$)")
_APPLIES = ("call", "", "f", "activate", "activation", "apply", "value", "loss", "cost", "output")
_DRIVES = re.compile(r"(?i)fit|train_?(step|batch|on|model|net\w*)|predict|add_?(layer)?")
_LABELS = re.compile(r"true|target|label|^t$|expected|actual|real|truth|^gt$|desired")
_WEIGHTS = re.compile(r"(?i)kernel|filter|gamma|embedding")
SWITCH = re.compile(r"(?i)(is_?)?(deriv\w*|der|prime|grad|gradient|backward|diff)")


@dataclass(frozen=True, eq=False)
class Part:
    """A forward and a backward function. Methods are called on an instance of `owner`.

    `layer` says that the class exists for this one pair, and is not a holder of several.
    """

    name: str
    forward: Definition
    backward: Definition
    owner: Definition | None = None
    layer: bool = False

    @property
    def is_slope(self) -> bool:
        """Whether the backward function is named as a derivative, and not as a backward pass."""
        return _without(_BACKWARD, self.backward.name) is None


def parts(outline: Outline) -> list[Part]:
    """Return the pairs among the last definitions of each file."""
    final = {
        (d.source.file, d.owner, d.name): d for same in outline.definitions.values() for d in same
    }
    members: dict[object, dict[str, Definition]] = {}
    for definition in final.values():
        if not isinstance(definition.node, ast.ClassDef):
            members.setdefault(definition.owner or definition.source.file, {})[definition.name] = (
                definition
            )
    classes = [d for d in final.values() if isinstance(d.node, ast.ClassDef) and not d.owner]
    found = [p for file in outline.trees for p in _named(outline, members.get(file, {}), None)]
    protocol = _protocol([members.get(each.node, {}) for each in classes])
    for each in classes:
        methods = {
            k: d for node in lineage(outline, each)[::-1] for k, d in members.get(node, {}).items()
        }
        pair = _passes(methods, protocol)
        part = pair and Part(each.name, *pair, each, layer=True)
        if part and not _is_network(outline, part, methods):
            found.append(part)
        else:
            found += _named(outline, members.get(each.node, {}), each)
    return found


def lineage(outline: Outline, owner: Definition) -> list[ast.ClassDef]:
    """Return a class, and then those of its bases that the submission defines."""
    found: list[ast.ClassDef] = [owner.node]
    for node in found:
        for base in node.bases:
            same = [
                d
                for d in outline.definitions.get(last_name(base), ())
                if isinstance(d.node, ast.ClassDef)
            ]
            same.sort(key=lambda d: d.source is owner.source)
            found += [d.node for d in same[-1:] if d.node not in found]
    return found


def _stem(name: str) -> str:
    return _FILLER.sub("", words(name)).strip("_")


def _without(marks: str, name: str) -> str | None:
    """Return `relu` for `relu_backward`, or None if the name has none of the marks."""
    rest, count = re.subn(rf"(^|_)({marks})(?=_|$)", "", _stem(name), count=1)
    return rest.strip("_") if count else None


def _differentiated(name: str) -> str | None:
    """Return the stem of the function of which this is the derivative."""
    stem = _without(f"{_BACKWARD}|{_SLOPE}", name)
    return name[1:].lower() if stem is None and name[0] == "d" else stem


def _named(
    outline: Outline, scope: dict[str, Definition], owner: Definition | None
) -> Iterator[Part]:
    """Yield the pairs that share a stem, and the functions that have a switch for their slope."""
    stems: dict[tuple[str, str], list[Definition]] = {}
    for name, definition in scope.items():
        stem = _without(_FORWARD, name)
        stems.setdefault((_stem(name) if stem is None else stem, _digits(name)), []).append(
            definition
        )
    for name, backward in scope.items():
        stem = _differentiated(name)
        forwards = stems.get((stem, _digits(name)), []) if stem and "test" not in stem else []
        if any(map(SWITCH.fullmatch, backward.parameters[1:])) and len(backward.node.args.defaults):
            forwards = [backward] if stem is None else forwards
        marked = [d for d in forwards if _without(_FORWARD, d.name) is not None]
        if len(forwards := marked or forwards) == 1:
            part = Part(name, forwards[0], backward, owner)
            if not _is_network(outline, part, {}):
                yield part


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)


def _passes(
    methods: dict[str, Definition], protocol: tuple[str, str] | None
) -> tuple[Definition, Definition] | None:
    """Return a class's forward and backward methods."""

    def marked(marks: str) -> list[Definition]:
        return [d for name, d in methods.items() if _without(marks, name) in ("", "feed")]

    applying = [d for stem in _APPLIES for name, d in methods.items() if _stem(name) == stem]
    forwards = [d for d in marked(_FORWARD) + applying if d.parameters or d.node.args.vararg]
    backwards = marked(_BACKWARD) + marked(_SLOPE)
    if forwards and backwards:
        return forwards[0], backwards[0]
    if protocol and methods.keys() >= {*protocol}:
        return methods[protocol[0]], methods[protocol[1]]
    return None


def _protocol(classes: list[dict[str, Definition]]) -> tuple[str, str] | None:
    """Return two methods of several classes, of which the first keeps what the second reads."""
    if len(classes) < 2 or any(_passes(methods, None) for methods in classes):
        return None
    pairs: Counter[tuple[str, str]] = Counter()
    for methods in classes:
        taking = [d for d in methods.values() if d.parameters and d.name != "__init__"]
        for position, first in enumerate(taking):
            kept = _attributes(first, ast.Store)
            later = (d for d in taking[position + 1 :] if kept & _attributes(d, ast.Load))
            pairs.update((first.name, second.name) for second in later)
    return next((pair for pair, count in pairs.most_common(1) if count > 1), None)


def _attributes(method: Definition, context: type[ast.expr_context]) -> set[str]:
    nodes = ast.walk(method.node)
    return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)}


def label_of(names: list[str]) -> str | None:
    """Return the argument that holds the labels, if exactly one is named so."""
    strong = [name for name in names if _LABELS.search(words(name))]
    weak = [n for n in names if role(n) == "y" and not re.search(r"(?i)out|pred|hat|^d|grad", n)]
    return (strong or weak)[0] if len(strong or weak) == 1 else None


def _is_network(outline: Outline, part: Part, methods: dict[str, Definition]) -> bool:
    """Tell a model, which drives layers or goes from inputs to labels, from one of its layers."""
    loops = (n for n in ast.walk(part.backward.node) if isinstance(n, ast.For | ast.While))
    called = {callee(call) for loop in loops for call in outline.facts(loop).calls}
    if any(map(_DRIVES.fullmatch, methods)) or any(
        _without(_BACKWARD, n) is not None for n in called
    ):
        return True
    return part.backward.name in called or bool(
        label_of(part.backward.parameters) and len(outline.facts(part.backward.node).products) > 1
    )


def is_weighted(outline: Outline, part: Part) -> bool:
    """Tell whether the forward code looks as if it had parameters."""
    facts, names = outline.facts(part.forward.node), part.forward.parameters[1:]
    named = any(role(n) == "params" or _WEIGHTS.search(n) for n in (*names, *facts.attributes))
    return named or bool(facts.products and not label_of(part.forward.parameters))
