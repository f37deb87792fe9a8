"""The name by which an expression is known."""

import ast


def callee(node: ast.Call) -> str:
    """Return the last name of what is called: `dot` for `np.dot(a, b)`."""
    return last_name(node.func)


def last_name(node: ast.AST) -> str:
    """Return `W` for `W`, `self.W`, `self.W[l]` and `params["W"]`."""
    if isinstance(node, ast.Subscript):
        key = node.slice
        named = isinstance(key, ast.Constant) and isinstance(key.value, str)
        return str(getattr(key, "value", "")) if named else last_name(node.value)
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
