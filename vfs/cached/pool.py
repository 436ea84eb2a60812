"""The slots of one mount: which are in use, and which idle one suits a new view best."""

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterable

from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.read_ahead import ReadAhead
from spawnfs.vfs.cached.slot import Directory, Slot
from spawnfs.vfs.crew import STALL_SECONDS
from spawnfs.vfs.folder import BackingError, open_folder
from spawnfs.vfs.inodes import ROOT_INODE, Inode, Leaves, Version
from spawnfs.vfs.report import Report
from spawnfs.vfs.tree import Dir

_MAX_IDLE = 32
# A slot with this much to lose, and little to offer, is left for the spawns that warmed it.
_WORTH_KEEPING = 500
_MAX_KEPT_APART = 6
# Invalidating a directory frees what is below it, except what an overlay has yet to let go of. That
# would stay until memory ran short, so it is evicted name by name after this many seconds.
_EVICT_AFTER = 0.5


class SlotPool:
    """Requests may use only `named`, `in_flight`, `is_prefetcher`, `distrust` and `fault`."""

    def __init__(
        self,
        notify: Callable[[Iterable[bytes]], None],
        off_limits: frozenset[str],
        path: str | None = None,
    ):
        """With `path`, that of the mount, slots read ahead."""
        self._path = path
        self._notify = notify
        self._off_limits = off_limits
        self._leaves = Leaves()
        self._names = map(str, itertools.count())
        self._distrust_before = 0
        self.named: dict[str, Slot] = {}
        self.in_flight: dict[int, tuple[float, Inode | None]] = {}
        """By id, each request that is being answered: when it began, and what it is about."""
        self._busy: set[Slot] = set()
        self._idle: list[Slot] = []
        self._cut_off: collections.deque[tuple[float, list[Directory]]] = collections.deque()
        self._doomed: list[Slot] = []
        # Taken before a slot's lock, and never by a request.
        self._lock = threading.Lock()

    def acquire(self, tree: Dir, fresh_since: int, *, audit: bool = False) -> Slot:
        """A slot that shows `tree`, with nothing stale left in the kernel."""
        resolver = Resolver(self._off_limits)
        root = open_folder(tree, resolver)
        with self._lock:
            # An audit needs to see each lookup, so it starts with nothing cached.
            slot = None if audit else self._take_nearest(tree)
            if slot is None:
                slot = Slot(next(self._names), self._leaves)
                self.named[slot.name] = slot
            self._busy.add(slot)
        try:
            since = max(fresh_since, self._distrust_before)
            self._notify(slot.retarget(root, resolver, since, Report.start(audit)))
        except BaseException:
            self.release(slot, reuse=False)
            raise
        if self._path is not None and not audit:
            slot.read_ahead = ReadAhead(f"{self._path}/{slot.name}")
        return slot

    def release(self, slot: Slot, *, reuse: bool = True) -> Report:
        """`reuse` must be False if a process may still be using the slot."""
        if slot.read_ahead is not None:
            slot.read_ahead.stop()
            slot.read_ahead = None
        report, now = slot.report, time.monotonic()
        with self._lock:
            cut_off, slot.dropped = slot.dropped, []
            self._busy.discard(slot)
            (self._doomed if report.auditing or not reuse else self._idle).append(slot)
            if len(self._idle) > _MAX_IDLE:
                self._doomed.append(self._idle.pop(0))
            dropped = self._not_stuck(self._doomed)
            for each in dropped:
                self._doomed.remove(each)
                del self.named[each.name]
            self._cut_off.append((now, [*cut_off, *(each.root for each in dropped)]))
            overdue: list[Directory] = []
            while now - self._cut_off[0][0] > _EVICT_AFTER:
                overdue += self._cut_off.popleft()[1]
        self._notify(codec.invalidate_entry(ROOT_INODE, each.name) for each in dropped)
        self._notify(notice for directory in overdue for notice in directory.evictions())
        return report

    def _not_stuck(self, slots: list[Slot]) -> list[Slot]:
        """Leaves out those with a request that waits for a disk: an invalidation would wait too."""
        long_ago = time.monotonic() - STALL_SECONDS
        requests = self.in_flight.copy().values()
        stuck = [inode for began, inode in requests if inode is not None and began < long_ago]
        return [slot for slot in slots if not any(map(slot.holds, stuck))]

    def is_prefetcher(self, pid: int) -> bool:
        return any(each and each.pid == pid for each in [s.read_ahead for s in tuple(self._busy)])

    def distrust(self) -> None:
        """Makes each slot check its input sets again, though their batch goes on."""
        self._distrust_before = time.monotonic_ns()

    def fault(self, version: Version, error: BackingError) -> None:
        """Fails each running spawn that shows `version`. A READ does not say which one asked."""
        self.distrust()
        for slot in tuple(self._busy):
            if slot.holds(version):
                slot.report.fault(error.at(version.view_path))

    def _take_nearest(self, tree: Dir) -> Slot | None:
        # Newest first, so that a tie goes to the slot that the kernel most likely still holds.
        newest = self._not_stuck(self._idle[: -2 * _MAX_KEPT_APART : -1])
        scored = [(slot.overlap(tree), slot) for slot in newest]
        if not scored:
            return None
        (kept, lost), best = max(scored, key=lambda pair: pair[0][0] - pair[0][1] / 4)
        if lost > _WORTH_KEEPING and kept < lost / 8 and len(self._idle) < _MAX_KEPT_APART:
            return None
        self._idle.remove(best)
        return best
