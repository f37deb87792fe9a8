"""A submission made runnable: instrumented code, its own modules, and stand-ins for the rest."""

import ast
import builtins
import re
from collections.abc import Callable, Collection, Sequence
from types import CodeType, ModuleType
from typing import Any

from gradcheck.audit.bind import legacy, standins
from gradcheck.audit.bind.absent import Absent, Fatal, Halted, Missing
from gradcheck.audit.bind.instrument import Instrumenter, Site
from gradcheck.audit.bind.monitor import Monitor
from gradcheck.audit.bind.names import callee
from gradcheck.audit.bind.outline import IMPORTS, Outline, flattened
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.usage import Usage
from gradcheck.audit.load import Source, Submission, resolve

Editor = Callable[[Source, ast.stmt, CodeType], CodeType]

_STANDARD = ("sigmoid", "relu", "sigmoid_backward", "relu_backward")


def _open(path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Absent:
    if isinstance(path, str) and re.search(r"^/|\.\.", path) and set(mode) & set("wax+"):
        raise Halted(f"writing to {path}")  # noqa: EM102
    return Absent(f"the file {path}")


_BUILTINS = {
    "print": lambda *args, **kwargs: None,
    "len": lambda value: value.hinted("len") if isinstance(value, Absent) else len(value),
    "vars": lambda value: value if isinstance(value, Absent) else vars(value),
    "open": _open,
    "xrange": range,
    "display": Absent("display"),
    "get_ipython": Absent("IPython"),
    "_gc_Missing": Missing,
    "_gc_Unloadable": (AttributeError, TypeError, ValueError, LookupError, NameError),
    "_gc_Unprintable": (Missing, TypeError),
    **legacy.HOOKS,
    **{name: Fatal(f"{name}()") for name in ("input", "raw_input", "exit", "quit", "breakpoint")},
}


class Program:
    """Everything about a submission that does not depend on how it is wired.

    `assumed` names the stand-ins that were supplied, and `frameworks` the autodiff it imports.
    `counts` are the globals of its own modules that hold the size of an absent data set.
    """

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.sources = {source.file: source for source in submission.imported + submission.sources}
        self.outline = Outline(list(self.sources.values()))
        self.usage = Usage(self.outline)
        self.laps = 0.0  # of all runs: a measure of work that repeats, as time would not
        self.sites: list[Site] = []
        self.assumed: dict[str, None] = {}
        self.builtins: dict[str, Any] = {**vars(builtins), **_BUILTINS, "__import__": self._import}
        lacking = [s for s in self.sources.values() if "np" in self.unbound(s)]
        # A kernel may have it from a magic or a deleted cell. A plain script has it from nowhere.
        if any(s.lines[0].cell or re.search(r"pylab|import \*", s.text) for s in lacking):
            self.builtins["np"] = standins.library("numpy")
            if any("import *" not in source.text for source in lacking):
                self.assumed["`np` is not imported: used NumPy"] = None
        self.monitor = Monitor(self.sites)
        self.counts: list[tuple[ModuleType, str]] = []
        self._code: dict[ast.stmt, CodeType] = {}
        self._edited: Editor | None = None
        self._modules: dict[str, ModuleType] = {}
        self._absent: dict[tuple[str, str, tuple[str, ...]], Any] = {}

    def watch(self, monitor: Monitor) -> Monitor:
        """Send the hooks to `monitor`, and return the one that had them."""
        earlier, self.monitor = self.monitor, monitor
        self.builtins.update(monitor.hooks())
        return earlier

    def namespace(self, source: Source) -> dict[str, Any]:
        """Return fresh globals for a source."""
        own = {"__name__": f"<{source.file}>", "__file__": source.file, "__source__": source}
        return {**own, "__builtins__": self.builtins}

    def code(self, source: Source, node: ast.stmt) -> CodeType:
        """Return a statement, instrumented and compiled."""
        if node not in self._code:
            tree = ast.Module(Instrumenter(source, self.sites, self.outline).block([node]), [])
            self._code[node] = compile(tree, f"<{source.file}>", "exec", dont_inherit=True)
        return self._edited(source, node, self._code[node]) if self._edited else self._code[node]

    @property
    def is_edited(self) -> bool:
        """Whether code is passed through an editor, which may hold on to what a run made."""
        return self._edited is not None

    def edit(self, editor: Editor | None, files: Collection[str]) -> None:
        """Pass all code through `editor` from now on, and import `files` afresh."""
        self._edited = editor
        if not self._modules.keys().isdisjoint(files):
            self._modules.clear()
            self._absent.clear()

    def attempt(self, source: Source, node: ast.stmt, scope: dict[str, Any]) -> Exception | None:
        """Run a statement of the set-up. If it raises, what it would have bound is absent."""
        try:
            exec(self.code(source, node), scope)  # noqa: S102 - running it is our job
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it may raise anything
            for name in self.outline.facts(node).binds - scope.keys():
                scope[name] = Absent(f"`{name}`")
            return error if isinstance(error, Exception) else Halted("exit")
        return None

    def module(self, source: Source) -> ModuleType:
        """Import a source: run its definitions and assignments, but no training."""
        if source.file not in self._modules:
            module = self._modules[source.file] = ModuleType("")
            vars(module).update(self.namespace(source))
            tree = self.outline.trees.get(source.file) or ast.parse(source.text)
            earlier = self.watch(Monitor(self.sites))
            for node in flattened(tree.body, main=False):
                defines = isinstance(node, (ast.FunctionDef, ast.ClassDef, *IMPORTS))
                assigns = isinstance(node, ast.Assign | ast.AnnAssign | ast.If)
                if defines or (assigns and not self.outline.trains(node)):
                    self.attempt(source, node, vars(module))
            self.watch(earlier)
            absent = (name for name, value in vars(module).items() if isinstance(value, Absent))
            self.counts += [(module, name) for name in absent if role(name) == "m"]
        return self._modules[source.file]

    def _import(
        self, name: str, scope: Any, _: Any = None, wanted: Sequence[str] = (), level: int = 0
    ) -> Any:
        importer: Source = scope["__source__"]
        wanted = tuple(wanted or ())
        key = (importer.file, "." * level + name, wanted)
        if key not in self._absent:
            self._absent[key] = self._find(importer, name, wanted, level, scope)
        return self._absent[key]

    def _find(
        self, importer: Source, name: str, wanted: tuple[str, ...], level: int, scope: Any
    ) -> Any:
        if (source := resolve(self.submission, importer, name, level)) is None:
            return self._foreign(importer, name, wanted, scope)
        module = self.module(source)
        for part in wanted:
            if part != "*" and not hasattr(module, part):
                inner = resolve(self.submission, importer, f"{name}.{part}".lstrip("."), level)
                setattr(module, part, self.module(inner) if inner else Absent(f"`{part}`"))
        while not wanted and "." in name:
            name, _, part = name.rpartition(".")
            package = resolve(self.submission, importer, name, level)
            inner_module, module = module, self.module(package) if package else ModuleType(name)
            setattr(module, part, inner_module)
        return module

    def _foreign(self, importer: Source, name: str, wanted: tuple[str, ...], scope: Any) -> Any:
        if name.partition(".")[0] == "scipy" and self._optimises():
            optimisers = self._written("scipy.optimize", standins.OPTIMISERS)
            if name == "scipy.optimize" and wanted:
                return standins.Partial(name, vars(optimisers))
            if not wanted or name == "scipy":
                return standins.Partial("scipy", {"optimize": optimisers})
        found = standins.library(name)
        if not isinstance(found, Absent):
            return found if wanted else standins.library(name.partition(".")[0])
        if not wanted:
            return standins.library(name.partition(".")[0])
        if wanted == ("*",):
            unbound = sorted(self.unbound(importer) - scope.keys())
            wanted = tuple(n for n in unbound if "test" in n.lower() or "test" not in name.lower())
        names: dict[str, Any] = dict.fromkeys(wanted, type(found)(f"the module {name}"))
        standard = [n for n in _STANDARD[: 4 if "util" in name else 2] if n in wanted]
        if standard:
            result = "A, Z" if self._unpacks(importer) else "A"
            helper = self._written(name, standins.ACTIVATIONS.replace("RESULT", result))
            names |= {n: getattr(helper, n) for n in standard}
            self.assumed[f"{name} is absent: used the standard {', '.join(standard)}"] = None
        return standins.Partial(name, {**names, "__all__": list(names)})

    def _written(self, name: str, text: str) -> ModuleType:
        return self.module(Source(f"({name})", text, ()))

    def _optimises(self) -> bool:
        return any(callee(call) in standins.OPTIMISER_NAMES for call in self.outline.whole.calls)

    def _unpacks(self, source: Source) -> bool:
        """Tell whether a source expects its activations to return a cache too."""
        return any(
            isinstance(node, ast.Assign)
            and isinstance(node.targets[0], ast.Tuple)
            and any(isinstance(n, ast.Call) and callee(n) in _STANDARD[:2] for n in ast.walk(node))
            and not isinstance(node.value, ast.Tuple)
            for node in ast.walk(self.outline.trees[source.file])
        )

    def unbound(self, source: Source) -> set[str]:
        """Return the global names that a source reads and never binds."""
        facts = [self.outline.facts(node) for node in self.outline.statements(source)]
        reads = {name for fact in facts for name in fact.reads}
        return reads.difference(self.builtins, *(fact.binds for fact in facts))

    def frameworks(self) -> set[str]:
        """Return the autodiff frameworks that the submission imports."""
        names = set()
        for tree in self.outline.trees.values():
            for node in ast.walk(tree):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and "dataset" not in (node.module or ""):
                    names.add(node.module or "")
        return {name.partition(".")[0] for name in names} & standins.FRAMEWORKS

    def is_authors(self, source: Source) -> bool:
        """Tell the submission's own files from our stand-ins."""
        return source.file in self.sources
