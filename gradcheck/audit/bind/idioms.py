"""Recognise the pieces of code that the instrumenter treats as a whole."""

import ast
from typing import Any

from gradcheck.audit.bind.names import callee, last_name
from gradcheck.audit.bind.roles import is_setting, role, words


def is_a_setting(node: Any) -> bool:
    """Tell `args.lr` and `data["x_train"]`, which we can fill in if the record is absent."""
    if type(node) is ast.Attribute:
        keyed = getattr(node.value, "id", "self") not in ("self", "np")
    else:
        keyed = type(node) is ast.Subscript and type(getattr(node.slice, "value", 0)) is str
    return keyed and type(node.ctx) is ast.Load and is_setting(last_name(node))


def is_report(node: ast.If) -> bool:
    """Tell whether an `if` only prints or notes progress, every so often or on request."""
    tested = list(ast.walk(node.test))
    if not any(isinstance(n, ast.Mod) or role(last_name(n)) == "flag" for n in tested):
        return False
    inside = [n for statement in node.body for n in ast.walk(statement)]
    reports = any(isinstance(n, ast.Call) and callee(n) in ("print", "append") for n in inside)
    changes = any(
        isinstance(getattr(n, "target", n), ast.Attribute | ast.Subscript)
        and isinstance(n, ast.AugAssign)
        for n in inside
    )
    return reports and not changes and not node.orelse


def is_clipping(node: ast.If) -> bool:
    """Tell `if norm > limit: g *= limit / norm`, which would hide a gradient's size."""
    test = node.test
    if node.orelse or not isinstance(test, ast.Compare) or type(test.ops[0]) is not ast.Gt:
        return False
    norm = last_name(getattr(test.left, "func", test.left))
    if "norm" not in words(norm).split("_"):
        return False
    inside = [n for statement in node.body for n in ast.walk(statement)]
    limit = ast.dump(test.comparators[0])
    return any(isinstance(n, ast.Div) for n in inside) and limit in map(ast.dump, inside)


def without_files(node: ast.Try) -> list[ast.stmt]:
    """Return what a `try` that reads a file does when the file is not there, if it makes do."""
    calls = (n for statement in node.body for n in ast.walk(statement) if isinstance(n, ast.Call))
    if node.handlers and any(callee(call) in ("load", "loadtxt", "open") for call in calls):
        fallback = node.handlers[0].body
        return fallback if any(isinstance(n, ast.Assign) for n in fallback) else []
    return []
