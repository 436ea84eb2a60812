"""Which files of the project are the user's own, and so not for a command to change."""

import functools
import os
import stat

from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.staging.disk import status_of
from spawnfs.staging.ledger import Ledger

_SAME_RUN_NS = 2_000_000_000


class Ownership:
    """For one edge. Ask it before the command's changes reach the disk."""

    def __init__(self, edge: Edge, project: Project, ledger: Ledger) -> None:
        self._graph = graph = project.graph
        self._project = project
        self._ledger = ledger
        self.declared = {*graph.outputs(edge), graph.file(edge, "depfile")}
        self._first_output = graph.path(edge.outputs[0])

    @functools.cached_property
    def plain_run(self) -> os.stat_result | None:
        """Its first output, if the command last ran with no sandbox."""
        output = status_of(self._first_output)
        if output is None or stat.S_ISDIR(output.st_mode) or self._ledger.made(self._first_output):
            return None
        return output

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
        output = self.plain_run
        return bool(output and abs(output.st_mtime_ns - status.st_mtime_ns) < _SAME_RUN_NS)
