"""Starting a command, waiting for it, and killing all that it leaves."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import errno
import os
import select
import stat
import sys

from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import kernel, posix_spawn
from spawnfs.execution.launcher.protocol import StepError

EVERYONE = -1
"""To `kill`. Use it only as the first process of a namespace."""
_HEAD_BYTES = 1024


class Children:
    """Lets one `select` wait both for descriptors and for a child to end."""

    def __init__(self) -> None:
        self._wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def wait(
        self, readers: list[int], changing: list[int], seconds: float | None = None
    ) -> list[int]:
        """The descriptors that are ready. If there are none, a child may have news."""
        ready, _, changed = select.select([self._wakeups, *readers], [], changing, seconds)
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
            ready.remove(self._wakeups)
        return ready + changed


def start(run: protocol.Run, descriptors: list[int]) -> int:
    """Starts the command as `execvp` would, but with the command's own PATH."""
    argv, env, wrapper = run["argv"], run["env"], run["wrapper"]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)

    def spawn(program: str, words: list[str]) -> int:
        return posix_spawn.spawn(program, words, env, descriptors, run["new_session"])

    search = [""] if "/" in argv[0] else env.get("PATH", "/bin:/usr/bin").split(":")
    failure = StepError("exec", errno.ENOENT)
    for directory in search:
        program, mode = os.path.join(directory, argv[0]), 0
        try:
            mode = os.stat(program).st_mode
            if not wrapper:
                return spawn(program, argv)
            # A wrapper would report the failure in words of its own, as if it were the command's.
            if not (stat.S_ISREG(mode) and os.access(program, os.X_OK)):
                raise OSError(errno.EACCES, "")
            return spawn(wrapper[0], wrapper + argv)
        except OSError as error:
            if error.errno == errno.ENOEXEC:
                return spawn("/bin/sh", ["/bin/sh", program, *argv[1:]])
            if mode or error.errno not in (errno.ENOENT, errno.ENOTDIR):
                failure = StepError("exec", error.errno, _head(program, mode))
    raise failure


def _head(program: str, mode: int) -> bytes:
    try:
        with open(program if stat.S_ISREG(mode) else os.devnull, "rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""


def send_signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def kill_all(group: int) -> None:
    """Returns once this process has no child. `group` is EVERYONE, or the negative of an id."""
    if group != EVERYONE:
        send_signal(group, signal.SIGKILL)
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                # Each one that dies leaves its own children to this process.
                victims = [group] if group == EVERYONE else _children()
                if not any([send_signal(each, signal.SIGKILL) for each in victims]):  # noqa: C419
                    return
                os.waitpid(-1, 0)
    except ChildProcessError:
        pass


def _children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as file:
            return [int(pid) for pid in file.read().split()]
    except OSError:
        names = os.listdir("/proc") if sys.platform == "linux" else ()
        return [int(name) for name in names if name.isdigit() and _parent(name) == os.getpid()]


def _parent(pid: str) -> int:
    try:
        return int(kernel.stat_fields(pid)[1])
    except (OSError, IndexError):
        return 0
