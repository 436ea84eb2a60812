"""One worker process, and the requests in flight on its pipes.

A worker is at fault if it exits, writes anything but responses, stalls inside one, or answers a
request that is not in flight. It is then killed with all that it started.
"""

import contextlib
import itertools
import logging
import os
import select
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from spawnfs.base.cancel import Cancel
from spawnfs.base.descriptors import bytes_waiting, pipe
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.execution.launcher.command import Command, Exit
from spawnfs.execution.launcher.pool import LauncherPool
from spawnfs.execution.launcher.process import Process
from spawnfs.execution.workers.log import WorkerLog
from spawnfs.execution.workers.protocol import Codec, NoiseError, WorkerRequest, WorkerResponse

_log = logging.getLogger(__name__)
_STALL_SECONDS = 20
# Time for the rest of the noise to arrive, or for the exit that explains a closed pipe.
_LINGER_SECONDS = 0.2
_NOISE_BYTES = 2000


@dataclass(frozen=True)
class Fault:
    message: str
    exit_code: int = 1
    blameless: bool = False
    """Nothing was wrong with the worker, so its requests may be sent again."""


@dataclass(eq=False)
class Ticket:
    request_id: int
    offset: int
    """Where the request starts in the worker's input."""
    response: WorkerResponse | None = None


class Pipes:
    """A thread of its own does all the I/O, so a worker that stops reading blocks nobody."""

    def __init__(
        self,
        launchers: LauncherPool,
        command: Command,
        codec: Codec,
        log: WorkerLog,
        multiplex: bool,
    ) -> None:
        self.log = log
        self.pid = self.requests = 0
        self.usable = True
        self.fault: Fault | None = None
        """Set once the process and all its descendants are gone."""
        self._codec = codec
        self._multiplex = multiplex
        self._ids = itertools.count(1) if multiplex else itertools.repeat(0)
        self._tickets: dict[int, Ticket] = {}
        self._unsent = bytearray()
        self._queued = self._consumed = 0
        self._verdict: Fault | None = None
        self._noisy = False
        self._kill_at = float("inf")
        self._changed = threading.Condition()
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            stdin, self._stdin = pipe(theirs, ours)
            self._stdout, stdout = pipe(ours, theirs)
            self._stderr, stderr = pipe(ours, theirs)
            self._woken, self._wake = pipe(ours, ours)
            for descriptor in (self._stdin, self._stdout, self._stderr, self._woken, self._wake):
                os.set_blocking(descriptor, False)
            process = launchers.start(command, [stdin, stdout, stderr])
            if isinstance(process, Exit):
                self.usable, self.fault = False, Fault(process.error or "", process.code)
                return
            self.pid, self._pipes = process.pid, ours.pop_all()
        threading.Thread(target=self._serve, args=[process], daemon=True).start()

    def send(self, request: WorkerRequest) -> Ticket:
        with self._changed:
            ticket = Ticket(next(self._ids), self._queued)
            self._tickets[ticket.request_id] = ticket
            self.requests += 1
            self._queue(request._replace(request_id=ticket.request_id))
        return ticket

    def send_cancel(self, ticket: Ticket) -> None:
        with self._changed:
            if ticket.response is None:
                self._queue(WorkerRequest(request_id=ticket.request_id, cancel=True))

    def _queue(self, request: WorkerRequest) -> None:
        data = self._codec.encode(request)
        self._queued += len(data)
        self._unsent += data
        self._nudge()

    def _nudge(self) -> None:
        if self.fault is None:
            with contextlib.suppress(BlockingIOError):
                os.write(self._wake, b"!")

    def wait(self, ticket: Ticket, seconds: float | None, cancel: Cancel) -> bool:
        """Whether the request has ended, with a response or with the process."""

        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        def ended() -> bool:
            return ticket.response is not None or self.fault is not None

        with cancel.calling(wake), self._changed:
            self._changed.wait_for(lambda: ended() or cancel.is_set(), seconds)
            return ended()

    def may_resend(self, ticket: Ticket) -> bool:
        """After a fault. A request that the worker never read cannot have caused it.

        The first request always takes the blame, or a worker that cannot start would for ever.
        """
        return bool(self.fault and self.fault.blameless) or ticket.offset >= max(1, self._consumed)

    def stop(self, why: Fault) -> None:
        """Kills the process, and waits until it is gone."""
        with self._changed:
            self._condemn(why, 0)
            self._nudge()
            self._changed.wait_for(lambda: self.fault is not None)

    def _condemn(self, why: Fault | None, delay: float) -> None:
        with self._changed:
            self.usable, self._verdict = False, self._verdict or why
            self._kill_at = min(self._kill_at, time.monotonic() + delay)

    def _serve(self, process: Process) -> None:
        fault = Fault("spawnfs lost track of the worker")
        try:
            try:
                self._pump(process)
            finally:
                self.usable = False
                process.kill()
                ended = process.wait()
            fault = self._explain(ended)
        except (SpawnfsError, OSError) as error:
            fault = Fault(describe(error))
        finally:
            _log.info("worker %d ended: %s", self.pid, fault.message.partition("\n")[0])
            with self._changed:
                self._consumed = self._queued - len(self._unsent) - _waiting_in(self._stdin)
                self.fault = fault
                self._pipes.close()
                self._changed.notify_all()

    def _pump(self, process: Process) -> None:
        """Until the process ends, or must."""
        readers: dict[int, Callable[[bytes], object]] = {
            self._stdout: self._heard,
            self._stderr: self.log.write,
            self._woken: len,
        }
        stalls_at = float("inf")
        while (now := time.monotonic()) < self._kill_at:
            waiting = select.poll()
            for descriptor in (*readers, process.fileno()):
                waiting.register(descriptor, select.POLLIN)
            if self._write():
                waiting.register(self._stdin, select.POLLOUT)
            events = dict(
                waiting.poll(1000 * min(3600, self._kill_at - now, max(0, stalls_at - now)))
            )
            if process.fileno() in events:
                return
            for descriptor in readers.keys() & events.keys():
                if data := os.read(descriptor, 1 << 16):
                    readers[descriptor](data)
                elif readers.pop(descriptor) == self._heard:
                    self._condemn(None, 5 * _LINGER_SECONDS)
            if self._stdout in events:
                stalls_at = time.monotonic() + (_STALL_SECONDS if self._codec.unread else 1e9)
            elif now >= stalls_at:
                self._noise("it is the start of a response at most, and no more has come", 0)
        self._condemn(Fault("the worker closed its standard input or output"), 0)

    def _write(self) -> bool:
        """Whether there is more to write once the pipe has room."""
        with self._changed:
            try:
                while self._unsent and self.usable:
                    del self._unsent[: os.write(self._stdin, self._unsent[: 1 << 20])]
            except BlockingIOError:
                return True
            except BrokenPipeError:
                self._condemn(None, 5 * _LINGER_SECONDS)
        return False

    def _heard(self, data: bytes) -> None:
        if self._noisy:
            self._codec.unread += data[: max(0, _NOISE_BYTES - len(self._codec.unread))]
            return
        self._codec.unread += data
        with self._changed:
            try:
                while (response := self._codec.next_response()) is not None:
                    ticket = self._tickets.pop(response.request_id if self._multiplex else 0, None)
                    if ticket is None:
                        self._codec.unread[:] = ascii(response).encode()
                        raise NoiseError("it answers no request in flight")
                    ticket.response = response
            except NoiseError as error:
                self._noise(str(error), _LINGER_SECONDS)
            self._changed.notify_all()

    def _noise(self, why: str, delay: float) -> None:
        self._noisy = True
        self._condemn(Fault(f"the worker wrote noise to its standard output ({why})"), delay)

    def _explain(self, ended: Exit) -> Fault:
        for data in iter(lambda: _read(self._stdout), b""):
            self._heard(data)
        for data in iter(lambda: _read(self._stderr), b""):
            self.log.write(data)
        verdict = self._verdict
        if verdict is None:
            verdict = Fault(f"the worker exited with code {ended.code}", ended.code or 1)
        parts = [verdict.message]
        if noise := self._codec.unread[:_NOISE_BYTES].decode(errors="backslashreplace"):
            shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in noise)
            parts.append("\n  ".join(["its standard output held:", *shown.splitlines()]))
        parts.append(self.log.ending())
        return Fault("\n".join(parts), verdict.exit_code, verdict.blameless)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except BlockingIOError:
        return b""


def _waiting_in(descriptor: int) -> int:
    try:
        return bytes_waiting(descriptor)
    except OSError:
        return 0
