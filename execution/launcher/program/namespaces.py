"""The namespaces that a launcher enters once, and keeps for all its commands."""

from __future__ import annotations

import _socket
import errno
import os
import select

from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import kernel, mounting, outer_processes
from spawnfs.execution.launcher.program.bubblewrap import adopt_users, build
from spawnfs.execution.launcher.program.kept_mounts import KeptMounts
from spawnfs.execution.launcher.protocol import MOUNT_SOURCES, StepError

# Root keeps its power over files, users and its own processes, but none over mounts: CHOWN,
# DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and SETFCAP. Other users lose all at `exec`.
_ROOT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 31)
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
# All that one process can change in another that has more capabilities.
_EXPOSED = ("self/limits", "self/oom_score_adj", "self/coredump_filter")


class Namespaces:
    """A user and a mount namespace, which is all that it takes to mount an overlay."""

    def __init__(self) -> None:
        self.host_mounts = os.open(outer_processes.MOUNT_TABLE, os.O_RDONLY)
        """Has an exceptional condition once the host's mounts have changed."""
        self.forks = 0

    def enter(self) -> None:
        """It may fork, and then returns only in the child."""
        try:
            self.forks += os.geteuid() == 0 and outer_processes.follow_unmounts()
            self._enter()
            self.renew()
        except OSError as error:
            raise StepError("namespace", error.errno, error.filename or "") from None

    def _enter(self) -> None:
        # Only a process outside a user namespace can give it more than one user.
        ours, theirs = _socket.socketpair()
        helper = os.fork()
        if not helper:
            try:
                ours.close()
                kernel.unshare(kernel.USERS)
                theirs.send(b"!")
                theirs.recv(1)
            except OSError as error:
                os._exit(error.errno or 1)
            os._exit(0)
        theirs.close()
        try:
            users = adopt_users(helper) if ours.recv(1) else None
        finally:
            ours.close()
            code = os.waitstatus_to_exitcode(os.waitpid(helper, 0)[1])
        if users is None:
            raise OSError(code, "")
        kernel.join(users)
        kernel.unshare(kernel.MOUNTS)
        self._base = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._sources, self._by_number = os.open("/", kernel.HANDLE), _open_by_number()

    def renew(self) -> None:
        """Gets ready for a command. Root's may mount things, so each gets a copy of the mounts."""
        kernel.unshare(kernel.MOUNTS)

    def mount_for(self, run: protocol.Run) -> None:
        mounting.mount_all(run["mounts"], self._by_number)

    def clear(self) -> bool:
        """Destroys the view's mount, once no process is left. Whether all is as it was."""
        kernel.join(self._base)
        return True

    def recover(self, mounts: list[protocol.Mount]) -> bool:
        """After `clear`, gets ready for the next command, if it can."""
        try:
            os.fchdir(self._sources)
            mounting.clear_up(mounts)
            self.renew()
        except OSError:
            return False
        return True

    def is_outdated(self) -> bool:
        return bool(select.select([], [], [self.host_mounts], 0)[2])


class StandingSandbox(Namespaces):
    """The standing sandbox. The launcher is the first process in it, so no command can signal it.

    bubblewrap builds the tree of mounts, and runs nothing: the launcher joins its namespaces from
    outside. Were it started inside, a hermetic sandbox would have to show Python.
    """

    def __init__(self, bubblewrap: list[str], network: bool, hermetic: bool) -> None:
        super().__init__()
        self._bubblewrap = bubblewrap
        self._unsealed = hermetic
        self._fresh = kernel.IPC | (0 if network else kernel.NETWORK)

    def _enter(self) -> None:
        for namespace in build(self._bubblewrap):
            kernel.join(namespace)
        kernel.unshare(kernel.PROCESSES)
        outer_processes.go_on_as_child()
        self.forks += 1
        self._sources = os.open(MOUNT_SOURCES, kernel.HANDLE)
        flags = kernel.NO_SETUID | kernel.NO_DEVICES | kernel.NO_EXEC
        kernel.mount("proc", "/proc", flags, "proc")
        os.fchdir(self._sources)
        kernel.detach(b"proc")  # The kernel allows a new one only while the host's is in sight.
        self._last_pid = _open_those_that_exist(["sys/kernel/ns_last_pid"], os.O_WRONLY)
        for path in filter(os.path.exists, _KERNEL_SETTINGS if os.geteuid() == 0 else ()):
            kernel.mount(path, path, kernel.BIND)
            mounting.seal(path, flags)
        dropped = [kernel.control(kernel.NO_NEW_PRIVILEGES, 1)]
        for capability in range(64):
            if capability not in _ROOT_CAPABILITIES:
                dropped.append(kernel.control(kernel.DROP_CAPABILITY, capability))
        if not all(dropped[:24]):  # The kernel refuses those that it is too old to have.
            raise OSError(errno.EPERM, "")
        self._exposed = _open_those_that_exist(_EXPOSED, os.O_RDONLY)
        self._keys = _open_those_that_exist(["keys"], os.O_RDONLY)
        self._settings = self._settings_now()
        self._mounts = KeptMounts(self._sources, _open_by_number())

    def _settings_now(self) -> set[object]:
        """What a command could change in the launcher: its limits, and its user's keys."""
        keys = [line[:8] for each in self._keys for line in kernel.contents(each).splitlines()]
        return {*((each, os.pread(each, 1 << 16, 0)) for each in self._exposed), *keys}

    def renew(self) -> None:
        kernel.unshare(self._fresh)
        for descriptor in self._last_pid:  # Each command is process 2, so its outputs repeat.
            os.pwrite(descriptor, b"1", 0)
        if self._fresh & kernel.NETWORK:
            any_socket = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
            kernel.raise_loopback(any_socket.fileno())
            any_socket.close()

    def mount_for(self, run: protocol.Run) -> None:
        self._mounts.arrange(run["mounts"], run["view_from"])
        if self._unsealed:  # Only now does the root have all its mount points.
            mounting.seal("/")
            self._unsealed = False

    def clear(self) -> bool:
        """False if the command changed /dev, which is too rare to undo."""
        return self._mounts.clear()

    def recover(self, mounts: list[protocol.Mount]) -> bool:
        """So is a change to the launcher. The client need not wait while that is looked for."""
        return self._settings_now() <= self._settings and super().recover(mounts)


def _open_by_number() -> int:
    return os.open("/proc/self/fd", kernel.HANDLE)


def _open_those_that_exist(names: tuple[str, ...] | list[str], flags: int) -> list[int]:
    paths = [f"/proc/{name}" for name in names]
    return [os.open(path, flags) for path in paths if os.path.exists(path)]
