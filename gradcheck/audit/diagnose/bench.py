"""Run a program with some statements edited, and with nothing else found or compiled again.

The statement on trial is compiled once with a hole for its expression, so that one more candidate
costs only its own compilation. Sites keep their numbers, so a wiring still holds.
"""

import ast
import copy
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CodeType
from typing import Any, Self

from gradcheck.audit.bind.instrument import Instrumenter, Kind, Site, Tag
from gradcheck.audit.bind.monitor import MAX_LAPS, Monitor, Stop
from gradcheck.audit.bind.outline import IMPORTS
from gradcheck.audit.bind.plans import Plan
from gradcheck.audit.bind.program import Program
from gradcheck.audit.diagnose.units import Patch, Unit, Units, Version, bracketed
from gradcheck.audit.load import Source

Scope = dict[str, Any]

_LAPS = 20_000  # for all the expressions that are tried between two runs
_SMALL = 12  # lines, at most, in a helper that the step does not call but a fix might


class Spent(BaseException):
    """The search has used up its budget."""


@dataclass
class Budget:
    """Work is counted and not timed, so that results repeat. A step of a small network costs 1."""

    work: float

    def spend(self, work: float) -> None:
        """Count some work that is about to be done, or raise `Spent`."""
        self.work -= work
        if self.work < 0:
            raise Spent


@lru_cache(maxsize=512)
def compiled(expression: str, owner: str | None) -> CodeType:
    """Compile an expression as it would be inside the class `owner`."""
    if owner and ".__" in expression:
        expression = re.sub(r"\.(__\w+(?<!__))\b", rf"._{owner.lstrip('_')}\1", expression)
    return compile(bracketed(expression), "<edit>", "eval", dont_inherit=True)


class _Rewriter(Instrumenter):
    """Instruments edited statements, and gives every site the number that it had."""

    def __init__(self, bench: "Bench", source: Source, numbers: dict[object, int]) -> None:
        super().__init__(source, bench.program.sites, bench.program.outline)
        self.bench, self.numbers = bench, numbers

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        edited = [new for old in statements for new in self.bench.statements(old)]
        return super().block(edited or [ast.copy_location(ast.Pass(), statements[0])])

    def _site(self, node: ast.AST, kind: Kind, tag: Tag | None = None, *names: str) -> int:
        key = self.bench.key(Site(self.source, node, self.statement, self.function, kind, tag))
        if key not in self.numbers:
            self.numbers[key] = super()._site(node, kind, tag, *names)
        return self.numbers[key]


class Bench:
    """A plan's program under a patch. `patch` holds the edits that have been accepted."""

    def __init__(self, program: Program, plan: Plan, units: Units, budget: Budget) -> None:
        self.program, self.plan, self.units, self.budget = program, plan, units, budget
        self.patch: Patch = {}
        self._numbers: dict[ast.AST, dict[object, int]] = {}
        self._was: dict[ast.AST, ast.AST] = {}
        self._nodes: dict[tuple[Unit, str, str], list[ast.stmt]] = {}
        self._codes: dict[object, CodeType] = {}
        self._versions: dict[ast.AST, tuple[Unit, Version]] = {}
        self._touched: set[ast.AST] = set()
        self._holes: dict[Unit, int] = {}
        self._trial: tuple[Unit, Callable[[Scope], Any]] | None = None
        self._files: set[str] = set()
        self._shape: object = None
        self.spare = self._spare_functions()

    def __enter__(self) -> Self:
        self.program.builtins.update(self.spare, _gc_hole=self._hole)
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.spare:
            del self.program.builtins[name]
        self.program.edit(None, self._files)

    @property
    def edited(self) -> bool:
        """Whether the installed code differs from the author's."""
        return bool(self._versions)

    def version(self, unit: Unit) -> Version:
        """Return how a statement reads after the accepted edits."""
        return self.patch.get(unit) or unit.written

    def install(self, patch: Patch, on_trial: Unit | None = None) -> None:
        """Run with `patch` on top of the accepted edits. Parts of `on_trial` go untraced."""
        patch = {**self.patch, **patch}
        if on_trial:
            code = compiled(patch[on_trial].expression, on_trial.owner)
            self._trial = on_trial, lambda scope: eval(code, scope)
            number = self._holes.setdefault(on_trial, len(self._holes))
            patch[on_trial] = replace(patch[on_trial], expression=f"_gc_hole({number})")
        if (shape := frozenset(patch.items())) != self._shape:
            self._shape = shape
            self._versions = {unit.node: (unit, version) for unit, version in patch.items()}
            self._touched = {node for unit in patch for node in (*unit.around, unit.node)}
            if not self._touched.isdisjoint(self.plan.draft.block):
                self._touched.add(self.plan.loop)
            self._files |= {unit.source.file for unit in patch}
            self.program.edit(self._edited, self._files)

    def scope(self, unit: Unit, run: Callable[[], object], visit: int | None) -> Scope | None:
        """Stop `run` as a statement is about to be executed, and return what it can see.

        `visit` counts from the start of the step. None is the first of all, and -1 the last.
        """
        self.install({unit: self.version(unit)}, unit)
        code, seen, count = compiled(self.version(unit).expression, unit.owner), list[Scope](), 0

        def watch(scope: Scope) -> Any:
            nonlocal count
            count += self.program.monitor.tracing
            if visit == -1:
                seen[:] = [scope]
            elif visit is None or count > visit:
                seen.append(scope)
                raise Stop
            return eval(code, scope)

        self._trial = unit, watch
        run()
        return seen[0] if seen else None

    def rest(self) -> None:
        """Stop watching, so that expressions can be tried outside any run."""
        monitor, self._trial = Monitor(self.program.sites), None
        monitor.laps = MAX_LAPS - _LAPS
        self.program.watch(monitor)

    def _hole(self, number: int) -> Any:
        frame, unit = sys._getframe(1), [*self._holes][number]
        scope = {**frame.f_globals, **frame.f_locals}
        if self._trial and self._trial[0] is unit:
            return self._trial[1](scope)
        # A scope that was kept from an earlier run has functions with that run's hole.
        return eval(compiled(self.version(unit).expression, unit.owner), scope)

    def key(self, site: Site) -> object:
        """Return what stays the same about a site when its statement is edited."""
        kind = "statement" if site.kind in ("assign", "store") else site.kind
        return self._was.get(site.node, site.node), kind, site.tag, site.function

    def statements(self, node: ast.stmt) -> list[ast.stmt]:
        """Return the statements that stand for one of the author's."""
        if node not in self._versions:
            return [node]
        unit, version = self._versions[node]
        own: tuple[Unit, ...] = () if version.moved else (unit,)
        found: list[ast.stmt] = []
        for each in (*version.before, *own, *version.after):
            if isinstance(each, str):
                found += self._parsed(unit, each, "")
            else:
                _, now = self._versions.get(each.node, (each, each.written))
                same = (now.head, now.expression) == (each.written.head, each.written.expression)
                found += [each.node] if same else self._parsed(each, now.head, now.expression)
        return found

    def _parsed(self, unit: Unit, head: str, expression: str) -> list[ast.stmt]:
        if (key := (unit, head, expression)) not in self._nodes:
            same = bool(expression) and head == unit.written.head
            text = ("" if same else head) + (expression and bracketed(expression))
            nodes: list[Any] = ast.parse(text).body
            for node in (part for new in nodes for part in ast.walk(new)):
                ast.copy_location(node, unit.node)
            if same:
                value, nodes = nodes[0].value, [copy.copy(unit.node)]
                setattr(nodes[0], unit.part, value)
            if expression:
                self._was[nodes[0]] = unit.node
            self._nodes[key] = nodes
        return self._nodes[key]

    def _edited(self, source: Source, node: Any, original: CodeType) -> CodeType:
        if node not in self._touched:
            return original
        inside = self.plan.draft.block if node is self.plan.loop else (node,)
        edits = frozenset(
            pair
            for pair in self._versions.values()
            if any(outer is pair[0].node or outer in pair[0].around for outer in inside)
        )
        if (key := (node, edits)) not in self._codes:
            self.budget.spend(3)
            if node not in self._numbers:
                sites = self.program.sites
                own = sorted(n for n in _integers(original) if 0 <= n < len(sites))
                self._numbers[node] = {self.key(sites[number]): number for number in own}
            rewriter = _Rewriter(self, source, self._numbers[node])
            members = [n for n in getattr(node, "body", ()) if n in self._touched]
            methods = isinstance(node, ast.ClassDef) and all(
                isinstance(member, ast.FunctionDef) for member in members
            )
            if methods:
                node = copy.copy(node)
                node.body = members
            tree = ast.Module(rewriter.block([node]), [])
            code = compile(tree, original.co_filename, "exec", dont_inherit=True)
            self._codes[key] = _grafted(original, code, 2) if methods else code
        return self._codes[key]

    def _spare_functions(self) -> Scope:
        """Define the small functions that the plan leaves out, such as a slope never called."""
        program, source = self.program, self.plan.draft.source
        scope, script = program.namespace(source), program.outline.statements(source)
        taken = {getattr(node, "name", None) for node in self.plan.setup} | program.builtins.keys()
        small = [
            node
            for node in script
            if isinstance(node, ast.FunctionDef)
            and len(node.args.args) in (1, 2)
            and sum(1 for n in ast.walk(node) if isinstance(n, ast.stmt)) < _SMALL
        ]
        if not (wanted := {node.name for node in small} - taken):
            return {}
        self.rest()
        for statement in (n for n in script if isinstance(n, IMPORTS) and n in self.plan.setup):
            program.attempt(source, statement, scope)
        for node in small:
            bare = copy.copy(node)
            bare.decorator_list = []
            try:
                exec(compile(ast.Module([bare], []), f"<{source.file}>", "exec"), scope)  # noqa: S102
            except Exception:  # noqa: BLE001 - a default or an annotation needs more than this
                wanted.discard(node.name)
        return {name: scope[name] for name in sorted(wanted)}


def _integers(code: CodeType) -> Iterator[int]:
    """Yield the integers in some code, among which are the numbers of its sites."""
    for constant in code.co_consts:
        if type(constant) is int:
            yield constant
        elif isinstance(constant, CodeType):
            yield from _integers(constant)


def _grafted(whole: CodeType, part: CodeType, depth: int) -> CodeType:
    """Return `whole` with the functions that `part` has too, `depth` levels down, replaced."""
    if not depth:
        return part
    new = {(c.co_name, c.co_firstlineno): c for c in part.co_consts if isinstance(c, CodeType)}
    constants = [
        _grafted(old, new[old.co_name, old.co_firstlineno], depth - 1)
        if isinstance(old, CodeType) and (old.co_name, old.co_firstlineno) in new
        else old
        for old in whole.co_consts
    ]
    return whole.replace(co_consts=tuple(constants))
