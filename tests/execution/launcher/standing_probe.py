"""A command that leaves all it can in its sandbox, or one that describes all it finds there."""

import contextlib
import ctypes
import json
import os
import platform
import resource
import signal
import socket
import subprocess
import sys

libc = ctypes.CDLL(None)
PLACES = ["/tmp", "/tmp/spawnfs-sandbox", "/dev", "/dev/shm", "/dev/pts", ".", *sys.argv[3:]]
ADD_KEY, KEYCTL = {"x86_64": (248, 250), "aarch64": (217, 219)}.get(platform.machine(), (0, 0))
PORT = ("127.0.0.1", 45678)


def each_place(change):
    for place in PLACES:
        with contextlib.suppress(OSError):
            change(place)


def files():
    each_place(lambda place: open(f"{place}/left", "w").close())


def attributes():
    each_place(lambda place: os.setxattr(place, "user.left", b"x"))
    each_place(lambda place: os.chmod(place, 0o711))
    with contextlib.suppress(OSError):
        os.chmod("/dev/pts/ptmx", 0o600)


def a_moved_view():
    os.rename("/tmp/spawnfs-sandbox", "/tmp/moved")


def a_file_beside_the_view():
    open("../left", "w").close()


def processes():
    script = "trap '' TERM HUP; while :; do sleep 1; done"
    subprocess.Popen(["sh", "-c", script], start_new_session=True)
    subprocess.Popen(["sh", "-c", "kill -STOP $$"])


def mounts():
    libc.mount(b"left", b"/tmp", b"tmpfs", 0, None)
    libc.umount2(b"/tmp", 2)
    subprocess.Popen(["unshare", "-Urm", "sh", "-c", "mount -t tmpfs left /tmp; sleep 100"])


def ipc():
    assert libc.shmget(7, 4096, 0o1600) >= 0
    assert libc.semget(7, 1, 0o1600) >= 0
    assert libc.msgget(7, 0o1600) >= 0
    assert ctypes.CDLL("librt.so.1").mq_open(b"/left", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0


def sockets():
    server = socket.socket()
    server.bind(PORT)
    server.listen()
    client = socket.create_connection(PORT)
    server.accept()[0].close()  # The port now waits a minute before it is free.
    client.close()
    abstract = socket.socket(socket.AF_UNIX)
    abstract.bind("\0left")
    # One that is sent to itself outlives every process.
    ours, theirs = socket.socketpair()
    socket.send_fds(ours, [b"x"], [abstract.fileno(), theirs.fileno()])


def keys():
    if ADD_KEY:
        libc.syscall(ADD_KEY, b"user", b"left", b"x", 1, ctypes.c_int(-4))


def limits():
    resource.prlimit(1, resource.RLIMIT_NOFILE, (64, 64))
    resource.prlimit(1, resource.RLIMIT_FSIZE, (0, 0))


def settings():
    for name, value in (("oom_score_adj", "500"), ("coredump_filter", "0"), ("mem", "x")):
        with contextlib.suppress(OSError), open(f"/proc/1/{name}", "w") as file:
            file.write(value)


def scheduling():
    for change in (
        lambda: os.setpriority(os.PRIO_PROCESS, 1, 10),
        lambda: os.setpriority(os.PRIO_PGRP, 0, 10),
        lambda: os.sched_setaffinity(1, [0]),
        lambda: os.sched_setscheduler(1, os.SCHED_IDLE, os.sched_param(0)),
    ):
        with contextlib.suppress(OSError):
            change()


def signals():
    for number in signal.valid_signals():
        with contextlib.suppress(OSError):
            os.kill(1, number)


LEAVINGS = [
    files, attributes, a_moved_view, a_file_beside_the_view, processes, mounts, ipc, sockets, keys,
    limits, settings, scheduling, signals,
]  # fmt: skip


def read(path):
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()


def can_bind(family, address):
    with socket.socket(family) as each, contextlib.suppress(OSError):
        return each.bind(address) is None


def has_key():
    """Asking makes a keyring, and so has the sandbox replaced. Ask only when it matters."""
    return bool(KEYCTL) and libc.syscall(KEYCTL, 10, ctypes.c_int(-4), b"user", b"left", 0) > 0


def describe():
    return {
        "places": [(os.listdir(p), os.stat(p).st_mode, os.listxattr(p)) for p in PLACES],
        "ptmx": os.stat("/dev/pts/ptmx").st_mode,
        "processes": [os.getpid(), *filter(str.isdigit, os.listdir("/proc"))],
        "descriptors": os.listdir("/proc/self/fd"),
        "launcher in reach": [os.access(f"/proc/1/{name}/.", os.F_OK) for name in ("root", "cwd")],
        "mounts": read("/proc/self/mounts").count("left"),
        "ipc": [read(f"/proc/sysvipc/{kind}").count("\n") for kind in ("shm", "sem", "msg")],
        "queue": ctypes.CDLL("librt.so.1").mq_open(b"/left", os.O_RDONLY),
        "sockets": [can_bind(socket.AF_INET, PORT), can_bind(socket.AF_UNIX, "\0left")],
        "keys": sys.argv[2] == "keys" and has_key(),
        "own": [read(f"/proc/self/{n}") for n in ("limits", "oom_score_adj", "coredump_filter")],
        "scheduling": [os.nice(0), [*os.sched_getaffinity(0)], os.sched_getscheduler(0)],
    }


if __name__ == "__main__":
    if sys.argv[1] == "describe":
        print(json.dumps(describe()))
    else:
        for name in sys.argv[2].split(","):
            globals()[name]()
