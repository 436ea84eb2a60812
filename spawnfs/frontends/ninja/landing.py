"""Repeating on disk what a command did to its view, but for changes to the user's own files.

What the build file does not declare lands too, since a later command or an install may need it.
"""

import contextlib
import os
import stat
import time

from msgspec import Struct, field

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.paths import is_within_any
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.ownership import Ownership
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.sandbox import Run
from spawnfs.staging import collect
from spawnfs.staging.changes import Change, changes
from spawnfs.staging.disk import is_directory, opened_up, status_of


class Landed(Struct):
    written: set[str] = field(default_factory=set)
    """The files and links that the command left, whether or not they landed."""
    kept: set[str] = field(default_factory=set)
    """The user's files that it changed or removed in its view, and that stay as they were."""


class Landing:
    def __init__(self, run: Run, edge: Edge, project: Project) -> None:
        self._run = run
        self._area = run.view.area
        self._ownership = Ownership(edge, project, self._area.ledger)
        self._project = project
        self._changes = {
            (path, each.status is None): each
            for each in changes(run.view)
            if not self._ownership.is_a_cache(path := f"{project.top}/{each.view_path}")
        }

    def removals(self) -> set[str]:
        return {path for path, is_removal in self._changes if is_removal}

    def writes(self) -> set[str]:
        return {path for (path, _), each in self._changes.items() if each.leaves_a_file}

    def undeclared(self) -> set[str]:
        return {path for path in self.writes() if not self._ownership.is_declared(path)}

    def is_overtaken(self) -> bool:
        """Whether another command has written one of its files meanwhile, such as a shared log."""
        found = filter(None, map(status_of, self.undeclared()))
        return any(status.st_ctime_ns >= self._run.began_ns for status in found)

    def land(self) -> Landed:
        view, landed = self._run.view, Landed(self.writes())
        self._area.require_room([view.written], time.monotonic(), suspected=self._run.code != 0)
        landed.kept = {path for path, _ in self._changes if self._ownership.is_the_users(path)}
        collector, directories = view.collector(), []
        with contextlib.ExitStack() as opened:
            for (path, _), change in self._changes.items():
                new, status = f"{view.written}/{change.view_path}", change.status
                if not self._project.covers(path) or is_within_any(path, landed.kept):
                    continue
                self._open_up(os.path.dirname(path), opened)
                if status is None:
                    self._remove(path)
                elif stat.S_ISDIR(status.st_mode):
                    opened.enter_context(opened_up(new, status))
                    if not os.path.isdir(path) or path in self._ownership.declared:
                        os.makedirs(path, exist_ok=True)
                        directories.append((path, status))
                elif collector.collect([change.view_path], ()).outputs:
                    self._move(new, path)
        for path, status in reversed(directories):
            os.chmod(path, stat.S_IMODE(status.st_mode))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        landed.kept = {path for path in landed.kept if not self._is_unchanged(path)}
        return landed

    def _open_up(self, directory: str, until: contextlib.ExitStack) -> None:
        """To change a read-only directory, the command must have done the same in its view."""
        if not (os.access(directory, os.W_OK) or self._project.may_be_a_source(directory)):
            until.enter_context(contextlib.suppress(FileNotFoundError))
            until.enter_context(opened_up(directory, os.lstat(directory)))

    def _move(self, new: str, path: str) -> None:
        if is_directory(path):
            raise SpawnfsError(f"{path} is a directory with files that the command did not see")
        collect.move(self._area, new, path)
        self._area.ledger.record(path)

    def _remove(self, path: str) -> None:
        """What came while the command ran is another command's, as is a directory's hidden rest."""
        if (status := status_of(path)) is None:
            return
        if stat.S_ISDIR(status.st_mode):
            with contextlib.suppress(OSError):
                os.rmdir(path)
        elif status.st_ctime_ns <= self._run.began_ns:
            os.unlink(path)

    def _is_unchanged(self, path: str) -> bool:
        """Whether the command wrote the bytes that the file has anyway."""
        import filecmp

        change: Change | None = self._changes.get((path, False))
        with contextlib.suppress(OSError):
            new = f"{self._run.view.written}/{change.view_path}" if change else ""
            return filecmp.cmp(new, path, shallow=False)
        return False
