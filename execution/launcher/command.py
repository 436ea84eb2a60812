"""A command as a launcher runs it, and how it ended."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.execution.launcher.standing import Standing

if TYPE_CHECKING:
    from spawnfs.execution.launcher.protocol import Kind, Rules


class Mount(NamedTuple):
    """A mount that each command finds as new, such as `Mount("tmpfs", "/tmp")`."""

    kind: "Kind"
    target: str
    sources: tuple[str, ...] = ()
    option: str = ""
    """The option that asked for it."""


class Command(Struct):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    wrapper: Sequence[str] = ()
    """A program that takes `argv` after its own arguments, and becomes it."""
    standing: Standing | None = None
    mounts: Sequence[Mount] = ()
    view_from: int = 0
    """The index of the first of `mounts` that shows the view, or lies over it."""
    rules: "Rules | None" = None
    guarded: bool = False
    relinks: bool = False
    traced: Sequence[str] = ()
    """These three are as in the launcher's `Run`."""
    local_sockets: bool = True
    """Whether it may reach servers by Unix sockets."""
    network_sockets: bool = True
    """False to block the network where neither a namespace nor Landlock can."""
    new_session: bool = True
    umask: int = PLAIN_UMASK
    why_unseen: Callable[[str], str | None] = lambda _: None
    """Why the command lacks a file that the host has: "the sandbox's private /tmp hides …"."""


class Exit(Struct):
    code: int
    """128+N for a signal; 126 or 127, with `error`, if the command could not start."""
    timed_out: bool = False
    stdout: bytes = b""
    stderr: bytes = b""
    error: str | None = None
    opened: dict[str, int] = {}
    """What a traced command did to each file, as in the launcher's protocol."""
