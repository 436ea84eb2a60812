"""Becomes Ninja, in a mount namespace in which /bin/sh is a stand-in. Run with `python -I -S`.

Its arguments are an empty directory, the stand-in's text, and Ninja's own.
"""

import _signal as signal  # type: ignore[import-not-found]
import os
import sys

from spawnfs.base.python import original_environment
from spawnfs.execution.launcher import kernel

_REFUSED = 125
_CANNOT = "`spawnfs ninja` needs a mount namespace, and cannot make one"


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


def main() -> int:
    directory, script, *argv = sys.argv[1:]
    shell = os.path.realpath("/bin/sh")
    try:
        _unshare()
        kernel.mount("spawnfs", directory, 0, "tmpfs")
        for name in {"sh", os.path.basename(shell)}:  # bash behaves by the name that it is given.
            _write(f"{directory}/{name}", "")
            kernel.mount(shell, f"{directory}/{name}", kernel.BIND)
        _write(f"{directory}/stand-in", script)
        kernel.mount(f"{directory}/stand-in", shell, kernel.BIND)
    except OSError as error:
        print(
            f"spawnfs: {_CANNOT}: {os.strerror(error.errno or 0)}; see `spawnfs doctor`",
            file=sys.stderr,
        )
        return _REFUSED
    kernel.control(kernel.DIE_WITH_PARENT, signal.SIGTERM)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them.
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, original_environment())
