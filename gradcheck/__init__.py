"""Tell whether hand-written backprop is right.

Names load on first use, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradcheck.autodiff.jax_bridge import check_jax as check_jax
    from gradcheck.autodiff.torch_bridge import check_torch as check_torch
    from gradcheck.notebook import audit_notebook as audit_notebook
    from gradcheck.numeric import Result as Result
    from gradcheck.numeric import assert_gradients as assert_gradients
    from gradcheck.numeric import check as check
    from gradcheck.numeric import check_entries as check_entries
    from gradcheck.numeric import check_jvp as check_jvp
    from gradcheck.numeric import check_vjp as check_vjp
    from gradcheck.pytest_plugin import suite as suite
    from gradcheck.subject import Subject as Subject
    from gradcheck.verdict import Verdict as Verdict

_HOMES = {
    "Result": "gradcheck.numeric",
    "Subject": "gradcheck.subject",
    "Verdict": "gradcheck.verdict",
    "assert_gradients": "gradcheck.numeric",
    "audit_notebook": "gradcheck.notebook",
    "check": "gradcheck.numeric",
    "check_entries": "gradcheck.numeric",
    "check_jax": "gradcheck.autodiff.jax_bridge",
    "check_jvp": "gradcheck.numeric",
    "check_torch": "gradcheck.autodiff.torch_bridge",
    "check_vjp": "gradcheck.numeric",
    "suite": "gradcheck.pytest_plugin",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        msg = f"module {__name__!r} has no attribute {name!r}"
        raise AttributeError(msg)
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
