"""The `fuse-direct` mount, and the life of each view in it."""

import functools
import os
from collections.abc import Sequence

from spawnfs.base.imitation import Delay
from spawnfs.vfs.cached.mount import CachedMount
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.direct.filesystem import DirectFilesystem
from spawnfs.vfs.direct.intake import Intake
from spawnfs.vfs.direct.scratch import Scratch
from spawnfs.vfs.mount_table import MountsBelow
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.serving_threads import Wait
from spawnfs.vfs.tree import Dir


class DirectMount(CachedMount):
    kind = "direct"
    _filesystem: DirectFilesystem

    def __init__(
        self, path: str, off_limits: frozenset[str], options: Sequence[str], delay: Delay
    ) -> None:
        super().__init__(path, off_limits, ["rw", *options], delay)
        self._mounts = MountsBelow(path)

    def _make_filesystem(self, off_limits: frozenset[str]) -> None:
        device = self._device.fileno()
        # An input opens for writing with no request, and a write changes the cached pages first.
        self.slots = SlotPool(self._notify, off_limits, share_files=False)
        self._filesystem = DirectFilesystem(self.slots, functools.partial(os.write, device))
        self._intake = Intake(device)

    def _serve(self, wait: Wait) -> None:
        with self._intake.reader() as read:
            self._answer(wait, read)

    def begin(self, tree: Dir, batch_began: int, path: str, *, audit: bool) -> Scratch:
        """A view of `tree`, under whatever the directory at `path` holds now. Writes land there."""
        slot = self.slots.acquire(tree, batch_began, audit=audit)
        scratch = Scratch(slot, path, self._filesystem.claims)
        try:
            with scratch.lock:
                notices = scratch.begin()
            self._filesystem.scratches[slot.name] = scratch
            self._notify(notices)
        except BaseException:
            self.end(scratch, reuse=False)
            raise
        return scratch

    def seal(self, scratch: Scratch) -> ViewReport:
        """The command has ended. Its scratch is complete once this returns, and takes no more."""
        self._intake.drain()
        with scratch.lock:
            scratch.seal()
        return scratch.slot.report

    def end(self, scratch: Scratch, *, reuse: bool) -> ViewReport:
        """A view that was never sealed may still have its command, which must write in no other."""
        slot, reuse = scratch.slot, reuse and scratch.is_sealed
        self._filesystem.scratches.pop(slot.name, None)
        is_undone = False
        try:
            with scratch.lock:
                scratch.seal()
                notices = scratch.undo()
            # A mount that the command left would cover the next one's inputs. So the slot goes.
            if reuse and scratch.is_undoable and not self._mounts.any_in(slot.name):
                self._notify(notices)
                is_undone = True
        finally:
            report = self.slots.release(slot, reuse=is_undone)
        return report
