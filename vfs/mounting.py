"""Mounting and unmounting FUSE without root."""

import errno
import os
import socket
import subprocess
import sys
from collections.abc import Sequence

from spawnfs.base.errors import UnavailableError, describe
from spawnfs.base.paths import find_program

_INSTALL = "install FUSE 3 (apt install fuse3)"
_DEVICE = (
    "load the fuse module and let this user open /dev/fuse (in a container, --device /dev/fuse)"
)


def require_fuse() -> str:
    """The path of fusermount3, if FUSE stands a chance on this Linux host."""
    # Bazel starts the sandboxfs command with whatever PATH it has.
    program = find_program("fusermount3")
    if program is None:
        raise UnavailableError("fusermount3 is not on PATH", _INSTALL)
    try:
        descriptor = os.open("/dev/fuse", os.O_RDWR)
    except OSError as error:
        raise UnavailableError(f"cannot open {describe(error)}", _DEVICE) from None
    device = os.fstat(descriptor).st_rdev
    os.close(descriptor)
    if device != os.makedev(10, 229):
        raise UnavailableError("/dev/fuse is not the FUSE device", _DEVICE)
    return program


def mount(mount_point: str, options: Sequence[str]) -> int:
    """Mounts, and returns the descriptor on which the kernel sends its requests."""
    program = require_fuse()
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            done = subprocess.run(
                [program, "-o", ",".join(options), "--", mount_point],
                env={**os.environ, "_FUSE_COMMFD": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        descriptors = [] if done.returncode else socket.recv_fds(ours, 1, 1)[1]
    if not descriptors:
        said = done.stderr.decode(errors="replace").strip() or "fusermount3 failed"
        remedy = "allow this user to mount there (in a container, --cap-add SYS_ADMIN)"
        if "allow_other" in options and os.geteuid():
            remedy = f"add user_allow_other to /etc/fuse.conf, or use --allow self; else {remedy}"
        raise UnavailableError(f"cannot mount FUSE at {mount_point}: {said}", remedy)
    os.set_inheritable(descriptors[0], False)
    return descriptors[0]


def unmount(mount_point: str, *, force: bool = True) -> bool:
    """Whether it worked. With `force`, it works on a busy mount too."""
    if sys.platform == "linux":
        program = find_program("fusermount3") or "fusermount3"
        command = [program, "-uz" if force else "-u", "--", mount_point]
    else:
        command = ["/sbin/umount", *(["-f"] if force else []), mount_point]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return False
    return done.returncode == 0


def is_mounted(mount_point: str) -> bool:
    """For a path with no link in it. `os.path.ismount` would resolve it, at ten times the cost."""
    try:
        return os.lstat(mount_point).st_dev != os.lstat(os.path.dirname(mount_point)).st_dev
    except OSError:
        return False


def is_dead(mount_point: str) -> bool:
    """Whether the process that served this mount has gone."""
    try:
        # The kernel can answer stat from its cache; it always asks the filesystem for statfs.
        os.statvfs(mount_point)
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED, errno.ENXIO)
    return False


def clear_dead_mount(mount_point: str) -> None:
    """Removes what a killed process left. A live mount stays."""
    while is_dead(mount_point):
        if not unmount(mount_point):
            raise UnavailableError(
                f"a dead mount at {mount_point} could not be cleared",
                f"unmount it with `fusermount3 -uz` or `umount -f`, or {_INSTALL}",
            )
