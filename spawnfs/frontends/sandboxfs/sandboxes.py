"""Answers a stream of requests by adding and removing views."""

import logging
import os
import select
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote
from spawnfs.base.json_stream import StreamError
from spawnfs.base.paths import check_name
from spawnfs.base.services.memory import return_freed_memory
from spawnfs.frontends.sandboxfs import protocol
from spawnfs.frontends.sandboxfs.mappings import Prefixes, Target, build_tree, check_mount_root
from spawnfs.frontends.sandboxfs.protocol import Create, Destroy, Malformed, Mapping, reply
from spawnfs.frontends.sandboxfs.wording import bare
from spawnfs.vfs.mapped.filesystem import MappedFilesystem, remap
from spawnfs.vfs.mapped.view import MappedView
from spawnfs.vfs.tree import Dir

_log = logging.getLogger(__name__)
_CHUNK = 1 << 16
_QUIET_SECONDS = 0.1
# Waiting longer for a larger request keeps the checks a small part of the time spent waiting.
_BYTES_PER_QUIET_SECOND = 4 << 20


class _Sandbox(NamedTuple):
    shows: Dir | Target
    """A tree is a view of its own. A single file is a mapping in the mount's root."""
    mappings: int


class Sandboxes:
    def __init__(
        self, mount_point: str, static: Sequence[Mapping], *, ttl: float, xattrs: bool
    ) -> None:
        self.fs = MappedFilesystem(frozenset([mount_point]), ttl=ttl, xattrs=xattrs)
        self._ttl = ttl
        self._prefixes = Prefixes()
        self._sandboxes: dict[str, _Sandbox] = {}
        check_mount_root(static, self.fs.shared.off_limits)
        tree = build_tree(static, self._prefixes, self.fs.shared.off_limits)
        if not isinstance(tree, dict):
            raise InputError("Failed to map root: it is no longer a directory")
        self.fs.root.show(tree)

    def replies(self, descriptor: int) -> Iterator[bytes]:
        """One for each request, until the input ends or is broken."""
        try:
            for frame in _frames(descriptor):
                yield self._answer(protocol.decode(frame))
                del frame
        except (StreamError, OSError) as error:
            _log.error(
                "Reconfigurations stopped, so no more requests will be read: %s", describe(error)
            )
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
        name, root = request.id, self.fs.root
        _check_id(name)
        old = self._sandboxes.get(name)
        if old is None and root.is_mapped(name):
            raise InputError(f"a --mapping flag has taken {quote(name)}: Already mapped")
        if old is None and len(self._sandboxes) >= limits.VIEWS:
            raise InputError(f"there are {limits.VIEWS:,} sandboxes already, which is the limit")
        shown, count = old or (None, 0)
        count += len(request.mappings)
        protocol.check_count(count, "mappings")
        shows = build_tree(request.mappings, self._prefixes, self.fs.shared.off_limits, shown)
        if not isinstance(shows, dict):
            remap(root, root.folder.entries, {**root.folder.entries, name: shows})
        elif isinstance(shown, dict):
            remap(root.views[name], shown, shows)
        else:
            self.fs.add_view(name, MappedView(self.fs.shared, self._ttl, verbatim=True), shows)
        self._sandboxes[name] = _Sandbox(shows, count)

    def _destroy(self, name: str) -> None:
        _check_id(name)
        if name not in self._sandboxes:
            raise InputError(f"Unknown entry: there is no sandbox {quote(name)}")
        if isinstance(self._sandboxes.pop(name).shows, dict):
            self.fs.remove_view(name)
        else:
            entries = self.fs.root.folder.entries
            remap(self.fs.root, entries, {key: n for key, n in entries.items() if key != name})
        return_freed_memory()


def _check_id(name: str) -> None:
    if not name:
        raise InputError("Identifier cannot be empty: it must be a file name")
    if "/" in name:
        raise InputError(f"Identifier {bare(name)} is not a basename: it must be a file name")
    check_name(name)


def _frames(descriptor: int) -> Iterator[bytes]:
    splitter = protocol.RequestSplitter()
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
