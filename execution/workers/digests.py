"""The digest of each input, by which a worker tells whether what it remembers still holds."""

import hashlib
import os
import threading
import time
from typing import TypeAlias

from spawnfs.vfs import limits
from spawnfs.vfs.backing import Resolver, Signature, is_racy, signature
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError, Folder, Found, OnDisk, find, names, open_folder
from spawnfs.vfs.tree import Content, Dir, File, Symlink

Inputs: TypeAlias = list[tuple[str, bytes]]
_Known: TypeAlias = dict[tuple[str, int, str | None], tuple[Folder, Inputs]]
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

    def of(self, tree: Dir, batch: str | None, resolver: Resolver) -> Inputs:
        with self._lock:
            known = self._batches[batch] = self._batches.pop(batch, {}) if batch else {}
            if len(self._batches) > _MOST_BATCHES:
                del self._batches[next(iter(self._batches))]
        try:
            folder = open_folder(tree, resolver)
        except BackingError as error:
            raise InputError(error.at("")) from None
        return self._below("", folder, resolver, known)

    def _below(
        self, prefix: str, folder: Folder, resolver: Resolver, known: _Known | None
    ) -> Inputs:
        if known is not None and folder.is_shared:
            key = (prefix, id(folder.entries), folder.disk)
            if key not in known:  # The folder is kept so that its id is not reused.
                known[key] = (folder, self._below(prefix, folder, resolver, None))
            return known[key][1]
        if prefix.count("/") > 2 * limits.PATH_DEPTH:
            raise InputError(f"input {prefix[:200]!r}… is too deep")
        inputs, name = Inputs(), ""
        try:
            for name in names(folder):
                found = find(folder, name, resolver)
                if isinstance(found, Folder):
                    inputs += self._below(f"{prefix}{name}/", found, resolver, known)
                elif found is not None:
                    inputs.append((prefix + name, self._digest(found)))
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
