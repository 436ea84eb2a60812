"""Answering the system calls that a command's filter holds up. It stops mistakes, not attacks."""

from __future__ import annotations

import errno
import os
import stat

from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import hard_links, held_calls, seccomp
from spawnfs.execution.launcher.program.held_calls import CHANGES, LINKS, OPENS, HeldCall
from spawnfs.execution.launcher.program.landlock import WRITE
from spawnfs.execution.launcher.protocol import LISTED, OVERWRITTEN, READ, WRITTEN

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ESRCH)


def kinds_for(run: protocol.Run) -> int:
    """Of the calls that must be held up."""
    return LINKS * run["relinks"] | CHANGES * run["guarded"] | OPENS * bool(run["traced"])


class Supervisor:
    """For one command."""

    def __init__(self, run: protocol.Run) -> None:
        self._run = run
        self._tables: dict[int, dict[int, tuple[int, str]]] = {}
        self.opened: dict[str, int] = {}
        """What it did to each file in the traced directories, as in `protocol`."""

    def answer_next(self, listener: int) -> None:
        if (held := seccomp.receive(listener)) is None:
            return
        key, pid, number, machine, words = held
        if machine not in self._tables:
            self._tables[machine] = held_calls.of_machine(machine)
        kind, shape = self._tables[machine][number]
        refusal = 0
        try:
            call = HeldCall(pid, shape, words)
            if kind == LINKS:
                hard_links.prepare(call)
            elif kind == OPENS:
                self._note(call)
            elif not self._may_change(*call.find()):
                refusal = errno.EACCES
        except OSError as error:
            # A call may go on to meet an error such as ENOENT by itself. A chmod that we could
            # not check, or a link that we had no room to prepare, must not.
            is_refused = {
                CHANGES: error.errno not in _NOT_THERE,
                LINKS: error.errno == errno.ENOSPC,
            }
            refusal = error.errno or errno.EIO if is_refused.get(kind) else 0
        seccomp.answer(listener, key, refusal)

    def _may_change(self, path: str, status: os.stat_result) -> bool:
        """Landlock guards a file's bytes, but not its mode, owner, times or attributes."""
        allowed = self._run["rules"][3] if self._run["rules"] else []
        writable = [top for top, rights in allowed if rights & WRITE]
        return not path.startswith("/") or not status.st_nlink or _is_in(path, writable)

    def _note(self, call: HeldCall) -> None:
        flags = call.open_flags
        try:
            path, status = call.find()
        except FileNotFoundError:
            above, slash, name = call.spelling.rpartition("/")
            if flags & os.O_CREAT:
                self._add(f"{call.find(above or slash or '.')[0]}/{name}", WRITTEN | OVERWRITTEN)
            return
        if flags & seccomp.NO_ACCESS:
            return
        if stat.S_ISDIR(status.st_mode):
            # Python lists each directory in which it looks for a module, by its absolute path.
            program = os.readlink(f"/proc/{call.pid}/exe").rpartition("/")[2]
            is_search = call.spelling.startswith("/") and program.startswith("python")
            self._add(path, 0 if is_search else LISTED)
        elif flags & os.O_TRUNC:
            self._add(path, WRITTEN | OVERWRITTEN)
        else:
            self._add(path, READ | WRITTEN * bool(flags & os.O_ACCMODE))

    def _add(self, path: str, uses: int) -> None:
        if _is_in(path, self._run["traced"]):
            earlier = self.opened.get(path, 0)
            # Whichever came first tells whether the file's old bytes matter.
            late = (READ | OVERWRITTEN) * bool(earlier & (READ | OVERWRITTEN))
            self.opened[path] = earlier | uses & ~late


def _is_in(path: str, directories: list[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{each.rstrip('/')}/" for each in directories))
