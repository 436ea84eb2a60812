"""Judging each change that a command would make to the project itself, when it has no view."""

import errno
import functools
import os
import stat
from collections.abc import Iterator

from spawnfs.base.paths import is_within_any
from spawnfs.execution.watching import Deed
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.ownership import Ownership
from spawnfs.frontends.ninja.project import Project
from spawnfs.staging.disk import is_directory, stamp_of, status_of
from spawnfs.staging.ledger import Ledger
from spawnfs.vfs.freshness import Stamp, is_intact, stamp, which_file


class Claims:
    """What the guards of one build share."""

    def __init__(self, project: Project, ledger: Ledger) -> None:
        self.project = project
        self.ledger = ledger
        self.ours: set[str] = set()
        """Files that commands have made or changed, which the ledger may not know of yet."""

    @functools.cached_property
    def linked(self) -> set[tuple[int, int]]:
        """The user's files that a write to some other name might reach."""
        sources = filter(self.project.may_be_a_source, self.project.graph.sources)
        return {which_file(seen) for seen in map(stamp_of, sources) if seen}


class Guard:
    """For one command."""

    def __init__(self, edge: Edge, claims: Claims) -> None:
        self._claims = claims
        self._ownership = Ownership(edge, claims.project, claims.ledger)
        _ = self._ownership.plain_run  # The command is about to rewrite the evidence.
        self._before: dict[str, Stamp | None] = {}
        self._moved: set[str] = set()
        self._own: set[str] = set()
        self.refused: dict[str, Deed] = {}

    def judge(self, deed: Deed, path: str) -> int:
        if not self._claims.project.covers(f"{path}/"):
            return 0 if deed == "link" else errno.EACCES
        status = status_of(path)
        if self._ownership.is_a_cache(path) or (status and deed == "make"):
            return 0
        if deed == "link":
            if status and self._is_the_users(path):
                self._claims.linked.add(which_file(stamp(status)))
            return 0
        if status and self._would_harm(deed, path, status):
            self.refused[path] = deed
            return errno.EPERM
        if not (status and stat.S_ISDIR(status.st_mode)):
            self._claims.ours.add(path)
            if deed != "remove":
                self._own.add(path)
        if deed == "move":
            self._moved.add(path)
        self._before.setdefault(path, status and stamp(status))
        return 0

    def _would_harm(self, deed: Deed, path: str, status: os.stat_result) -> bool:
        if stat.S_ISDIR(status.st_mode):
            return deed == "move" and any(map(self._is_the_users, _files_below(path)))
        is_shared = deed == "alter" and status.st_nlink > 1
        reaches = is_shared and which_file(stamp(status)) in self._claims.linked
        return reaches or self._is_the_users(path)

    def _is_the_users(self, path: str) -> bool:
        is_ours = is_within_any(path, self._claims.ours)
        return not is_ours and self._ownership.is_the_users(path)

    def made(self, path: str) -> bool:
        """Whether the command wrote the file, so that reading it is no use of an input."""
        return is_within_any(path, self._own)

    def written(self) -> set[str]:
        """Call once the command has ended. The files and links that it left, now in the ledger."""
        written: set[str] = set()
        for path, before in self._before.items():
            if is_directory(path):
                written.update(_files_below(path) if path in self._moved else ())
            elif (now := stamp_of(path)) and not (before and is_intact(before, now)):
                written.add(path)
        for path in written:
            self._claims.ledger.record(path)
        return written


def _files_below(top: str) -> Iterator[str]:
    for directory, inner, names in os.walk(top):
        links = (name for name in inner if os.path.islink(f"{directory}/{name}"))
        yield from (f"{directory}/{name}" for name in (*names, *links))
