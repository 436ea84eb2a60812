"""The workers of one home: by key, bounded in count and memory, and retired when idle."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.workers.instance import WorkerInstance
from spawnfs.execution.workers.messages import Limits, WorkerKey

_log = logging.getLogger(__name__)
_CLOSING_SECONDS = 5


@dataclass(eq=False)
class _Member:
    instance: WorkerInstance
    version: object
    users: int = 0
    last_used: float = 0
    idle_seconds: float = 0
    retired: str = ""
    """Why it takes no more requests. It is closed when the last one ends."""
    closing: bool = False


class Pool:
    """The limits on all workers together are those of the latest request.

    A worker counts against them until it is gone, and one that is busy is never taken away.
    """

    def __init__(self, make: Callable[[WorkerKey], WorkerInstance]) -> None:
        self._make = make
        self._members: list[_Member] = []
        self._limits: Limits | None = None
        self._closed = False
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def lease(
        self, key: WorkerKey, version: object, limits: Limits, cancel: Cancel
    ) -> Iterator[WorkerInstance]:
        """Waits for a worker with room. Those of the same key and another `version` retire."""
        with cancel.calling(self._wake), self._changed:
            self._limits = limits
            while True:
                cancel.check()
                if self._closed:
                    raise SpawnfsError("the daemon is stopping")
                if member := self._choose(key, version, limits):
                    break
                self._changed.wait()
            member.users += 1
            member.idle_seconds = limits.idle_seconds
        try:
            yield member.instance
        finally:
            with self._changed:
                member.users -= 1
                member.last_used = time.monotonic()
                self._changed.notify_all()
            self.tend(recount=False)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _choose(self, key: WorkerKey, version: object, limits: Limits) -> _Member | None:
        kin = [member for member in self._members if member.instance.key == key]
        for member in kin:
            if member.version != version:
                member.retired = member.retired or "its tools changed"
        self._sweep()
        live = [member for member in kin if not member.retired]
        live.sort(key=lambda member: (not member.users, -member.last_used))
        most = 1 if key.multiplex else limits.instances
        for member in live[:most]:
            if member.users < member.instance.capacity:
                return member
        if len(live if key.multiplex else kin) >= most:
            return None
        if len(self._members) >= limits.total:
            self._shed(limits.total - 1)
            return None
        self._members.append(_Member(self._make(key), version))
        return self._members[-1]

    def _shed(self, keep: int) -> None:
        live = [member for member in self._members if not member.retired]
        idle = sorted((member for member in live if not member.users), key=lambda m: m.last_used)
        for member in idle[: max(0, len(live) - keep)]:
            member.retired = "the pool is full"
        self._sweep()

    def _sweep(self) -> None:
        for member in self._members:
            if not member.instance.usable:
                member.retired = member.retired or "it failed"
            if member.retired and not member.users and not member.closing:
                member.closing = True
                threading.Thread(target=self._close, args=[member], daemon=True).start()

    def _close(self, member: _Member) -> None:
        try:
            member.instance.close(member.retired)
        except Exception:
            _log.exception("could not clean up after a worker")
        finally:
            with self._changed:
                self._members.remove(member)
                self._changed.notify_all()

    def tend(self, *, recount: bool) -> None:
        """Retires the workers that are dead, long idle or over a limit."""
        sizes = {
            member: member.instance.memory(recount=recount)
            for member in list(self._members)
            if not member.retired and member.last_used
        }
        with self._changed:
            if self._limits is None:
                return
            for member in self._members:
                if not member.users and time.monotonic() - member.last_used >= member.idle_seconds:
                    member.retired = member.retired or "it was idle"
            live = sorted((m for m in sizes if not m.retired), key=sizes.__getitem__)
            while sum(sizes[member] for member in live) > self._limits.memory_bytes:
                live.pop().retired = "the workers were over their memory limit"
            self._shed(self._limits.total)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed, members = True, list(self._members)
            for member in members:
                member.retired = "the daemon stopped"
            self._sweep()
            self._changed.notify_all()
        for member in members:
            member.instance.stop(member.retired)
        with self._changed:
            self._changed.wait_for(lambda: not self._members, _CLOSING_SECONDS)
