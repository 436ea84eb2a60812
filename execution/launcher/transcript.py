"""What a command has printed so far."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias


class Transcript:
    """The bytes of stream 0, standard output, and of stream 1, standard error.

    The thread that adds to it never waits for a reader. Readers keep only their own offsets, so
    the bytes are held once, as they would be for the result alone.
    """

    def __init__(self, on_news: Callable[[], None] = lambda: None) -> None:
        """`on_news` is called after each addition, and must not block."""
        self._on_news = on_news
        self._streams: list[bytearray | bytes] = [bytearray(), bytearray()]
        self._lock = threading.Lock()

    def add(self, stream: int, chunk: bytes) -> None:
        """Does nothing after `finish`: a thread that was left behind may still be capturing."""
        with self._lock:
            if isinstance(kept := self._streams[stream], bytearray):
                kept += chunk
        self._on_news()

    def size(self, stream: int) -> int:
        return len(self._streams[stream])

    def read(self, stream: int, start: int, most: int) -> bytes:
        with self._lock:
            return bytes(self._streams[stream][start : start + most])

    def finish(self, whole: Sequence[bytes] = (b"", b"")) -> list[bytes]:
        """Returns both streams. `whole` has those that came only at the end, as a server's do."""
        with self._lock:
            streams = [
                given or bytes(kept) for given, kept in zip(whole, self._streams, strict=True)
            ]
            self._streams = [*streams]
            self._on_news = lambda: None  # A cycle with its owner would keep the bytes in memory.
        return streams


Echo: TypeAlias = Sequence[int] | Transcript
"""Where a command's output and errors go as they come: to two descriptors, in place of being kept,
or to a transcript that others can read. With neither, they are only kept."""
