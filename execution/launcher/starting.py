"""Starting a launcher's process. This imports little, so that a command can do it first of all."""

import contextlib
import os
import socket
from subprocess import DEVNULL, PIPE, Popen
from typing import TypeAlias

from spawnfs.base.python import bare_python_command
from spawnfs.execution.launcher.protocol import encode
from spawnfs.execution.launcher.standing import Standing

Started: TypeAlias = tuple[socket.socket, Popen[bytes], Standing | None]
_ahead: list[Started] = []


def start_ahead(standing: Standing | None) -> None:
    """For the first run of this process to take. If none does, it ends with the process."""
    with contextlib.suppress(OSError):  # The spawn that needs one will say so.
        ours, process, _ = _start_new()
        if standing:
            ours.sendall(encode("stand", standing.message()))
        _ahead.append((ours, process, standing))


def _leave_to_parent() -> None:
    """Two processes that shared a launcher would read each other's replies."""
    while _ahead:
        _ahead.pop()[0].close()


os.register_at_fork(after_in_child=_leave_to_parent)


def start() -> Started:
    with contextlib.suppress(IndexError):
        return _ahead.pop()
    return _start_new()


def _start_new() -> Started:
    ours, theirs = socket.socketpair()
    argv = bare_python_command("spawnfs.execution.launcher.program.main")
    try:
        with theirs:
            process = Popen(argv, stdin=theirs.fileno(), stdout=DEVNULL, stderr=PIPE, cwd="/")
    except BaseException:
        ours.close()
        raise
    return ours, process, None
