"""Watching what a command does below some directories, where no view can be mounted.

Reads are noted here, and told to the client at the end. Each change waits for the client's leave.
This guards against mistakes: a command that means to can change a path after it has been judged.
"""

from __future__ import annotations

import _socket
import errno
import marshal
import os
import stat

from spawnfs.base import framing
from spawnfs.execution.launcher import kernel, seccomp
from spawnfs.execution.launcher.protocol import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias

    from spawnfs.execution.launcher.protocol import Watch

    Use: TypeAlias = tuple[str, int | None, int | None, int | None]
    """What a call does to a path; and which arguments have its directory, its name, and flags."""

_CALLS: dict[seccomp.Numbers, list[Use]] = {
    (2, None): [("open", None, 0, 1)],
    (257, 56): [("open", 0, 1, 2)],
    (437, 437): [("open-how", 0, 1, 2)],
    (85, None): [("alter", None, 0, None)],  # creat
    seccomp.EXECVE: [("run", None, 0, None)],
    (322, 281): [("run", 0, 1, None)],
    (4, None): [("look", None, 0, None)],  # stat, lstat and access
    (6, None): [("look", None, 0, None)],
    (21, None): [("look", None, 0, None)],
    (262, 79): [("look", 0, 1, 3)],
    (332, 291): [("look", 0, 1, 2)],
    (269, 48): [("look", 0, 1, None)],
    (439, 439): [("look", 0, 1, None)],
    (87, None): [("remove", None, 0, None)],
    (263, 35): [("remove", 0, 1, None)],
    (82, None): [("move", None, 0, None), ("move", None, 1, None)],
    (264, 38): [("move", 0, 1, None), ("move", 2, 3, None)],
    (316, 276): [("move", 0, 1, None), ("move", 2, 3, None)],
    (86, None): [("link", None, 0, None), ("make", None, 1, None)],
    (265, 37): [("link", 0, 1, None), ("make", 2, 3, None)],
    (88, None): [("make", None, 1, None)],  # symlink
    (266, 36): [("make", 1, 2, None)],
    (76, 45): [("alter", None, 0, None)],  # truncate
    (90, None): [("alter", None, 0, None)],  # chmod
    (91, 52): [("alter", 0, None, None)],
    (268, 53): [("alter", 0, 1, None)],
    (452, 452): [("alter", 0, 1, 3)],
    (92, None): [("alter", None, 0, None)],  # chown
    (93, 55): [("alter", 0, None, None)],
    (94, None): [("alter-link", None, 0, None)],
    (260, 54): [("alter", 0, 1, 4)],
    (132, None): [("alter", None, 0, None)],  # utime
    (235, None): [("alter", None, 0, None)],
    (261, None): [("alter", 0, 1, None)],
    (280, 88): [("alter", 0, 1, 3)],
}
_HERE, _NO_FOLLOW = -100 & 0xFFFFFFFF, 0x100
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_SIGHTINGS = ("read", "listed", "tried", "missed", "found")
"""As in the client's `Sightings`."""
_OWN = ("/proc/self/", "/proc/thread-self/")


def listen() -> int:
    return seccomp.listen(
        (call, uses[0][3] if uses[0][0] == "look" else None) for call, uses in _CALLS.items()
    )


class Watcher:
    """For one command. `channel` is a socket to the client."""

    def __init__(self, watch: Watch, channel: int) -> None:
        self._inside, self._except = (tuple(f"{path}/" for path in each) for each in watch)
        self._client = _socket.socket(fileno=os.dup(channel))
        self._directories: dict[str, str] = {}
        self._seen: dict[str, set[str]] = {name: set() for name in _SIGHTINGS}

    def serve(self, listener: int, stop: int) -> None:
        self._uses = {seccomp.number(call): uses for call, uses in _CALLS.items()}
        saw_all = seccomp.serve(listener, stop, self._judge)
        self._client.sendall(encode("seen", saw_all, *self._seen.values()))

    def close(self) -> None:
        self._client.close()

    def _judge(self, call: seccomp.Call) -> int:
        for deed, at, name, flags_at in self._uses[call.number]:
            flags = 0 if flags_at is None else call.arguments[flags_at]
            path = _path(call, at, name, may_be_empty=deed == "alter")
            if deed == "open-how":
                deed, flags = "open", int.from_bytes(call.read(flags, 8), "little")
            if deed == "open":
                deed = _deed_of_open(flags)
                if deed == "read" and flags & os.O_CREAT and not os.path.exists(path):
                    deed = "alter"
            elif deed == "alter" and flags & _NO_FOLLOW:
                deed = "alter-link"
            if not path:
                continue
            if deed in ("read", "run", "look"):
                self._note(path, opens=deed != "look")
            elif refusal := self._ask(deed, path):
                return refusal
        return 0

    def _covers(self, path: str) -> bool:
        return f"{path}/".startswith(self._inside) and not f"{path}/".startswith(self._except)

    def _note(self, path: str, *, opens: bool) -> None:
        above, _, name = path.rpartition("/")
        if name in ("", ".", ".."):
            above, name = path, ""
        if (real := self._directories.get(above)) is None:
            real = self._directories[above] = os.path.realpath(above or "/").rstrip("/")
        if not self._covers(path := f"{real}/{name}" if name else real):
            return
        try:
            if stat.S_ISLNK(mode := os.lstat(path).st_mode):
                mode = os.stat(path := os.path.realpath(path)).st_mode
        except OSError:
            self._seen["tried" if opens else "missed"].add(path)
        else:
            if self._covers(path):
                how = "listed" if stat.S_ISDIR(mode) else "read"
                self._seen[how if opens else "found"].add(path)

    def _ask(self, deed: str, path: str) -> int:
        above, _, name = path.rstrip("/").rpartition("/")
        if deed == "alter" or name in (".", ".."):
            path = os.path.realpath(path)
        else:
            path = f"{os.path.realpath(above or '/').rstrip('/')}/{name}"
            self._directories.clear()  # It may be a link on the way to other files.
        if not self._covers(path):
            return 0
        try:
            self._client.sendall(encode(deed.removesuffix("-link"), path))
            refusal: int = marshal.loads(framing.receive(self._client))
        except (OSError, EOFError):
            return errno.EPERM  # The client has gone, and the command is about to be killed.
        return refusal


def _deed_of_open(flags: int) -> str:
    if flags & kernel.HANDLE or (flags & os.O_DIRECTORY and flags & _WRITING):
        return "look"
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return "make"
    if flags & _WRITING:
        return "alter-link" if flags & os.O_NOFOLLOW else "alter"
    return "read"


def _path(call: seccomp.Call, at: int | None, name: int | None, *, may_be_empty: bool) -> str:
    """Absolute, and with the same meaning in this process. Empty if the call names no file."""
    own = f"/proc/{call.thread}"
    text = "" if name is None or not call.arguments[name] else call.text(call.arguments[name])
    if text.startswith("/dev/fd/"):
        return own + text[len("/dev") :]
    if text.startswith(_OWN):
        return f"{own}/{text.split('/', 3)[3]}"
    if text.startswith("/") or not (text or may_be_empty):
        return text
    directory = _HERE if at is None else call.arguments[at] & 0xFFFFFFFF
    try:
        start = os.readlink(f"{own}/cwd" if directory == _HERE else f"{own}/fd/{directory}")
    except FileNotFoundError:
        return ""
    return "" if not start.startswith("/") else f"{start}/{text}" if text else start
