"""A started command, and capturing what it prints."""

import contextlib
import os
import select
import signal
from collections.abc import Callable, Sequence

from spawnfs.base import limits
from spawnfs.base.cancel import Cancel
from spawnfs.base.descriptors import wait_for
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.python import shell_code
from spawnfs.base.stalls import TICK_SECONDS
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.launcher.connection import LauncherConnection, NoAnswerError
from spawnfs.execution.launcher.transcript import Echo, Transcript


class Process:
    """A started command. Its descriptor turns readable once it and all its descendants are gone."""

    def __init__(
        self, pid: int, forks: int, launcher: LauncherConnection, give_back: Callable[[], None]
    ) -> None:
        self._pid = pid
        self._forks = forks
        self._launcher = launcher
        self._give_back = give_back
        self._exit: Exit | None = None

    @property
    def pid(self) -> int:
        """As this process knows it. If the command has ended already, it may be its launcher's."""
        if self._pid:
            return self._pid
        import psutil

        with contextlib.suppress(psutil.Error, IndexError):
            return psutil.Process(self._launcher.process.pid).children(True)[self._forks].pid
        return self._launcher.process.pid

    def fileno(self) -> int:
        return self._launcher.socket.fileno()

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
                _, code, timed_out, opened = self._launcher.receive()
            except BaseException as error:
                if self._pid:  # In a sandbox, all dies with the launcher.
                    with contextlib.suppress(OSError):
                        os.killpg(self._pid, signal.SIGKILL)
                self._launcher.close()
                if not isinstance(error, NoAnswerError):
                    raise
                self._exit.timed_out = True
                return self._exit
            self._exit = Exit(shell_code(code), timed_out, opened=opened)
            self._give_back()
        return self._exit


def capture(
    readers: Sequence[int], process: Process, cancel: Cancel, echo: Echo = ()
) -> list[bytes]:
    """What comes from each pipe until the command ends, but for what `echo` sends elsewhere."""
    kept, targets = (echo, ()) if isinstance(echo, Transcript) else (Transcript(), echo)
    streams = {reader: stream for stream, reader in enumerate(readers)}
    waiting, ended = select.poll(), False
    for descriptor in (*readers, process.fileno()):
        waiting.register(descriptor, select.POLLIN)
    # Once the command has ended, only what is already in the pipes counts: on macOS a process that
    # left the group could hold them open for ever.
    while (events := waiting.poll(0 if ended else TICK_SECONDS * 1000)) or not ended:
        for descriptor, _ in events:
            chunk = os.read(descriptor, 1 << 16) if descriptor in streams else b""
            if not chunk:
                waiting.unregister(descriptor)
                ended = ended or descriptor not in streams
            elif not targets:
                kept.add(streams[descriptor], chunk)
            elif not _pass_on(chunk, targets[streams[descriptor]], cancel):
                # The command learns that its reader has gone, as it would with no sandbox.
                waiting.unregister(descriptor)
                with open(os.devnull, "rb") as nothing:
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)
        if any(kept.size(stream) > limits.CAPTURED_BYTES for stream in streams.values()):
            raise SpawnfsError(
                f"the command printed more than {limits.CAPTURED_BYTES // limits.MIB} MiB, the "
                "limit for captured output; write it to a declared output instead"
            )
        try:
            if not ended:
                process.check()
        except NoAnswerError:
            break
    return kept.finish()


def _pass_on(chunk: bytes, descriptor: int, cancel: Cancel) -> bool:
    """False if nobody reads there. No write is larger than `poll` promises room for."""
    data = memoryview(chunk)
    while data:
        cancel.check()
        if wait_for(descriptor, seconds=TICK_SECONDS, event=select.POLLOUT):
            try:
                data = data[os.write(descriptor, data[: select.PIPE_BUF]) :]
            except BrokenPipeError:
                return False
            except BlockingIOError:
                continue
    return True
