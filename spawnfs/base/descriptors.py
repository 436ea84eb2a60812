"""File descriptors: opening, closing and awaiting them, and starting without 0, 1 or 2."""

import os
import select
import sys
from typing import Any


class owning:
    """As `contextlib.closing`, for a descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def open_directory(path: str, parent: int | None = None) -> int:
    return os.open(path or ".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent)


def pipe(reading: Any, writing: Any) -> tuple[int, int]:
    """As `os.pipe`. Each end closes with its ExitStack."""
    reader, writer = os.pipe()
    return reading.enter_context(owning(reader)), writing.enter_context(owning(writer))


def wait_for(*sources: Any, seconds: float | None = None, event: int = select.POLLIN) -> list[Any]:
    """Those of `sources`, each a descriptor or an object with one, that are ready or have ended."""
    waiting = select.poll()  # `select.select` stops at descriptor 1,023.
    for source in sources:
        waiting.register(source, event)
    ready = dict(waiting.poll(None if seconds is None else seconds * 1000))
    return [each for each in sources if (each if isinstance(each, int) else each.fileno()) in ready]


def bytes_waiting(descriptor: int) -> int:
    """How much could be read now, from a pipe or the like."""
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)


def fill_closed_streams() -> None:
    """Opens /dev/null as each of 0, 1 and 2 that is closed, or the next file would become it.

    What goes to a closed stream is dropped. `sys.stdin` stays None, so that a reader can say why.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(descriptor, "w", closefd=False))  # noqa: SIM115
