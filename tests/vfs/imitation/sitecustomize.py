"""On PYTHONPATH, this makes each FUSE stack see a kernel that keeps its negative entries.

Such a kernel refuses to invalidate one, with ENOENT. So does this, and the real one never hears.
"""

import errno
import os
import struct

import pyfuse3

LOOKUP, READDIRPLUS, INVALIDATE_ENTRY = 1, 44, 3
SYMLINK, MKNOD, MKDIR, RENAME, LINK, RENAME2 = 6, 8, 9, 12, 13, 45
NAMES_AT = {SYMLINK: 0, MKNOD: 16, MKDIR: 8, RENAME: 8, LINK: 8, RENAME2: 16}
negative, asked = set(), {}
read, readv, write = os.read, os.readv, os.write
init, invalidate_entry = pyfuse3.init, pyfuse3.invalidate_entry


def answered(parent, name, inode, seconds):
    (negative.add if seconds and not inode else negative.discard)((parent, name))


def refuse_if_negative(parent, name):
    if (parent, name) in negative:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def is_fuse(descriptor):
    return os.fstat(descriptor).st_rdev == os.makedev(10, 229)


def note(request):
    operation, unique, parent = struct.unpack_from("<4xIQQ", request)
    name = request[40 + NAMES_AT.get(operation, 0) : -1]
    if operation in (RENAME, RENAME2):
        (parent,), name = struct.unpack_from("<Q", request, 40), name.partition(b"\0")[2]
    asked[unique] = operation, parent, name.partition(b"\0")[0]


def reading(descriptor, size):
    data = read(descriptor, size)
    if is_fuse(descriptor):
        note(data)
    return data


def reading_into(descriptor, buffers):
    size = readv(descriptor, buffers)
    if is_fuse(descriptor):
        note(bytes(buffers[0][:size]))
    return size


def writing(descriptor, data):
    if is_fuse(descriptor):
        code, unique = struct.unpack_from("<4xiQ", data)
        operation, parent, name = asked.pop(unique, (None, None, None))
        if code == INVALIDATE_ENTRY:
            refuse_if_negative(*struct.unpack_from("<Q", data, 16), data[32:-1])
        elif operation == LOOKUP and not code:
            answered(parent, name, *struct.unpack_from("<Q8xQ", data, 16))
        elif operation in NAMES_AT and not code:
            negative.discard((parent, name))
        elif operation == READDIRPLUS:
            at = 16
            while at < len(data):
                inode, length = struct.unpack_from("<Q136xI", data, at)
                if inode:
                    answered(parent, data[at + 152 : at + 152 + length], inode, 0)
                at += 152 + length + -length % 8
    return write(descriptor, data)


def starting(operations, *arguments):
    lookup = operations.lookup

    async def looking_up(parent, name, context):
        entry = await lookup(parent, name, context)
        answered(-parent, name, entry.st_ino, entry.entry_timeout)  # Apart from the other mount's.
        return entry

    operations.lookup = looking_up
    init(operations, *arguments)


def invalidating(parent, name):
    refuse_if_negative(-parent, name)
    invalidate_entry(parent, name)


os.read, os.readv, os.write = reading, reading_into, writing
pyfuse3.init, pyfuse3.invalidate_entry = starting, invalidating
