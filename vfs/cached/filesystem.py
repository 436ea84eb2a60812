"""Answers the kernel's requests for `fuse-cached`: bytes in, bytes out."""

import collections
import errno
import logging
import os
import stat
import time
from collections.abc import Callable

from spawnfs.base.errors import refuse
from spawnfs.vfs.cached import async_reads, codec
from spawnfs.vfs.cached.codec import Op
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.cached.missing_names import MissingNames
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.cached.recording import RecordedFile
from spawnfs.vfs.cached.slot import Slot
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.inodes import ROOT_INODE, Inline, Inode, InodeTable, Leaf, Version
from spawnfs.vfs.negative_entries import TRIAL_NAME

_log = logging.getLogger(__name__)
_DOTS = (".", "..")


def _entry(inode: SlotDirectory | Leaf) -> bytes:
    if isinstance(inode, Leaf):
        # An empty file causes no READ. If its size is never cached, a read causes a GETATTR.
        lasts = codec.FOREVER if inode.size or type(inode) is not RecordedFile else 0
        return codec.entry(inode.number, inode.mode, inode.size, inode.mtime_ns, lasts)
    return codec.entry(inode.number, inode.mode, 4096, inode.mtime_ns)


class CachedFilesystem:
    """Every operation left out gets ENOSYS, after which the kernel stops sending it.

    That goes for OPEN, OPENDIR and FLUSH too, and is why a warm file costs no request at all.
    """

    def __init__(self, slots: SlotPool) -> None:
        self._slots = slots
        self.inodes = InodeTable()
        self.missing_names: MissingNames | None = None
        """Only for a kernel that cannot drop a negative entry."""
        self._counts: collections.defaultdict[int, int] = collections.defaultdict(int)
        self._root = codec.entry(ROOT_INODE, stat.S_IFDIR | 0o500, 4096, time.time_ns())
        # Each takes the inode's number and the request's body.
        self._handlers: dict[int, Callable[[int, bytes], bytes | None]] = {
            Op.INIT: self._init,
            Op.LOOKUP: self._lookup,
            Op.GETATTR: self._getattr,
            Op.READ: self._read,
            Op.READLINK: self._readlink,
            Op.READDIRPLUS: self._readdirplus,
            Op.STATFS: lambda *_: codec.statfs(),
            Op.FORGET: self._forget,
            Op.BATCH_FORGET: self._batch_forget,
            Op.INTERRUPT: lambda *_: None,
            Op.DESTROY: lambda *_: b"",
        }

    def request_counts(self) -> dict[str, int]:
        known = {op.value: op.name.lower() for op in Op}
        return {known.get(op, f"op{op}"): count for op, count in dict(self._counts).items()}

    def answer(self, message: bytes) -> bytes | None:
        """The reply to one request, or None for those that take no reply."""
        operation, unique, inode, body = codec.parse_request(message)
        self._counts[operation] += 1
        handler = self._handlers.get(operation)
        if handler is None:
            return codec.failure(unique, errno.ENOSYS)
        self._slots.in_flight[unique] = (time.monotonic(), self.inodes.get(inode))
        try:
            result = handler(inode, body)
        except OSError as error:
            return codec.failure(unique, error.errno or errno.EIO)
        except BackingError:
            # Not ENOENT: an overlay would cache that, and a compiler would try the next directory.
            return codec.failure(unique, errno.EIO)
        except codec.ProtocolError as error:
            _log.error("%s", error)
            return codec.failure(unique, errno.EPROTO)
        finally:
            del self._slots.in_flight[unique]
        return None if result is None else codec.reply(unique, result)

    def _inode(self, number: int) -> Inode:
        inode = self.inodes.get(number)
        if inode is None:
            raise refuse(errno.ESTALE)
        return inode

    def _directory(self, number: int) -> tuple[SlotDirectory, Slot]:
        inode = self._inode(number)
        if not isinstance(inode, SlotDirectory):
            raise refuse(errno.ENOTDIR)
        slot = self._slots.named.get(inode.slot)
        if slot is None:
            raise refuse(errno.ESTALE)
        return inode, slot

    def _init(self, _: int, body: bytes) -> bytes:
        return codec.negotiate(body, async_reads=async_reads.are_safe(*os.uname()[2:4]))

    def _lookup(self, parent: int, body: bytes) -> bytes:
        name = codec.parse_name(body)
        child: SlotDirectory | Leaf | None
        if parent == ROOT_INODE:
            slot = self._slots.named.get(name)
            if slot is None:
                return codec.MISSING if name == TRIAL_NAME else codec.NO_ENTRY
            child = slot.root
        else:
            directory, slot = self._directory(parent)
            try:
                child = slot.child(directory, name)
            except BackingError as error:
                slot.report.fault(error.at(directory.prefix + name))
                raise
            if slot.report.missed is not None:
                slot.report.looked_up(directory.prefix + name, child is not None)
            if child is None:
                if self.missing_names is None:
                    return codec.MISSING
                auditing = slot.report.auditing  # The next audit would have the name dropped.
                return codec.NO_ENTRY if auditing else self.missing_names.reply(directory, name)
        self.inodes.remember(child)
        return _entry(child)

    def _getattr(self, number: int, body: bytes) -> bytes:
        inode = None if number == ROOT_INODE else self._inode(number)
        if type(inode) is RecordedFile and codec.is_for_a_read(body):
            inode.record_read()
        packed = _entry(inode) if isinstance(inode, SlotDirectory | Leaf) else self._root
        return codec.attributes(packed)

    def _read(self, number: int, body: bytes) -> bytes:
        offset, size = codec.parse_read(body)
        inode = self._inode(number)
        if isinstance(inode, Inline):
            return inode.data[offset : offset + size]
        if not isinstance(inode, Version):
            raise refuse(errno.EISDIR)
        if offset >= inode.size:
            return b""
        try:
            data = inode.open_and_read(offset, size)
        except BackingError as error:
            self._slots.fault(inode, error)
            raise
        if inode.being_written:
            self._slots.distrust()
        return data

    def _readlink(self, number: int, _: bytes) -> bytes:
        inode = self._inode(number)
        if not isinstance(inode, Inline):
            raise refuse(errno.EINVAL)
        return inode.data

    def _readdirplus(self, number: int, body: bytes) -> bytes:
        start, room = codec.parse_read(body)
        if number == ROOT_INODE:
            return b""
        (directory, slot), records = self._directory(number), []
        try:
            listing = slot.listing(directory)
        except BackingError as error:
            slot.report.fault(error.at(directory.prefix[:-1]))
            raise
        if slot.report.listed is not None:
            slot.report.listed.add(directory.prefix[:-1])
        cached: list[Inode] = []
        for index in range(start, len(listing) + len(_DOTS)):
            child: SlotDirectory | Leaf | None = directory
            name = _DOTS[index] if index < len(_DOTS) else listing[index - len(_DOTS)]
            if index >= len(_DOTS):
                try:
                    child = slot.child(directory, name, wake=False)
                except BackingError as error:
                    slot.report.fault(error.at(directory.prefix + name))
                    continue
            if child is None:
                continue
            # Under audit, a listed name must still be looked up before it is used.
            cache = name in directory.children and not slot.report.auditing
            entry = _entry(child) if cache else codec.NO_ENTRY
            number = directory.above if name == ".." else child.number
            record = codec.listed(entry, number, child.mode, name, index + 1)
            room -= len(record)
            if room < 0:
                break
            records.append(record)
            if cache:
                cached.append(child)
        for inode in cached:
            self.inodes.remember(inode)
        return b"".join(records)

    def _forget(self, number: int, body: bytes) -> None:
        self.inodes.forget(number, codec.parse_forget(body))

    def _batch_forget(self, _: int, body: bytes) -> None:
        for number, count in codec.parse_batch_forget(body):
            self.inodes.forget(number, count)
