"""The actions that run, and those that wait for their resources."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from cachetools import FIFOCache

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import quote
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, digest_field
from spawnfs.base.reapi.messages import Code, Stage, StatusError, packed, time_field
from spawnfs.frontends.reapi.endpoint.resources import Claim

_KEPT_WHEN_DONE = 256
_RETURN_SECONDS = 15
"""A client whose call has met its deadline has this long to come back for the result."""


class QueuedAction:
    def __init__(self, action: Digest, about: pb.RequestMetadata) -> None:
        self.name = f"operations/{uuid.uuid4()}"
        self.action = action
        self.about = about
        self.cancel = Cancel()
        self.queued = time.time()
        self.started: float | None = None
        self.response: pb.ExecuteResponse | None = None
        self.watchers = 0

    def __str__(self) -> str:
        known = f"{self.about.action_mnemonic} {self.about.target_id}".strip()
        return f"{known if known.isprintable() else quote(known)} (action {self.action})".strip()

    def message(self) -> pb.Operation:
        if self.response is not None:
            return pb.Operation(name=self.name, done=True, response=packed(self.response))
        so_far = pb.ExecutedActionMetadata(
            queued=time_field(self.queued), auxiliary_metadata=[packed(self.about)]
        )
        if self.started is not None:
            so_far.worker_start.CopyFrom(time_field(self.started))
        metadata = pb.ExecuteOperationMetadata(
            stage=Stage.QUEUED if self.started is None else Stage.EXECUTING,
            action_digest=digest_field(self.action),
            partial_execution_metadata=so_far,
        )
        return pb.Operation(name=self.name, metadata=packed(metadata))


class Queue:
    """The first that can have its resources runs. One that no client watches is cancelled."""

    def __init__(self) -> None:
        self._claims: dict[str, Claim] = {}
        self._running: dict[str, QueuedAction] = {}
        self._waiting: dict[str, QueuedAction] = {}
        self._done = FIFOCache[str, QueuedAction](_KEPT_WHEN_DONE)
        self._changed = threading.Condition()

    def unfinished(self) -> list[QueuedAction]:
        with self._changed:
            return [*self._running.values(), *self._waiting.values()]

    def get(self, name: str) -> QueuedAction:
        with self._changed:
            found = self._running.get(name) or self._waiting.get(name) or self._done.get(name)
        if found is None:
            raise StatusError(Code.NOT_FOUND, f"there is no operation {quote(name)}")
        return found

    @contextlib.contextmanager
    def holding(self, operation: QueuedAction, claim: Claim) -> Iterator[None]:
        """It is queued, or running, until the block ends."""
        with self._changed:
            self._waiting[operation.name], self._claims[operation.name] = operation, claim
            self._admit([operation])
        try:
            yield
        finally:
            with self._changed:
                del self._claims[operation.name]
                if self._running.pop(operation.name, None):
                    claim.give_back()
                self._waiting.pop(operation.name, None)
                # One that all its clients left is forgotten, so that a returning one asks anew.
                if operation.response is not None and operation.watchers:
                    self._done[operation.name] = operation
                self._admit(list(self._waiting.values()))
                self._changed.notify_all()

    def _admit(self, waiting: list[QueuedAction]) -> None:
        unmet = None
        for operation in waiting:
            if (claim := self._claims[operation.name]) is not unmet and claim.take():
                self._running[operation.name] = self._waiting.pop(operation.name)
                operation.started = time.time()
            else:
                unmet = claim

    def watch(
        self, operation: QueuedAction, hung_up: Cancel, is_overdue: Callable[[], bool]
    ) -> contextlib.AbstractContextManager[None]:
        def leave() -> None:
            with self._changed:
                operation.watchers -= 1
                is_last = not operation.watchers
                self._changed.notify_all()
            if is_last:
                self.cancel(operation)

        def leave_in_time() -> None:
            if not is_overdue():
                return leave()
            timer = threading.Timer(_RETURN_SECONDS, leave)
            timer.daemon = True
            timer.start()
            with self._changed:
                self._changed.notify_all()

        with self._changed:
            operation.watchers += 1
        return hung_up.calling(leave_in_time)

    def cancel(self, operation: QueuedAction) -> None:
        operation.cancel.set()
        with self._changed:
            self._changed.notify_all()

    def wait_for_turn(self, operation: QueuedAction) -> None:
        with self._changed:
            self._changed.wait_for(lambda: operation.started or operation.cancel.is_set())
        operation.cancel.check()

    def wait_for_end(self, operation: QueuedAction, hung_up: Cancel) -> None:
        def is_over() -> bool:
            return operation.name not in self._running and operation.name not in self._waiting

        with self._changed:
            self._changed.wait_for(lambda: is_over() or hung_up.is_set())

    def cancel_all(self, seconds: float) -> None:
        """Waits so long for them to let go of their sandboxes."""
        for operation in self.unfinished():
            self.cancel(operation)
        with self._changed:
            self._changed.wait_for(lambda: not self._running, seconds)
