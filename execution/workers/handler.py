"""The host process's side of a spawn: from its message, through a worker, to its outputs."""

import contextlib
import os
import time
from collections.abc import Sequence

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.home import Home
from spawnfs.daemon import wire
from spawnfs.daemon.client import ClientPool
from spawnfs.daemon.sets import Sets
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.execution.host_process.server import HostConnection
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import CheckedSpawn
from spawnfs.execution.workers import messages
from spawnfs.execution.workers.digests import Digests, digest_of_tools
from spawnfs.execution.workers.instance import WorkerInstance
from spawnfs.execution.workers.lookup import find_tools
from spawnfs.execution.workers.messages import WorkerKey, WorkerTask
from spawnfs.execution.workers.pipes import Fault, Pipes, Ticket
from spawnfs.execution.workers.pool import Pool
from spawnfs.execution.workers.protocol import WorkerRequest
from spawnfs.staging.layout import Exposure, InputSet, Layout, ViewInputs
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver

_RECOUNT_SECONDS = 2
_RESTING_SECONDS = 10


class WorkerHandler:
    """All that the host process keeps for workers. Threads share one."""

    def __init__(self, home: Home) -> None:
        daemon = ClientPool(home, companion=True)
        self.off_limits = frozenset([home.state])
        self.pool = Pool(lambda key: WorkerInstance(key, home, daemon))
        self.digests = Digests(self.off_limits)
        self._daemon = daemon
        self._sets = Sets()
        self._recounted = self._last_task = time.monotonic()

    def do(self, asked: WorkerTask, peer: HostConnection) -> None:
        self._last_task = time.monotonic()
        spawn = CheckedSpawn(asked.key.argv, timeout=asked.timeout)
        task = Task("", spawn, self._layout(asked, peer), asked.key.execroot)
        attempt = Attempt(task, Result(""), peer.cancel)
        with attempt.phase("map"):
            pipeline = _InAWorker(attempt, self, asked, peer)
        while True:
            with contextlib.suppress(_UnreadError):
                pipeline.run()
                break
        peer.say(messages.Freed(attempt.spans))

    def _layout(self, asked: WorkerTask, peer: HostConnection) -> Layout:
        peer.say(messages.Lacking(self._sets.lacking(asked.sets)))
        for name, tree in peer.hear(messages.Supplied).trees.items():
            self._sets.define(wire.DefineSet(name, wire.unpack(tree)))
        sets = list(map(InputSet, self._sets.trees(asked.sets)))
        for each, name in zip(sets, asked.sets, strict=True):
            each.id = name
        key, merged = asked.key, self._sets.merged(asked.sets)
        own, seeds = (wire.TreeDecoder().decode(wire.unpack(t)) for t in (asked.own, asked.seeds))
        inputs = ViewInputs(own, sets, merged, seeds, asked.batch)
        layout = Layout(inputs, asked.outputs, asked.read_only_dirs, key.umask, key.execroot)
        layout.exposure = Exposure(not BACKENDS[key.backend].protects_host)
        return layout

    def tend(self) -> None:
        """Call a few times a second."""
        now = time.monotonic()
        recount = now - self._recounted >= _RECOUNT_SECONDS
        if recount:
            self._recounted = now
        if now - self._last_task >= _RESTING_SECONDS:
            self._sets.rest()
        self.pool.tend(recount=recount)

    def close(self) -> None:
        self.pool.close()
        self._daemon.close()


class _UnreadError(Exception):
    """The worker ended through no fault of this request's, which must go to another."""


class _InAWorker(Pipeline):
    def __init__(
        self, attempt: Attempt, handler: WorkerHandler, asked: WorkerTask, peer: HostConnection
    ) -> None:
        super().__init__(attempt)
        self._handler = handler
        self._asked = asked
        self._peer = peer
        key, layout = asked.key, self.task.layout
        self._inputs = handler.digests.of(layout, attempt.cancel)
        resolver = Resolver(handler.off_limits)
        self._tools = find_tools(layout.inputs.tree, key.tools, key.argv, resolver)
        self._version = (digest_of_tools(self._tools, self._inputs), _places(key))

    def stage(self, held: contextlib.ExitStack) -> View:
        asked, cancel = self._asked, self.attempt.cancel
        with stalls.excused():  # The pool's limits bound this wait.
            lease = self._handler.pool.lease(asked.key, self._version, asked.limits, cancel)
            self._worker = held.enter_context(lease)
        self._seat = held.enter_context(self._worker.seat(self.task.layout, self._tools))
        return self._seat.view

    def execute(self, view: View) -> Exit:
        stager = self._asked.key.stager
        try:
            with stalls.excused():
                self._ended = self._ask(self._seat.pipes)
        finally:
            relinked = stager is not None and STAGERS[stager].relinks
            if not self._handler.digests.still_hold(self._inputs, relinked=relinked):
                self._worker.spoiled = True
        return self._ended

    def distrust(self) -> None:
        self._worker.spoiled = True  # It may remember what it read.

    def deliver(self, collected: Collected) -> None:
        self._peer.say(messages.Answered(self._ended, self._about, collected))
        self._peer.hear(messages.Landed)

    def _ask(self, pipes: Pipes) -> Exit:
        asked, cancel = self._asked, self.attempt.cancel
        cancel.check()
        listed = [(each.view_path, each.digest) for each in self._inputs]
        ticket = pipes.send(
            WorkerRequest(asked.arguments, listed, sandbox_dir=self._seat.sandbox_dir)
        )
        self._about: dict[str, int | str] = {
            "pid": pipes.pid, "requests": pipes.requests, "log": pipes.log.path,
        }  # fmt: skip
        timed_out = not pipes.wait(ticket, asked.timeout, cancel)
        if timed_out:
            self._withdraw(pipes, ticket)
            cancel.check()
        if response := ticket.response:
            # A process would pass on only the low byte, but failure must not become success.
            code = response.exit_code and (response.exit_code & 0xFF or 1)
            ended = Exit(code, timed_out, stderr=response.output)
            if timed_out:
                ended.error = f"the worker goes on; {pipes.log.ending()}"
            elif response.was_cancelled:
                ended.code, ended.error = 1, "the worker cancelled the request unasked"
            return ended
        assert pipes.fault is not None
        if not timed_out and pipes.may_resend(ticket):
            raise _UnreadError
        return Exit(pipes.fault.exit_code, timed_out, error=pipes.fault.message)

    def _withdraw(self, pipes: Pipes, ticket: Ticket) -> None:
        """Returns once the worker can no longer write this request's outputs."""
        if self._asked.key.cancels:
            pipes.send_cancel(ticket)
            if pipes.wait(ticket, self._asked.grace, Cancel()):
                return
        if self.attempt.cancel.is_set():
            pipes.stop(Fault("the worker was killed to cancel a request", blameless=True))
        else:
            pipes.stop(Fault("the worker was killed because a request timed out"))


def _places(key: WorkerKey) -> Sequence[tuple[int, int]]:
    """A worker stays in the directories that it started with, even once they are replaced."""
    paths = [key.execroot, *key.policy.writable, *(s for s, _ in key.policy.mounts)]
    return [(status.st_dev, status.st_ino) for status in map(os.stat, paths)]
