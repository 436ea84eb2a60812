"""Usage: deny.py WHAT,... COMMAND...   Runs a command as on a host that forbids something."""

import ctypes
import errno
import os
import platform
import struct
import sys

from spawnfs.base.python import original_environment, restore_signals

MOUNT, UNSHARE, CLONE, SECCOMP = {
    "x86_64": (165, 272, 56, 317),
    "aarch64": (40, 97, 220, 277),
}[platform.machine()]
CLONE3, LANDLOCK, NEW_USERS = 435, 444, 0x10000000
LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER, FIRST_ARGUMENT = 0, 16
FAIL, ALLOW = 0x50000, 0x7FFF0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def failing(call, code, flag=0):
    test = [(LOAD, 0, 0, FIRST_ARGUMENT), (JUMP_IF_SET, 0, 1, flag)] if flag else []
    jump = (JUMP_IF_EQUAL, 0, len(test) + 1, call)
    return [(LOAD, 0, 0, NUMBER), jump, *test, (RETURN, 0, 0, FAIL | code)]


STEPS = {
    # Ubuntu 24.04 lets a user make a namespace, but do nothing in it.
    "mounting": failing(MOUNT, errno.EACCES),
    # As a container's default filter does.
    "namespaces": [
        *failing(UNSHARE, errno.EPERM, NEW_USERS),
        *failing(CLONE, errno.EPERM, NEW_USERS),
        *failing(CLONE3, errno.ENOSYS),
    ],
    "landlock": failing(LANDLOCK, errno.ENOSYS),
    "seccomp": failing(SECCOMP, errno.EPERM),
}

steps = [*(step for what in sys.argv[1].split(",") for step in STEPS[what]), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
prctl = ctypes.CDLL(None).prctl
# Root need not give up privileges, so the setuid fusermount3 works for a user that it becomes.
assert os.geteuid() == 0 or prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER, program, 0, 0) == 0
restore_signals()
os.execvpe(sys.argv[2], sys.argv[2:], original_environment())
