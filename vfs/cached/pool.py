"""The slots of one mount: which are in use, and which idle one suits a new view best."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable

from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.slot import Slot
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.inodes import ROOT_INODE, Leaves, Version
from spawnfs.vfs.report import Report
from spawnfs.vfs.tree import Dir

_MAX_IDLE = 32
# A slot with this much to lose, and little to offer, is left for the spawns that warmed it.
_WORTH_KEEPING = 500
_MAX_KEPT_APART = 6


class SlotPool:
    """Used from any thread but the request loop, except for `named` and `fault`."""

    def __init__(self, notify: Callable[[Iterable[bytes]], None], off_limits: frozenset[str]):
        self._notify = notify
        self._off_limits = off_limits
        self._leaves = Leaves()
        self._names = map(str, itertools.count())
        self._distrust_before = 0
        self.named: dict[str, Slot] = {}
        self._busy: set[Slot] = set()
        self._idle: list[Slot] = []
        # Taken before a slot's lock, and never by the request loop.
        self._lock = threading.Lock()

    def acquire(self, tree: Dir, fresh_since: int, *, audit: bool = False) -> Slot:
        """A slot that shows `tree`, with nothing stale left in the kernel."""
        with self._lock:
            # An audit needs to see each lookup, so it starts with nothing cached.
            slot = None if audit else self._take_nearest(tree)
            if slot is None:
                slot = Slot(next(self._names), self._leaves, self._off_limits)
                self.named[slot.name] = slot
            self._busy.add(slot)
        try:
            since = max(fresh_since, self._distrust_before)
            self._notify(slot.retarget(tree, since, Report.start(audit)))
        except BaseException:
            self.release(slot, reuse=False)
            raise
        return slot

    def release(self, slot: Slot, *, reuse: bool = True) -> Report:
        """`reuse` must be False if a process may still be using the slot."""
        report, dropped = slot.report, None
        with self._lock:
            self._busy.discard(slot)
            if report.auditing or not reuse:
                dropped = slot
            else:
                self._idle.append(slot)
                if len(self._idle) > _MAX_IDLE:
                    dropped = self._idle.pop(0)
        if dropped is not None:
            del self.named[dropped.name]
            self._notify([codec.invalidate_entry(ROOT_INODE, dropped.name)])
        return report

    def fault(self, version: Version, error: BackingError) -> None:
        """Fails each running spawn that shows `version`. A READ does not say which one asked."""
        self._distrust_before = time.monotonic_ns()
        for slot in tuple(self._busy):
            if slot.holds(version):
                slot.report.fault(error.at(version.view_path))

    def _take_nearest(self, tree: Dir) -> Slot | None:
        if not self._idle:
            return None
        # Newest first, so that a tie goes to the slot that the kernel most likely still holds.
        scored = [(slot.overlap(tree), slot) for slot in self._idle[: -2 * _MAX_KEPT_APART : -1]]
        (kept, lost), best = max(scored, key=lambda pair: pair[0][0] - pair[0][1] / 4)
        if lost > _WORTH_KEEPING and kept < lost / 8 and len(self._idle) < _MAX_KEPT_APART:
            return None
        self._idle.remove(best)
        return best
