"""The value of everything that we do not run: data files, plots, downloads, missing modules."""

from collections.abc import Callable
from typing import Any, NoReturn


class Missing(Exception):
    """Code needed the real value of something absent."""


class Halted(Missing):
    """Code tried to prompt, to exit, or to do something else that we cannot go on from."""


class Absent:
    """Swallows calls and arithmetic, so that it spreads to whatever depends on it.

    Where a real value is unavoidable (a length, a number, a loop), it raises `Missing`.
    """

    __array_priority__ = 1000

    origin: str
    hints: tuple[object, ...]

    def __init__(self, origin: str, *hints: object) -> None:
        self.__dict__.update(origin=origin, hints=hints)

    def hinted(self, hint: object) -> "Absent":
        """Return the same absent thing, with a note of how it was come by."""
        return type(self)(self.origin, *self.hints, hint)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Whatever wraps a range is a progress bar.
        return args[0] if args and isinstance(args[0], range | zip | enumerate) else self

    def __getitem__(self, key: object) -> "Absent":
        return self.hinted(key) if type(key) is int else self

    def __array_function__(self, function: Any, *args: object) -> "Absent":
        return self.hinted(function.__name__) if function.__name__ in ("unique", "shape") else self

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self.hinted(name) if name in ("shape", "unique", "nunique", "max") else self

    def __repr__(self) -> str:
        return f"<absent {self.origin}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __bool__(self) -> bool:
        return False

    def __hash__(self) -> int:
        return 0

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()


def _spread(self: Absent, /, *args: Any, **kwargs: Any) -> Absent:
    return self


def _refuse(self: Absent, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise Missing(self.origin)


def _teach(method: Callable[..., Any], names: str) -> None:
    for name in names.split():
        setattr(Absent, f"__{name}__", method)


_teach(_refuse, "array float index int iter len next fspath")
_teach(_spread, "setitem delitem setattr contains enter exit copy deepcopy round")
_teach(_spread, "neg pos abs invert eq ne lt le gt ge array_ufunc")
for _side in ("", "r"):
    for _operator in "add sub mul matmul truediv floordiv mod pow and or".split():  # noqa: SIM905
        _teach(_spread, _side + _operator)


class Fatal(Absent):
    """Something absent that, had it run, might not have returned."""

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Halted(self.origin)
