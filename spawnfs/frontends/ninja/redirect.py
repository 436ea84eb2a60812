"""Giving Ninja's commands to the stand-in, where nothing can be mounted over /bin/sh.

Each `execve` of Ninja's waits for this process, which turns `/bin/sh -c COMMAND` into
`/bin/sh STAND-IN COMMAND`. The stand-in's path must be in Ninja's memory, so it is in its
environment.
"""

import errno
import os
import struct
from pathlib import Path

from spawnfs.execution.launcher import kernel, seccomp

VARIABLE = "SPAWNFS_STAND_IN"
_ARGV = struct.Struct("4P")
_ENVIRONMENT_START = 47
"""Among the fields of /proc/PID/stat that follow the name."""


class Redirector:
    def __init__(self, first: int) -> None:
        self._first: int | None = first

    def judge(self, call: seccomp.Call) -> int:
        """As `seccomp.serve` needs it."""
        if call.thread == self._first:  # It becomes Ninja, and shows whether this can work.
            self._first = None
            try:
                call.write(call.arguments[1], call.read(call.arguments[1], 1))
            except OSError as error:
                return error.errno or errno.EPERM
        argv = call.read(call.arguments[1], _ARGV.size).ljust(_ARGV.size, b"\0")
        _, flag, command, end = _ARGV.unpack(argv)
        words = (call.text(call.arguments[0]), call.text(flag))
        if words == ("/bin/sh", "-c") and command and not end:
            pointer = struct.pack("P", _address_of_value(call.thread))
            call.write(call.arguments[1] + len(pointer), pointer)
        return 0


def _address_of_value(thread: int) -> int:
    name = os.fsencode(f"\0{VARIABLE}=")
    at = (b"\0" + Path(f"/proc/{thread}/environ").read_bytes()).find(name)
    if at < 0:
        raise ProcessLookupError
    return int(kernel.stat_fields(thread)[_ENVIRONMENT_START]) + at + len(name) - 1
