"""The host's side of one job: from its message, through a worker, to its outputs."""

import contextlib
import logging
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator, Sequence

import msgspec

from spawnfs.daemon import wire
from spawnfs.daemon.client import receive
from spawnfs.execution.cancel import Cancel, CancelledError
from spawnfs.execution.workers.channel import Channel, Fault, Ticket
from spawnfs.execution.workers.digests import Digests, Inputs, digest_of_tools
from spawnfs.execution.workers.instance import Seat
from spawnfs.execution.workers.job import BEAT, VERSION, Job, Outcome, Recipe, fields_of
from spawnfs.execution.workers.lookup import find_tools
from spawnfs.execution.workers.pool import Pool
from spawnfs.execution.workers.protocol import Request
from spawnfs.execution.workers.sets import Sets
from spawnfs.staging.layout import Layout
from spawnfs.staging.registry import STAGERS
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.errors import SpawnfsError, describe
from spawnfs.vfs.polling import wait_for

_log = logging.getLogger(__name__)
_BEAT_SECONDS = 1


class Conversation:
    def __init__(
        self, connection: socket.socket, pool: Pool, sets: Sets, digests: Digests, state: str
    ) -> None:
        self._connection = connection
        self._pool = pool
        self._sets = sets
        self._digests = digests
        self._state = state
        self._cancel = Cancel()
        self._inbox: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self._outcome = Outcome()
        self._in_a_worker = False
        """Waiting for one, or for its answer: the pool's limits and the timeout bound that."""
        self._cpu = time.process_time()
        self._ended = threading.Event()
        self._speaking = threading.Lock()

    def hold(self) -> None:
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        try:
            self._run(*self._job())
            self._say(fields_of(self._outcome, "output"))
        except CancelledError:
            pass
        except (SpawnfsError, OSError) as error:
            self._say({"refusal": describe(error)})
        except Exception as error:
            _log.exception("a job failed")
            self._say({"refusal": f"the worker host failed: {error!a}"})
        finally:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
            self._ended.set()
            listener.join()
            self._connection.close()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError, SpawnfsError):
            while True:
                while not wait_for(self._connection, seconds=_BEAT_SECONDS):
                    self._beat()
                self._inbox.put(receive(self._connection))
        self._inbox.put(None)
        self._cancel.set()
        # The run has hung up, and waits for the worker to let go of its request.
        while not self._ended.wait(_BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        """Silent while this process only waits for a disk, so that the run can give up."""
        before, self._cpu = self._cpu, time.process_time()
        if self._in_a_worker or self._cpu - before > _BEAT_SECONDS / 4:
            self._say(BEAT)

    def _hear(self) -> wire.Message:
        message = self._inbox.get()
        if message is None:
            raise CancelledError
        return message

    def _say(self, message: wire.Message) -> None:
        # The listener sees that the run has gone.
        with self._speaking, contextlib.suppress(OSError):
            self._connection.sendall(wire.frame(message))

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        started, seconds = time.perf_counter(), self._outcome.seconds
        yield
        seconds[name] = seconds.get(name, 0) + time.perf_counter() - started

    @contextlib.contextmanager
    def _awaiting_a_worker(self) -> Iterator[None]:
        self._in_a_worker = True
        try:
            yield
        finally:
            self._in_a_worker = False

    def _job(self) -> tuple[Job, Layout]:
        message = self._hear()
        if message.get("version") != VERSION:
            raise SpawnfsError("another version of spawnfs holds the workers; stop the daemon")
        job = msgspec.convert(message["job"], Job)
        known = self._sets.among(job.sets)
        self._say({"missing_sets": [name for name in job.sets if name not in known]})
        for name, tree in self._hear().items():
            known[name] = self._sets.define(name, tree)
        layout = Layout(sets=[known[name] for name in job.sets], **job.layout)
        layout.own, layout.seeds = map(wire.TreeDecoder().decode, (layout.own, layout.seeds))
        layout.shared = self._sets.merged(layout.sets)
        return job, layout

    def _run(self, job: Job, layout: Layout) -> None:
        recipe, resolver = job.recipe, Resolver(frozenset([self._state]))
        with self._phase("map"):
            inputs = self._digests.of(layout, resolver)
            tools = find_tools(layout.tree, recipe.tools, recipe.argv, resolver)
            version = (digest_of_tools(tools, inputs), _places(recipe))
        relinked = recipe.stager is not None and STAGERS[recipe.stager].relinks
        while True:
            with contextlib.ExitStack() as held:
                with self._awaiting_a_worker():
                    lease = self._pool.lease(recipe, version, job.limits, self._cancel)
                    worker = held.enter_context(lease)
                with self._phase("stage"):
                    seat = held.enter_context(worker.seat(layout, tools))
                with self._phase("run"):
                    try:
                        with self._awaiting_a_worker():
                            if not self._ask(job, seat, inputs):
                                continue
                    finally:
                        if not self._digests.still_hold(inputs, relinked=relinked):
                            worker.spoiled = True
                stage = seat.stage
                if stage is None:
                    self._say(fields_of(self._outcome))
                    return
                if faults := stage.stager.check(stage.view).faults:
                    worker.spoiled = True  # It may remember what it read.
                    raise SpawnfsError("; ".join(faults))
                with self._phase("collect"):
                    made, outcome = stage.stager.collect(stage.view, seat.seen_at), self._outcome
                outcome.directory = made.directory
                outcome.outputs, outcome.problems = made.outputs, made.problems
                self._say(fields_of(outcome))
                self._hear()
                with self._phase("cleanup"):
                    held.close()
                return

    def _ask(self, job: Job, seat: Seat, inputs: Inputs) -> bool:
        """False if the request must go to another worker."""
        channel, outcome = seat.channel, self._outcome
        self._cancel.check()
        sandbox_dir = seat.stage.sandbox_dir if seat.stage else ""
        listed = [(each.view_path, each.digest) for each in inputs]
        ticket = channel.send(Request(job.arguments, listed, sandbox_dir=sandbox_dir))
        outcome.worker = {"pid": channel.pid, "requests": channel.requests, "log": channel.log.path}
        if not channel.wait(ticket, job.timeout, self._cancel):
            self._withdraw(job, channel, ticket)
            self._cancel.check()
            outcome.timed_out = True
        if response := ticket.response:
            # A process would pass on only the low byte, but failure must not become success.
            code = response.exit_code and (response.exit_code & 0xFF or 1)
            outcome.exit_code, outcome.output = code, response.output
            if outcome.timed_out:
                outcome.error = f"the worker goes on; {channel.log.ending()}"
            elif response.was_cancelled:
                outcome.exit_code, outcome.error = 1, "the worker cancelled the request unasked"
            return True
        assert channel.fault is not None
        if not outcome.timed_out and channel.may_resend(ticket):
            return False
        outcome.exit_code, outcome.error = channel.fault.exit_code, channel.fault.message
        return True

    def _withdraw(self, job: Job, channel: Channel, ticket: Ticket) -> None:
        """Returns once the worker can no longer write this request's outputs."""
        if job.recipe.cancels:
            channel.send_cancel(ticket)
            if channel.wait(ticket, job.grace, Cancel()):
                return
        if self._cancel.is_set():
            channel.stop(Fault("the worker was killed to cancel a request", blameless=True))
        else:
            channel.stop(Fault("the worker was killed because a request timed out"))


def _places(recipe: Recipe) -> Sequence[tuple[int, int]]:
    """A worker stays in the directories that it started with, even once they are replaced."""
    paths = [recipe.execroot, *recipe.policy["writable"], *(s for s, _ in recipe.policy["mounts"])]
    return [(status.st_dev, status.st_ino) for status in map(os.stat, paths)]
