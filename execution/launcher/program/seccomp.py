"""Filters for a command's system calls. Each binds the calling thread, and all that it starts."""

from __future__ import annotations

import _socket
import _struct as struct
import errno
import os

from spawnfs.execution.launcher.program import held_calls, kernel

NO_ACCESS = kernel.HANDLE | 0o20000000
"""Flags with which `open` reads no file: O_PATH and O_TMPFILE."""
_NUMBERS = {"x86_64": (317, 265, 41, 359), "aarch64": (277, 37, 198, 281)}
"""Of `seccomp`, `linkat`, `socket`, and `socket` in a 32-bit program."""
_IO_URING, _SOCKETCALL_32, _NETLINK = 425, 102, 16
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _MACHINE_AT, _FIRST_ARGUMENT_AT, _LAST_ARGUMENT_AT = 0, 4, 16, 56
_FAIL, _HOLD_UP, _ALLOW = 0x50000, 0x7FC00000, 0x7FFF0000
_SET_SECCOMP, _FILTER, _SET_FILTER = 22, 2, 1
# A filter would otherwise turn on mitigations that slow the command down. And from Linux 5.19, no
# signal fails a call that has been taken up.
_NO_MITIGATIONS, _LISTEN, _PATIENT = 4, 8, 32
_RECEIVE, _SEND, _SET_FLAGS, _HAND_OVER, _GO_ON = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_UNHEARD = 0x5FA7F511
_programs: dict[int, tuple[bytes, object]] = {}


def knows_this_machine() -> bool:
    return os.uname().machine in _NUMBERS and struct.calcsize("P") == 8


def _numbers() -> tuple[int, int, int, int]:
    if not knows_this_machine():
        raise OSError(errno.ENOSYS, "")
    return _NUMBERS[os.uname().machine]


def _program(steps: list[tuple[int, int, int, int]]) -> tuple[bytes, object]:
    """As the kernel takes it, and the memory that must last until it has."""
    code = kernel.buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    return struct.pack("HP", len(steps), kernel.address_of(code)), code


def _holding_up(kinds: int) -> tuple[bytes, object]:
    linkat = _numbers()[1]
    allow, hold = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _HOLD_UP)
    steps = []
    for machine in held_calls.MACHINES[os.uname().machine]:
        block = [(_LOAD, 0, 0, _NUMBER_AT)]
        for number, (kind, _shape) in held_calls.of_machine(machine).items():
            if kind & kinds and (kind, number) == (held_calls.LINKS, linkat):
                ours = [(_LOAD, 0, 0, _LAST_ARGUMENT_AT), (_IF_EQUAL, 0, 1, _UNHEARD), allow]
                block += [(_IF_EQUAL, 0, len(ours) + 1, number), *ours, hold]
            elif kind & kinds:
                block += [(_IF_EQUAL, 0, 1, number), hold]
        block.append(allow)
        steps += [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 0, len(block), machine), *block]
    return _program([*steps, allow])


def hold_up(kinds: int) -> int:
    """Returns the descriptor on which those kinds of call then wait for an answer."""
    program, _code = _programs.get(kinds) or _programs.setdefault(kinds, _holding_up(kinds))
    flags, has_privileges = _NO_MITIGATIONS | _LISTEN | _PATIENT, True
    while True:
        try:
            listener = kernel.call(_numbers()[0], _SET_FILTER, flags, program)
        except OSError as error:
            if error.errno == errno.EINVAL and flags & _PATIENT:
                flags &= ~_PATIENT
            elif error.errno == errno.EACCES and has_privileges:
                has_privileges = False
                kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
            else:
                raise
        else:
            kernel.ask(listener, _SET_FLAGS, _HAND_OVER)  # From Linux 6.6: five times quicker.
            return listener


def receive(listener: int) -> tuple[int, int, int, int, tuple[int, ...]] | None:
    """A call's key, thread, number, machine and arguments. None if it has been interrupted."""
    held = kernel.buffer(80)
    if not kernel.ask(listener, _RECEIVE, kernel.address_of(held)):
        return None
    key, thread, _, number, machine, _, *words = struct.unpack("QIIiIQ6Q", held.raw)
    return key, thread, number, machine, tuple(words)


def answer(listener: int, key: int, refusal: int) -> None:
    """Lets the call go on, or fails it with the error `refusal`."""
    reply = kernel.buffer(struct.pack("QqiI", key, 0, -refusal, 0 if refusal else _GO_ON))
    kernel.ask(listener, _SEND, kernel.address_of(reply))


def link_unheard(directory: int, name: str, new_name: str) -> None:
    """For a launcher that is under its own filter."""
    old, new = os.fsencode(name), os.fsencode(new_name)
    kernel.call(_numbers()[1], directory, old, directory, new, 0, _UNHEARD)


def limit_sockets(*, local: bool, network: bool) -> None:
    """Refuses to make Unix sockets or the network's. Connected pairs still work.

    A read-only mount leaves Unix sockets open to `connect`, and an older Landlock the network.
    """
    *_, socket, socket_32 = _numbers()
    machine = held_calls.MACHINES[os.uname().machine][0]
    allow, refuse = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.EACCES)
    number = (_LOAD, 0, 0, _NUMBER_AT)
    steps = [number, (_IF_EQUAL, 0, 1, _IO_URING), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    steps += [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 5, 0, machine), number]
    steps += [(_IF_EQUAL, 1, 0, socket_32), (_IF_EQUAL, 0, 1, _SOCKETCALL_32), refuse, allow]
    steps += [number, (_IF_EQUAL, 1, 0, socket), allow, (_LOAD, 0, 0, _FIRST_ARGUMENT_AT)]
    families = [*[_socket.AF_UNIX] * local, *[_socket.AF_INET, _socket.AF_INET6] * network]
    for family in (*families, _NETLINK):
        steps += [(_IF_EQUAL, 0, 1, family), allow]
    steps.append(refuse)
    program, _code = _program(steps)
    kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
    if not kernel.control(_SET_SECCOMP, _FILTER, program):
        raise OSError(errno.EPERM, "")
