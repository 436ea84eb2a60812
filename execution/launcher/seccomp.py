"""Hearing of a process's system calls before the kernel makes them. This needs no privilege."""

from __future__ import annotations

import _struct as struct
import errno
import fcntl
import os
import select
import sys

from spawnfs.execution.launcher import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import TypeAlias

    Numbers: TypeAlias = tuple[int, int | None]
    """Of one system call on x86-64, and on AArch64."""

EXECVE: Numbers = (59, 221)
_SECCOMP: Numbers = (317, 277)
_IO_URING: Numbers = (425, 425)
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_FAIL, _NOTIFY, _ALLOW = 0x50000, 0x7FC00000, 0x7FFF0000
_SET_FILTER, _AT_FULL_SPEED, _NEW_LISTENER, _IGNORE_SIGNALS = 1, 4, 8, 32
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_GO_ON = _ON_ONE_CPU = 1
_EMPTY_PATH = 0x1000
_PATH_BYTES = 4096


def _machine() -> tuple[int, int]:
    found = _MACHINES.get(os.uname().machine)
    if found is None or sys.maxsize < 1 << 32:
        raise OSError(errno.ENOSYS, "")
    return found


def number(call: Numbers) -> int | None:
    return call[_machine()[0]]


def listen(calls: Iterable[tuple[Numbers, int | None]]) -> int:
    """A descriptor on which this thread, and all that it starts, will ask leave for `calls`.

    With each comes the argument, if any, in which AT_EMPTY_PATH makes it of no interest. A program
    for another machine asks leave for every call. io_uring, which makes none, seems to be missing.
    """
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)
    steps = [(_LOAD, 0, 0, _MACHINE_AT), (_IF_EQUAL, 1, 0, _machine()[1]), notify]
    steps.append((_LOAD, 0, 0, _NUMBER_AT))
    bodies = {number(_IO_URING): [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]}
    for call, flags in calls:
        bodies[number(call)] = [notify]
        if flags is not None:
            test = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * flags), (_IF_SET, 0, 1, _EMPTY_PATH)]
            bodies[number(call)] = [*test, allow, notify]
    for each, body in bodies.items():
        steps += [] if each is None else [(_IF_EQUAL, 0, len(body), each), *body]
    code = kernel.buffer(b"".join(struct.pack("HBBI", *step) for step in (*steps, allow)))
    program = struct.pack("HP", len(steps) + 1, kernel.address_of(code))
    kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
    seccomp, flags = number(_SECCOMP) or 0, _NEW_LISTENER | _AT_FULL_SPEED
    try:
        return kernel.call(seccomp, _SET_FILTER, flags | _IGNORE_SIGNALS, program)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return kernel.call(seccomp, _SET_FILTER, flags, program)  # Before Linux 5.19.


class Call:
    """One that waits for leave. Its methods raise OSError if its memory is out of reach."""

    def __init__(self, thread: int, number: int, arguments: list[int]) -> None:
        self.thread = thread
        self.number = number
        self.arguments = arguments

    def read(self, address: int, count: int) -> bytes:
        """Nothing, for an address that the kernel will refuse too."""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, count, address)
        except (OSError, OverflowError):
            return b""
        finally:
            os.close(memory)

    def text(self, address: int) -> str:
        head = self.read(address, _PATH_BYTES // 16)
        whole = head if b"\0" in head else self.read(address, _PATH_BYTES)
        return os.fsdecode(whole.partition(b"\0")[0])

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)


def serve(listener: int, stop: int, judge: Callable[[Call], int]) -> bool:
    """Until `stop` is readable, or no process is left. Whether `judge` could see every call.

    That returns 0 to let a call go on, or else the error that it is to get.
    """
    machine, saw_all, waiting = _machine()[1], True, select.poll()
    for each in (listener, stop):
        waiting.register(each, select.POLLIN)
    try:  # noqa: SIM105 (contextlib is slow to import)
        fcntl.ioctl(listener, _SET_FLAGS, _ON_ONE_CPU)
    except OSError:
        pass  # Before Linux 6.6.
    while waiting.poll() == [(listener, select.POLLIN)]:
        try:
            request = fcntl.ioctl(listener, _RECEIVE, bytes(80))
            key, thread, _, which, its_machine, _, *arguments = struct.unpack("QIIiIQ6Q", request)
            refusal, is_seen = 0, its_machine == machine
            try:
                refusal = judge(Call(thread, which, arguments)) if is_seen else 0
            except OSError:
                is_seen = False
            answer = struct.pack("QqiI", key, 0, -refusal, 0 if refusal else _GO_ON)
            fcntl.ioctl(listener, _SEND, answer)
            saw_all &= is_seen
        except (FileNotFoundError, InterruptedError):
            pass  # The caller was killed, or will ask again.
    return saw_all
