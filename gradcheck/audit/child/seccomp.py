"""Deny the system calls that Landlock leaves open: sockets, new processes and file metadata.

Unlike a namespace, a seccomp filter needs no privilege, so it also works inside a container.
"""

import ctypes
import errno
import os
import signal
import struct
import sys
from functools import cache

_SET_PDEATHSIG, _SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER = 1, 22, 38, 2
_LOAD, _IF_EQUAL, _IF_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets into struct seccomp_data
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_CLONE_THREAD, _CLONE3 = 0x10000, 435

_MACHINES = {"x86_64": (0, 0xC000003E, 56), "aarch64": (1, 0xC00000B7, 220)}  # column, id, clone
_DENIED = {
    "socket": (41, 198),
    "io_uring_setup": (425, 425),
    "fork": (57, None),
    "vfork": (58, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
}


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


@cache
def available() -> bool:
    """Tell whether this machine takes the filter: then a null one is a bad address."""
    if sys.platform != "linux" or os.uname().machine not in _MACHINES or sys.maxsize < 1 << 32:
        return False
    return _prctl(_SET_SECCOMP, _FILTER) == errno.EFAULT


def apply() -> None:
    """Filter this process for good, and have it die with its parent."""
    instructions = _instructions()
    program = _Program(len(instructions) // 8, instructions)
    if failure := (
        _prctl(_SET_PDEATHSIG, signal.SIGKILL)
        or _prctl(_SET_NO_NEW_PRIVS, 1)
        or _prctl(_SET_SECCOMP, _FILTER, ctypes.addressof(program))
    ):
        raise OSError(failure, os.strerror(failure))


def _instructions() -> bytes:
    column, architecture, clone = _MACHINES[os.uname().machine]
    deny, allow = (_RETURN, 0, 0, _ERRNO | errno.EPERM), (_RETURN, 0, 0, _ALLOW)
    # Each is (operation, how many to skip if true, how many if false, operand).
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), deny]
    program += [(_LOAD, 0, 0, _NUMBER)]
    for numbers in _DENIED.values():
        if (number := numbers[column]) is not None:
            program += [(_IF_EQUAL, 0, 1, number), deny]
    # Threads stay. The flags of clone3 cannot be seen, but libc falls back to clone without it.
    program += [(_IF_EQUAL, 0, 1, _CLONE3), (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]
    program += [(_IF_EQUAL, 0, 3, clone), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
    program += [(_IF_BITS, 1, 0, _CLONE_THREAD), deny, allow]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _prctl(*arguments: int) -> int:
    """Return the error number, or 0."""
    padded = map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5])
    return ctypes.get_errno() if _libc().prctl(*padded) else 0


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
