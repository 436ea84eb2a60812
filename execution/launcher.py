"""A small process that starts one command at a time, and outlives all that the command starts.

It is a script for `python -I -S`, and imports as little as it can, since each job starts one. Being
a process of its own lets it do what a thread of the client cannot: adopt and kill the orphans of
just one command, kill them if the client is killed, and keep a user and mount namespace in which an
overlay costs one system call instead of a chain of helper programs.

Its standard input is a socket. Each message is a length and a marshalled tuple:
    in:  ("run", settings) with descriptors for 0, 1, 2 and maybe 3;  ("stop",)
    out: ("started", pid), then ("exited", code, timed_out);  or ("failed", step, errno)
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import errno
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None, use_errno=True)
_NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x20000
_SET_CHILD_SUBREAPER = 36
_DETACH = 2
_HOLD = getattr(os, "O_PATH", 0) | os.O_DIRECTORY
_DEFAULT_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def call(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "")


def parents() -> dict[int, int]:
    found = {}
    for name in os.listdir("/proc") if LINUX else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as file:
                    found[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                pass
    return found


def children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as file:
            return [int(pid) for pid in file.read().split()]
    except OSError:
        return [pid for pid, parent in parents().items() if parent == os.getpid()]


def send_signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class Launcher:
    def __init__(self) -> None:
        self.channel = _socket.socket(fileno=os.dup(0))
        self.in_namespace = False
        self.wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # The client decides what Ctrl-C means, and its end is seen on the socket.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        os.umask(0o022)
        if LINUX:
            call(libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0))

    def receive(self) -> tuple[Any, list[int]]:
        try:
            header, extra, _, _ = self.channel.recvmsg(4, _socket.CMSG_SPACE(16))
            size, body = int.from_bytes(header), b""
            while len(body) < size and (chunk := self.channel.recv(size - len(body))):
                body += chunk
        except OSError:
            return None, []
        descriptors = [fd for _, _, data in extra for fd in memoryview(data).cast("i")]
        return (marshal.loads(body) if size and len(body) == size else None), descriptors

    def send(self, *message: Any) -> None:
        body = marshal.dumps(message)
        try:  # noqa: SIM105 (contextlib is slow to import)
            self.channel.sendall(len(body).to_bytes(4) + body)
        except OSError:
            pass  # The client has gone, which the next read will show.

    def serve(self) -> None:
        while True:
            message, descriptors = self.receive()
            if message is None:
                return
            if message[0] == "run":
                self.run(message[1], descriptors)

    def run(self, settings: dict[str, Any], descriptors: list[int]) -> None:
        step, mounted = "namespace", None
        try:
            try:
                if settings["overlay"]:
                    self.enter_namespace()
                    step = "overlay"
                    mounted = self.mount(*settings["overlay"])
                step = "directory"
                os.chdir(settings["cwd"])
                step = "exec"
                pid = self.spawn(settings, descriptors)
            finally:
                os.chdir("/")
                for descriptor in descriptors:
                    os.close(descriptor)
        except OSError as error:
            self.send("failed", step, error.errno)
        else:
            self.send("started", pid)
            code, timed_out = self.wait(pid, settings)
            self.kill_the_rest(pid)
            self.send("exited", code, timed_out)
        if mounted is not None:
            # Detached now, or the next sandbox would copy the mount. The last close frees a name
            # and an inode for each file that was used, and nobody need wait for that.
            libc.umount2(settings["overlay"][1], _DETACH)
            _thread.start_new_thread(os.close, (mounted,))

    def enter_namespace(self) -> None:
        if self.in_namespace:
            return
        uid, gid = os.geteuid(), os.getegid()
        call(libc.unshare(_NEW_USER_AND_MOUNT_NAMESPACES))
        maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        for name, line in maps.items():
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(line.encode())
        self.in_namespace = True

    def mount(self, lower: bytes, upper: bytes, sandbox: bytes) -> int:
        """Returns a descriptor that holds the overlay."""
        # A volatile overlay marks its work directory as spent, so each mount needs a new one.
        work = b"%s/work-%x" % (sandbox, time.time_ns())
        os.mkdir(work, 0o700)
        # Naming the layers by descriptor spares escaping commas and colons, and bounds the length.
        layers = []
        try:
            for path in (lower, upper, work):
                layers.append(os.open(path, _HOLD))
            options = (
                b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d"
            )
            # Without `volatile`, unmounting the overlay syncs all of the disk that holds upper.
            options = options % tuple(layers) + b",userxattr,volatile"
            call(libc.mount(b"spawnfs", upper, b"overlay", ctypes.c_ulong(0), options))
        finally:
            for layer in layers:
                os.close(layer)
        return os.open(upper, _HOLD)

    def spawn(self, settings: dict[str, Any], descriptors: list[int]) -> int:
        """Starts the command as `execvp` would, but with the command's own PATH."""
        argv, env = settings["argv"], settings["env"]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        how = {
            "file_actions": [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(descriptors)],
            "setsid": settings["new_session"],
            "setsigdef": _DEFAULT_SIGNALS,
            "setsigmask": (),
        }
        search = [b""] if b"/" in argv[0] else env.get(b"PATH", b"/bin:/usr/bin").split(b":")
        failure = errno.ENOENT
        for directory in search:
            program = os.path.join(directory, argv[0])
            try:
                os.stat(program)
                return os.posix_spawn(program, argv, env, **how)
            except OSError as error:
                if error.errno == errno.ENOEXEC:
                    return os.posix_spawn("/bin/sh", [b"/bin/sh", program, *argv[1:]], env, **how)
                if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                    failure = error.errno or failure
        raise OSError(failure, "")

    def wait(self, pid: int, settings: dict[str, Any]) -> tuple[int, bool]:
        timeout, timed_out, channel = settings["timeout"], False, self.channel.fileno()
        watched = [self.wakeups, channel]
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == pid:
                    return os.waitstatus_to_exitcode(ended[1]), timed_out
            left = None if deadline is None else min(86400, max(0, deadline - time.monotonic()))
            ready = select.select(watched, [], [], left)[0]
            if self.wakeups in ready:
                os.read(self.wakeups, 4096)
            overdue = deadline is not None and time.monotonic() >= deadline
            if channel in ready or (overdue and timed_out):
                if channel in ready and self.receive()[0] is None:
                    watched.pop()
                send_signal(-pid, signal.SIGKILL)
                send_signal(pid, signal.SIGKILL)
                deadline = None
            elif overdue:
                timed_out, deadline = True, time.monotonic() + settings["grace"]
                self.ask_to_end(pid, settings["wrappers"])

    def ask_to_end(self, pid: int, wrappers: int) -> None:
        """SIGTERM for the command, but not for the sandbox around it, which would take it along."""
        if not wrappers:
            send_signal(-pid, signal.SIGTERM)
            return
        table, level, depth = parents(), {pid}, 0
        while level := {child for child, parent in table.items() if parent in level}:
            depth += 1
            for child in level if depth >= wrappers else ():
                send_signal(child, signal.SIGTERM)

    def kill_the_rest(self, pid: int) -> None:
        send_signal(-pid, signal.SIGKILL)
        try:
            while True:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    # Each one that dies leaves its own children to this process.
                    if not any([send_signal(child, signal.SIGKILL) for child in children()]):  # noqa: C419
                        return
                    os.waitpid(-1, 0)
        except ChildProcessError:
            pass


if __name__ == "__main__":
    Launcher().serve()
    os._exit(0)
