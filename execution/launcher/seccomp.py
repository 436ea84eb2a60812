"""Keeping a command from the user's sockets, which a read-only mount leaves open to `connect`."""

from __future__ import annotations

import _socket
import _struct as struct
import errno
import os

from spawnfs.execution.launcher import kernel

_MACHINES = {"x86_64": (0xC000003E, 41, 359), "aarch64": (0xC00000B7, 198, 281)}
"""What the kernel calls each, its number for `socket`, and that in a 32-bit program."""
_IO_URING, _SOCKETCALL_32, _NETLINK = 425, 102, 16
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _MACHINE_AT, _FIRST_ARGUMENT_AT = 0, 4, 16
_FAIL, _ALLOW = 0x50000, 0x7FFF0000
_SET_SECCOMP, _FILTER = 22, 2


def refuse_local_sockets() -> None:
    """For this thread, and all that it starts. Pairs of sockets, and the network's, still work."""
    if (known := _MACHINES.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, "")
    machine, socket, socket_32 = known
    allow, refuse = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.EACCES)
    number = (_LOAD, 0, 0, _NUMBER_AT)
    steps = [number, (_IF_EQUAL, 0, 1, _IO_URING), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    steps += [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 5, 0, machine), number]
    steps += [(_IF_EQUAL, 1, 0, socket_32), (_IF_EQUAL, 0, 1, _SOCKETCALL_32), refuse, allow]
    steps += [number, (_IF_EQUAL, 1, 0, socket), allow, (_LOAD, 0, 0, _FIRST_ARGUMENT_AT)]
    for family in (_socket.AF_INET, _socket.AF_INET6, _NETLINK):
        steps += [(_IF_EQUAL, 0, 1, family), allow]
    steps.append(refuse)
    code = kernel.buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
    if not kernel.control(
        _SET_SECCOMP, _FILTER, struct.pack("HP", len(steps), kernel.address_of(code))
    ):
        raise OSError(errno.EPERM, "")
