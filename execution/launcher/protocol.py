"""What a client and its launcher say to each other, in framed and marshalled tuples.

    client:    ("run", Run), with descriptors for 0, 1 and 2;  then perhaps ("stop",)
    launcher:  ("started", pid, forks), then ("exited", code, timed_out, opened)
           or  ("failed", step, errno, detail), and True if another launcher may fare better

A new launcher may first be sent ("stand", standing), to be ready sooner. That has no reply.
Between commands the launcher may say ("retired",) and end. It has then not begun any later "run".
`pid` is 0 in a process namespace, where the command is the launcher's descendant at `forks` + 1.
"""

from __future__ import annotations

import marshal

from spawnfs.base import framing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeAlias, TypedDict

    Kind: TypeAlias = Literal[
        "bind", "bind-if-there", "rebind", "read-only", "overlay", "audited-overlay", "tmpfs",
        "devpts", "blocked", "directory",
    ]  # fmt: skip
    Mount: TypeAlias = tuple[Kind, str, tuple[str, ...]]
    """What to mount, where, and from which sources. With none, "read-only" seals what is there.

    The source of a "rebind" lies in one of the mounts before it.
    """

    Rules: TypeAlias = tuple[int, int, int, list[tuple[str, int]]]
    """Landlock's rights over files and the network, and its scopes, that are taken away. Then the
    rights that are given back, each below a path."""

    class Run(TypedDict):
        argv: list[str]
        env: dict[str, str]
        cwd: str
        wrapper: list[str]
        standing: tuple[list[str], bool, bool] | None
        """As in `Standing`. A launcher has only one."""
        mounts: list[Mount]
        """Parents first."""
        view_from: int
        """The mounts from this index on are never kept for the next command."""
        rules: Rules | None
        guarded: bool
        """Whether modes, owners and times may be changed only where `rules` allow writes."""
        relinks: bool
        """Whether a hard link to an overlay's input must be prepared, as in `hard_links`."""
        traced: list[str]
        """The directories in which each file that it opens is noted in `opened`."""
        local_sockets: bool
        network_sockets: bool
        new_session: bool
        umask: int
        timeout: float | None
        grace: float


READ, WRITTEN, OVERWRITTEN, LISTED = 1, 2, 4, 8
"""In `opened`. A file is OVERWRITTEN if it was made or emptied before anything read it."""
MOUNT_SOURCES = "/proc"
"""Where bubblewrap puts the sources of each spawn's mounts. The sandbox's own /proc covers them."""


class StepError(Exception):
    """`detail` is bubblewrap's words, the path at fault, or the start of a program's file."""

    def __init__(self, step: str, code: int | None, detail: bytes | str = b"") -> None:
        self.message = ("failed", step, code or 0, detail)


def encode(*message: object) -> bytes:
    return framing.frame(marshal.dumps(message))  # type: ignore[arg-type]
