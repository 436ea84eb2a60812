"""Starting a process under Landlock, which needs no privilege and no namespace."""

from __future__ import annotations

import _thread
import os
import stat
import time

from spawnfs.execution.launcher import kernel
from spawnfs.execution.launcher.protocol import StepError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from spawnfs.execution.launcher.protocol import Rules

EXECUTE, WRITE, READ, LIST, MOVE, TRUNCATE, CONNECT = 1, 2, 4, 8, 1 << 13, 1 << 14, 1 << 16
MAKE_AND_REMOVE = 0x1FF0
TCP, UDP = 0b11, 0b1100
ABSTRACT_SOCKETS, SIGNALS = 1, 2
_OF_FILES = EXECUTE | WRITE | READ | TRUNCATE | CONNECT
_CREATE, _ADD, _RESTRICT = 444, 445, 446  # The same on every architecture that Python supports.
_VERSION = _BENEATH = 1
_MOMENT = 1e-5


def version() -> int:
    """The kernel's ABI. Raises OSError if it has no Landlock."""
    return kernel.call(_CREATE, 0, 0, _VERSION)


def _words(*numbers: int) -> bytes:
    return b"".join(bytes(kernel.Word(number)) for number in numbers)


def _allow(ruleset: int, descriptor: int, rights: int) -> None:
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _OF_FILES
    if rights:
        kernel.call(_ADD, ruleset, _BENEATH, _words(rights) + bytes(kernel.Int(descriptor)), 0)


def _ruleset(rules: Rules, streams: list[int]) -> int:
    *limited, allowed = rules
    ruleset = kernel.call(_CREATE, _words(*limited), 24, 0)
    try:
        for path, rights in allowed:
            try:
                descriptor = os.open(path, kernel.HANDLE | os.O_NOFOLLOW)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            try:
                _allow(ruleset, descriptor, rights)
            finally:
                os.close(descriptor)
        for stream in streams:  # So that /dev/stderr opens, if it is a log.
            if stat.S_ISREG((status := os.fstat(stream)).st_mode) and status.st_nlink:
                _allow(ruleset, stream, limited[0] & (WRITE | TRUNCATE))
    except BaseException:
        os.close(ruleset)
        raise
    return ruleset


class Parent:
    """A thread that restricts itself and starts one process, so that the launcher stays free.

    It lasts until `release`, since a process may ask to die with the thread that started it.
    """

    def __init__(self) -> None:
        self._started, self._released = _thread.allocate_lock(), _thread.allocate_lock()
        self._started.acquire()
        self._released.acquire()
        self._thread = 0
        self._outcome: int | BaseException = 0

    def start(self, rules: Rules, streams: list[int], start: Callable[[], int]) -> int:
        """What `start` returns or raises."""
        _thread.start_new_thread(self._live, (rules, streams, start))
        self._started.acquire()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _live(self, rules: Rules, streams: list[int], start: Callable[[], int]) -> None:
        self._thread = _thread.get_native_id()
        try:
            _restrict(rules, streams)
            self._outcome = start()
        except BaseException as error:
            self._outcome = error
        self._started.release()
        self._released.acquire()

    def release(self) -> None:
        """Returns once the thread has gone: only a process with none can change namespaces."""
        self._released.release()
        try:
            while self._thread and os.getpgid(self._thread) >= 0:
                time.sleep(_MOMENT)
        except ProcessLookupError:
            pass


def _restrict(rules: Rules, streams: list[int]) -> None:
    try:
        ruleset = _ruleset(rules, streams)
        try:
            kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
            kernel.call(_RESTRICT, ruleset, 0)
        finally:
            os.close(ruleset)
    except OSError as error:
        raise StepError("landlock", error.errno) from None
