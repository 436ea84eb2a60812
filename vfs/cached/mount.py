"""The `fuse-cached` mount and the loop that serves it."""

import contextlib
import errno
import functools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence

from spawnfs.base.errors import UnavailableError
from spawnfs.base.imitation import NO_DELAY, Delay
from spawnfs.vfs import mounting, negative_entries
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.filesystem import CachedFilesystem
from spawnfs.vfs.cached.missing_names import MissingNames
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.inodes import ROOT_INODE
from spawnfs.vfs.serving_threads import ServingThreads, Wait

_log = logging.getLogger(__name__)
_OPTIONS = ("default_permissions", "fsname=spawnfs")


class CachedMount:
    kind = "cached"

    def __init__(
        self, path: str, off_limits: frozenset[str], options: Sequence[str] = ("ro",),
        delay: Delay = NO_DELAY,
    ) -> None:  # fmt: skip
        self.path = path
        self._delay = delay
        device = mounting.mount(path, [*options, *_OPTIONS, f"subtype=spawnfs-{self.kind}"])
        # Unbuffered, and closed only once nothing can write to it: when this object goes.
        self._device = open(device, "r+b", buffering=0)  # noqa: SIM115
        # A request may be withdrawn, or taken by another thread, between the poll and the read.
        os.set_blocking(device, False)
        self._make_filesystem(off_limits)
        threads = ServingThreads(device, self._serve)
        self._thread = threading.Thread(target=threads.run, name=f"fuse-{self.kind}", daemon=True)
        self._thread.start()
        try:
            if not negative_entries.can_be_dropped(path, self._drop_from_root):
                self._filesystem.missing_names = MissingNames()
                self.slots.kernel.drops_missing_names = False
        except OSError:
            self.close()
            raise UnavailableError(
                "this kernel's FUSE cannot skip open requests", "use Linux 5.11 or later"
            ) from None

    def is_serving(self) -> bool:
        return self._thread.is_alive() and mounting.is_mounted(self.path)

    def request_counts(self) -> dict[str, int]:
        return self._filesystem.request_counts()

    def inode_count(self) -> int:
        return len(self._filesystem.inodes)

    def close(self) -> None:
        mounting.unmount(self.path)

    def _make_filesystem(self, off_limits: frozenset[str]) -> None:
        self.slots = SlotPool(self._notify, off_limits)
        self._filesystem = CachedFilesystem(self.slots)

    def _serve(self, wait: Wait) -> None:
        self._answer(wait, functools.partial(os.read, self._device.fileno(), codec.REQUEST_BUFFER))

    def _answer(self, wait: Wait, read: Callable[[], bytes]) -> None:
        device, answer = self._device.fileno(), self._filesystem.answer
        none_left, is_delayed = True, bool(self._delay.seconds)
        while wait(poll=none_left):
            try:
                request, none_left = read(), False
            except (BlockingIOError, FileNotFoundError):
                none_left = True
                continue
            except OSError:
                return
            if is_delayed:
                self._delay()
            try:
                reply = answer(request)
            except Exception:
                # A request with no reply would hang its process for ever.
                _log.exception("fuse-%s failed on a request", self.kind)
                reply = codec.failure(codec.parse_request(request)[1], errno.EIO)
            if reply is not None:
                try:  # noqa: SIM105 (this loop is too hot for a context manager)
                    os.write(device, reply)
                except OSError:
                    pass  # The process that asked was killed.

    def _drop_from_root(self, name: str) -> None:
        os.write(self._device.fileno(), codec.invalidate_entry(ROOT_INODE, name))

    def _notify(self, notices: Iterable[bytes]) -> None:
        if self._filesystem.missing_names is not None:
            notices = self._filesystem.missing_names.widen(notices)
        for notice in notices:
            # ENOENT: the kernel had dropped that from its cache by itself.
            with contextlib.suppress(FileNotFoundError):
                os.write(self._device.fileno(), notice)
