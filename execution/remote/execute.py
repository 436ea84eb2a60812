"""Having a server run an action, through broken streams and lost blobs."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from spawnfs.base import stalls
from spawnfs.base.cancel import CancelledError
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import Digest, digest_field
from spawnfs.base.reapi.messages import Code, StatusError, check_status, lacks_blobs
from spawnfs.execution.remote.channel import Caller

_CANCEL_SECONDS = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1


def cached_result(caller: Caller, action: Digest) -> pb.ActionResult | None:
    request = pb.GetActionResultRequest(
        instance_name=caller.instance, action_digest=digest_field(action)
    )
    try:
        return caller.call(messages.GET_ACTION_RESULT, request)
    except StatusError as error:
        if error.code != Code.NOT_FOUND:
            raise
        return None


@contextlib.contextmanager
def _while_it_answers(caller: Caller) -> Iterator[None]:
    """Renews this thread's stall timer for as long as the server lives.

    An action may wait in a queue for far longer than its timeout, with no word on its stream.
    """
    limit, asking = stalls.current(), Caller(caller.channel)

    def ask() -> None:
        with contextlib.suppress(CancelledError):
            while True:
                asking.cancel.sleep(limit.seconds / 3)
                with contextlib.suppress(StatusError):
                    asking.once(messages.GET_CAPABILITIES, pb.Named(name=caller.instance))
                    limit.renew()

    if math.isfinite(limit.seconds):
        threading.Thread(target=ask, daemon=True).start()
    try:
        yield
    finally:
        asking.cancel.set()


class Execution:
    """`upload_again` is called when the server turns out to lack an input."""

    def __init__(
        self, caller: Caller, action: Digest, upload_again: Callable[[], None], *, fresh: bool
    ) -> None:
        self._caller = caller
        self._upload_again = upload_again
        self._request = pb.ExecuteRequest(
            instance_name=caller.instance,
            action_digest=digest_field(action),
            skip_cache_lookup=fresh,
        )
        self._running = ""
        """The name of the operation, while it may be running."""
        self._lacking = False
        self._answered = False
        """Whether the server has taken or refused the action."""

    def run(self) -> pb.ExecuteResponse:
        """Its status is OK, or DEADLINE_EXCEEDED for a timeout."""
        try:
            response = self._caller.retrying("Execute", self._attempt, self._can_mend)
        finally:
            if self._running:
                self._cancel_operation()
        self._caller.attempts.append({"call": "Execute", "status": Code(response.status.code).name})
        return response

    def _can_mend(self, error: StatusError) -> bool:
        # A server should list the blobs that it lacks. BuildGrid refuses an action whose own
        # messages it has lost with the bare code, as it does an unknown platform property. Nothing
        # has run by then, so one more try is harmless, and tells the two apart.
        refused = not self._answered and error.code == Code.FAILED_PRECONDITION
        if refused:
            self._answered = True
        self._lacking = refused or lacks_blobs(error)
        forgotten = error.code == Code.NOT_FOUND and bool(self._running)
        if forgotten or self._lacking:
            self._running = ""
        return forgotten or self._lacking

    def _attempt(self) -> pb.ExecuteResponse:
        if self._lacking:
            self._upload_again()
            self._lacking = False
        pause = _FIRST_PAUSE
        with _while_it_answers(self._caller):
            while (operation := self._follow()) is None:
                self._caller.cancel.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        check_status(operation.error)
        response = parse(pb.ExecuteResponse, operation.response.value)
        if response.status.code != Code.DEADLINE_EXCEEDED:
            check_status(response.status)
            if not response.HasField("result"):
                raise StatusError(Code.INTERNAL, "the operation ended without a result")
        return response

    def _follow(self) -> pb.Operation | None:
        """None if the stream ended well while the action runs on, as a server's proxy may do."""
        caller = self._caller
        caller.cancel.check()
        rejoin = messages.WAIT_EXECUTION, pb.Named(name=self._running)
        method, request = rejoin if self._running else (messages.EXECUTE, self._request)
        call = caller.channel.stream(method, request, None)
        # Dropping the stream does not stop the action. That takes its name, so wait a little.
        timer = threading.Timer(_CANCEL_SECONDS, call.cancel)
        try:
            with caller.watching(call, lambda: call.cancel() if self._running else timer.start()):
                for operation in call:
                    self._answered = True
                    self._running = "" if operation.done else operation.name
                    caller.cancel.check()
                    if operation.done:
                        return operation
        finally:
            timer.cancel()
        if not self._running:
            raise StatusError(Code.UNAVAILABLE, "the stream ended without naming an operation")
        return None

    def _cancel_operation(self) -> None:
        channel, request = self._caller.channel, pb.Named(name=self._running)
        call = channel.start(messages.CANCEL_OPERATION, request, _CANCEL_SECONDS)
        try:
            with Caller(channel).watching(call):
                call.result()
        except StatusError as error:  # Servers need not support it.
            if self._caller.cancel.is_set() and error.code != Code.NOT_FOUND:
                self._caller.warn(
                    f"{channel.endpoint.url} answered CancelOperation with {error.code.name}, so a "
                    "cancelled action may run on there; its outputs do not land"
                )
