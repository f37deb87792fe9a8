"""What a child gives up before any submitted code runs. docs/safety.md has the threat model."""

import math
import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gradcheck.audit.child import seccomp
from gradcheck.audit.settings import Limits

if TYPE_CHECKING:
    from py_landlock import Landlock

_SYSTEM = (
    "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/share/zoneinfo /nix/store "
    "/sys/devices/system/cpu /proc/cpuinfo /proc/meminfo /etc/ld.so.cache /etc/localtime "
    "/dev/urandom"
)


def protections(*, in_force: bool = True) -> tuple[str, ...]:
    """Name the protections that this machine has, or else lacks. A child applies all it has."""
    has = {
        "time limit": True,
        "memory limit": sys.platform == "linux",
        "output and file-size limits": hasattr(os, "fork"),
        "clean environment": True,
        "own files only": _has_landlock(),
        "no network": seccomp.available(),
        "no new processes": seccomp.available(),
    }
    return tuple(name for name, present in has.items() if present == in_force)


def prepare() -> None:
    """Do once, in the server, what every child would otherwise repeat."""
    if "own files only" in protections():
        _rules()


def limit(limits: Limits) -> None:
    """Cap this process's resources. CPU time is a backstop, in case the server dies."""
    if sys.platform == "win32":
        return
    import resource

    for kind, value in {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: math.ceil(limits.seconds) + 5,
        resource.RLIMIT_DATA: limits.memory_mb << 20,
        resource.RLIMIT_FSIZE: limits.file_mb << 20,
    }.items():
        with suppress(ValueError, OverflowError):  # a lower limit is in force already
            resource.setrlimit(kind, (value, value))


def confine(scratch: str) -> None:
    """Keep this process to `scratch` and the installed libraries, for good."""
    os.chdir(scratch)
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    if _has_landlock():
        from py_landlock import AccessFs

        _rules().allow_read_write(scratch).add_path_rule(scratch, access=AccessFs.REFER).apply()
    if seccomp.available():
        seccomp.apply()


@cache
def _has_landlock() -> bool:
    if sys.platform != "linux":
        return False
    from py_landlock import LandlockError, get_abi_version

    try:
        return bool(get_abi_version())
    except LandlockError:
        return False


@cache
def _rules() -> "Landlock":
    """Return the rules that all children share. Each adds its own to its copy."""
    from py_landlock import AccessFs, Landlock

    folders, files = _readable()
    rules = Landlock(strict=False).allow_read(*folders)
    rules.add_path_rule(os.devnull, access=AccessFs.READ_FILE | AccessFs.WRITE_FILE)
    return rules.add_path_rule(*files, access=AccessFs.READ_FILE)


def _readable() -> tuple[list[Path], list[Path]]:
    """Return the folders and files of the libraries.

    Not all of `sys.path`: an editable install puts a whole project there, with any work inside it.
    """
    ours = Path(__file__).parents[2]
    names = [*_SYSTEM.split(), ours, ours.with_name("refnn"), sysconfig.get_path("stdlib")]
    names += [Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)]
    names += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    names += sys.modules["numpy"].__path__
    paths = {Path(name).resolve() for name in names}  # type: ignore[arg-type]
    outer = sorted(path for path in paths if paths.isdisjoint(path.parents) and path.exists())
    return [path for path in outer if path.is_dir()], [path for path in outer if not path.is_dir()]
