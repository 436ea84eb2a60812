"""What a server is known to hold, so that a run asks about each blob once."""

import threading

from spawnfs.base import stalls
from spawnfs.base.reapi.digests import Digest
from spawnfs.execution.remote.blobs import Blobs, Transfer
from spawnfs.execution.remote.merkle import Node

_REMEMBERED = 2_000_000


class Uploads:
    """Jobs that need the same blob at once wait for the one that sends it."""

    def __init__(self) -> None:
        self._held: set[Digest] = set()
        self._whole: set[Digest] = set()
        """Directories that the server holds with all below them."""
        self._under_way: set[Digest] = set()
        self._changed = threading.Condition()

    def forget(self) -> None:
        with self._changed:
            self._held, self._whole = set(), set()

    def ensure(self, transfer: Transfer, root: Node, more: Blobs) -> None:
        if len(self._held) > _REMEMBERED:
            self.forget()
        nodes, wanted = list(root.walk(self._whole)), dict(more)
        for node in nodes:
            wanted.update(node.files)
            wanted[node.digest] = node.data
        while wanted:
            transfer.caller.cancel.check()
            with self._changed:
                wanted = {d: source for d, source in wanted.items() if d not in self._held}
                ours = {d: wanted.pop(d) for d in list(wanted) if d not in self._under_way}
                self._under_way.update(ours)
                if wanted and not ours:
                    with stalls.excused():  # The job that sends them has a timer of its own.
                        self._changed.wait(0.05)
                    continue
            self._send(transfer, ours)
        with self._changed:
            self._whole.update(node.digest for node in nodes)

    def _send(self, transfer: Transfer, blobs: Blobs) -> None:
        try:
            transfer.upload(blobs)
            with self._changed:
                self._held.update(blobs)
        finally:
            with self._changed:
                self._under_way.difference_update(blobs)
                self._changed.notify_all()
