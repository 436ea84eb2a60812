"""The namespaces that a launcher enters once, and keeps for all its commands."""

from __future__ import annotations

import _socket
import errno
import os
import select

from spawnfs.execution.launcher import keeper, kernel, private
from spawnfs.execution.launcher.protocol import STAGING, StepError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spawnfs.execution.launcher.protocol import Mount

# Root keeps its power over files, users and its own processes, but none over mounts: CHOWN,
# DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and SETFCAP. Other users lose all at `exec`.
_ROOT_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 31)
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
# All that one process can change in another that has more capabilities, and the user's keyrings.
_EXPOSED = ("self/limits", "self/oom_score_adj", "self/coredump_filter", "key-users")


class Namespaces:
    """A user and a mount namespace, which is all that it takes to mount an overlay.

    Each command gets a copy of the mount namespace, and its mounts go when that does.
    """

    _fresh = kernel.MOUNTS

    def __init__(self) -> None:
        self.host_mounts = os.open(keeper.MOUNT_TABLE, os.O_RDONLY)
        """Has an exceptional condition once the host's mounts have changed."""
        self.forks = 0

    def enter(self) -> None:
        """This may go on in a new process."""
        try:
            self.forks += os.geteuid() == 0 and keeper.follow_unmounts()
            self._enter()
            self._base = os.open("/proc/self/ns/mnt", os.O_RDONLY)
            self._by_number = os.open("/proc/self/fd", kernel.HANDLE)
            self.renew()
        except OSError as error:
            raise StepError("namespace", error.errno) from None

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
            users = _adopt_users(helper) if ours.recv(1) else None
        finally:
            ours.close()
            code = os.waitstatus_to_exitcode(os.waitpid(helper, 0)[1])
        if users is None:
            raise OSError(code, "")
        kernel.join(users)
        kernel.unshare(kernel.MOUNTS)
        self._sources = os.open("/", kernel.HANDLE)

    def renew(self) -> None:
        """Makes the namespaces for the next command."""
        os.fchdir(self._sources)  # `unshare` moves the current directory into the copy.
        kernel.unshare(self._fresh)

    def furnish(self, mounts: list[Mount]) -> None:
        private.mount_all(mounts, self._by_number)

    def leave(self) -> None:
        """Once the command's processes are gone, this destroys its mounts before it returns."""
        kernel.join(self._base)

    def clear_up(self, mounts: list[Mount]) -> bool:
        """Whether it could."""
        try:
            os.fchdir(self._sources)
            private.clear_up(mounts)
        except OSError:
            return False
        return True

    def is_outdated(self) -> bool:
        return bool(select.select([], [], [self.host_mounts], 0)[2])


class Sandbox(Namespaces):
    """The standing sandbox. The launcher is the first process in it, so no command can signal it.

    bubblewrap builds the tree of mounts, and runs nothing: the launcher joins its namespaces from
    outside. Were it started inside, a hermetic sandbox would have to show Python.
    """

    def __init__(self, bubblewrap: list[str], network: bool) -> None:
        super().__init__()
        self._bubblewrap = bubblewrap
        self._fresh = kernel.MOUNTS | kernel.IPC | (0 if network else kernel.NETWORK)

    def _enter(self) -> None:
        for namespace in _build(self._bubblewrap):
            kernel.join(namespace)
        kernel.unshare(kernel.PROCESSES)
        keeper.go_on_as_child()
        self.forks += 1
        self._sources = os.open(STAGING, kernel.HANDLE)
        flags = kernel.NO_SETUID | kernel.NO_DEVICES | kernel.NO_EXEC
        kernel.mount("proc", "/proc", flags, "proc")
        os.fchdir(self._sources)
        kernel.detach(b"proc")  # The kernel allows a new one only while the host's is in sight.
        self._last_pid = _open_those_that_exist(["sys/kernel/ns_last_pid"], os.O_WRONLY)
        for path in filter(os.path.exists, _KERNEL_SETTINGS if os.geteuid() == 0 else ()):
            kernel.mount(path, path, kernel.BIND)
            private.seal(path, flags)
        dropped = [kernel.control(kernel.NO_NEW_PRIVILEGES, 1)]
        for capability in range(64):
            if capability not in _ROOT_CAPABILITIES:
                dropped.append(kernel.control(kernel.DROP_CAPABILITY, capability))
        if not all(dropped[:24]):  # The kernel refuses those that it is too old to have.
            raise OSError(errno.EPERM, "")
        self._exposed = _open_those_that_exist(_EXPOSED, os.O_RDONLY)
        self._devices = os.open("/dev", os.O_RDONLY)
        self._settings = list(map(kernel.contents, self._exposed))
        self._devices_were = self._devices_now()

    def renew(self) -> None:
        super().renew()
        for descriptor in self._last_pid:  # Each command is process 2, so its outputs repeat.
            os.pwrite(descriptor, b"1", 0)
        if self._fresh & kernel.NETWORK:
            any_socket = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
            kernel.raise_loopback(any_socket.fileno())
            any_socket.close()

    def furnish(self, mounts: list[Mount]) -> None:
        try:
            super().furnish(mounts)
        finally:
            os.utime(self._devices, (0, 0))  # Or a change within this tick would not show.
            self._devices_were = self._devices_now()

    def _devices_now(self) -> tuple[object, ...]:
        status = os.fstat(self._devices)
        return (*status, status.st_ctime_ns)

    def is_outdated(self) -> bool:
        """Also if a command has changed what the next would share. That is too rare to undo."""
        settings = list(map(kernel.contents, self._exposed))
        changed = settings != self._settings or self._devices_now() != self._devices_were
        return changed or super().is_outdated()


def _open_those_that_exist(names: tuple[str, ...] | list[str], flags: int) -> list[int]:
    paths = [f"/proc/{name}" for name in names]
    return [os.open(path, flags) for path in paths if os.path.exists(path)]


def _adopt_users(pid: int) -> int:
    """Gives a process's new user namespace this user, or for root all users, and opens it."""

    def write(name: str, text: str) -> None:
        with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
            file.write(text.encode())

    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}", "rb") as file:
            ranges = [list(map(int, line.split())) for line in file]
        try:
            write(name, "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except PermissionError:
            write("setgroups", "deny")
            write(name, f"{own} {own} 1")
    return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)


def _build(bubblewrap: list[str]) -> list[int]:
    """Runs bubblewrap, and returns the user and mount namespaces that it leaves."""
    (said, errors), (told, info), (unblocked, unblock), (token, give) = (os.pipe() for _ in "1234")
    # bubblewrap reads this byte once all is mounted. It then fails to run `/`, which is no matter.
    os.write(give, b"!")
    os.close(give)
    options = {"--info-fd": info, "--userns-block-fd": unblocked, "--block-fd": token}
    argv = [*bubblewrap, *(word for o, fd in options.items() for word in (o, str(fd))), "/"]
    for descriptor in options.values():
        os.set_inheritable(descriptor, True)
    pid = os.posix_spawn(argv[0], argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, errors, 2)])
    for descriptor in (errors, info, unblocked):
        os.close(descriptor)
    namespaces = []
    with open(said, "rb") as words, open(told, "rb") as report, open(token, "rb") as left:
        try:
            with open(unblock, "wb"):
                # The report is JSON, and `json` takes longer to import than all this to run.
                after = report.read().partition(b'"child-pid":')[2]
                for child in after.replace(b",", b" ").split()[:1]:
                    namespaces = [_adopt_users(int(child))]
                    namespaces.append(os.open(f"/proc/{int(child)}/ns/mnt", os.O_RDONLY))
        finally:
            cause = words.read()
            os.waitpid(pid, 0)
        if left.read():
            raise StepError("bubblewrap", 0, cause)
    return namespaces
