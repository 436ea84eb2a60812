"""The process that reads ahead in a slot: a script for `python -I -S`, with the slot's path.

Each request on standard input is a count, a space, a directory's prefix and a NUL. It warms about
that many more files, in the directories nearest to that one.
"""

import os
import sys
import threading

_LARGEST_FILE = 128 << 10
# A listing waits for its reply. With one thread, the daemon would be idle while that one wakes.
_THREADS = 4


class Prefetcher:
    def __init__(self, root: bytes) -> None:
        self._root = root
        self._below: dict[bytes, list[bytes]] = {}
        """The subdirectories of each directory that has been listed."""
        self._pending: list[tuple[bytes, bytes]] = []
        """The nearest last: a directory, and the subdirectory by which it was reached, if any."""
        self._budget = 0
        self._changed = threading.Condition()

    def aim(self, prefix: bytes, budget: int) -> None:
        place, way = (self._root + b"/" + prefix).rstrip(b"/"), []
        while place != self._root:
            way.append((os.path.dirname(place), place))
            place = way[-1][0]
        with self._changed:
            self._pending, self._budget = way[::-1], budget
            self._changed.notify_all()

    def work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending and self._budget > 0)
                directory, came_from = self._pending.pop()
                is_new = directory not in self._below
                below = self._below.setdefault(directory, [])
            files = _list(directory, below) if is_new else []
            with self._changed:
                files = files[: max(0, self._budget)]
                self._budget -= len(files) + is_new
                # Those that follow the one it came from go first.
                order = sorted(below, key=lambda path: (path <= came_from, path), reverse=True)
                self._pending += [(path, b"") for path in order if path != came_from]
                self._changed.notify(len(order))
            for path in files:
                _ask_for(path)


def _list(directory: bytes, subdirectories: list[bytes]) -> list[bytes]:
    """Returns the files."""
    try:
        entries = list(os.scandir(directory))
    except OSError:
        return []
    subdirectories += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return [entry.path for entry in entries if entry.is_file(follow_symlinks=False)]


def _ask_for(path: bytes) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, _LARGEST_FILE, os.POSIX_FADV_WILLNEED)
    os.close(descriptor)


def main() -> None:
    prefetcher, pending = Prefetcher(os.fsencode(sys.argv[1])), b""
    for _ in range(_THREADS):
        threading.Thread(target=prefetcher.work, daemon=True).start()
    while chunk := os.read(0, 1 << 16):
        *requests, pending = (pending + chunk).split(b"\0")
        for request in requests[-1:]:
            count, _, prefix = request.partition(b" ")
            prefetcher.aim(prefix, int(count))


if __name__ == "__main__":
    main()
