"""Tell whether a crash is the author's, or may come of how we called the code.

A wrong "fail" costs a student marks, so every doubt goes against us.
"""

import ast
import re
from dataclasses import replace

from gradcheck.audit.bind.absent import Missing
from gradcheck.audit.bind.arguments import required
from gradcheck.audit.bind.monitor import passed_through
from gradcheck.audit.bind.names import last_name
from gradcheck.audit.bind.program import Program
from gradcheck.audit.bind.roles import role
from gradcheck.audit.bind.search import Lost
from gradcheck.audit.bind.supply import Supply
from gradcheck.audit.bind.wiring import Miss
from gradcheck.audit.load import Source

# No choice of data or of sizes brings these about.
_SLIPS = re.compile(
    r"'(tuple|float)' object cannot be interpreted as an integer|Cannot interpret .* as a data type"
    r"|missing \d+ required|takes .* positional arguments? but|unexpected keyword argument"
    r"|'(module|float|int|numpy.float64)' object is not callable|^module 'numpy[.\w]*' has no"
)
# The author may have had a data frame in mind, or another version of NumPy.
_NOT_OURS_TO_SAY = re.compile(
    r"'(numpy\.\w+|list|tuple|int|float|zip)' object has no attribute '(?!shape'|T')"
    r"|'(list|tuple|zip)' object has no attribute"
    r"|Converting .np\."
    r"|arrays used as indices|0-dimensional arrays|was removed|order must be|__format__|[Aa]bsent"
)
_PRODUCT = re.compile(r"dot\(|matmul\(|@")
_LEFT_BEHIND = ("m", "x", "y", "n_x", "n_y", "n_h", "rate")


def frames(program: Program, error: BaseException) -> list[tuple[Source, int, str]]:
    """Return the source, line and function of each of the author's own frames of a traceback."""
    found = []
    for frame, number in passed_through(error):
        source = frame.f_globals["__source__"]
        if program.is_authors(source) and number:
            found.append((source, number, frame.f_code.co_name))
    return found


def error_of(miss: Miss) -> BaseException | None:
    """Return the error that kept a run from taking its step."""
    survey = miss.survey
    if survey.products and survey.error:
        return survey.error
    early = [error for error in survey.setup_errors if not isinstance(error, Missing)]
    inside = [error for error in early if len(frames(miss.runner.program, error)) > 1]
    return next(iter(inside + early), survey.error)


def is_authors(lost: Lost, error: BaseException) -> bool:
    """Tell whether an error would be raised whatever data the author had in mind."""
    miss = lost.misses[0]
    program, supply = miss.runner.program, miss.survey.supply
    assert supply is not None
    if lost.hurried or not frames(program, error) or isinstance(error, ImportError | OSError):
        return False
    failed = [each for each in miss.survey.setup_errors if not isinstance(each, Missing)]
    if failed and error not in failed and type(error) is not NameError and not lost.certain:
        return False  # we made up whatever the failed set-up left undone
    if (plain := _by_its_kind(miss, supply, error)) is not None:
        return plain
    if _follows_a_guess(miss, supply, error):
        return False
    if "activations" in supply.chose:
        return lost.certain
    if lost.certain or (lost.faithful and not _is_ours(miss) and not supply.chose):
        return True
    if error in miss.survey.setup_errors or not miss.survey.products:
        return False
    if "n_x" in supply.chose and miss.runner.form.n_x == 1:
        return False  # one feature goes through a layer in any layout
    return _whatever_the_labels(lost, error)


def _is_ours(miss: Miss) -> bool:
    return miss.runner.plan.draft.origin == "composed"


def _by_its_kind(miss: Miss, supply: Supply, error: BaseException) -> bool | None:
    """Decide from the error alone, where its kind says whose it is."""
    program, text = miss.runner.program, str(error)
    source, number, _ = frames(program, error)[-1]
    if type(error) is NameError:
        # Code cut from a notebook often leaves behind its imports, or the cell that set `m`.
        name = error.name or ""
        expected = name in ("numpy", "math") or role(name) in _LEFT_BEHIND
        return name in program.unbound(source) and not expected
    if isinstance(error, UnboundLocalError) and _is_set_only_on_request(program, error):
        return True
    # What a failed set-up leaves absent is a result of the error, and no cause.
    if supply.unfilled and error not in miss.survey.setup_errors[:1]:
        return False
    # Old NumPy took ragged lists, but it never multiplied them as matrices.
    ragged = "inhomogeneous" in text and not _PRODUCT.search(source.lines[number - 1].text)
    if ragged or _NOT_OURS_TO_SAY.search(text):
        return False
    if supply.paired and {"x", "y"} <= {*miss.runner.plan.data.values()} and "'tuple'" in text:
        return False  # beside inputs and labels, what we took for pairs of them may be anything
    slip = _SLIPS.search(text) and not ("'float'" in text and source.python2)
    uncalled = "'function' object is not subscriptable" in text and not _passes_code(miss)
    return True if slip or uncalled else None


def _follows_a_guess(miss: Miss, supply: Supply, error: BaseException) -> bool:
    """Tell whether a size, a parameter or a call that we made up may have caused an error."""
    ours, block = _is_ours(miss), miss.runner.plan.draft.block
    if isinstance(error, ValueError | AssertionError) and (supply.chose or ours) and miss.foreign:
        return True  # a size that the code has written in, and that ours do not match
    if "params" in supply.chose and re.search("shape|dimension|size|truth value", str(error)):
        return True
    lacks = isinstance(error, AttributeError | TypeError)
    return ours and (
        (len(block) > 1 and any(map(_repeats_an_argument, block)))
        or (_borrows(miss) and type(error) is not UnboundLocalError)
        or (lacks and _is_set_elsewhere(miss.runner.program, error))
    )


def _whatever_the_labels(lost: Lost, error: BaseException) -> bool:
    """Tell whether an error that comes after the first layer is none of our labels' doing."""
    miss, text = lost.misses[0], str(error)
    ours, (source, number, _) = _is_ours(miss), frames(miss.runner.program, error)[-1]
    if isinstance(error, AssertionError) and miss.told:
        return False
    widths = {m.runner.form.n_y for m in lost.misses if m.progress >= miss.progress}
    if miss.outputs in {*miss.told} - widths:
        return False  # labels as wide as the output never came this far
    if isinstance(error, UnboundLocalError):
        # A variable that some branch above would have set may be waiting for an option.
        name = re.findall(r"'(\w+)'", text)[0]
        above = source.lines[passed_through(error)[-1][0].f_code.co_firstlineno : number - 1]
        return not ours or not any(re.search(rf"\b{name}\b[^=]*=(?!=)", l.text) for l in above)
    # The inputs went through a layer. So either labels of other shapes meet the very same end,
    # or they meet an earlier one, and these labels are the right ones.
    form = miss.runner.form
    alike = [m for m in lost.misses if replace(m.runner.form, coding=form.coding) == form]
    wider = (
        m for m in lost.misses if replace(m.runner.form, n_y=form.n_y, coding=form.coding) == form
    )
    same = {m.runner.form.coding for m in (alike if ours else wider) if str(error_of(m)) == text}
    return len(same) > 1 or any(m.progress < miss.progress and m.survey.products for m in alike)


def _is_set_only_on_request(program: Program, error: UnboundLocalError) -> bool:
    """Tell whether a variable is set only under `if x:`, where `x` is by default None."""
    frame, _ = passed_through(error)[-1]
    name, outline = re.findall(r"'(\w+)'", str(error))[0], program.outline
    for each in outline.definitions.get(frame.f_code.co_name, ()):
        optional = {*each.parameters} - {*required(each)}
        unset = {n for n in optional if frame.f_locals.get(n, 0) is None}
        setters = [node for node in each.node.body if name in outline.facts(node).binds]
        forks = [node for node in setters if isinstance(node, ast.If) and not node.orelse]
        if setters == forks != [] and all(unset & {*outline.facts(f.test).reads} for f in forks):
            return True
    return False


def _repeats_an_argument(statement: ast.stmt) -> bool:
    """Tell whether our driver gave one value for two arguments, and so misread one of them."""
    given = [ast.unparse(a) for a in getattr(getattr(statement, "value", None), "args", ())]
    return len(set(given)) < len(given)


def _is_set_elsewhere(program: Program, error: BaseException) -> bool:
    """Tell whether an object lacks what some method would give it, had our driver called that."""
    inside = passed_through(error)[-1][0].f_locals
    if "self" in inside and "NoneType" in str(error):
        return True
    nodes = program.outline.nodes
    stored = {n.attr for n in nodes if isinstance(n, ast.Attribute) and type(n.ctx) is ast.Store}
    return getattr(error, "name", None) in stored


def _passes_code(miss: Miss) -> bool:
    """Tell whether our driver gives one of the author's functions as an argument."""
    plan, outline = miss.runner.plan, miss.runner.program.outline
    calls = (call for node in plan.script if not node.lineno for call in outline.facts(node).calls)
    return any(last_name(given) in outline.definitions for call in calls for given in call.args)


def _borrows(miss: Miss) -> bool:
    """Tell whether our driver passes variables that the script made, perhaps for another use."""
    plan, outline = miss.runner.plan, miss.runner.program.outline
    made = (n for n in plan.setup if isinstance(n, ast.Assign) and n.lineno)
    passed = {name for node in plan.draft.block for name in outline.facts(node).reads}
    return any(outline.facts(node).binds & passed - plan.data.keys() for node in made)
