"""The digest of each input, by which a worker tells whether what it remembers still holds."""

import hashlib
import os
import threading
from typing import NamedTuple, TypeAlias

from spawnfs.staging.layout import Layout
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.digests import FileDigests
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import (
    BackingError,
    Folder,
    Found,
    OnDisk,
    find,
    input_mode,
    names,
    open_root,
)
from spawnfs.vfs.freshness import Stamp, is_intact, stamp
from spawnfs.vfs.tree import BASE, Content, File, Node, Symlink


class Hashed(NamedTuple):
    path: str
    stamp: Stamp
    sha256: str


class Input(NamedTuple):
    view_path: str
    digest: bytes
    mode: int = 0
    file: Hashed | None = None


Inputs: TypeAlias = list[Input]
_Known: TypeAlias = dict[tuple[str, int, str | None], tuple["Node | None", Inputs]]
_MOST_DECLARED = 500_000
_MOST_BATCHES = 4


def _hashed(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


class Digests:
    """Each is SHA-256 in hexadecimal text, as Bazel sends it, unless the input declares its own.

    A file is read again only when it has changed, and an input set is listed once for each batch.
    """

    def __init__(self) -> None:
        self._files = FileDigests()
        self._vouched: dict[tuple[str, str], str] = {}
        """For a backing path and a declared digest, the hash of the bytes that first had it."""
        self._batches: dict[str | None, _Known] = {}
        self._lock = threading.Lock()

    def of(self, layout: Layout, resolver: Resolver) -> Inputs:
        batch = layout.batch
        with self._lock:
            known = self._batches[batch] = self._batches.pop(batch, {}) if batch else {}
            if len(self._batches) > _MOST_BATCHES:
                del self._batches[next(iter(self._batches))]
        inputs = self._below("", open_root(layout.tree, resolver), layout.own, resolver, known)
        return inputs + self._below("", open_root(layout.seeds, resolver), None, resolver, known)

    def still_hold(self, inputs: Inputs, *, relinked: bool) -> bool:
        """Whether each file has had the bytes of its digest all along.

        If not, a worker may remember other bytes under that digest, and would use them once the
        edit is undone.
        """
        if all(self._holds(each.file, relinked) for each in inputs if each.file is not None):
            return True
        with self._lock:
            self._batches.clear()
        return False

    def _holds(self, file: Hashed, relinked: bool) -> bool:
        try:
            now = stamp(os.stat(file.path))
            intact = is_intact(file.stamp, now, relinked=relinked)
            return intact and self._files.get(file.path, now) == file.sha256
        except (OSError, BackingError):
            return False

    def _below(
        self, prefix: str, folder: Folder, own: "Node | None", resolver: Resolver, known: _Known
    ) -> Inputs:
        """`own` has the spawn's own inputs here. What they do not touch comes from its sets."""
        mine = own if isinstance(own, dict) and BASE not in own else None
        inputs, name = Inputs(), ""
        try:
            for name in names(folder):
                node, path = folder.entries.get(name), prefix + name
                key = None if mine is None or name in mine else (path, id(node), folder.disk)
                if key is not None and key in known:
                    inputs += known[key][1]
                    continue
                found = find(folder, name, resolver)
                if isinstance(found, Folder):
                    own = mine.get(name) if mine else None
                    listed = self._below(f"{path}/", found, own, resolver, known)
                else:
                    listed = [] if found is None else [self._input(path, found)]
                if key is not None:
                    known[key] = (node, listed)  # The node is kept so that its id is not reused.
                inputs += listed
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None
        return inputs

    def _input(self, view_path: str, found: OnDisk | Symlink | Content) -> Input:
        if isinstance(found, Symlink):
            return Input(view_path, _hashed(b"link\0" + os.fsencode(found.target)))
        if isinstance(found, Content):
            return Input(view_path, _hashed(found.data), input_mode(found))
        seen = stamp(found.status)
        digest = sha256 = self._files.get(found.path, seen)
        if isinstance(found.source, File) and (declared := found.source.digest):
            if len(self._vouched) >= _MOST_DECLARED:
                self._vouched = {}
            if self._vouched.setdefault((found.path, declared), sha256) == sha256:
                digest = declared
        file = Hashed(found.path, seen, sha256)
        return Input(view_path, os.fsencode(digest), input_mode(found), file)


def digest_of_tools(tools: dict[str, Found], inputs: Inputs) -> bytes:
    inside = tuple(f"{path}/" for path, found in tools.items() if isinstance(found, Folder))
    chosen = [each[:3] for each in inputs if each[0] in tools or each[0].startswith(inside)]
    return _hashed(ascii(chosen).encode())
