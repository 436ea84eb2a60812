"""Running a build tool under the listener. The tool runs each command once, on the real disk."""

import contextlib
import os
import select
import signal
import socket
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from spawnfs.base.errors import UnavailableError
from spawnfs.base.home import Home
from spawnfs.base.paths import is_within
from spawnfs.execution.tracing.spool import Spool, nameless_file, path_from_outside

LISTENER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "spawnfs-listener")
MAKE_HOOK = os.path.join(os.path.dirname(LISTENER), "spawnfs-make-hook")
SYSTEM = (
    "/usr", "/lib", "/etc", "/lib64", "/bin", "/sbin", "/opt", "/dev", "/proc", "/run", "/sys",
    "/gnu", "/nix", "/snap",
)  # fmt: skip
"""Reads in these go unrecorded, unless a project is kept there."""
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS, _IDLE_MS = 0.2, 100
_PEER, _PEER_CREDENTIALS = struct.Struct("iII"), 17  # SO_PEERCRED, which macOS lacks.


class CannotListenError(UnavailableError):
    """The build tool has not started."""

    @property
    def is_nested(self) -> bool:
        """Whether the cause is that another spawnfs already listens."""
        return self.reason == "nested"


class Treatment(NamedTuple):
    is_watched: bool = True
    wrapper: Sequence[str] = ()
    """A program that takes the command's words after its own, and runs them."""


class ForMake(NamedTuple):
    """Make's recipes are told apart by a hook in it, where Ninja is followed from outside."""

    program: str
    asks_for: Sequence[str]
    """Globs for the names of the targets to ask about."""
    is_deaf: bool = False
    """Whether to record only that each line has run, on a host that allows no listener."""


class Tool:
    """A build tool's process, which has all of this one's inheritable descriptors."""

    def __init__(self) -> None:
        self._pid = 0
        self.interrupted_by = 0

    def run(
        self, argv: Sequence[str], env: Mapping[str, str], serve: Callable[[], None] = lambda: None,
        program: str = "",
    ) -> int:  # fmt: skip
        """Its exit code, or -N for signal N. `serve` is called while it runs."""
        with self._relaying_signals():
            # Python ignores these two, and the tool would inherit that.
            pid = self._pid = os.posix_spawn(
                program or argv[0], [*argv], env, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
            )
            try:
                serve()
            except BaseException:
                os.kill(pid, signal.SIGTERM)
                raise
            finally:
                status = os.waitpid(pid, 0)[1]
                self._pid = 0
        return os.waitstatus_to_exitcode(status)

    @contextlib.contextmanager
    def _relaying_signals(self) -> Iterator[None]:
        """Ctrl-C reaches the tool by itself, and a second signal would cut its clean-up short. So a
        signal is passed on only if the tool is still there a moment later."""

        def note(number: int, _: object) -> None:
            self.interrupted_by = number
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS)

        def pass_on(*_: object) -> None:
            if self._pid:
                os.kill(self._pid, self.interrupted_by)

        heeded = [each for each in _ENDING if signal.getsignal(each) != signal.SIG_IGN]
        before = {each: signal.signal(each, note) for each in heeded}
        before[signal.SIGALRM] = signal.signal(signal.SIGALRM, pass_on)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            for number, handler in before.items():
                signal.signal(number, handler)


class Listening(contextlib.AbstractContextManager["Listening"]):
    """One build. `kept` are directories of the project, which may lie among the system's.

    With `writable`, a change anywhere else is refused. `treat` is asked about each command that has
    the terminal, and with `asks_all` about every one, which then cannot run unless it answers.
    Under Make it is given the target's path in place of the command.
    """

    def __init__(
        self, home: Home, env: Mapping[str, str], treat: Callable[[str], Treatment], *,
        kept: Sequence[str] = (), writable: Sequence[str] | None = None, asks_all: bool = False,
        make: ForMake | None = None,
    ) -> None:  # fmt: skip
        self._env, self._treat, self._is_strict = env, treat, asks_all
        self._make = make
        self._name = f"spawnfs-{os.urandom(12).hex()}"
        self._compiles = nameless_file(home, "compiles")
        settings = [("s", each) for each in SYSTEM]
        settings += [("k", each) for each in kept if any(is_within(each, s) for s in SYSTEM)]
        settings += [("q", self._name), *[("a", "")] * asks_all]
        settings += [("h", path_from_outside(self._compiles))]
        if make:
            settings += [("m", MAKE_HOOK), *[("d", "")] * make.is_deaf]
            settings += [("f", each) for each in make.asks_for]
        if writable is not None:
            temporary = {"/tmp", "/dev/shm", os.path.realpath(env.get("TMPDIR") or "/tmp")}
            settings += [("c", ""), *(("t", each) for each in temporary)]
            settings += [("w", each.rstrip("/")) for each in writable]
        self.spool = Spool(home, settings)

    def __exit__(self, *_: object) -> None:
        self.spool.__exit__()
        os.close(self._compiles)

    def pass_headers_of(self, commands: Iterable[str]) -> None:
        """From now on, the listener lets gcc open headers unheard in these commands."""
        sums = [zlib.crc32(os.fsencode(each)) for each in commands]
        os.write(self._compiles, struct.pack(f"={len(sums)}I", *sums))

    def run(self, tool: Tool, argv: Sequence[str], meanwhile: Callable[[], None]) -> int:
        """`meanwhile` is called once the tool has started, and then ten times a second."""
        if sys.platform != "linux" or not os.access(LISTENER, os.X_OK):
            raise CannotListenError("this installation has no listener for this kind of machine")
        status, theirs = os.pipe()
        os.set_inheritable(theirs, True)
        line = socket.socket(socket.AF_UNIX)
        said = b""

        def serve() -> None:
            nonlocal said
            os.close(theirs)
            waiting = select.poll()
            for each in (status, line.fileno()):
                waiting.register(each, select.POLLIN)
            with contextlib.closing(line):  # A command must not wait for an answer in vain.
                while True:
                    ready = dict(waiting.poll(_IDLE_MS))
                    if line.fileno() in ready:
                        self._answer(line)
                    elif status not in ready:
                        meanwhile()
                    elif more := os.read(status, 4096):
                        said += more
                        meanwhile()
                    else:
                        return

        try:
            line.bind(f"\0{self._name}")
            line.listen(socket.SOMAXCONN)
            mode = ["follow", str(theirs), self.spool.path, str(int(self._is_strict))]
            if self._make:
                mode = ["lead", self.spool.path, "r", str(theirs), "spawnfs", self._make.program]
            code = tool.run([LISTENER, *mode, *argv], self._env, serve)
        finally:
            os.close(status)
        follower, _, why_no_listener = os.fsdecode(said).strip().partition(" ")
        if int(follower or 0):
            os.waitpid(int(follower), 0)
        if why_no_listener:
            raise CannotListenError(why_no_listener)
        return code

    def _answer(self, line: socket.socket) -> None:
        with line.accept()[0] as step:
            peer = step.getsockopt(socket.SOL_SOCKET, _PEER_CREDENTIALS, _PEER.size)
            if _PEER.unpack(peer)[1] != os.geteuid():
                return
            with contextlib.suppress(ConnectionError), step.makefile("rb") as asked:
                how = self._treat(os.fsdecode(asked.read()))
                words = ["watch" if how.is_watched else "free", *how.wrapper]
                step.sendall(os.fsencode("\0".join([*words, ""])))
