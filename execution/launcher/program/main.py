"""The launcher's life: one command after another, until the client hangs up."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import sys
import time

from spawnfs.base import framing
from spawnfs.execution.launcher.program import kernel, processes, seccomp
from spawnfs.execution.launcher.program.held_calls import CHANGES, LINKS
from spawnfs.execution.launcher.program.namespaces import Namespaces, StandingSandbox
from spawnfs.execution.launcher.program.restricted_thread import RestrictedThread
from spawnfs.execution.launcher.program.supervisor import Supervisor, kinds_for
from spawnfs.execution.launcher.protocol import StepError, encode
from spawnfs.execution.launcher.time_report import TimeReport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from spawnfs.execution.launcher.protocol import Run

_LONGEST_WAIT = 86400
_UMASK = 0o022
_LASTING = (LINKS, CHANGES)


class Launcher:
    """Its standard input is the socket to the client."""

    def __init__(self) -> None:
        self._client = _socket.socket(fileno=os.dup(0))
        os.dup2(1, 0)
        self._time = TimeReport("launcher")
        self._namespaces: Namespaces | None = None
        self._listener, self._kinds = -1, 0
        """Of the seccomp filter that this process is under, and that each command inherits."""
        # The client decides what Ctrl-C means, and its end is seen on the socket.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        os.umask(_UMASK)
        self._become_parent()

    def _become_parent(self) -> None:
        self._children = processes.Children()
        if sys.platform == "linux":
            kernel.control(kernel.ADOPT_ORPHANS, 1)

    def serve(self) -> None:
        while self._mounts_are_current():
            message, descriptors = self._receive()
            if message is None:
                self._time.write()
                return
            if message[0] == "stand" and self._stand(*message[1]):
                break  # A launcher that is given a command will say why.
            if message[0] == "run" and not self._run(message[1], descriptors):
                break
        self._time.write()
        self._send("retired")

    def _mounts_are_current(self) -> bool:
        """Waits for the client, unless the host's mounts change first.

        This launcher's copy would then hold on to what was unmounted, and lack what is new.
        """
        if self._namespaces is None:
            return True
        return not select.select([self._client], [], [self._namespaces.host_mounts])[2]

    def _receive(self) -> tuple[Any, list[int]]:
        try:
            start, extra, _, _ = self._client.recvmsg(framing.HEADER_BYTES, _socket.CMSG_SPACE(16))
            message = marshal.loads(framing.receive(self._client, start))
        except (OSError, EOFError):
            return None, []
        return message, [fd for _, _, data in extra for fd in memoryview(data).cast("i")]

    def _send(self, *message: object) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self._client.sendall(encode(*message))
        except OSError:
            pass  # The client has gone, which the next read will show.

    def _run(self, run: Run, descriptors: list[int]) -> bool:
        """Whether this launcher can take another command."""
        # A new filter would cost a sixth of a small spawn, so the usual two stay from one command
        # to the next. The kernel allows a process only one listener, so no other can follow.
        kinds = kinds_for(run)
        own_kinds = 0 if kinds in _LASTING else kinds
        if kinds and self._kinds not in (0, kinds):
            return False
        if run["standing"] and not self._namespaces and (failure := self._stand(*run["standing"])):
            self._send(*failure)
            return False
        namespaces, spent = self._namespaces, False
        has_all_sockets = run["local_sockets"] and run["network_sockets"]
        is_restricted = run["rules"] or own_kinds or not has_all_sockets
        restricted = RestrictedThread(run, own_kinds) if is_restricted else None
        self._supervisor = Supervisor(run)
        try:
            pid = self._start(run, descriptors, restricted)
        except StepError as error:
            report: tuple[object, ...] = error.message
            spent = error.message[1] == "mount"
        else:
            confined = os.getpid() == 1  # Only then does EVERYONE stop at the sandbox's walls.
            self._send("started", 0 if confined else pid, namespaces.forks if namespaces else 0)
            group = processes.EVERYONE if confined else -pid
            listener = max(self._listener, restricted.listener if restricted else -1)
            report = ("exited", *self._wait(pid, group, run, listener), self._supervisor.opened)
            processes.kill_all(group)
        if restricted:
            restricted.release()
        # Only then may the client move outputs out of an overlay's layers, or pass its slot on.
        as_new = not namespaces or namespaces.clear()
        self._send(*report)
        return not namespaces or (as_new and not spent and namespaces.recover(run["mounts"]))

    def _stand(self, bubblewrap: list[str], network: bool, hermetic: bool) -> tuple[object, ...]:
        """Enters the namespaces. Returns the "failed" message for the client, or () if it could."""
        self._namespaces = (
            StandingSandbox(bubblewrap, network, hermetic) if bubblewrap else Namespaces()
        )
        so_far = time.process_time()
        try:
            self._namespaces.enter()
        except StepError as error:
            # bubblewrap fails if any mount goes away while it copies them, so that is no verdict.
            return (*error.message, self._namespaces.is_outdated())
        self._time.before_fork = so_far if self._namespaces.forks else 0
        self._become_parent()
        return ()

    def _start(self, run: Run, descriptors: list[int], restricted: RestrictedThread | None) -> int:
        step = "mount"
        try:
            if self._namespaces:
                self._namespaces.mount_for(run)
            step = "listen"
            if (kinds := kinds_for(run)) in _LASTING and not self._kinds:
                self._listener, self._kinds = seccomp.hold_up(kinds), kinds
            step = "directory"
            os.chdir(run["cwd"])
            step = "exec"
            os.umask(run["umask"])
            if restricted:
                return restricted.start(descriptors, self._supervisor.answer_next)
            return processes.start(run, descriptors)
        except OSError as error:
            raise StepError(step, error.errno) from None
        finally:
            os.umask(_UMASK)
            os.chdir("/")
            for descriptor in descriptors:
                os.close(descriptor)

    def _wait(self, pid: int, group: int, run: Run, listener: int) -> tuple[int, bool]:
        """The exit code, and whether the command timed out."""
        client, timed_out = self._client.fileno(), False
        watched = [each for each in (client, listener) if each >= 0]
        deadline = time.monotonic() + (run["timeout"] or float("inf"))
        while True:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == pid:
                    return os.waitstatus_to_exitcode(ended[1]), timed_out
            left = min(_LONGEST_WAIT, max(0, deadline - time.monotonic()))
            ready = self._children.wait(watched, [], left)
            if listener in ready:
                self._supervisor.answer_next(listener)
            told_to_stop = client in ready
            overdue = time.monotonic() >= deadline
            if told_to_stop or (overdue and timed_out):
                if told_to_stop and self._receive()[0] is None:
                    watched.remove(client)
                for victim in (group, pid):
                    processes.send_signal(victim, signal.SIGKILL)
                deadline = float("inf")
            elif overdue:
                timed_out, deadline = True, time.monotonic() + run["grace"]
                processes.send_signal(group, signal.SIGTERM)


def main() -> None:
    Launcher().serve()  # Its socket closes with it, so the client need not wait for the exit.
    os._exit(0)
