"""The client's side of watching a command: judging its changes, and learning what it read."""

import contextlib
import marshal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct, field

from spawnfs.base import framing
from spawnfs.execution.command import Command

Deed: TypeAlias = Literal["make", "alter", "remove", "move", "link"]
"""To "make" fails if the name is taken. A rename moves both its names. A "link" is made to it."""


class Sightings(Struct):
    """Paths have no link in them."""

    is_whole: bool = False
    """False if some process could not be looked into."""
    read: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    tried: set[str] = field(default_factory=set)
    """What it would have opened, had that been there."""
    missed: set[str] = field(default_factory=set)
    """What it only asked after, in vain."""
    found: set[str] = field(default_factory=set)
    """What it asked after, and found."""


@contextlib.contextmanager
def watching(
    command: Command, inside: Sequence[str], but: Sequence[str], judge: Callable[[Deed, str], int]
) -> Iterator[Sightings]:
    """Run `command` within the block. The sightings are filled in at its end.

    `judge` is called on another thread, and returns 0 or the error that a change is to get.
    """
    sightings, (ours, theirs) = Sightings(), socket.socketpair()

    def answer() -> None:
        with ours, contextlib.suppress(EOFError, ConnectionError):
            while (message := marshal.loads(framing.receive(ours)))[0] != "seen":
                ours.sendall(framing.frame(marshal.dumps(judge(*message))))
            for name, value in zip(Sightings.__struct_fields__, message[1:], strict=True):
                setattr(sightings, name, value)

    thread = threading.Thread(target=answer, name="judge", daemon=True)
    thread.start()
    try:
        with theirs:
            command.watch, command.channel = (list(inside), list(but)), theirs.fileno()
            yield sightings
    finally:
        thread.join()
