"""The assignment file: what is required, what it is worth, and how much to reveal."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Literal, get_args

from gradcheck.audit import rubric, store
from gradcheck.audit.hints import LEVELS
from gradcheck.audit.result import Audit, Hints, Stage
from gradcheck.audit.settings import Limits, Required, Settings

_MOST_BYTES = 1 << 20
_MOST = 1_000_000  # points, layers, seconds or megabytes


@dataclass(frozen=True)
class Assignment:
    """Pass `settings` to the audit, and each audit to `graded`. It came from `files`."""

    settings: Settings = field(default_factory=lambda: Settings(hints="cause"))
    points: Mapping[Stage, float] = field(default_factory=lambda: rubric.POINTS)
    title: str | None = None
    files: tuple[Path, ...] = ()

    def graded(self, audit: Audit) -> Audit:
        """Return the audit with its grade."""
        return replace(audit, grade=rubric.grade(audit, self.points))


@dataclass(frozen=True)
class _File:
    format: Literal[1] = 1
    title: str | None = None
    hints: Hints = "cause"
    forgive_factor: bool = False
    adapter: str | None = None
    network: Required = field(default_factory=Required)
    limits: Limits = field(default_factory=Limits)
    points: dict[Stage, float] = field(default_factory=lambda: dict(rubric.POINTS))


def read(path: Path) -> Assignment:
    """Read an assignment file, or raise a ValueError that names the file and the key at fault."""
    try:
        data = tomllib.loads(_bytes(path).decode("utf-8-sig"))
        _check_keys(data)
        file = store.decode(_File, data)
        _check_values(file)
        adapter = None if file.adapter is None else path.parent / file.adapter
        code = None if adapter is None else read_adapter(adapter)
    except UnicodeDecodeError:
        msg = f"{path}: it is not UTF-8 text; save it as UTF-8"
        raise ValueError(msg) from None
    except (ValueError, RecursionError) as error:
        msg = f"{path}: {str(error).replace('`$.', '`')}"
        raise ValueError(msg) from None
    settings = Settings(
        hints=file.hints,
        forgive_factor=file.forgive_factor,
        adapter=code,
        required=file.network,
        limits=file.limits,
    )
    points = {stage: file.points[stage] for stage in get_args(Stage) if stage in file.points}
    return Assignment(settings, points, file.title, (path, adapter) if adapter else (path,))


def read_adapter(path: Path) -> str:
    """Return the text of an adapter, or raise a ValueError if it is not valid Python."""
    try:
        code = decode_source(_bytes(path))
        compile(code, path.name, "exec", dont_inherit=True)
    except (ValueError, SyntaxError) as error:
        msg = f"the `adapter` {path} cannot be used: {error}"
        raise ValueError(msg) from None
    return code


def _bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MOST_BYTES:
            msg = "it is larger than the limit of 1 MB"
            raise ValueError(msg)
        return path.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from None


def _check_keys(data: dict[str, Any]) -> None:
    """A misspelt key would otherwise grade a whole class by a default."""
    tables = {"network": _keys(Required), "limits": _keys(Limits), "points": get_args(Stage)}
    if data.get("format", 1) != 1:
        msg = f"`format` is {data['format']!r}, but this release reads format 1"
        raise ValueError(msg)
    for key, value in data.items():
        _choose("a key", key, _keys(_File))
        for inner in value if key in tables and isinstance(value, dict) else ():
            _choose("a key", f"{key}.{inner}", [f"{key}.{known}" for known in tables[key]])
    for stage, points in data["points"].items() if isinstance(data.get("points"), dict) else ():
        if type(points) not in (int, float):
            msg = f"`points.{stage}` must be a number, not {points!r}"
            raise ValueError(msg)
    _choose("`hints`", data.get("hints"), LEVELS)


def _check_values(file: _File) -> None:
    from refnn import ACTIVATIONS, LOSSES

    _choose("`network.hidden`", file.network.hidden, ACTIVATIONS)
    _choose("`network.output`", file.network.output, [*ACTIVATIONS, "softmax"])
    _choose("`network.loss`", file.network.loss, LOSSES)
    numbers = {f"limits.{key}": value for key, value in asdict(file.limits).items()}
    numbers |= {f"points.{stage}": value for stage, value in file.points.items() if value}
    numbers |= {"network.layers": file.network.layers, "points": sum(file.points.values())}
    for key, value in numbers.items():
        if value is not None and not 0 < value <= _MOST:
            msg = f"`{key}` comes to {value}, but must be positive and at most {_MOST:,}"
            raise ValueError(msg)


def _keys(cls: type[Any]) -> list[str]:
    return [each.name for each in fields(cls)]


def _choose(what: str, value: object, known: Collection[str]) -> None:
    if value is not None and value not in known:
        msg = f"{what} cannot be `{value}`; choose from {', '.join(known)}"
        raise ValueError(msg)
