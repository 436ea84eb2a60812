"""The process that reads ahead in a slot: a script for `python -I -S`, with the slot's path.

Each request on standard input is a count, a space, a directory's prefix and a NUL. It warms about
that many more files, in the directories nearest to that one.
"""

import os
import sys

_LARGEST_FILE = 128 << 10
_left: dict[bytes, list[bytes]] = {}
"""For each directory that has been listed, the subdirectories that are not done, last first."""


def warm(directory: bytes, budget: int, after: bytes = b"") -> int:
    """Returns what is left of the budget. Names that follow `after` go first."""
    if directory not in _left:
        _left[directory] = []
        try:
            for entry in list(os.scandir(directory)):
                budget -= 1
                if entry.is_dir(follow_symlinks=False):
                    _left[directory].append(entry.path)
                elif budget > 0 and entry.is_file(follow_symlinks=False):
                    descriptor = os.open(entry.path, os.O_RDONLY)
                    if sys.platform == "linux":
                        os.posix_fadvise(descriptor, 0, _LARGEST_FILE, os.POSIX_FADV_WILLNEED)
                    os.close(descriptor)
        except OSError:
            pass
    below = _left[directory]
    below.sort(key=lambda path: (path <= after, path), reverse=True)
    while below and budget > 0:
        budget = warm(below[-1], budget)
        if not _left[below[-1]]:
            below.pop()
    return budget


def main() -> None:
    root, pending = os.fsencode(sys.argv[1]), b""
    while chunk := os.read(0, 1 << 16):
        *requests, pending = (pending + chunk).split(b"\0")
        for request in requests[-1:]:
            count, _, prefix = request.partition(b" ")
            budget, place = int(count), (root + b"/" + prefix).rstrip(b"/")
            while budget > 0 and place != root:
                budget = warm(os.path.dirname(place), budget, place)
                place = os.path.dirname(place)


if __name__ == "__main__":
    main()
