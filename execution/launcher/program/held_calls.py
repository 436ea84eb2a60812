"""The system calls that a launcher may hold up, and which file each one names."""

from __future__ import annotations

import os

from spawnfs.execution.launcher.program import kernel

LINKS, CHANGES, OPENS = 1, 2, 4
"""The kinds of call: making a hard link; changing what Landlock does not guard; opening a file."""

_X86_64, _I386, _AARCH64, _ARM = 0xC000003E, 0x40000003, 0xC00000B7, 0x40000028
MACHINES = {"x86_64": (_X86_64, _I386), "aarch64": (_AARCH64, _ARM)}
"""What the kernel calls each machine, and its 32-bit programs."""
_COLUMNS = (_X86_64, _I386, _AARCH64, _ARM)
_CURRENT_DIRECTORY, _NO_FOLLOW, _FOLLOW = -100, 0x100, 0x400
_LONGEST_PATH, _USUAL_PATH = 4096, 256
_OWN_PATHS = {
    "/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/", "/dev/stdin/": "fd/0/",
    "/dev/stdout/": "fd/1/", "/dev/stderr/": "fd/2/",
}  # fmt: skip

# Each row has a kind; its arguments; and its numbers in each column. A letter stands for each
# argument that matters: d a directory or file that is open, p a path, l a path whose last link is
# not followed, f AT_ flags, o O_ flags, h a struct that starts with those, w a mode for `creat`.
_TABLE: tuple[tuple[int, str, *tuple[tuple[int, ...], ...]], ...] = (
    (LINKS, "l", (86,), (9,), (), (9,)),
    (LINKS, "dl--f", (265,), (303,), (37,), (330,)),
    # chmod, chown, utime, utimes, truncate, setxattr and removexattr
    (CHANGES, "p", (90, 92, 132, 235, 76, 188, 197), (15, 182, 212, 30, 271, 92, 193, 226, 235),
     (45, 5, 14), (15, 182, 212, 269, 92, 193, 226, 235)),
    # lchown, lsetxattr and lremovexattr
    (CHANGES, "l", (94, 189, 198), (16, 198, 227, 236), (6, 15), (16, 198, 227, 236)),
    # fchmod, fchown, fsetxattr and fremovexattr
    (CHANGES, "d", (91, 93, 190, 199), (94, 95, 207, 228, 237), (52, 55, 7, 16),
     (94, 95, 207, 228, 237)),
    (CHANGES, "dp", (268, 261), (306, 299), (53,), (333, 326)),  # fchmodat and futimesat
    # utimensat and fchmodat2
    (CHANGES, "dp-f", (280, 452), (320, 412, 452), (88, 452), (348, 412, 452)),
    # fchownat and file_setattr
    (CHANGES, "dp--f", (260, 469), (298, 469), (54, 469), (325, 469)),
    (CHANGES, "dpf", *[(463, 466)] * 4),  # setxattrat and removexattrat
    (OPENS, "po", (2,), (5,), (), (5,)),
    (OPENS, "dpo", (257,), (295,), (56,), (322,)),
    (OPENS, "dph", *[(437,)] * 4),
    (OPENS, "pw", (85,), (8,), (), (8,)),
    (OPENS, "p", (59,), (11,), (221,), (11,)),  # execve
    (OPENS, "dp--f", (322,), (358,), (281,), (387,)),
)  # fmt: skip


def of_machine(machine: int) -> dict[int, tuple[int, str]]:
    """The kind and the arguments of each call, by its number."""
    column = _COLUMNS.index(machine)
    return {number: (kind, shape) for kind, shape, *numbers in _TABLE for number in numbers[column]}


class HeldCall:
    """One that is held up. Raises OSError if its process has gone, or may not be read."""

    def __init__(self, pid: int, shape: str, words: tuple[int, ...]) -> None:
        self.pid = pid
        given = dict(zip(shape, words, strict=False))
        self.open_flags = given.get(
            "o", os.O_CREAT | os.O_WRONLY | os.O_TRUNC if "w" in given else 0
        )
        if "h" in given:
            self.open_flags = int.from_bytes(self._read(given["h"], 4), "little")
        flags = given.get("f", 0)
        self._follows = bool(flags & _FOLLOW) if "l" in given else not flags & _NO_FOLLOW
        self._follows &= not self.open_flags & os.O_NOFOLLOW
        address = given.get("p") or given.get("l")
        self.spelling = self._text(address) if address else ""
        self._directory = kernel.Int(given.get("d", _CURRENT_DIRECTORY) & 0xFFFFFFFF).value

    def _read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            # The top byte of an address may be a tag.
            return os.pread(memory, size, address & (1 << 56) - 1)
        except OSError:
            return b""  # The kernel will refuse that address too.
        finally:
            os.close(memory)

    def _text(self, address: int) -> str:
        data = self._read(address, _USUAL_PATH)
        if b"\0" not in data:
            data = self._read(address, _LONGEST_PATH)
        return os.fsdecode(data.partition(b"\0")[0])

    def open(self, spelling: str | None = None) -> int:
        """A handle on the file that it names, as its process would find that."""
        name, follows = (self.spelling, self._follows) if spelling is None else (spelling, True)
        start = "cwd" if self._directory == _CURRENT_DIRECTORY else f"fd/{self._directory}"
        if not name:
            return os.open(f"/proc/{self.pid}/{start}", kernel.HANDLE)
        if name.startswith("/"):
            own = next((each for each in _OWN_PATHS if f"{name}/".startswith(each)), None)
            start = "" if own else "root"
            name = (_OWN_PATHS[own] + name[len(own) :]).rstrip("/") if own else name.lstrip("/")
        top = os.open(f"/proc/{self.pid}/{start}", kernel.HANDLE)
        try:
            return os.open(name or ".", kernel.HANDLE | os.O_NOFOLLOW * (not follows), dir_fd=top)
        finally:
            os.close(top)

    def find(self, spelling: str | None = None) -> tuple[str, os.stat_result]:
        """That file's path, free of links, and its status. A pipe's or socket's has no slash."""
        handle = self.open(spelling)
        try:
            return os.readlink(f"/proc/self/fd/{handle}"), os.fstat(handle)
        finally:
            os.close(handle)
