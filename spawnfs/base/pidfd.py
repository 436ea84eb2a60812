"""Linux's descriptors for processes.

A Python has `os.pidfd_open` only if the headers that it was built with knew of the call, and those
of conda-forge do not. So these ask the kernel by number, which all common processors share.
"""

import ctypes
import os

_SEND_SIGNAL, _OPEN = 424, 434
_libc = ctypes.CDLL(None, use_errno=True)


def _call(*numbers: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, numbers))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def open_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends, and that no program inherits."""
    return _call(_OPEN, pid, 0)


def send_signal(process: int, number: int) -> None:
    _call(_SEND_SIGNAL, process, number, 0, 0)
