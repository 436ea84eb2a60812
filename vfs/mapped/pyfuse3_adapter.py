"""Answers pyfuse3's requests from the mapped filesystem."""

import errno
import functools
import itertools
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any, cast

import pyfuse3
from pyfuse3 import EntryAttributes, FileInfo, FUSEError, RequestContext

from spawnfs.base.errors import SpawnfsError, refuse
from spawnfs.vfs import making
from spawnfs.vfs.inodes import InodeTable, Leaf
from spawnfs.vfs.mapped import edits
from spawnfs.vfs.mapped.directory import MappedDirectory, Node, require_directory
from spawnfs.vfs.mapped.filesystem import STATFS, Handle, MappedFilesystem
from spawnfs.vfs.mapped.pyfuse3_loop import outside
from spawnfs.vfs.mapped.real import NewAttributes
from spawnfs.vfs.mapped.view import FOREVER
from spawnfs.vfs.negative_entries import TRIAL_NAME

_log = logging.getLogger(__name__)
_DOTS = [".", ".."]


def _request(handler: Callable[..., object]) -> Any:
    """Counts the request and turns its exceptions into FUSEError: any other ends the mount."""
    name = handler.__name__

    @functools.wraps(handler)
    async def guarded(self: "Pyfuse3Operations", *arguments: object) -> object:
        self.fs.receive(name)
        try:
            return await outside(functools.partial(handler, self, *arguments))
        except OSError as error:
            raise FUSEError(error.errno or errno.EIO) from None
        except SpawnfsError:
            raise FUSEError(errno.EIO) from None
        except Exception:
            _log.exception("fuse failed on a %s request", name)
            raise FUSEError(errno.EIO) from None

    return guarded


def _require_own_inodes(*places: tuple[MappedDirectory, str]) -> None:
    """Keeps the kernel from unlinking an inode that other spawns' views share.

    It would set that inode's link count to 0 for all of them, and their `link` would fail. On
    ESTALE it looks the names up again, gets inodes that only this view has, and tries once more.
    """
    if any([directory.unshare(name) for directory, name in places]):  # noqa: C419
        raise refuse(errno.ESTALE)


class Pyfuse3Operations(pyfuse3.Operations):
    supports_dot_lookup = False

    def __init__(self, fs: MappedFilesystem) -> None:
        super().__init__()
        self.fs = fs
        self.inodes = InodeTable({fs.root.number: fs.root})
        self.drops_negative_entries = False
        self._numbers = itertools.count(1)
        self._files: dict[int, Handle] = {}
        self._listings: dict[int, tuple[MappedDirectory, list[str]]] = {}

    def _node(self, number: int) -> Node:
        if number not in self.inodes:
            raise refuse(errno.ESTALE)
        return cast("Node", self.inodes[number])

    def _directory(self, number: int) -> MappedDirectory:
        return require_directory(self._node(number))

    def _place(self, parent: int, name: bytes) -> tuple[MappedDirectory, str]:
        return self._directory(parent), os.fsdecode(name)

    def _attributes(self, node: Node, parent: MappedDirectory | None = None) -> EntryAttributes:
        status, entry = self.fs.attributes(node), EntryAttributes()
        entry.st_ino = node.number
        entry.st_mode, entry.st_nlink = status.st_mode, status.st_nlink
        entry.st_uid, entry.st_gid, entry.st_rdev = status.st_uid, status.st_gid, status.st_rdev
        entry.st_size, entry.st_blocks = status.st_size, status.st_blocks
        entry.st_atime_ns, entry.st_mtime_ns = status.st_atime_ns, status.st_mtime_ns
        entry.st_ctime_ns = status.st_ctime_ns
        entry.attr_timeout = FOREVER if isinstance(node, Leaf) else node.view.ttl
        if parent is not None:
            entry.entry_timeout = parent.entry_ttl(node)
        return entry

    def _entry(self, parent: MappedDirectory, node: Node) -> EntryAttributes:
        entry = self._attributes(node, parent)
        self.inodes.remember(node)
        return entry

    def _make(
        self, number: int, name: bytes, maker: making.Maker, ctx: RequestContext
    ) -> EntryAttributes:
        parent = self._directory(number)
        return self._entry(parent, edits.make(parent, os.fsdecode(name), maker, (ctx.uid, ctx.gid)))

    def _opened(self, handle: Handle) -> FileInfo:
        number = next(self._numbers)
        self._files[number] = handle
        return FileInfo(fh=number, keep_cache=handle.keep_cache)

    @_request
    def lookup(self, parent_inode: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        parent = self._directory(parent_inode)
        node = self.fs.lookup(parent, os.fsdecode(name))
        if node is not None:
            return self._entry(parent, node)
        # Inode 0 caches the missing name, which is safe only where nothing else can make it.
        missing = EntryAttributes()
        missing.entry_timeout = self._missing_ttl(parent, name)
        return missing

    def _missing_ttl(self, parent: MappedDirectory, name: bytes) -> float:
        if not parent.view.private:
            return FOREVER if parent is self.fs.root and os.fsdecode(name) == TRIAL_NAME else 0
        # `change_view` drops the names in the root one by one, and all below go with those.
        return parent.view.ttl if parent.parent or self.drops_negative_entries else 0

    async def forget(self, inode_list: Sequence[tuple[int, int]]) -> None:
        self.fs.receive("forget")
        for number, count in inode_list:
            self.inodes.forget(number, count)

    @_request
    def getattr(self, inode: int, ctx: RequestContext) -> EntryAttributes:
        return self._attributes(self._node(inode))

    @_request
    def setattr(
        self,
        inode: int,
        attr: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        fh: int | None,
        ctx: RequestContext,
    ) -> EntryAttributes:
        change = NewAttributes(
            attr.st_mode if fields.update_mode else None,
            attr.st_uid if fields.update_uid else None,
            attr.st_gid if fields.update_gid else None,
            attr.st_size if fields.update_size else None,
            attr.st_atime_ns if fields.update_atime else None,
            attr.st_mtime_ns if fields.update_mtime else None,
        )
        node = self._node(inode)
        self.fs.change(node, change, None if fh is None else self._files.get(fh))
        return self._attributes(node)

    @_request
    def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        return self.fs.readlink(self._node(inode))

    @_request
    def mknod(
        self, parent: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        return self._make(parent, name, making.special_file(mode, rdev), ctx)

    @_request
    def mkdir(self, parent: int, name: bytes, mode: int, ctx: RequestContext) -> EntryAttributes:
        return self._make(parent, name, making.directory(mode), ctx)

    @_request
    def symlink(
        self, parent: int, name: bytes, target: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        return self._make(parent, name, lambda p: os.symlink(os.fsdecode(target), p), ctx)

    @_request
    def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        parent = self._directory(new_parent_inode)
        if edits.adopt(self._node(inode), parent):
            raise refuse(errno.ESTALE)  # The kernel looks the name up again, and links the copy.
        return self._entry(parent, edits.link(self._node(inode), parent, os.fsdecode(new_name)))

    @_request
    def unlink(self, parent: int, name: bytes, ctx: RequestContext) -> None:
        place = self._place(parent, name)
        _require_own_inodes(place)
        edits.remove(*place)

    rmdir = unlink

    @_request
    def rename(
        self, parent: int, name: bytes, to: int, new_name: bytes, flags: int, ctx: RequestContext
    ) -> None:
        if flags & ~pyfuse3.RENAME_NOREPLACE:
            raise refuse(errno.EINVAL)
        old, new = self._place(parent, name), self._place(to, new_name)
        _require_own_inodes(old, new)
        edits.rename(*old, *new, replace=not flags)

    @_request
    def create(
        self, parent_inode: int, name: bytes, mode: int, flags: int, ctx: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        parent = self._directory(parent_inode)
        node, descriptor = edits.create(parent, os.fsdecode(name), mode, flags, (ctx.uid, ctx.gid))
        return self._opened(Handle(node, descriptor, keep_cache=False)), self._entry(parent, node)

    @_request
    def open(self, inode: int, flags: int, ctx: RequestContext) -> FileInfo:
        return self._opened(self.fs.open(self._node(inode), flags))

    @_request
    def read(self, fh: int, off: int, size: int) -> bytes:
        return self.fs.read(self._files[fh], off, size)

    @_request
    def write(self, fh: int, off: int, buf: bytes) -> int:
        return self.fs.write(self._files[fh], off, buf)

    @_request
    def fsync(self, fh: int, datasync: bool) -> None:
        self.fs.sync(self._files[fh])

    @_request
    def release(self, fh: int) -> None:
        self.fs.close(self._files.pop(fh))

    @_request
    def opendir(self, inode: int, ctx: RequestContext) -> int:
        number = next(self._numbers)
        self._listings[number] = (self._directory(inode), [])
        return number

    @_request
    def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        directory, listing = self._listings[fh]
        if start_id == 0 or not listing:
            listing[:] = _DOTS + directory.names()
        for index in range(start_id, len(listing)):
            name, is_dot = listing[index], index < len(_DOTS)
            try:
                if is_dot:
                    node = directory.parent or directory if index else directory
                else:
                    node = cast("MappedDirectory", directory.lookup(name))
                if node is None:
                    continue
                entry = self._attributes(node, directory)
            except OSError:
                continue  # It went away meanwhile, or its fault is in the view's report.
            if not pyfuse3.readdir_reply(token, os.fsencode(name), entry, index + 1):
                return
            if not is_dot:
                self.inodes.remember(node)

    @_request
    def releasedir(self, fh: int) -> None:
        del self._listings[fh]

    @_request
    def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        status, data = self.fs.statfs(), pyfuse3.StatvfsData()
        for name in STATFS:
            setattr(data, f"f_{name}", getattr(status, f"f_{name}"))
        return data

    @_request
    def getxattr(self, inode: int, name: bytes, ctx: RequestContext) -> bytes:
        return cast("bytes", self.fs.xattr("getxattr", self._node(inode), name))

    @_request
    def listxattr(self, inode: int, ctx: RequestContext) -> list[bytes]:
        names = cast("list[str]", self.fs.xattr("listxattr", self._node(inode)))
        return [os.fsencode(name) for name in names]

    @_request
    def setxattr(self, inode: int, name: bytes, value: bytes, ctx: RequestContext) -> None:
        self.fs.xattr("setxattr", self._node(inode), name, value)

    @_request
    def removexattr(self, inode: int, name: bytes, ctx: RequestContext) -> None:
        self.fs.xattr("removexattr", self._node(inode), name)
