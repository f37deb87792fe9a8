"""What an adapter is given: a submission's definitions, from all of its files."""

from collections.abc import Collection
from types import ModuleType
from typing import Any

from gradcheck.audit.bind.absent import Absent
from gradcheck.audit.bind.program import Program


class Lacking(AttributeError):
    """The submission does not define a name that the adapter asks for."""


class Code:
    """Reads a global from the first file that has it, and sets a global in all of them.

    Files that define more of the `wanted` names come first, so that an old draft beside the real
    file lends it nothing.
    """

    __slots__ = ("__modules",)
    __modules: list[ModuleType]

    def __init__(self, program: Program, wanted: Collection[str]) -> None:
        own = [program.module(source) for source in program.submission.sources]
        own.sort(key=lambda module: -sum(_is_there(module, name) for name in wanted))
        imported = [program.module(source) for source in program.submission.imported]
        object.__setattr__(self, "_Code__modules", own + imported)

    def __getattr__(self, name: str) -> Any:
        holders = [module for module in self.__modules if name in vars(module)]
        if not holders:
            msg = f"the submission does not define `{name}`"
            raise Lacking(msg, name=name)
        return getattr(max(holders, key=lambda module: _is_there(module, name)), name)

    def __setattr__(self, name: str, value: Any) -> None:
        for module in self.__modules:
            setattr(module, name, value)


def _is_there(module: ModuleType, name: str) -> bool:
    return name in vars(module) and not isinstance(vars(module)[name], Absent)
