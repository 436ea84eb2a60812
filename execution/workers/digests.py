"""The digest of each input, by which a worker tells whether what it remembers still holds."""

import hashlib
import os
import threading
import time
from typing import TypeAlias

from spawnfs.staging.layout import Layout
from spawnfs.vfs import limits
from spawnfs.vfs.backing import Resolver, Signature, is_racy, signature
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError, Folder, Found, OnDisk, find, names, open_folder
from spawnfs.vfs.tree import BASE, Content, File, Node, Symlink

Inputs: TypeAlias = list[tuple[str, bytes]]
_Known: TypeAlias = dict[tuple[str, int, str | None], tuple["Node | None", Inputs]]
_MOST_FILES = 500_000
_MOST_BATCHES = 4


def _hashed(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


class Digests:
    """Each is SHA-256 in hexadecimal text, as Bazel sends it, unless the input declares its own.

    A file is read again only when it has changed, and an input set is listed once for each batch.
    """

    def __init__(self) -> None:
        self._files: dict[Signature, bytes] = {}
        self._batches: dict[str | None, _Known] = {}
        self._lock = threading.Lock()

    def of(self, layout: Layout, resolver: Resolver) -> Inputs:
        batch = layout.batch
        with self._lock:
            known = self._batches[batch] = self._batches.pop(batch, {}) if batch else {}
            if len(self._batches) > _MOST_BATCHES:
                del self._batches[next(iter(self._batches))]
        try:
            folder = open_folder(layout.tree, resolver)
        except BackingError as error:
            raise InputError(error.at("")) from None
        return self._below("", folder, layout.own, resolver, known)

    def _below(
        self, prefix: str, folder: Folder, own: "Node | None", resolver: Resolver, known: _Known
    ) -> Inputs:
        """`own` has the spawn's own inputs here. What they do not touch comes from its sets."""
        if prefix.count("/") > 2 * limits.PATH_DEPTH:
            raise InputError(f"input {prefix[:200]!r}… is too deep")
        mine = own if isinstance(own, dict) and BASE not in own else None
        inputs, name = Inputs(), ""

        def listed(name: str, own: "Node | None") -> Inputs:
            found = find(folder, name, resolver)
            if isinstance(found, Folder):
                return self._below(f"{prefix}{name}/", found, own, resolver, known)
            return [] if found is None else [(prefix + name, self._digest(found))]

        try:
            for name in names(folder):
                if mine is None or name in mine:
                    inputs += listed(name, mine[name] if mine else None)
                    continue
                node = folder.entries.get(name)
                key = (prefix + name, id(node), folder.disk)
                if key not in known:  # The node is kept so that its id is not reused.
                    known[key] = (node, listed(name, None))
                inputs += known[key][1]
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None
        return inputs

    def _digest(self, found: OnDisk | Symlink | Content) -> bytes:
        if isinstance(found, Content):
            return _hashed(found.data)
        if isinstance(found, Symlink):
            return _hashed(b"link\0" + os.fsencode(found.target))
        if isinstance(found.source, File) and found.source.digest:
            return os.fsencode(found.source.digest)
        digest = self._files.get(signature(found.status))
        if digest is None:
            started = time.time_ns()
            try:
                with open(os.open(found.path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest().encode()
                    status = os.fstat(file.fileno())
            except OSError as error:
                raise BackingError(found.path, error) from None
            if len(self._files) >= _MOST_FILES:
                self._files = {}
            steady = signature(status) == signature(found.status)
            if steady and not is_racy(status.st_ctime_ns, started):
                self._files[signature(status)] = digest
        return digest


def digest_of_tools(tools: dict[str, Found], inputs: Inputs) -> bytes:
    inside = tuple(f"{path}/" for path, found in tools.items() if isinstance(found, Folder))
    chosen = [each for each in inputs if each[0] in tools or each[0].startswith(inside)]
    return _hashed(ascii(chosen).encode())
