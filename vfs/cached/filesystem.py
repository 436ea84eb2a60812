"""Answers the kernel's requests for `fuse-cached`: bytes in, bytes out."""

import collections
import errno
import logging
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeAlias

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
Row: TypeAlias = tuple[int, str, int, int, tuple[Inode, bytes] | None]
"""Of a listing: an offset, a name, an inode's number, a mode, and any entry to be cached."""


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

    features, max_write = 0, 4096
    parse = staticmethod(codec.parse_request)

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
        operation, unique, inode, body = self.parse(message)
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
        self._slots.kernel.can_expire = codec.can_expire(body)
        is_safe = async_reads.are_safe(*os.uname()[2:4])
        return codec.negotiate(
            body, async_reads=is_safe, features=self.features, max_write=self.max_write
        )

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
        directory, slot = self._directory(number)
        listing = self._listing(slot, directory)
        dots: list[Row] = [
            (1, ".", directory.number, directory.mode, None),
            (2, "..", directory.above, directory.mode, None),
        ]
        rest = range(max(0, start - len(dots)), len(listing))
        names = ((len(dots) + index + 1, listing[index]) for index in rest)
        return self._pack(chain(dots[start:], self._input_rows(slot, directory, names)), room)

    def _listing(self, slot: Slot, directory: SlotDirectory) -> list[str]:
        try:
            listing = slot.listing(directory)
        except BackingError as error:
            slot.report.fault(error.at(directory.prefix[:-1]))
            raise
        if slot.report.listed is not None:
            slot.report.listed.add(directory.prefix[:-1])
        return listing

    def _input_rows(
        self, slot: Slot, directory: SlotDirectory, names: Iterable[tuple[int, str]]
    ) -> Iterator[Row]:
        for offset, name in names:
            try:
                child = slot.child(directory, name, wake=False)
            except BackingError as error:
                slot.report.fault(error.at(directory.prefix + name))
                continue
            if child is not None:
                # Under audit, a listed name must still be looked up before it is used.
                cache = name in directory.children and not slot.report.auditing
                cached = (child, _entry(child)) if cache else None
                yield offset, name, child.number, child.mode, cached

    def _pack(self, rows: Iterable[Row], room: int) -> bytes:
        """As many as fit."""
        records, shown = [], []
        for offset, name, number, mode, cached in rows:
            record = codec.listed(
                cached[1] if cached else codec.NO_ENTRY, number, mode, name, offset
            )
            room -= len(record)
            if room < 0:
                break
            records.append(record)
            if cached:
                shown.append(cached[0])
        for inode in shown:
            self.inodes.remember(inode)
        return b"".join(records)

    def _forget(self, number: int, body: bytes) -> None:
        self._forget_inode(number, codec.parse_forget(body))

    def _batch_forget(self, _: int, body: bytes) -> None:
        for number, count in codec.parse_batch_forget(body):
            self._forget_inode(number, count)

    def _forget_inode(self, number: int, count: int) -> None:
        self.inodes.forget(number, count)
