"""Another program's FUSE mount. However that program fails, we say how, and leave nothing."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.bench import interrupts
from spawnfs.vfs import mounting

_ANSWER_SECONDS = 30.0
_EXIT_SECONDS = 1
_LOG_BYTES = 500


class FuseProgram:
    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes], place: Path) -> None:
        self.process = process
        self.place = place
        self._log = log
        self._is_overdue = False

    def kill(self) -> None:
        """With its children: it may be a script that wraps the real one."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        """Kills it if the block takes too long. Nothing else ends a wait on its mount."""

        def give_up() -> None:
            self._is_overdue = True
            self.kill()

        timer = threading.Timer(_ANSWER_SECONDS, give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def failure(self, what: str) -> str:
        """`what` it failed to do, with how it ended and the last that it said."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        if self._is_overdue:
            what += f" within {_ANSWER_SECONDS:g} s"
        elif (code := self.process.returncode) is not None:
            what += f": it exited with {code}" if code >= 0 else f": it died of signal {-code}"
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_BYTES)
        said = os.pread(self._log.fileno(), _LOG_BYTES, start).decode(errors="replace").strip()
        return ": ".join(filter(None, [what, said]))


@contextlib.contextmanager
def mounted(
    command: Sequence[str | Path], place: Path, *, talks: bool = False
) -> Iterator[FuseProgram]:
    """Runs `command` with `place` as its last word. If it `talks`, it does so through pipes."""
    place.mkdir(exist_ok=True)
    with tempfile.TemporaryFile() as log:
        try:
            # In a session of its own, so that it can be killed whole.
            process = subprocess.Popen(
                [*command, place], stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talks else log, stderr=log, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            raise SpawnfsError(f"cannot start {describe(error)}") from None
        program = FuseProgram(process, log, place)
        try:
            with interrupts.current().calling(program.kill):
                with program.awaited():
                    while not os.path.ismount(place):
                        if process.poll() is not None:
                            raise UnavailableError(program.failure(f"{command[0]} did not mount"))
                        time.sleep(0.001)
                yield program
        finally:
            # Killing comes first, as unmounting may wait for a program that is stuck.
            program.kill()
            with contextlib.suppress(BrokenPipeError), process:
                process.wait()
            mounting.unmount(str(place))
            mounting.clear_dead_mount(str(place))
