"""Keeping the two names of a hard-linked input one file, under an overlay.

`ln f t` copies the input `f` up, and links to the copy. In a user namespace the overlay cannot
trace `t` back to `f`, so `f` keeps the input's inode number and `t` shows the copy's. `cp f t` then
takes them for two files, and empties both. No mount option prevents that. So before the link is
made, the name `f` is given to the copy afresh, and shows its number too.
"""

import os
import stat

from spawnfs.execution.launcher.program import seccomp
from spawnfs.execution.launcher.program.held_calls import HeldCall


def prepare(call: HeldCall) -> None:
    path, status = call.find()
    if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
        return
    above, _, name = path.rpartition("/")
    directory = call.open(above or "/")
    try:
        # An overlay gives its lower layer's files either high numbers, or a device of their own.
        is_plain = status.st_ino < 1 << 32 and status.st_dev == os.fstat(directory).st_dev
        if not is_plain and os.path.samestat(status, os.lstat(name, dir_fd=directory)):
            _rename_afresh(directory, name, status)
    finally:
        os.close(directory)


def _rename_afresh(directory: int, name: str, status: os.stat_result) -> None:
    twin, stand_in = (f".spawnfs-{os.urandom(8).hex()}" for _ in range(2))
    seccomp.link_unheard(directory, name, twin)
    try:
        if not os.path.samestat(status, os.lstat(twin, dir_fd=directory)):
            # A file cannot be renamed over itself, and other processes must never miss the name.
            _copy(directory, twin, stand_in, status)
            os.rename(stand_in, name, src_dir_fd=directory, dst_dir_fd=directory)
            os.rename(twin, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        for each in (twin, stand_in):
            if os.access(each, os.F_OK, dir_fd=directory):
                os.unlink(each, dir_fd=directory)


def _copy(directory: int, name: str, copy: str, status: os.stat_result) -> None:
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600, dir_fd=directory)

    with open(name, "rb", opener=opener) as old, open(copy, "xb", 0, opener=opener) as new:
        while os.sendfile(new.fileno(), old.fileno(), new.tell(), 1 << 30):
            pass
        os.chmod(new.fileno(), stat.S_IMODE(status.st_mode))
        os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
