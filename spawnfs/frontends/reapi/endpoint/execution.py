"""The calls that run actions: Execution, Operations and ActionCache."""

import contextlib
import logging
import threading
from collections.abc import Callable, Collection, Generator, Iterator

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel, CancelledError
from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, checked_digest
from spawnfs.base.reapi.messages import SHA256, Code, StatusError, seconds_of, time_field
from spawnfs.execution.pipeline import InputFaultError
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.frontends.reapi.action import status_of, timed_out
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.frontends.reapi.endpoint.instance import CallContext, Instance, Instances
from spawnfs.frontends.reapi.endpoint.queue import Queue, QueuedAction
from spawnfs.frontends.reapi.endpoint.results import Results
from spawnfs.staging.layout import InputSet

_PARTING_SECONDS = 3
_QUIET_SECONDS = 0.1
"""Of an action that ends this soon, the client hears nothing but the end."""
_INLINE_BYTES = 16 << 10
"""A stream as short as this goes with the response, which saves the client a call."""


class _EndpointBlobs:
    """The endpoint's blobs, as one action reaches them. This is a `BlobSource`."""

    def __init__(
        self, contents: Contents, socket_path: str | None, instance: Instance, invocation: str
    ) -> None:
        self._contents = contents
        self._instance = instance
        self._invocation = invocation
        self.directory = contents.store.blobs
        self.socket_path = socket_path
        self.read, self.distrust = contents.require, contents.distrust

    def missing(self, digests: Collection[Digest]) -> Collection[Digest]:
        return self._contents.missing(digests, self._instance.workspaces, self._invocation)

    def inputs(self, root: Digest) -> InputSet:
        return self._contents.inputs(root, self._instance.workspaces, self._invocation)

    def keep(self, blobs: Blobs) -> None:
        self._contents.keep(blobs, move=not self._instance.sandbox.runtime.area.keep)


class ExecutionService:
    def __init__(
        self, contents: Contents, instances: Instances, queue: Queue, socket_path: str | None,
        log: Callable[[str], None],
    ) -> None:  # fmt: skip
        self._contents = contents
        self._instances = instances
        self._queue = queue
        self._socket_path = socket_path
        self._log = log
        self._results = Results(contents)

    def _cached(self, name: str, action: Digest) -> pb.ActionResult | None:
        return self._results.get(name, action) if self._instances(name).caches_results else None

    def get_result(self, request: pb.GetActionResultRequest, _: CallContext) -> pb.ActionResult:
        action = checked_digest(request.action_digest)
        result = self._cached(request.instance_name, action)
        if result is None:
            raise StatusError(Code.NOT_FOUND, f"the action {action} has no result in the cache")
        return result

    def update_result(
        self, request: pb.UpdateActionResultRequest, _: CallContext
    ) -> pb.ActionResult:
        result = parse(pb.ActionResult, request.action_result)
        if self._instances(request.instance_name).caches_results:
            action = checked_digest(request.action_digest)
            self._results.put(request.instance_name, action, request.action_result)
        return result

    def execute(self, request: pb.ExecuteRequest, client: CallContext) -> Iterator[pb.Operation]:
        if request.digest_function not in (0, SHA256):
            raise InputError("only SHA-256 digests are supported")
        operation = QueuedAction(checked_digest(request.action_digest), client.metadata())
        instance = self._instances(request.instance_name)
        if not request.skip_cache_lookup:
            cached = self._cached(request.instance_name, operation.action)
            if cached is not None and not cached.exit_code:
                operation.response = pb.ExecuteResponse(result=cached, cached_result=True)
                yield operation.message()
                return
        hung_up = client.hung_up()
        with contextlib.ExitStack() as held:
            held.enter_context(self._queue.watch(operation, hung_up, client.is_overdue))
            try:
                operation.response = yield from self._run(
                    operation, instance, request.instance_name, held, hung_up
                )
            except Exception as error:
                operation.response = pb.ExecuteResponse(status=_failure(error).status())
        status = operation.response.status
        if status.code not in (Code.OK, Code.CANCELLED):
            why = " ".join(status.message.splitlines())
            self._log(f"{operation} failed with {Code(status.code).name}: {why}")
        yield operation.message()

    def _run(
        self, operation: QueuedAction, instance: Instance, name: str, held: contextlib.ExitStack,
        hung_up: Cancel,
    ) -> Generator[pb.Operation, None, pb.ExecuteResponse]:  # fmt: skip
        invocation = operation.about.tool_invocation_id
        source = _EndpointBlobs(self._contents, self._socket_path, instance, invocation)
        action = parse(pb.Action, source.read(operation.action))
        plan = instance.plan(operation.about, action, source, operation.cancel)
        held.enter_context(self._queue.holding(operation, plan.claim))
        if operation.started is None:
            yield operation.message()
        self._queue.wait_for_turn(operation)
        ended = threading.Event()
        call = stalls.BackgroundCall(plan.run, stalls.StallTimer(seconds_of(action.timeout)), ended)
        try:
            if not (ended.wait(_QUIET_SECONDS) or hung_up.is_set()):
                yield operation.message()
            result, ours = call.result(operation.cancel.is_set)
        except GeneratorExit:  # The client has gone. The job is free once the command has ended.
            operation.cancel.set()
            ended.wait(_PARTING_SECONDS)
            raise
        except InputFaultError:
            self._contents.forget_digests()
            source.inputs(checked_digest(action.input_root_digest))  # Raises for a damaged blob.
            raise
        except stalls.StalledError:
            operation.cancel.check()
            operation.cancel.set()  # For the thread that is left behind.
            raise
        result.execution_metadata.queued.CopyFrom(time_field(operation.queued))
        if ours.status == "ok" and instance.caches_results and not action.do_not_cache:
            self._results.put(name, operation.action, result.SerializeToString())
        if len(ours.stdout) + len(ours.stderr) <= _INLINE_BYTES:
            result.stdout_raw, result.stderr_raw = ours.stdout, ours.stderr
        response = pb.ExecuteResponse(result=result)
        if ours.status == "timeout":
            response.status.CopyFrom(timed_out(action).status())
        return response

    def wait(self, request: pb.Named, client: CallContext) -> Iterator[pb.Operation]:
        operation, hung_up = self._queue.get(request.name), client.hung_up()
        if operation.response is None:
            if operation.cancel.is_set():
                raise StatusError(Code.NOT_FOUND, f"{operation.name} was cancelled")
            with self._queue.watch(operation, hung_up, client.is_overdue):
                yield operation.message()
                self._queue.wait_for_end(operation, hung_up)
        yield operation.message()

    def get_operation(self, request: pb.Named, _: CallContext) -> pb.Operation:
        return self._queue.get(request.name).message()

    def list_operations(self, _request: pb.Named, _: CallContext) -> pb.Operations:
        return pb.Operations(operations=[each.message() for each in self._queue.unfinished()])

    def cancel_operation(self, request: pb.Named, _: CallContext) -> pb.Empty:
        self._queue.cancel(self._queue.get(request.name))
        return pb.Empty()


def _failure(error: Exception) -> StatusError:
    if isinstance(error, CancelledError):
        return StatusError(Code.CANCELLED, "the action was cancelled")
    if isinstance(error, SpawnfsError | OSError):
        return status_of(error)
    logging.getLogger(__name__).error("an action failed", exc_info=error)
    return StatusError(Code.INTERNAL, f"the endpoint failed: {error!a}")
