"""The Linux system calls that `os` lacks, in some builds of Python or in all."""

import ctypes
import os

MOUNTS, IPC, USERS, PROCESSES, NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, NO_EXEC, REMOUNT = 1, 2, 4, 8, 32
BIND, RECURSIVE, SLAVE, SHARED = 1 << 12, 1 << 14, 1 << 19, 1 << 20
DIE_WITH_PARENT, DROP_CAPABILITY, ADOPT_ORPHANS, NO_NEW_PRIVILEGES = 1, 24, 36, 38
HANDLE = getattr(os, "O_PATH", 0o10000000)
_DETACH, _NO_FOLLOW = 2, 8
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1

Int, Word = ctypes.c_int32, ctypes.c_uint64
buffer, address_of = ctypes.create_string_buffer, ctypes.addressof

_libc = ctypes.CDLL(None, use_errno=True)


def _call(result: int, path: str = "") -> None:
    if result:
        raise OSError(ctypes.get_errno(), "", path)


def call(number: int, *arguments: int | bytes) -> int:
    """A system call that the C library may have no function for."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc.syscall(ctypes.c_long(number), *words)
    _call(result < 0)
    return result


def unshare(namespaces: int) -> None:
    _call(_libc.unshare(namespaces))


def join(namespace: int) -> None:
    _call(_libc.setns(namespace, 0))


def mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    *words, data = map(os.fsencode, (source, target, kind, options))
    _call(_libc.mount(*words, ctypes.c_ulong(flags), data), target)


def detach(target: bytes) -> bool:
    return not _libc.umount2(target, _DETACH | _NO_FOLLOW)


def control(option: int, value: int, data: bytes | None = None) -> bool:
    """`prctl`, for this process or thread."""
    return not _libc.prctl(option, ctypes.c_ulong(value), data, None, None)


def ask(descriptor: int, request: int, argument: int) -> bool:
    """`ioctl`."""
    return not _libc.ioctl(descriptor, ctypes.c_ulong(request), ctypes.c_ulong(argument))


def raise_loopback(any_socket: int) -> None:
    request = ctypes.create_string_buffer(b"lo".ljust(16, b"\0") + bytes(ctypes.c_short(_UP)), 40)
    _call(_libc.ioctl(any_socket, ctypes.c_ulong(_SET_INTERFACE_FLAGS), request))


def contents(descriptor: int) -> bytes:
    """All of a file in /proc, as it is now."""
    data = b""
    while chunk := os.pread(descriptor, 1 << 16, len(data)):
        data += chunk
    return data


def stat_fields(pid: int | str) -> list[bytes]:
    """Those of /proc/PID/stat that follow the name, which may itself hold spaces and brackets."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
