"""A filesystem of two files. One operation on `slow` waits for as long as the test likes."""

import contextlib
import errno
import os
import stat
import subprocess
import sys
import threading


@contextlib.contextmanager
def slow_disk(point, operation):
    """Gives a function that returns once the operation has begun to wait."""
    from spawnfs.vfs.mounting import unmount

    point.mkdir()
    command = [sys.executable, __file__, point, operation]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"mounted\n"
            yield server.stdout.readline
        finally:
            server.kill()
            unmount(str(point))


class _Operations:
    use_ns = True

    def __init__(self, operation):
        self._operation = operation

    def _pass(self, operation, path):
        if (operation, path) == (self._operation, "/slow"):
            os.write(1, b"waiting\n")
            threading.Event().wait()

    def init(self, path):
        os.write(1, b"mounted\n")

    def getattr(self, path, fh=None):
        self._pass("stat", path)
        if path not in ("/", "/slow", "/quick"):
            raise OSError(errno.ENOENT, "")
        mode = stat.S_IFDIR | 0o755 if path == "/" else stat.S_IFREG | 0o644
        return {"st_mode": mode, "st_size": 4, "st_nlink": 1, "st_ctime": 1}

    def read(self, path, size, offset, fh):
        self._pass("read", path)
        return b"data"[offset : offset + size]


if __name__ == "__main__":
    import mfusepy

    mfusepy.FUSE(_Operations(sys.argv[2]), sys.argv[1], foreground=True)
