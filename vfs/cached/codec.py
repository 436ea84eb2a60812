"""The part of Linux's FUSE protocol (7.31) that a read-only filesystem needs. No I/O here."""

import enum
import os
import struct
from collections.abc import Iterator


class Op(enum.IntEnum):
    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    OPEN = 14
    READ = 15
    WRITE = 16
    STATFS = 17
    RELEASE = 18
    FSYNC = 20
    SETXATTR = 21
    GETXATTR = 22
    LISTXATTR = 23
    REMOVEXATTR = 24
    FLUSH = 25
    INIT = 26
    OPENDIR = 27
    READDIR = 28
    RELEASEDIR = 29
    FSYNCDIR = 30
    ACCESS = 34
    CREATE = 35
    INTERRUPT = 36
    DESTROY = 38
    IOCTL = 39
    POLL = 40
    BATCH_FORGET = 42
    FALLOCATE = 43
    READDIRPLUS = 44
    RENAME2 = 45
    LSEEK = 46
    COPY_FILE_RANGE = 47
    SYNCFS = 50
    TMPFILE = 51
    STATX = 52


class ProtocolError(Exception):
    """The kernel's side sent something that the protocol does not allow."""


FOREVER = 10 * 365 * 24 * 3600
MAX_READ = 1 << 20
REQUEST_BUFFER = 1 << 14

_ASYNC_READ = 1 << 0
_DO_READDIRPLUS = 1 << 13
_NO_OPEN_SUPPORT = 1 << 17
_PARALLEL_DIROPS = 1 << 18
_MAX_PAGES = 1 << 22
_CACHE_SYMLINKS = 1 << 23
_NO_OPENDIR_SUPPORT = 1 << 24
_EXPIRE_ONLY = 1
_INVALIDATE_ENTRY = 3
_BY_HANDLE = 1
_NEEDED = _DO_READDIRPLUS | _NO_OPEN_SUPPORT | _NO_OPENDIR_SUPPORT
_WANTED = _DO_READDIRPLUS | _PARALLEL_DIROPS | _MAX_PAGES | _CACHE_SYMLINKS

_IN = struct.Struct("<IIQQ16x")
_OUT = struct.Struct("<IiQ")
_ATTRIBUTES = "QQQqqqIIIIIII4xI4x"
_ENTRY = struct.Struct("<Q8xQQ8x" + _ATTRIBUTES)
_DIRENT = struct.Struct("<QQII")
_READ = struct.Struct("<8xQI")
_COUNT = struct.Struct("<Q")
_BATCH = struct.Struct("<I4x")
_PAIR = struct.Struct("<QQ")
_NAME_IN = struct.Struct("<QII")
_INIT_IN = struct.Struct("<IIII")
_INIT_OUT = struct.Struct("<IIIIHHIIH34x")
_LASTS, _ATTRIBUTES_AT = slice(24, 32), 40
# An overlay sets bit 63 of the inode numbers that it shows. JavaScript holds them as doubles, which
# that high cannot tell neighbours apart, so two inputs would pass for one file.
SPACING = 1 << 11
_USER, _GROUP = os.getuid(), os.getgid()
_PADDING = [bytes(-size % 8) for size in range(8)]

NO_ENTRY = bytes(_ENTRY.size)
"""A name that the kernel must not cache: in a listing it is shown, and to LOOKUP it is missing."""
MISSING = _ENTRY.pack(0, FOREVER, *[0] * 15)
"""In reply to LOOKUP, a name for the kernel to cache as missing."""


def parse_request(message: bytes) -> tuple[int, int, int, bytes]:
    """The operation, the request's id, the inode and the body."""
    if len(message) < _IN.size:
        raise ProtocolError("a request is shorter than its header")
    length, operation, unique, inode = _IN.unpack_from(message)
    if length != len(message):
        raise ProtocolError(f"a request of {len(message)} bytes claims {length}")
    return operation, unique, inode, message[_IN.size :]


def fields(layout: struct.Struct, body: bytes) -> tuple[int, ...]:
    if len(body) < layout.size:
        raise ProtocolError("a request's body is cut short")
    return layout.unpack_from(body)


def parse_name(body: bytes) -> str:
    if len(body) < 2 or body[-1]:
        raise ProtocolError("a name is empty or has no end")
    return body[:-1].decode("utf-8", "surrogateescape")


def parse_read(body: bytes) -> tuple[int, ...]:
    """The offset and size of READ or READDIRPLUS."""
    return fields(_READ, body)


def is_for_a_read(body: bytes) -> bool:
    """Whether a GETATTR comes from a read at the end of a file, and not from `stat`."""
    return bool(fields(_BATCH, body)[0] & _BY_HANDLE)


def parse_forget(body: bytes) -> int:
    return fields(_COUNT, body)[0]


def parse_batch_forget(body: bytes) -> Iterator[tuple[int, int]]:
    size = fields(_BATCH, body)[0] * _PAIR.size
    pairs = body[_BATCH.size : _BATCH.size + size]
    if len(pairs) != size:
        raise ProtocolError("a batch of inodes to forget is cut short")
    return _PAIR.iter_unpack(pairs)


def negotiate(body: bytes, *, async_reads: bool, features: int, max_write: int) -> bytes:
    """The reply to INIT. `features` are flags to ask for beside those that reading needs."""
    major, minor, readahead, offered = fields(_INIT_IN, body)
    if major != 7 or offered & _NEEDED != _NEEDED:
        raise ProtocolError(f"this kernel's FUSE {major}.{minor} cannot skip open requests")
    agreed = offered & (_WANTED | features | (_ASYNC_READ if async_reads else 0))
    return _INIT_OUT.pack(7, 31, readahead, agreed, 64, 48, max_write, 1, MAX_READ // 4096)


def can_expire(init: bytes) -> bool:
    """Whether `expire_entry` keeps the name. Before FUSE 7.38, in Linux 6.2, it removes it."""
    return fields(_INIT_IN, init)[1] >= 38


def reply(unique: int, body: bytes) -> bytes:
    return _OUT.pack(_OUT.size + len(body), 0, unique) + body


def failure(unique: int, code: int) -> bytes:
    return _OUT.pack(_OUT.size, -code, unique)


def entry(inode: int, mode: int, size: int, mtime_ns: int, lasts: int = FOREVER) -> bytes:
    """A name's inode, for the kernel to keep until told otherwise, and its attributes."""
    seconds, nanos = divmod(mtime_ns, 1_000_000_000)
    return _ENTRY.pack(
        inode, FOREVER, lasts,
        inode * SPACING, size, (size + 511) >> 9, seconds, seconds, seconds, nanos, nanos, nanos,
        mode, 1, _USER, _GROUP, 4096,
    )  # fmt: skip


def attributes(packed_entry: bytes) -> bytes:
    """The reply to GETATTR."""
    return packed_entry[_LASTS] + bytes(8) + packed_entry[_ATTRIBUTES_AT:]


def listed(packed_entry: bytes, inode: int, mode: int, name: str, next_offset: int) -> bytes:
    """One record of the reply to READDIRPLUS."""
    raw = name.encode("utf-8", "surrogateescape")
    head = _DIRENT.pack(inode * SPACING, next_offset, len(raw), mode >> 12)
    return packed_entry + head + raw + _PADDING[len(raw) & 7]


def statfs() -> bytes:
    return struct.pack("<40xIII28x", 4096, 255, 4096)


def _notification(code: int, body: bytes) -> bytes:
    return _OUT.pack(_OUT.size + len(body), code, 0) + body


def invalidate_inode(inode: int) -> bytes:
    """Drops an inode's attributes and pages; for a directory, its listing."""
    return _notification(2, struct.pack("<Qqq", inode, 0, 0))


def invalidate_attributes(inode: int) -> bytes:
    """Takes no lock in the kernel, so it can be sent from inside any request."""
    return _notification(2, struct.pack("<Qqq", inode, -1, 0))


def invalidate_entry(parent: int, name: str, flags: int = 0) -> bytes:
    raw = name.encode("utf-8", "surrogateescape")
    return _notification(_INVALIDATE_ENTRY, _NAME_IN.pack(parent, len(raw), flags) + raw + b"\0")


def entry_of(notice: bytes) -> tuple[int, str] | None:
    """The parent and the name, if a notice is about a name."""
    if _OUT.unpack_from(notice)[1] != _INVALIDATE_ENTRY:
        return None
    body = notice[_OUT.size :]
    return _NAME_IN.unpack_from(body)[0], parse_name(body[_NAME_IN.size :])


def expire_entry(parent: int, name: str) -> bytes:
    """Has the kernel look a name up again before its next use, but keep its inode till then."""
    return invalidate_entry(parent, name, _EXPIRE_ONLY)
