"""Which files of the project are the user's own, and so not for a command to change."""

import os
import stat

from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.staging.disk import status_of
from spawnfs.staging.ledger import Ledger

_SAME_RUN_NS = 2_000_000_000


class Ownership:
    """For one edge. Make it before the command's changes reach the disk."""

    def __init__(self, edge: Edge, project: Project, ledger: Ledger) -> None:
        self._graph = graph = project.graph
        self._project = project
        self._ledger = ledger
        self.declared = {*graph.outputs(edge), graph.file(edge, "depfile")}
        first = graph.path(edge.outputs[0])
        output = status_of(first)
        is_plain = output and not (stat.S_ISDIR(output.st_mode) or ledger.made(first))
        self._plain_run = output if is_plain else None
        """Its first output, if the command last ran with no sandbox."""

    def is_declared(self, path: str) -> bool:
        return path in self.declared or self._graph.maker(path) is not None

    def is_a_cache(self, path: str) -> bool:
        """Python's caches, and the index that `git describe` refreshes."""
        is_git = "/.git/" in path and self._project.may_be_a_source(path)
        return (is_git or "/__pycache__/" in f"{path}/") and not self.is_declared(path)

    def is_the_users(self, path: str) -> bool:
        if self.is_declared(path) or not self._project.may_be_a_source(path):
            return False
        status = status_of(path)
        if status is None or stat.S_ISDIR(status.st_mode) or self._ledger.made(path):
            return False
        return path in self._graph.sources or not self._is_from_plain_ninja(status)

    def _is_from_plain_ninja(self, status: os.stat_result) -> bool:
        output = self._plain_run
        return bool(output and abs(output.st_mtime_ns - status.st_mtime_ns) < _SAME_RUN_NS)
