"""Answers a stream of requests by adding and removing views."""

import logging
import os
import select
from collections.abc import Iterator, Sequence

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote
from spawnfs.base.json_stream import StreamError
from spawnfs.base.memory import return_freed_memory
from spawnfs.base.paths import check_name
from spawnfs.frontends.sandboxfs.mappings import Prefixes, build_tree
from spawnfs.frontends.sandboxfs.protocol import (
    Create,
    Destroy,
    Malformed,
    Mapping,
    RequestSplitter,
    decode,
    reply,
)
from spawnfs.vfs.mapped.filesystem import MappedFilesystem
from spawnfs.vfs.mapped.view import View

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
        check_name(request.id)
        if len(self.fs.root.views) >= limits.VIEWS:
            raise InputError(f"there are {limits.VIEWS:,} sandboxes already, which is the limit")
        tree = build_tree(request.mappings, self._prefixes, self.fs.shared.off_limits)
        self.fs.add_view(request.id, View(self.fs.shared, self._ttl, verbatim=True), tree)

    def _destroy(self, name: str) -> None:
        check_name(name)
        if name not in self.fs.root.views:
            raise InputError(f"there is no sandbox {quote(name)}")
        self.fs.remove_view(name)
        return_freed_memory()


def _frames(descriptor: int) -> Iterator[bytes]:
    splitter = RequestSplitter()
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
