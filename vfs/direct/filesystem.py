"""Answers the kernel's requests for `fuse-direct`: bytes in, bytes out."""

import errno
import functools
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import cast

from spawnfs.base.errors import refuse
from spawnfs.vfs import making
from spawnfs.vfs.cached import codec as reading
from spawnfs.vfs.cached.codec import Op
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.cached.filesystem import CachedFilesystem, Row
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.direct import attributes, codec, early_replies, edits
from spawnfs.vfs.direct.listing import DOTS, Listing
from spawnfs.vfs.direct.nodes import OwnDirectory, OwnFile
from spawnfs.vfs.direct.scratch import Scratch, as_directory
from spawnfs.vfs.inodes import ROOT_INODE, Inode, Leaf

_WRITE, _GETXATTR = int(Op.WRITE), int(Op.GETXATTR)


class DirectFilesystem(CachedFilesystem):
    """What no scratch has claimed is an untouched input, and is answered as in `fuse-cached`.

    ENOSYS for CREATE has the kernel send MKNOD and open the file itself, with no RELEASE to follow.
    ENOSYS for FSYNC has it report success: like an overlay's, a scratch is not worth syncing.

    The writeback cache is off. With it, each `close` makes the kernel forget the file's block
    count, so each `fstat` of a warm input would be a request. Builds open files more often than
    they write.
    """

    features, max_write = codec.FEATURES, codec.MAX_WRITE
    parse = staticmethod(codec.parse_request)

    def __init__(self, slots: SlotPool, send: Callable[[bytes], object]) -> None:
        """`send` is for the replies that `answer` does not wait to return."""
        super().__init__(slots)
        self._send = send
        self._has_capabilities = False
        """Whether any command has given a file some. The kernel asks at each file's first write."""
        self.scratches: dict[str, Scratch] = {}
        """By the name of its slot, that of each view."""
        self.claims: dict[int, Scratch] = {}
        changes: dict[int, Callable[[Scratch, Inode, bytes], bytes]] = {
            Op.MKNOD: self._mknod,
            Op.MKDIR: self._mkdir,
            Op.SYMLINK: self._symlink,
            Op.LINK: self._link,
            Op.UNLINK: self._remove,
            Op.RMDIR: self._remove,
            Op.RENAME: functools.partial(self._rename, has_flags=False),
            Op.RENAME2: functools.partial(self._rename, has_flags=True),
            Op.WRITE: self._write,
            Op.SETATTR: self._setattr,
            Op.FALLOCATE: self._fallocate,
            Op.SETXATTR: self._setxattr,
            Op.REMOVEXATTR: self._removexattr,
        }
        for operation, change in changes.items():
            self._handlers[operation] = functools.partial(self._change, change)
        self._handlers[Op.GETXATTR] = self._getxattr
        self._handlers[Op.LISTXATTR] = self._listxattr
        self._handlers[Op.STATFS] = self._statfs

    def answer(self, message: bytes) -> bytes | None:
        operation, unique, number = codec.parse_header(message)
        if operation == _WRITE:
            scratch = self.claims.get(number)
            if scratch and early_replies.write(scratch, message, self._answer_a_write):
                return None
        elif operation == _GETXATTR and self._lacks_capabilities(message):
            self._counts[operation] += 1
            return reading.failure(unique, errno.ENODATA)
        return super().answer(message)

    def _answer_a_write(self, reply: bytes) -> None:
        self._counts[_WRITE] += 1  # First, as the writer may then ask for the counts.
        self._send(reply)

    def _lacks_capabilities(self, request: bytes) -> bool:
        return not self._has_capabilities and codec.asks_for_capabilities(request)

    def _change(
        self, change: Callable[[Scratch, Inode, bytes], bytes], number: int, body: bytes
    ) -> bytes:
        scratch = self.claims.get(number) or self._scratch_showing(number)
        if scratch is None or scratch.is_sealed:
            # A process has outlived its spawn. It may have changed the pages of an input.
            if isinstance(leaf := self.inodes.get(number), Leaf):
                leaf.trusted = False
                self._slots.distrust()
            raise refuse(errno.EROFS)
        with scratch.lock:
            return change(scratch, self._inode(number), body)

    def _scratch_showing(self, number: int) -> Scratch | None:
        inode = self.inodes.get(number)
        if isinstance(inode, SlotDirectory):
            return self.scratches.get(inode.slot)
        showing = self.scratches.copy().values()
        return next((s for s in showing if isinstance(inode, Leaf) and s.shows(inode)), None)

    def _shown(self, node: OwnFile, status: os.stat_result | None = None) -> bytes:
        entry = node.entry(status)
        self.inodes.remember(node.inode)
        return entry

    def _lookup(self, parent: int, body: bytes) -> bytes:
        name = reading.parse_name(body)
        if parent == ROOT_INODE and (scratch := self.scratches.get(name)):
            with scratch.lock:
                return self._shown(scratch.root)
        if (scratch := self.claims.get(parent)) is not None:
            with scratch.lock:
                directory = as_directory(scratch.known(parent))
                if node := directory.children.get(name):
                    if isinstance(node, OwnDirectory) and node.inputs is not None:
                        scratch.slot.report.looked_up(node.inputs.prefix[:-1], exists=True)
                    return self._shown(node)
                if directory.inputs is None:
                    return reading.MISSING
                if name in directory.removed:
                    return reading.NO_ENTRY  # Some kernels could not be told that it is back.
        return super()._lookup(parent, body)

    def _getattr(self, number: int, body: bytes) -> bytes:
        if (scratch := self.claims.get(number)) is not None:
            with scratch.lock:
                return reading.attributes(scratch.known(number).entry())
        if type(self.inodes.get(number)) is Inode:
            raise refuse(errno.ESTALE)  # It was the file of a command that has ended.
        return super()._getattr(number, body)

    def _read(self, number: int, body: bytes) -> bytes:
        if (scratch := self.claims.get(number)) is not None:
            with scratch.lock:
                if number in scratch.nodes:
                    offset, size = reading.parse_read(body)
                    node = scratch.own(self._inode(number))
                    return os.pread(scratch.descriptors.of(node), size, offset)
        return super()._read(number, body)

    def _readlink(self, number: int, body: bytes) -> bytes:
        if (scratch := self.claims.get(number)) is not None:
            with scratch.lock:
                node = scratch.known(number)
                if node.places:
                    return os.fsencode(os.readlink(node.path()))
                return os.readlink(b"", dir_fd=node.pin)
        return super()._readlink(number, body)

    def _readdirplus(self, number: int, body: bytes) -> bytes:
        if (scratch := self.claims.get(number)) is None:
            return super()._readdirplus(number, body)
        start, room = reading.parse_read(body)
        with scratch.lock:
            directory = as_directory(scratch.known(number))
            if directory.listing is None or not start:
                inputs = directory.inputs
                names = self._listing(scratch.slot, inputs) if inputs else ()
                directory.listing = directory.listing or Listing(names)
                directory.listing.refresh(directory.children)
            return self._pack(self._rows(scratch, directory, directory.listing.after(start)), room)

    def _rows(
        self, scratch: Scratch, directory: OwnDirectory, names: Iterable[tuple[int, str]]
    ) -> Iterator[Row]:
        for offset, name in names:
            if name in DOTS:
                node = directory.places[0][0] if name == ".." and directory.places else directory
                yield offset, name, node.inode.number, stat.S_IFDIR, None
            elif child := directory.children.get(name):
                cached = None if scratch.slot.report.auditing else (child.inode, child.entry())
                yield offset, name, child.inode.number, child.kind, cached
            elif inputs := directory.inputs_at(name):
                yield from self._input_rows(scratch.slot, inputs, [(offset, name)])

    def _forget_inode(self, number: int, count: int) -> None:
        self.inodes.forget(number, count)
        if (scratch := self.claims.get(number)) is not None and number not in self.inodes:
            with scratch.lock:
                scratch.forget(number)

    def _statfs(self, number: int, _: bytes) -> bytes:
        """That of the disk that writes land on: some tools check for room first."""
        scratch = self.claims.get(number) or self._scratch_showing(number)
        return codec.statfs(os.statvfs(scratch.root.top)) if scratch else reading.statfs()

    def _mknod(self, scratch: Scratch, parent: Inode, body: bytes) -> bytes:
        (name, mode, device), caller = codec.parse_mknod(body), codec.parse_caller(body)
        directory = as_directory(scratch.own(parent))
        if stat.S_ISREG(mode):
            return self._shown(*edits.create(scratch, directory, name, mode, caller))
        maker = making.special_file(mode, device)
        return self._shown(edits.make(scratch, directory, name, maker, caller))

    def _mkdir(self, scratch: Scratch, parent: Inode, body: bytes) -> bytes:
        (name, mode), caller = codec.parse_mkdir(body), codec.parse_caller(body)
        directory = as_directory(scratch.own(parent))
        return self._shown(edits.make(scratch, directory, name, making.directory(mode), caller))

    def _symlink(self, scratch: Scratch, parent: Inode, body: bytes) -> bytes:
        (name, target), caller = codec.parse_symlink(body), codec.parse_caller(body)
        directory, maker = as_directory(scratch.own(parent)), functools.partial(os.symlink, target)
        return self._shown(edits.make(scratch, directory, name, maker, caller))

    def _other(self, scratch: Scratch, number: int) -> OwnFile:
        """The second inode of a request. To the kernel all views are one filesystem."""
        if (self.claims.get(number) or self._scratch_showing(number)) is not scratch:
            raise refuse(errno.EXDEV)
        return scratch.own(self._inode(number))

    def _link(self, scratch: Scratch, parent: Inode, body: bytes) -> bytes:
        number, name = codec.parse_link(body)
        node = self._other(scratch, number)
        edits.link(node, as_directory(scratch.own(parent)), name)
        return self._shown(node)

    def _remove(self, scratch: Scratch, parent: Inode, body: bytes) -> bytes:
        edits.remove(scratch, as_directory(scratch.own(parent)), reading.parse_name(body))
        return b""

    def _rename(self, scratch: Scratch, parent: Inode, body: bytes, *, has_flags: bool) -> bytes:
        name, number, new_name, flags = codec.parse_rename(body, has_flags=has_flags)
        if flags & codec.RENAME_WHITEOUT:
            raise refuse(errno.EINVAL)
        move = edits.exchange if flags & codec.RENAME_EXCHANGE else edits.rename
        to = as_directory(self._other(scratch, number))
        move(scratch, as_directory(scratch.own(parent)), name, to, new_name)
        return b""

    def _write(self, scratch: Scratch, inode: Inode, body: bytes) -> bytes:
        offset, data, is_write_back, drops_setid = codec.parse_write(body)
        try:
            node = scratch.own(inode)
            if drops_setid:
                attributes.drop_setid(node)
            descriptor = scratch.descriptors.of(node)
            if not is_write_back:
                return codec.size(os.pwrite(descriptor, data, offset))
            early_replies.write_all(descriptor, data, offset)  # The kernel ignores a short count.
        except OSError as error:
            if is_write_back:
                scratch.lose_write(error)
            raise
        return codec.size(len(data))

    def _setattr(self, scratch: Scratch, inode: Inode, body: bytes) -> bytes:
        new = codec.parse_setattr(body)
        node = scratch.own(inode, new.size)
        return reading.attributes(attributes.change(node, new, scratch.descriptors))

    def _fallocate(self, scratch: Scratch, inode: Inode, body: bytes) -> bytes:
        offset, length, mode = codec.parse_fallocate(body)
        if sys.platform != "linux" or mode:
            raise refuse(errno.EOPNOTSUPP)
        os.posix_fallocate(scratch.descriptors.of(scratch.own(inode)), offset, length)
        return b""

    def _setxattr(self, scratch: Scratch, inode: Inode, body: bytes) -> bytes:
        name, value, flags = codec.parse_setxattr(body)
        self._has_capabilities |= name == codec.CAPABILITIES
        attributes.extended("setxattr", scratch.own(inode), name, value, flags)
        if name == attributes.ACCESS_LIST:  # The kernel does not know that this sets the mode.
            self._slots.kernel.notify([reading.invalidate_attributes(inode.number)])
        return b""

    def _removexattr(self, scratch: Scratch, inode: Inode, body: bytes) -> bytes:
        attributes.extended("removexattr", scratch.own(inode), reading.parse_name(body))
        return b""

    def _ask_disk(self, call: str, number: int, *arguments: str) -> object:
        """None for an input, which has no extended attributes."""
        if (scratch := self.claims.get(number)) is not None:
            with scratch.lock:
                if node := scratch.nodes.get(number):
                    return attributes.extended(call, node, *arguments)
        return None

    def _getxattr(self, number: int, body: bytes) -> bytes:
        value = self._ask_disk("getxattr", number, codec.parse_getxattr(body))
        if not isinstance(value, bytes):
            raise refuse(errno.ENODATA)
        return _fitted(value, codec.parse_room(body))

    def _listxattr(self, number: int, body: bytes) -> bytes:
        names = cast("list[str]", self._ask_disk("listxattr", number) or [])
        return _fitted(os.fsencode("".join(f"{name}\0" for name in names)), codec.parse_room(body))


def _fitted(value: bytes, room: int) -> bytes:
    if room and len(value) > room:
        raise refuse(errno.ERANGE)
    return value if room else codec.size(len(value))
