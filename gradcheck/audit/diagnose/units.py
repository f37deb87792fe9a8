"""The author's statements as things to edit: a head, such as `dZ = `, and an expression."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.program import Program
from gradcheck.audit.load import Source

Span = tuple[int, int]

# Brackets that we add are soft: they stay in a fix only where they change its meaning.
OPEN, CLOSE = "\x01", "\x02"
_HARD = str.maketrans(OPEN + CLOSE, "()")
_SOFT_PAIR = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
_FIELDS: dict[type, str] = {
    **dict.fromkeys((ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr), "value"),
    ast.For: "iter",
    ast.If: "test",
    ast.While: "test",
}


def soft(text: str) -> str:
    """Return text in soft brackets."""
    return OPEN + text + CLOSE


def bracketed(expression: str) -> str:
    """Return an expression as text that parses by itself, whatever lines it spans."""
    return f"({expression.translate(_HARD)}\n)"


def tidied(expression: str) -> str:
    """Return an expression without the soft brackets that it does not need."""
    meaning = ast.dump(ast.parse(bracketed(expression)))
    while found := _SOFT_PAIR.search(expression):
        before, after = expression[: found.start()], expression[found.end() :]
        try:
            same = ast.dump(ast.parse(bracketed(before + found[1] + after))) == meaning
        except SyntaxError:
            same = False
        expression = before + (found[1] if same else f"({found[1]})") + after
    return expression


def column(line: str, offset: int) -> int:
    """Turn the parser's offset, which counts UTF-8 bytes, into one that counts characters."""
    return offset if line.isascii() else len(line.encode()[:offset].decode())


@dataclass(frozen=True)
class Version:
    """How a statement reads. `before` and `after` hold new statements, or ones moved here."""

    head: str
    expression: str
    before: tuple["str | Unit", ...] = ()
    after: tuple["str | Unit", ...] = ()
    moved: bool = False


@dataclass(frozen=True, eq=False)
class Unit:
    """A simple statement, or the header of a loop or a branch. `around` is outermost first."""

    source: Source
    node: Any
    around: tuple[Any, ...] = field(repr=False)
    block: list[ast.stmt] = field(repr=False)
    rows: list[str] = field(repr=False)

    @property
    def part(self) -> str:
        """The field of the node that holds the expression."""
        return _FIELDS[type(self.node)]

    @property
    def header(self) -> bool:
        """Whether the statement has a body."""
        return self.part != "value"

    @cached_property
    def function(self) -> ast.FunctionDef | None:
        """The innermost function around the statement."""
        return next((n for n in self.around[::-1] if isinstance(n, ast.FunctionDef)), None)

    @cached_property
    def owner(self) -> str | None:
        """The name of the class around the statement."""
        return next((n.name for n in self.around[::-1] if isinstance(n, ast.ClassDef)), None)

    @cached_property
    def start(self) -> tuple[int, int]:
        """The line in `Source.text`, and the character in it, where the statement starts."""
        return self.node.lineno, column(self.rows[self.node.lineno - 1], self.node.col_offset)

    def _up_to(self, line: int, offset: int) -> str:
        rows = self.rows[self.node.lineno - 1 : line]
        rows[-1] = rows[-1][: column(rows[-1], offset)]
        return "\n".join(rows)[self.start[1] :]

    @cached_property
    def written(self) -> Version:
        """The statement as the author wrote it."""
        value = getattr(self.node, self.part)
        last = value if self.header else self.node
        head = self._up_to(value.lineno, value.col_offset)
        if not self.header:
            head = re.sub(r"\([\s(\\]*$", "", head)
        return Version(head, self._up_to(last.end_lineno, last.end_col_offset)[len(head) :])

    @cached_property
    def target(self) -> str:
        """What the statement assigns to, if anything."""
        found = re.fullmatch(r"(?s)(.*?)\s*[-+*/]?=\s*", self.written.head)
        return found[1] if found and not self.header else ""

    @cached_property
    def callees(self) -> set[str]:
        """The last names of what the expression calls."""
        nodes = ast.walk(getattr(self.node, self.part))
        return {callee(node) for node in nodes if isinstance(node, ast.Call)}

    @cached_property
    def results(self) -> set[ast.AST]:
        """The nodes whose values it keeps, through lists, dicts, lambdas and `append`."""
        found, waiting = set(), [getattr(self.node, self.part)]
        while waiting:
            found.add(node := waiting.pop())
            if isinstance(node, ast.List | ast.Tuple):
                waiting += node.elts
            elif isinstance(node, ast.Dict):
                waiting += node.values
            elif isinstance(node, ast.Lambda):
                waiting.append(node.body)
            elif isinstance(node, ast.ListComp):
                waiting.append(node.elt)
            elif isinstance(node, ast.DictComp):
                waiting.append(node.value)
            elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in KEEPERS:
                waiting += node.args[-1:]
        return found


KEEPERS = ("append", "insert", "appendleft", "extend", "update")
Patch = Mapping[Unit, Version]


class Units:
    """Every statement of a program that can be edited, found by its position."""

    def __init__(self, program: Program) -> None:
        self._at: dict[tuple[str, int, int], Unit] = {}
        for file, tree in program.outline.trees.items():
            source = program.sources[file]
            for unit in _within(source, tree, (), source.text.split("\n")):
                self._at[file, unit.node.lineno, unit.node.col_offset] = unit

    def __iter__(self) -> Iterator[Unit]:
        return iter(self._at.values())

    def of(self, source: Source, node: Any) -> Unit | None:
        """Return the unit that stands where a statement does."""
        return self._at.get((source.file, node.lineno, node.col_offset))

    def on_line(self, source: Source, number: int) -> Unit | None:
        """Return the innermost unit that covers a line of `Source.text`."""
        covering = (
            unit
            for unit in reversed(self._at.values())
            if unit.source is source and unit.node.lineno <= number <= unit.node.end_lineno
        )
        return next(covering, None)


def _within(source: Source, node: Any, around: tuple[Any, ...], rows: list[str]) -> Iterator[Unit]:
    for block in (getattr(node, name, []) for name in ("body", "orelse", "finalbody")):
        for child in block:
            value = getattr(child, _FIELDS.get(type(child), ""), None)
            if value and not (isinstance(child, ast.Expr) and isinstance(value, ast.Constant)):
                yield Unit(source, child, around, block, rows)
            yield from _within(source, child, (*around, child), rows)
