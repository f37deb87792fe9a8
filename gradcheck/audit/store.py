"""Dataclasses to and from JSON, and the versioned results file."""

import json
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgspec

from gradcheck.audit.result import Results

FORMAT = 1
T = TypeVar("T")


def encode(obj: object) -> Any:
    """Return nested dataclasses, containers and NumPy values as data that `json.dumps` takes.

    JSON has no NaN or infinity, so those become the strings "nan", "inf" and "-inf".
    """
    if obj is None or isinstance(obj, str | int):
        return obj
    if isinstance(obj, float):
        return float(obj) if math.isfinite(obj) else str(float(obj))
    if isinstance(obj, tuple | list):
        return [encode(item) for item in obj]
    if isinstance(obj, dict):
        return {key: encode(value) for key, value in obj.items()}
    if is_dataclass(obj):
        return {field.name: encode(getattr(obj, field.name)) for field in fields(obj)}
    tolist: Callable[[], object] | None = getattr(obj, "tolist", None)
    if tolist is None:
        msg = f"a {type(obj).__name__} cannot be stored as JSON"
        raise TypeError(msg)
    return encode(tolist())


def decode(cls: type[T], data: object) -> T:
    """Rebuild a `cls` from what `encode` gave, or raise a ValueError that names the bad field.

    Unknown fields are ignored, so that a later release may add some.
    """
    try:
        # Lax mode is what reads "nan" and "inf" as floats.
        return msgspec.convert(data, cls, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def dumps(results: Results) -> str:
    """Return the text of a results file, with one submission to a line."""
    data = encode(results)
    lines = ",\n".join(json.dumps(audit) for audit in data.pop("submissions"))
    head = json.dumps({"format": FORMAT, **data}).removesuffix("}")
    return f'{head}, "submissions": [\n{lines}\n]}}\n'


def loads(text: str | bytes) -> Results:
    """Read a results file, or raise a ValueError that says what is wrong with it."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        msg = f"not valid JSON: {error}"
        raise ValueError(msg) from None
    if not isinstance(data, dict) or "format" not in data:
        msg = "not a gradcheck results file: it has no `format`"
        raise ValueError(msg)
    if data["format"] != FORMAT:
        msg = f"format {data['format']!r} is not known to this release, which reads format {FORMAT}"
        raise ValueError(msg)
    results = decode(Results, data)
    for audit in results.submissions:
        if (grade := audit.grade) and not math.isfinite(grade.score + grade.possible):
            msg = f"{audit.id} has a score of {grade.score:g} out of {grade.possible:g}"
            raise ValueError(msg)
    return results
