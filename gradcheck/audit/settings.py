"""What a user may decide about an audit."""

from dataclasses import dataclass

from gradcheck.audit.result import Hints


@dataclass(frozen=True)
class Limits:
    """What one submission may use."""

    seconds: float = 30.0
    memory_mb: int = 2048
    output_mb: int = 8
    file_mb: int = 16


@dataclass(frozen=True)
class Required:
    """The network that an assignment asks for. None accepts anything."""

    layers: int | None = None
    hidden: str | None = None
    output: str | None = None
    loss: str | None = None


@dataclass(frozen=True)
class Settings:
    """`adapter` is the text of an adapter file. `seed` picks the cases."""

    hints: Hints = "fix"
    forgive_factor: bool = False
    adapter: str | None = None
    required: Required = Required()
    limits: Limits = Limits()
    seed: int = 0
