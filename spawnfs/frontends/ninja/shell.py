"""Hearing of each command that Ninja starts.

Ninja runs every command as `/bin/sh -c COMMAND`, and has no option for another shell. A manifest
with other commands would put other hashes in its log, and plain Ninja would then rebuild all. So
Ninja gets a mount namespace in which /bin/sh is a script, which tells this process its id and waits
for an exit code. The command, and the pipe for its output, are found in /proc. Where there can
be no such namespace, `redirect` has the real shell run that script.
"""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

from spawnfs.base.errors import UnavailableError, describe
from spawnfs.base.polling import wait_for
from spawnfs.base.python import bare_python_command
from spawnfs.execution.command import shell_code
from spawnfs.execution.launcher import kernel
from spawnfs.staging.area import Area

# It starts no other process, as each would cost a tenth of all that a sandbox does. Nothing is ever
# written to `alive`: that read ends at a signal, or when this process does.
_SCRIPT = """trap 'exit 0' USR1
trap 'read -r code <{top}/$$; exit "$code"' USR2
echo $$ 1<>{top}/calls && read -r nothing <{top}/alive
exit 125
"""
_AS_THE_SHELL = """#!{top}/bin/sh
[ "$1" = -c ] && [ $# = 2 ] || exec {top}/bin/"${{0##*/}}" "$@"
"""
_RESEND_SECONDS = 0.05
_REASON_BYTES = 4096


class Call:
    """One command that Ninja waits for."""

    def __init__(self, pid: int, top: str) -> None:
        self._pid = pid
        self._code_file = f"{top}/{pid}"
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            self.command = os.fsdecode(file.readall()[:-1].rpartition(b"\0")[2])
        self._process = kernel.open_process(pid)

    @contextlib.contextmanager
    def output(self) -> Iterator[int]:
        """Ninja's pipe. A command in the console pool has none."""
        descriptor = os.open(f"/proc/{self._pid}/fd/1", os.O_WRONLY | os.O_NONBLOCK | os.O_APPEND)
        try:
            os.set_blocking(descriptor, True)
            yield descriptor
        finally:
            os.close(descriptor)

    def answer(self, code: int | None) -> None:
        """With None, Ninja takes the build for interrupted."""
        if code:
            with open(self._code_file, "w", encoding="ascii") as file:
                print(code, file=file)
        number = signal.SIGTERM if code is None else signal.SIGUSR2 if code else signal.SIGUSR1
        # A shell overlooks a signal that comes just before its `read` begins to wait.
        while True:
            kernel.signal_process(self._process, number)
            if wait_for(self._process, seconds=_RESEND_SECONDS):
                return

    def close(self) -> None:
        os.close(self._process)


class Ninja:
    """One run of it. Start it on the main thread: it is told to stop when that thread ends."""

    def __init__(self, how: Sequence[str], argv: Sequence[str], env: Mapping[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            enter = [*bare_python_command("spawnfs.frontends.ninja.enter"), str(theirs.fileno())]
            self.process = subprocess.Popen(
                [*enter, *how, *argv], env=env, pass_fds=[theirs.fileno()]
            )
        self.heard_all = True
        """Whether each of its commands came to the stand-in."""

    def wait(self) -> int:
        """Its exit code. Raises UnavailableError if it could not be started as asked."""
        with self._socket:
            said, listeners, _, _ = socket.recv_fds(self._socket, _REASON_BYTES, 1)
            for listener in listeners:
                self._redirect(listener)
                said = self._socket.recv(_REASON_BYTES)
        code = self.process.wait()
        if said:
            raise UnavailableError(said.decode())
        return shell_code(code)

    def _redirect(self, listener: int) -> None:
        from spawnfs.execution.launcher import seccomp
        from spawnfs.frontends.ninja.redirect import Redirector

        self.heard_all = False
        # On a kernel that is too old for this, closing the listener makes `enter` say so.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, listener)
            stack.callback(os.close, ended := kernel.open_process(self.process.pid))
            self.heard_all = seccomp.serve(listener, ended, Redirector(self.process.pid).judge)


class Shell:
    """`serve` is called on a thread of its own for each command, and returns its exit code."""

    def __init__(self, area: Area, serve: Callable[[Call], int | None]) -> None:
        self._serve = serve
        self._top = top = area.shortened(area.new_sandbox())
        os.mkdir(f"{top}/bin")
        self._calls, self._alive = _new_fifo(f"{top}/calls"), _new_fifo(f"{top}/alive")
        self._threads: set[threading.Thread] = set()
        self._listener = threading.Thread(target=self._listen, name="calls", daemon=True)
        self._listener.start()

    def start(self, argv: Sequence[str], env: Mapping[str, str], *, mounts: bool) -> Ninja:
        script = _SCRIPT.format(top=self._top)
        if mounts:
            return Ninja(
                [f"{self._top}/bin", _AS_THE_SHELL.format(top=self._top) + script], argv, env
            )
        from spawnfs.frontends.ninja.redirect import VARIABLE

        with open(f"{self._top}/stand-in", "wb") as file:
            file.write(os.fsencode(script))
        return Ninja(["", ""], argv, {**env, VARIABLE: f"{self._top}/stand-in"})

    def _listen(self) -> None:
        with open(self._calls, "rb", closefd=False) as calls:
            while pid := int(calls.readline()):
                thread = threading.Thread(target=self._take, args=[pid], name="edge", daemon=True)
                self._threads.add(thread)
                thread.start()

    def _take(self, pid: int) -> None:
        try:
            # Ninja kills its commands when it is interrupted, so the script may have gone.
            with contextlib.suppress(OSError), contextlib.closing(self._call(pid)) as call:
                code: int | None = 125
                try:
                    code = self._serve(call)
                finally:
                    call.answer(code)
        finally:
            self._threads.remove(threading.current_thread())

    def _call(self, pid: int) -> Call:
        try:
            return Call(pid, self._top)
        except OSError as error:
            if not isinstance(error, FileNotFoundError | ProcessLookupError):
                os.kill(pid, signal.SIGKILL)  # Or Ninja would wait for it for ever.
                os.write(2, os.fsencode(f"spawnfs: cannot take a command: {describe(error)}\n"))
            raise

    def close(self) -> None:
        """Waits for the commands that still run."""
        os.write(self._calls, b"0\n")
        self._listener.join()
        for thread in self._threads.copy():
            thread.join()
        os.close(self._calls)
        os.close(self._alive)


def _new_fifo(path: str) -> int:
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR)
