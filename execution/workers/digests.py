"""The digest of each input, by which a worker tells whether what it remembers still holds.

If a file's bytes change and its declared digest does not, the worker gets the SHA-256 instead.
"""

import functools
import hashlib
import os
from typing import NamedTuple, TypeAlias

from spawnfs.base.cancel import Cancel
from spawnfs.staging.layout import Layout
from spawnfs.vfs.digests import FileDigests
from spawnfs.vfs.folder import BackingError, Folder, Found, OnDisk, input_mode
from spawnfs.vfs.freshness import Stamp, is_intact, stamp
from spawnfs.vfs.tree import Content, File, Symlink
from spawnfs.vfs.walk import Summaries


class HashedFile(NamedTuple):
    path: str
    stamp: Stamp
    sha256: str


class DigestedInput(NamedTuple):
    view_path: str
    digest: bytes
    mode: int = 0
    file: HashedFile | None = None


Inputs: TypeAlias = list[DigestedInput]
_MOST_DECLARED = 500_000


def _hashed(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


class Digests:
    """Each is SHA-256 in hexadecimal text, as Bazel sends it, unless the input declares its own.

    A file is read again only when it has changed, and an input set is listed once for each batch.
    """

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._files = FileDigests()
        self._vouched: dict[tuple[str, str], str] = {}
        """For a backing path and a declared digest, the hash of the bytes that first had it."""
        self._inputs: Summaries[Inputs] = Summaries(off_limits)

    def of(self, layout: Layout, cancel: Cancel) -> Inputs:
        inputs_in = functools.partial(self._inputs_in, cancel)
        return self._inputs.of(
            (layout.inputs.tree, layout.inputs.seeds), layout.inputs.batch, inputs_in, cancel.check
        )

    def still_hold(self, inputs: Inputs, *, relinked: bool) -> bool:
        """Whether each file has had the bytes of its digest all along.

        If not, a worker may remember other bytes under that digest, and would use them once the
        edit is undone.
        """
        if all(self._holds(each.file, relinked) for each in inputs if each.file is not None):
            return True
        self._inputs.forget()
        return False

    def _holds(self, file: HashedFile, relinked: bool) -> bool:
        try:
            now = stamp(os.stat(file.path))
            intact = is_intact(file.stamp, now, relinked=relinked)
            return intact and self._files.get(file.path, now) == file.sha256
        except (OSError, BackingError):
            return False

    def _inputs_in(
        self, cancel: Cancel, prefix: str, entries: dict[str, Found], below: dict[str, Inputs]
    ) -> Inputs:
        inputs = Inputs()
        for name, found in entries.items():
            if isinstance(found, Folder):
                inputs += below[name]
            else:
                inputs.append(self._input(prefix + name, found, cancel))
        return inputs

    def _input(
        self, view_path: str, found: OnDisk | Symlink | Content, cancel: Cancel
    ) -> DigestedInput:
        if isinstance(found, Symlink):
            return DigestedInput(view_path, _hashed(b"link\0" + os.fsencode(found.target)))
        if isinstance(found, Content):
            return DigestedInput(view_path, _hashed(found.data), input_mode(found))
        digest = sha256 = self._files.of_input(view_path, found, cancel.check)
        if isinstance(found.source, File) and (declared := found.source.digest):
            if len(self._vouched) >= _MOST_DECLARED:
                self._vouched = {}
            if self._vouched.setdefault((found.path, declared), sha256) == sha256:
                digest = declared
        file = HashedFile(found.path, stamp(found.status), sha256)
        return DigestedInput(view_path, os.fsencode(digest), input_mode(found), file)


def digest_of_tools(tools: dict[str, Found], inputs: Inputs) -> bytes:
    inside = tuple(f"{path}/" for path, found in tools.items() if isinstance(found, Folder))
    chosen = [each[:3] for each in inputs if each[0] in tools or each[0].startswith(inside)]
    return _hashed(ascii(chosen).encode())
