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
from spawnfs.execution.workers.digests import Digests, digest_of_tools
from spawnfs.execution.workers.instance import WorkerInstance
from spawnfs.execution.workers.lookup import find_tools
from spawnfs.execution.workers.messages import (
    Answered,
    Freed,
    Job,
    Lacking,
    Landed,
    Supplied,
    WorkerKey,
)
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


class Jobs:
    """All that the host process keeps for workers. Threads share one."""

    def __init__(self, home: Home) -> None:
        daemon = ClientPool(home, companion=True)
        self.off_limits = frozenset([home.state])
        self.pool = Pool(lambda key: WorkerInstance(key, home, daemon))
        self.digests = Digests(self.off_limits)
        self._daemon = daemon
        self._sets = Sets()
        self._recounted = self._last_job = time.monotonic()

    def do(self, job: Job, connection: HostConnection) -> None:
        self._last_job = time.monotonic()
        spawn = CheckedSpawn(job.key.argv, timeout=job.timeout)
        task = Task("", spawn, self._layout(job, connection), job.key.execroot)
        attempt = Attempt(task, Result(""), connection.cancel)
        with attempt.phase("map"):
            pipeline = _InAWorker(attempt, self, job, connection)
        while True:
            with contextlib.suppress(_UnreadError):
                pipeline.run()
                break
        connection.say(Freed(attempt.spans))

    def _layout(self, job: Job, connection: HostConnection) -> Layout:
        connection.say(Lacking(self._sets.lacking(job.sets)))
        for name, tree in connection.hear(Supplied).trees.items():
            self._sets.define(wire.DefineSet(name, wire.unpack(tree)))
        sets = list(map(InputSet, self._sets.trees(job.sets)))
        for each, name in zip(sets, job.sets, strict=True):
            each.id = name
        own, seeds = (wire.TreeDecoder().decode(wire.unpack(tree)) for tree in (job.own, job.seeds))
        inputs, key = ViewInputs(own, sets, self._sets.merged(job.sets), seeds, job.batch), job.key
        layout = Layout(inputs, job.outputs, job.read_only_dirs, key.umask, key.execroot)
        layout.exposure = Exposure(not BACKENDS[key.backend].protects_host)
        return layout

    def tend(self) -> None:
        """Call a few times a second."""
        now = time.monotonic()
        recount = now - self._recounted >= _RECOUNT_SECONDS
        if recount:
            self._recounted = now
        if now - self._last_job >= _RESTING_SECONDS:
            self._sets.rest()
        self.pool.tend(recount=recount)

    def close(self) -> None:
        self.pool.close()
        self._daemon.close()


class _UnreadError(Exception):
    """The worker ended through no fault of this request's, which must go to another."""


class _InAWorker(Pipeline):
    def __init__(self, attempt: Attempt, jobs: Jobs, job: Job, connection: HostConnection) -> None:
        super().__init__(attempt)
        self._jobs = jobs
        self._job = job
        self._connection = connection
        key, layout = job.key, self.task.layout
        self._inputs = jobs.digests.of(layout, attempt.cancel)
        self._tools = find_tools(layout.inputs.tree, key.tools, key.argv, Resolver(jobs.off_limits))
        self._version = (digest_of_tools(self._tools, self._inputs), _places(key))

    def stage(self, held: contextlib.ExitStack) -> View:
        job, cancel = self._job, self.attempt.cancel
        with stalls.excused():  # The pool's limits bound this wait.
            lease = self._jobs.pool.lease(job.key, self._version, job.limits, cancel)
            self._worker = held.enter_context(lease)
        self._seat = held.enter_context(self._worker.seat(self.task.layout, self._tools))
        return self._seat.view

    def execute(self, view: View) -> Exit:
        stager = self._job.key.stager
        try:
            with stalls.excused():
                self._ended = self._ask(self._seat.pipes)
        finally:
            relinked = stager is not None and STAGERS[stager].relinks
            if not self._jobs.digests.still_hold(self._inputs, relinked=relinked):
                self._worker.spoiled = True
        return self._ended

    def distrust(self) -> None:
        self._worker.spoiled = True  # It may remember what it read.

    def deliver(self, collected: Collected) -> None:
        self._connection.say(Answered(self._ended, self._about, collected))
        self._connection.hear(Landed)

    def _ask(self, pipes: Pipes) -> Exit:
        job, cancel = self._job, self.attempt.cancel
        cancel.check()
        listed = [(each.view_path, each.digest) for each in self._inputs]
        ticket = pipes.send(
            WorkerRequest(job.arguments, listed, sandbox_dir=self._seat.sandbox_dir)
        )
        self._about: dict[str, int | str] = {
            "pid": pipes.pid, "requests": pipes.requests, "log": pipes.log.path,
        }  # fmt: skip
        timed_out = not pipes.wait(ticket, job.timeout, cancel)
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
        if self._job.key.cancels:
            pipes.send_cancel(ticket)
            if pipes.wait(ticket, self._job.grace, Cancel()):
                return
        if self.attempt.cancel.is_set():
            pipes.stop(Fault("the worker was killed to cancel a request", blameless=True))
        else:
            pipes.stop(Fault("the worker was killed because a request timed out"))


def _places(key: WorkerKey) -> Sequence[tuple[int, int]]:
    """A worker stays in the directories that it started with, even once they are replaced."""
    paths = [key.execroot, *key.policy.writable, *(s for s, _ in key.policy.mounts)]
    return [(status.st_dev, status.st_ino) for status in map(os.stat, paths)]
