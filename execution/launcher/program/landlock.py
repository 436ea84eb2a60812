"""Landlock, which needs no privilege and no namespace."""

from __future__ import annotations

import marshal
import os
import stat
import sys

from spawnfs.base.python import original_environment, restore_signals
from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import kernel, seccomp

EXECUTE, WRITE, READ, LIST, MOVE, TRUNCATE, CONNECT = 1, 2, 4, 8, 1 << 13, 1 << 14, 1 << 16
MAKE_AND_REMOVE = 0x1FF0
TCP, UDP = 0b11, 0b1100
ABSTRACT_SOCKETS, SIGNALS = 1, 2
_OF_FILES = EXECUTE | WRITE | READ | TRUNCATE | CONNECT
_CREATE, _ADD, _RESTRICT = 444, 445, 446  # The same on every architecture that Python supports.
_VERSION = _BENEATH = 1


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


def restrict(rules: protocol.Rules, streams: list[int]) -> None:
    """This thread, and all that it starts."""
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
        kernel.control(kernel.NO_NEW_PRIVILEGES, 1)
        kernel.call(_RESTRICT, ruleset, 0)
    finally:
        os.close(ruleset)


def main() -> None:
    """Takes `rules` and `network_sockets`, marshalled and in hexadecimal, and then a command."""
    _, given, *argv = sys.argv
    rules, network_sockets = marshal.loads(bytes.fromhex(given))
    restrict(rules, [1, 2])
    if not network_sockets:
        seccomp.limit_sockets(local=True, network=False)
    restore_signals()
    os.execve(argv[0], argv, original_environment())
