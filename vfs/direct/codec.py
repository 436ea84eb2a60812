"""What a filesystem that takes writes needs of the FUSE protocol beyond `cached.codec`. No I/O."""

import os
import struct
from typing import NamedTuple

from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.codec import FOREVER, Op, ProtocolError, fields

MAX_WRITE = 1 << 20
REQUEST_BUFFER = MAX_WRITE + 4096
NOW = 1 << 127
"""In place of a time: whatever the disk's clock says."""
CAPABILITIES = "security.capability"
RENAME_EXCHANGE, RENAME_WHITEOUT = 2, 4

_BIG_WRITES = 1 << 5
# Without it, the kernel asks for a file's capabilities before every single write.
_HANDLE_KILLPRIV_V2 = 1 << 28
FEATURES = _BIG_WRITES | _HANDLE_KILLPRIV_V2

# Every write is a request, and stdio and Python size their buffers by this.
_BLOCK_SIZE = 1 << 17
_SECOND = 1_000_000_000
_FROM_CACHE, _WRITE_DROPS_SETID = 1, 4
_MODE, _USER, _GROUP, _SIZE, _ATIME, _MTIME, _ATIME_NOW, _MTIME_NOW, _DROPS_SETID = (
    1 << bit for bit in (0, 1, 2, 3, 4, 5, 7, 8, 11)
)
_WRITE_OP, _MAKING = int(Op.WRITE), frozenset([Op.MKNOD, Op.MKDIR, Op.SYMLINK])
_CAPABILITIES = CAPABILITIES.encode()
_CALLER_AT, _BODY_AT = 24, 40

_HEADER = struct.Struct("<IIQQ")
_ENTRY = struct.Struct("<Q8xQQ8xQQQqqqIIIIIIIII4x")
_CALLER = struct.Struct("<II8x")
_MKNOD = struct.Struct("<16xII8x")
_MKDIR = struct.Struct("<16xI4x")
_NUMBER = struct.Struct("<Q")
_RENAME2 = struct.Struct("<QI4x")
_WRITE = struct.Struct("<8xQII16x")
_WHOLE_WRITE = struct.Struct("<8xQQ24xQ4xI16x")
_WRITTEN = struct.Struct("<I4xQI4x")
_WRITE_FLAGS = struct.Struct("<4xI52xI")
_SETATTR = struct.Struct("<I12xQ8xqq8xII4xI4xII4x")
_FALLOCATE = struct.Struct("<8xQQI4x")
_XATTR = struct.Struct("<II")
_SIZE_OUT = struct.Struct("<I4x")
_STATFS = struct.Struct("<QQQQQIII28x")


class NewAttributes(NamedTuple):
    """None leaves one alone, and so does -1 for an owner."""

    mode: int | None
    owner: tuple[int, int]
    size: int | None
    atime_ns: int | None
    mtime_ns: int | None
    drops_setid: bool


def parse_request(message: bytes) -> tuple[int, int, int, bytes]:
    """As `cached.codec`'s, for a view of a buffer that the next request will overwrite.

    The body of a WRITE stays a view. That of a request which makes a file starts with its caller.
    """
    length, operation, unique, inode = fields(_HEADER, message)
    if length != len(message) or length < _BODY_AT:
        raise ProtocolError(f"a request of {len(message)} bytes claims {length}")
    if operation == _WRITE_OP:
        return operation, unique, inode, message[_BODY_AT:]
    start = _CALLER_AT if operation in _MAKING else _BODY_AT
    return operation, unique, inode, bytes(message[start:])


def parse_header(message: bytes) -> tuple[int, ...]:
    """The operation, the request's id and the inode."""
    return fields(_HEADER, message)[1:]


def asks_for_capabilities(getxattr: bytes) -> bool:
    return getxattr[_BODY_AT + _XATTR.size : -1] == _CAPABILITIES


def is_write_back(buffer: bytearray) -> bool:
    """Whether a request is a WRITE of a mapping's pages, for which no process may be waiting."""
    operation, flags = _WRITE_FLAGS.unpack_from(buffer)
    return bool(operation == _WRITE_OP and flags & _FROM_CACHE)


def _two_names(body: bytes) -> tuple[str, str]:
    middle = body.find(0) + 1
    return codec.parse_name(body[:middle]), codec.parse_name(body[middle:])


def parse_caller(body: bytes) -> tuple[int, int]:
    user, group = fields(_CALLER, body)
    return user, group


def parse_mknod(body: bytes) -> tuple[str, int, int]:
    """The name, the mode and the device."""
    mode, device = fields(_MKNOD, body)
    return codec.parse_name(body[_MKNOD.size :]), mode, device


def parse_mkdir(body: bytes) -> tuple[str, int]:
    return codec.parse_name(body[_MKDIR.size :]), fields(_MKDIR, body)[0]


def parse_symlink(body: bytes) -> tuple[str, str]:
    """The name and the target."""
    return _two_names(body[_CALLER.size :])


def parse_link(body: bytes) -> tuple[int, str]:
    """The file's inode, and its new name."""
    return fields(_NUMBER, body)[0], codec.parse_name(body[_NUMBER.size :])


def parse_rename(body: bytes, *, has_flags: bool) -> tuple[str, int, str, int]:
    """The old name, the new directory, the new name and the flags."""
    layout = _RENAME2 if has_flags else _NUMBER
    directory, *flags = fields(layout, body)
    old, new = _two_names(body[layout.size :])
    return old, directory, new, sum(flags)


def parse_write(body: bytes) -> tuple[int, bytes, bool, bool]:
    """The offset, the data, whether it is a write-back, and whether setuid and setgid must go."""
    offset, size, flags = fields(_WRITE, body)
    data = body[_WRITE.size :]
    if len(data) != size:
        raise ProtocolError(f"a write of {len(data)} bytes claims {size}")
    return offset, data, bool(flags & _FROM_CACHE), bool(flags & _WRITE_DROPS_SETID)


def parse_whole_write(request: bytes) -> tuple[int, int, int, bool, bytes]:
    """The request's id, the inode, the offset, whether setuid and setgid must go, and the data."""
    unique, inode, offset, flags = fields(_WHOLE_WRITE, request)
    return unique, inode, offset, bool(flags & _WRITE_DROPS_SETID), request[_WHOLE_WRITE.size :]


def parse_setattr(body: bytes) -> NewAttributes:
    given, size, atime, mtime, atime_ns, mtime_ns, mode, user, group = fields(_SETATTR, body)
    atime_ns = NOW if given & _ATIME_NOW else atime * _SECOND + atime_ns
    mtime_ns = NOW if given & _MTIME_NOW else mtime * _SECOND + mtime_ns
    return NewAttributes(
        mode if given & _MODE else None,
        (user if given & _USER else -1, group if given & _GROUP else -1),
        size if given & _SIZE else None,
        atime_ns if given & _ATIME else None,
        mtime_ns if given & _MTIME else None,
        bool(given & _DROPS_SETID),
    )


def parse_fallocate(body: bytes) -> tuple[int, ...]:
    """The offset, the length and the mode."""
    return fields(_FALLOCATE, body)


def parse_room(body: bytes) -> int:
    """Of GETXATTR or LISTXATTR: how long the answer may be. With 0 it asks only for the length."""
    return fields(_XATTR, body)[0]


def parse_getxattr(body: bytes) -> str:
    return codec.parse_name(body[_XATTR.size :])


def parse_setxattr(body: bytes) -> tuple[str, bytes, int]:
    """The name, the value and the flags."""
    size, flags = fields(_XATTR, body)
    value_at = len(body) - size
    return codec.parse_name(body[_XATTR.size : value_at]), body[value_at:], flags


def entry(inode: int, status: os.stat_result, mode: int, links: int) -> bytes:
    """As `cached.codec`'s, for a file on disk."""
    atime, atime_ns = divmod(status.st_atime_ns, _SECOND)
    mtime, mtime_ns = divmod(status.st_mtime_ns, _SECOND)
    ctime, ctime_ns = divmod(status.st_ctime_ns, _SECOND)
    return _ENTRY.pack(
        inode, FOREVER, FOREVER,
        inode * codec.SPACING, status.st_size, status.st_blocks,
        atime, mtime, ctime, atime_ns, mtime_ns, ctime_ns,
        mode, links, status.st_uid, status.st_gid, status.st_rdev, _BLOCK_SIZE,
    )  # fmt: skip


def size(count: int) -> bytes:
    """The reply to WRITE, or to a request for the length of extended attributes."""
    return _SIZE_OUT.pack(count)


def written(unique: int, count: int) -> bytes:
    """The whole reply to WRITE."""
    return _WRITTEN.pack(_WRITTEN.size, unique, count)


def statfs(disk: os.statvfs_result) -> bytes:
    counts = disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree
    return _STATFS.pack(*counts, disk.f_bsize, disk.f_namemax, disk.f_frsize)
