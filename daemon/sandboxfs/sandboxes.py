"""Answers a stream of requests by adding and removing views."""

import logging
import os
import select
from collections.abc import Iterator, Sequence

from spawnfs.daemon.memory import return_freed_memory
from spawnfs.daemon.sandboxfs.mappings import Prefixes, build_tree
from spawnfs.daemon.sandboxfs.protocol import Create, Destroy, Malformed, Mapping, decode, reply
from spawnfs.daemon.sandboxfs.stream import Splitter, StreamError
from spawnfs.vfs import limits
from spawnfs.vfs.errors import InputError, describe, quote
from spawnfs.vfs.mapped.filesystem import MappedFilesystem
from spawnfs.vfs.mapped.view import View
from spawnfs.vfs.paths import encoded

_log = logging.getLogger(__name__)
_CHUNK = 1 << 16
_QUIET_SECONDS = 0.1
# Waiting longer for a larger request keeps the checks a small part of the time spent waiting.
_BYTES_PER_QUIET_SECOND = 4 << 20


class Sandboxes:
    def __init__(
        self, mount_point: str, static: Sequence[Mapping], *, ttl: float, xattrs: bool
    ) -> None:
        self.fs = MappedFilesystem(frozenset([mount_point]), ttl=ttl, xattrs=xattrs)
        self._ttl = ttl
        self._prefixes = Prefixes()
        self.fs.root.show(build_tree(static, self._prefixes, self.fs.shared.off_limits))

    def replies(self, descriptor: int) -> Iterator[bytes]:
        """One for each request, until the input ends or is broken."""
        try:
            for frame in _frames(descriptor):
                yield self._answer(decode(frame))
                del frame
        except (StreamError, OSError) as error:
            _log.error("no more requests will be read: %s", describe(error))
            yield reply(None, describe(error))

    def _answer(self, request: Create | Destroy | Malformed) -> bytes:
        try:
            if isinstance(request, Malformed):
                raise InputError(request.error)
            if isinstance(request, Create):
                self._create(request)
            else:
                self._destroy(request.id)
        except (InputError, OSError) as error:
            _log.info("refused a request for %s: %s", quote(request.id), describe(error))
            return reply(request.id, describe(error))
        _log.debug("%s %s", type(request).__name__, quote(request.id))
        return reply(request.id, None)

    def _create(self, request: Create) -> None:
        # A client sends each prefix once, and counts on it even if that request then fails.
        self._prefixes.register(request.prefixes)
        _check_id(request.id)
        if len(self.fs.root.views) >= limits.VIEWS:
            raise InputError(f"there are {limits.VIEWS:,} sandboxes already, which is the limit")
        tree = build_tree(request.mappings, self._prefixes, self.fs.shared.off_limits)
        self.fs.add_view(request.id, View(self.fs.shared, self._ttl, verbatim=True), tree)

    def _destroy(self, name: str) -> None:
        _check_id(name)
        if name not in self.fs.root.views:
            raise InputError(f"there is no sandbox {quote(name)}")
        self.fs.remove_view(name)
        return_freed_memory()


def _check_id(name: str) -> None:
    if name in ("", ".", "..") or "/" in name or len(encoded(name)) > limits.NAME_BYTES:
        raise InputError(
            f"id {quote(name)} must be a file name: 1 to {limits.NAME_BYTES} bytes, with no slash"
        )


def _frames(descriptor: int) -> Iterator[bytes]:
    splitter = Splitter()
    while True:
        quiet = _QUIET_SECONDS + splitter.pending / _BYTES_PER_QUIET_SECOND
        if splitter.pending and not select.select([descriptor], [], [], quiet)[0]:
            splitter.check()
        try:
            data = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            select.select([descriptor], [], [])
            continue
        if not data:
            splitter.close()
            return
        yield from splitter.feed(data)
