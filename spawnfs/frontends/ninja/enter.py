"""Becomes Ninja, such that its commands come to the stand-in. Run with `python -I -S`.

Its arguments are a socket, on which it says why it cannot; an empty directory and the stand-in's
text, to mount that over /bin/sh; and Ninja's own. If those two are empty, it sends on the socket
the means to `redirect` each command instead.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from spawnfs.base.python import original_environment, restore_signals
from spawnfs.execution.launcher import kernel

_REFUSED = 125


def _write(path: str, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(os.fsencode(text))


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        kernel.unshare(kernel.MOUNTS)  # In a user namespace, root would lose others' files.
    except PermissionError:
        kernel.unshare(kernel.USERS | kernel.MOUNTS)
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    kernel.mount("none", "/", kernel.RECURSIVE | kernel.SLAVE)


def _cover_the_shell(directory: str, script: str) -> None:
    shell = os.path.realpath("/bin/sh")
    _unshare()
    kernel.mount("spawnfs", directory, 0, "tmpfs")
    for name in {"sh", os.path.basename(shell)}:  # bash behaves by the name that it is given.
        _write(f"{directory}/{name}", "")
        kernel.mount(shell, f"{directory}/{name}", kernel.BIND)
    _write(f"{directory}/stand-in", script)
    kernel.mount(f"{directory}/stand-in", shell, kernel.BIND)


def _send_a_listener(parent: _socket.socket) -> None:
    from spawnfs.execution.launcher import seccomp

    listener = seccomp.listen([(seccomp.EXECVE, None)])
    parent.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(kernel.Int(listener)))])
    os.close(listener)


def main() -> int:
    number, directory, script, *argv = sys.argv[1:]
    os.set_inheritable(int(number), False)
    parent = _socket.socket(fileno=int(number))
    doing = "make a mount namespace" if directory else "watch Ninja with seccomp"
    try:
        if directory:
            _cover_the_shell(directory, script)
            doing = f"run {argv[0]}"
        else:
            _send_a_listener(parent)
        kernel.control(kernel.DIE_WITH_PARENT, signal.SIGTERM)
        restore_signals()
        os.execve(argv[0], argv, original_environment())
    except OSError as error:
        parent.send(f"cannot {doing}: {os.strerror(error.errno or 0)}".encode(errors="replace"))
    return _REFUSED
