"""Running a command through a launcher, and capturing what it prints."""

import contextlib
import errno
import os
import select
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from spawnfs.daemon.patience import TICK_SECONDS
from spawnfs.execution.cancel import Cancel
from spawnfs.execution.launcher_link import LauncherLink, NoAnswerError
from spawnfs.vfs import limits
from spawnfs.vfs.errors import SpawnfsError, UnavailableError

USER_NAMESPACE_REMEDY = (
    "allow unprivileged user namespaces (sysctl user.max_user_namespaces above 0; on Ubuntu 24.04, "
    "kernel.apparmor_restrict_unprivileged_userns=0; in a container, a profile that permits them)"
)


class SetupError(SpawnfsError):
    """The sandbox failed before the command started."""


@dataclass
class Exit:
    code: int
    """128+N for a signal; 126 or 127, with `error`, if the command could not start."""
    timed_out: bool = False
    stdout: bytes = b""
    stderr: bytes = b""
    error: str | None = None


@dataclass
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    overlay: tuple[str, str, str] | None = None
    """An overlay to mount over its upper: lower, upper, and where its work directory may go."""
    wrappers: int = 0
    """How many processes of the sandbox stand between the launcher and the command."""
    interpret: Callable[[Exit, bytes], Exit] | None = None
    """Tells the sandbox's own failures from the command's, given what it wrote to descriptor 3."""
    reports: bool = False
    """Whether the sandbox needs a descriptor 3."""
    seen_at: Sequence[str] = ()
    """Where the command sees its view, if not at `cwd`."""
    new_session: bool = True


def cannot_start(program: str, code: int) -> Exit:
    status = 127 if code in (errno.ENOENT, errno.ENOTDIR) else 126
    return Exit(status, error=f"cannot run {program!r}: {os.strerror(code)}")


class Process:
    """A started command. Its descriptor turns readable once it and all its descendants are gone."""

    def __init__(self, pid: int, launcher: LauncherLink, give_back: Callable[[], None]) -> None:
        self.pid = pid
        self._launcher = launcher
        self._give_back = give_back
        self._exit: Exit | None = None

    def fileno(self) -> int:
        return self._launcher.channel.fileno()

    def kill(self) -> None:
        if self._exit is None:
            self._launcher.hurry()
            with contextlib.suppress(OSError):
                self._launcher.send(("stop",))

    def check(self) -> None:
        """Call at least once a tick. Raises NoAnswerError once `wait` would give up."""
        self._launcher.check()

    def wait(self) -> Exit:
        """Must be called, and not while another thread may call `kill`."""
        if self._exit is None:
            self._exit = Exit(128 + signal.SIGKILL)
            try:
                _, code, timed_out = self._launcher.receive()
            except BaseException as error:
                with contextlib.suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
                self._launcher.close()
                if not isinstance(error, NoAnswerError):
                    raise
                self._exit.timed_out = True
                return self._exit
            self._exit = Exit(code if code >= 0 else 128 - code, timed_out)
            self._give_back()
        return self._exit


class Launchers:
    """One for each command running at once. Those that have mounted an overlay are kept apart."""

    def __init__(self, grace: float = 5) -> None:
        self._grace = grace
        self._closed = False
        self._idle: dict[bool, list[LauncherLink]] = {False: [], True: []}
        self._lock = threading.Lock()

    def warm_up(self, count: int) -> None:
        """Starts launchers ahead of need, so that they load while this process works."""
        with self._lock, contextlib.suppress(OSError):  # The spawn that needs one will say so.
            while len(self._idle[False]) + len(self._idle[True]) < count:
                self._idle[False].insert(0, LauncherLink())

    def _take(self, namespaced: bool) -> LauncherLink:
        with self._lock:
            # A launcher enters its namespace at its first overlay, and cannot leave it again.
            while idle := self._idle[namespaced] or self._idle[False]:
                launcher = idle.pop()
                if launcher.process.poll() is None:
                    return launcher
                launcher.close()
        return LauncherLink()

    def start(
        self, command: Command, descriptors: Sequence[int], timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Process | Exit:  # fmt: skip
        """An Exit if it cannot start. `descriptors` become 0, 1, 2 and, for `reports`, 3."""
        namespaced = command.overlay is not None
        settings = {
            "argv": [os.fsencode(argument) for argument in command.argv],
            "env": {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()},
            "cwd": os.fsencode(command.cwd),
            "overlay": command.overlay and tuple(map(os.fsencode, command.overlay)),
            "wrappers": command.wrappers,
            "new_session": command.new_session,
            "timeout": timeout,
            "grace": self._grace,
        }
        launcher = self._take(namespaced)
        try:
            launcher.expect(timeout, 0, cancel or Cancel())
            launcher.send(("run", settings), descriptors)
            reply = launcher.receive()
            launcher.expect(timeout, self._grace, cancel or Cancel())
            if reply[0] == "failed" and reply[1] != "exec":
                raise _setup_error(command, *reply[1:])
        except BaseException as error:
            launcher.close()
            if isinstance(error, NoAnswerError):
                return Exit(128 + signal.SIGKILL, timed_out=True)
            raise

        def give_back() -> None:
            with self._lock:
                self._idle[namespaced].append(launcher)
            if self._closed:  # This job was left behind.
                self.close()

        if reply[0] == "started":
            return Process(reply[1], launcher, give_back)
        give_back()
        return cannot_start(command.argv[0], reply[2])

    def run(self, command: Command, cancel: Cancel, timeout: float | None = None) -> Exit:
        """Runs to the end, with standard input closed. Nothing that it started is left."""
        # bubblewrap fails if any mount on the host goes away while it is copying them.
        for _ in range(2):
            with contextlib.suppress(SetupError):
                return self._run_once(command, cancel, timeout)
        return self._run_once(command, cancel, timeout)

    def _run_once(self, command: Command, cancel: Cancel, timeout: float | None) -> Exit:
        cancel.check()
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as theirs:
                writers = [theirs.enter_context(open(os.devnull, "rb")).fileno()]
                readers = []
                for _ in range(3 if command.reports else 2):
                    reader, writer = os.pipe()
                    ours.callback(os.close, reader)
                    theirs.callback(os.close, writer)
                    readers.append(reader)
                    writers.append(writer)
                process = self.start(command, writers, timeout, cancel)
            if isinstance(process, Exit):
                cancel.check()
                return process
            try:
                with cancel.calling(process.kill):
                    streams = _capture(readers, process)
            except BaseException:
                process.kill()
                raise
            finally:
                ended = process.wait()
        cancel.check()
        ended.stdout, ended.stderr = streams[:2]
        return command.interpret(ended, b"".join(streams[2:])) if command.interpret else ended

    def close(self) -> None:
        with self._lock:
            self._closed, launchers = True, [*self._idle[False], *self._idle[True]]
            self._idle = {False: [], True: []}
        for launcher in launchers:
            launcher.hang_up()
        for launcher in launchers:
            launcher.close()


def _capture(readers: Sequence[int], process: Process) -> list[bytes]:
    streams = {reader: bytearray() for reader in readers}
    waiting, ended = select.poll(), False
    for descriptor in (*readers, process.fileno()):
        waiting.register(descriptor, select.POLLIN)
    # Once the command has ended, only what is already in the pipes counts: on macOS a process that
    # left the group could hold them open for ever.
    while (events := waiting.poll(0 if ended else TICK_SECONDS * 1000)) or not ended:
        try:
            process.check()
        except NoAnswerError:
            break
        for descriptor, _ in events:
            chunk = os.read(descriptor, 1 << 16) if descriptor in streams else b""
            if not chunk:
                waiting.unregister(descriptor)
                ended = ended or descriptor not in streams
                continue
            streams[descriptor] += chunk
            if len(streams[descriptor]) > limits.CAPTURED_BYTES:
                raise SpawnfsError(
                    f"the command printed more than {limits.CAPTURED_BYTES // limits.MIB} MiB, the "
                    "limit for captured output; write it to a declared output instead"
                )
    return [bytes(stream) for stream in streams.values()]


def _setup_error(command: Command, step: str, code: int) -> SpawnfsError:
    cause = os.strerror(code)
    if step == "namespace":
        return UnavailableError(f"cannot make a user namespace: {cause}", USER_NAMESPACE_REMEDY)
    if step == "overlay" and code in (errno.EPERM, errno.EACCES):
        return UnavailableError(f"cannot mount in a user namespace: {cause}", USER_NAMESPACE_REMEDY)
    if step == "overlay" and code in (errno.EINVAL, errno.ENODEV):
        return UnavailableError(
            f"cannot mount an overlay: {cause}",
            "use Linux 5.11 or later, and a --sandbox_base on a local filesystem, not an overlay",
        )
    doing = "mount the overlay at" if step == "overlay" else "enter"
    return SpawnfsError(f"cannot {doing} {command.cwd}: {cause}")
