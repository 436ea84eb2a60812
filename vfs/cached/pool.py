"""The slots of one mount: which are in use, and which idle one suits a new view best."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable

from spawnfs.base import limits
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.cached.recording import RecordingSlot
from spawnfs.vfs.cached.slot import Kernel, Slot
from spawnfs.vfs.folder import BackingError, open_folder
from spawnfs.vfs.inodes import Inode, Leaves, Version
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.serving_threads import STALL_SECONDS
from spawnfs.vfs.set_watch import SetWatch
from spawnfs.vfs.tree import Dir

_MAX_IDLE = 32
# A slot with this much to lose, and little to offer, is left for the spawns that warmed it.
# Where names can be expired it loses only what the reserve has no room for, and a new slot, which
# must learn every name again, would cost more.
_WORTH_KEEPING = {False: 500, True: limits.RESERVE_NAMES // 4}
_MAX_KEPT_APART = 6


class SlotPool:
    """Requests may use only `named`, `in_flight`, `distrust` and `fault`."""

    def __init__(
        self,
        notify: Callable[[Iterable[bytes]], None],
        off_limits: frozenset[str],
        *,
        share_files: bool = True,
    ) -> None:
        """With `share_files`, slots that show the same input show one inode, and so its pages."""
        self.kernel = Kernel(notify)
        self._off_limits = off_limits
        self._leaves = Leaves() if share_files else None
        self._names = map(str, itertools.count())
        self._distrust_before = 0
        self.set_watch = SetWatch()
        self.named: dict[str, Slot] = {}
        self.in_flight: dict[int, tuple[float, Inode | None]] = {}
        """By id, each request that is being answered: when it began, and what it is about."""
        self._busy: set[Slot] = set()
        self._idle: list[Slot] = []
        self._to_drop: list[Slot] = []
        # Taken before a slot's lock, and never by a request.
        self._lock = threading.Lock()

    def acquire(
        self, tree: Dir, batch_began: int, *, audit: bool = False, record: bool = False
    ) -> Slot:
        """A slot that shows `tree`, with nothing stale left in the kernel."""
        audit |= record
        resolver = Resolver(self._off_limits, self.set_watch)
        root = open_folder(tree, resolver)
        with self._lock:
            slot = None if record else self._take_nearest(tree, audit)
            if slot is None:
                name, kernel, leaves = next(self._names), self.kernel, self._leaves or Leaves()
                slot = RecordingSlot(name, kernel) if record else Slot(name, leaves, kernel)
                self.named[name] = slot
            self._busy.add(slot)
        try:
            since = max(self.set_watch.fresh_since(batch_began), self._distrust_before)
            self.kernel.notify(slot.retarget(root, resolver, since, audit=audit))
            self._trim_reserves(slot)
            # Only now, since some kernels look a name up in order to invalidate it.
            slot.report = ViewReport.start(audit, record)
        except BaseException:
            self.release(slot, reuse=False)
            raise
        return slot

    def release(self, slot: Slot, *, reuse: bool = True) -> ViewReport:
        """`reuse` must be False if a process may still be using the slot."""
        reuse &= not isinstance(slot, RecordingSlot)
        report = slot.report
        with self._lock:
            self._busy.discard(slot)
            (self._idle if reuse else self._to_drop).append(slot)
            if len(self._idle) > _MAX_IDLE:
                self._to_drop.append(self._idle.pop(0))
            dropped = self._not_stuck(self._to_drop)
            for each in dropped:
                self._to_drop.remove(each)
                del self.named[each.name]
        for each in dropped:
            self.kernel.notify(each.empty())
        return report

    def _trim_reserves(self, acquired: Slot) -> None:
        """The slots that have been idle longest pay first. The lock keeps them idle meanwhile."""
        with self._lock:
            for slot in (*self._idle, acquired):
                reserves = [each.reserve for each in self.named.values()]
                names = sum(each.names for each in reserves) - limits.RESERVE_NAMES
                size = sum(each.bytes for each in reserves) - limits.RESERVE_BYTES
                if names <= 0 and size <= 0:
                    return
                if self._not_stuck([slot]):
                    self.kernel.notify(slot.shed(names, size))

    def _not_stuck(self, slots: list[Slot]) -> list[Slot]:
        """Leaves out those with a request that waits for a disk: an invalidation would wait too."""
        long_ago = time.monotonic() - STALL_SECONDS
        requests = self.in_flight.copy().values()
        stuck = [inode for began, inode in requests if inode is not None and began < long_ago]
        return [slot for slot in slots if not any(map(slot.holds, stuck))]

    def distrust(self) -> None:
        """Makes each slot check its input sets again, though their batch goes on."""
        self._distrust_before = time.monotonic_ns()

    def fault(self, version: Version, error: BackingError) -> None:
        """Fails each running spawn that shows `version`. A READ does not say which one asked."""
        self.distrust()
        for slot in tuple(self._busy):
            if slot.holds(version):
                slot.report.fault(error.at(version.view_path))

    def _take_nearest(self, tree: Dir, audit: bool) -> Slot | None:
        # An audit makes the kernel ask about every name again, so audits keep to their own slots.
        alike = [slot for slot in self._idle if slot.report.auditing == audit]
        # Newest first, so that a tie goes to the slot that the kernel most likely still holds.
        newest = self._not_stuck(alike[: -2 * _MAX_KEPT_APART : -1])
        scored = [(slot.overlap(tree), slot) for slot in newest]
        if not scored:
            return None
        (kept, lost), best = max(scored, key=lambda pair: pair[0][0] - pair[0][1] / 4)
        is_worth_keeping = lost > _WORTH_KEEPING[self.kernel.can_expire] and kept < lost / 8
        if is_worth_keeping and not audit and len(alike) < _MAX_KEPT_APART:
            return None
        self._idle.remove(best)
        return best
