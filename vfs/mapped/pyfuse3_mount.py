"""The mapped filesystem's mount on Linux, and its notices to the kernel."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable

import pyfuse3

from spawnfs.base.errors import UnavailableError
from spawnfs.vfs import mounting, negative_entries
from spawnfs.vfs.inodes import Inode
from spawnfs.vfs.mapped import pyfuse3_loop
from spawnfs.vfs.mapped.filesystem import MappedFilesystem
from spawnfs.vfs.mapped.pyfuse3_adapter import Pyfuse3Operations
from spawnfs.vfs.mapped.view import KernelCache
from spawnfs.vfs.serving_threads import ServingThreads

_CLOSING_SECONDS = 5


class Pyfuse3Mount(KernelCache):
    invalidates = True
    _latest: threading.Thread | None = None
    """pyfuse3 has one session for each process, and this thread closes it."""

    def __init__(self, path: str, fs: MappedFilesystem, options: Iterable[str] = ()) -> None:
        if self._latest is not None and self._latest.is_alive():
            raise UnavailableError("the last mount still waits for a disk", "try again later")
        self.path = path
        self.fs = fs
        self._operations = Pyfuse3Operations(fs)
        self._soon: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # Notices are counted, so that the session is not closed under one. A lock would let a
        # notice that waits for a slow disk hold up those for all other views.
        self._notices = 0
        self._changed = threading.Condition()
        self._open = True
        # The kernel knows no allow_root: it lets everyone in, and libfuse turns the others away.
        options = list(options)
        for_kernel = ["allow_other" if option == "allow_root" else option for option in options]
        device = mounting.mount(path, ["default_permissions", "fsname=spawnfs", *for_kernel])
        # pyfuse3 reads with the GIL held. If a request is withdrawn between its poll and its read,
        # a blocking read would freeze every thread until the next one came.
        os.set_blocking(device, False)
        pyfuse3.init(self._operations, f"/dev/fd/{device}", {"allow_root"} & set(options))
        fs.shared.kernel = self
        self._threads = ServingThreads(device, pyfuse3_loop.serve)
        self.thread = threading.Thread(target=self._serve, name="fuse-serve", daemon=True)
        Pyfuse3Mount._latest = self.thread
        self.thread.start()
        threading.Thread(target=self._notify_later, name="fuse-notify", daemon=True).start()
        with contextlib.suppress(OSError):  # The root may show a directory that is closed to us.
            self._operations.drops_negative_entries = negative_entries.can_be_dropped(
                path, lambda name: pyfuse3.invalidate_entry(fs.root.number, os.fsencode(name))
            )

    def is_serving(self) -> bool:
        return not self._threads.dismissed and os.path.ismount(self.path)

    def request_counts(self) -> dict[str, int]:
        return dict(self.fs.requests)

    def inode_count(self) -> int:
        return len(self._operations.inodes)

    def close(self) -> None:
        mounting.unmount(self.path)
        self._threads.dismiss()
        self.thread.join(_CLOSING_SECONDS)

    def _serve(self) -> None:
        self._threads.run()
        self._soon.put(None)
        with self._changed:
            self._open = False
            self._changed.wait_for(lambda: not self._notices)
            pyfuse3.close(unmount=False)

    def drop_attributes(self, inode: Inode) -> None:
        if inode.lookups:
            self._notify(lambda: pyfuse3.invalidate_inode(inode.number, attr_only=True))

    def drop_entry(self, parent: Inode, name: str) -> None:
        self._notify(lambda: pyfuse3.invalidate_entry(parent.number, os.fsencode(name)))

    def drop_entry_soon(self, parent: Inode, name: str) -> None:
        self._soon.put(functools.partial(self.drop_entry, parent, name))

    def drop_pages_soon(self, inode: Inode) -> None:
        self._soon.put(lambda: self._notify(lambda: pyfuse3.invalidate_inode(inode.number)))

    def _notify(self, send: Callable[[], None]) -> None:
        with self._changed:
            if not self._open:
                return
            self._notices += 1
        try:
            with contextlib.suppress(OSError):
                send()
        finally:
            with self._changed:
                self._notices -= 1
                self._changed.notify()

    def _notify_later(self) -> None:
        while drop := self._soon.get():
            drop()
            del drop
