"""Which commands run just now, which came too early, and which must be done again."""

import abc
import os
import threading
from collections.abc import Callable, Collection

from msgspec import Struct

from spawnfs.base.cancel import Cancel
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.job import Job, Seen
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.staging.disk import stamp_of
from spawnfs.vfs.freshness import Stamp


class Outcome(Struct):
    code: int
    output: bytes
    kept: Collection[str] = ()
    """The user's files that it would have changed."""
    awaited: Collection[str] = ()
    """The spellings of the targets that Ninja must build before the command is tried again."""
    is_checked: bool = True
    """False if not all that it did could be seen."""


class Edges(abc.ABC):
    def __init__(
        self, project: Project, findings: Findings, is_wanted: Callable[[Edge], bool],
        cancel: Cancel,
    ) -> None:  # fmt: skip
        self._project, self._graph = project, project.graph
        self._cancel = cancel
        self._findings = findings
        self._is_wanted = is_wanted
        self._changed = threading.Condition()
        self._busy: set[Edge] = set()
        self._settled: set[Edge] = set()
        """Those that have run in this build, or that Ninja was asked for: no use waiting."""
        self._borrowed: dict[tuple[str, str], tuple[Edge, Stamp | None]] = {}
        self._redone: set[tuple[str, str]] = set()

    def run(self, edges: list[Edge], *, console: bool) -> Outcome:
        job = Job(self._graph, edges, console=console)
        self._findings.forget(job.edge)
        with self._changed:
            self._busy.update(edges)
        try:
            outcome = self._run(job)
            if not outcome.awaited:
                self._settled.update(edges)
            return outcome
        finally:
            with self._changed:
                self._busy.difference_update(edges)
                self._changed.notify_all()

    @abc.abstractmethod
    def _run(self, job: Job) -> Outcome: ...

    def _once_built(self, job: Job, paths: set[str]) -> set[str]:
        """Those that exist once their running makers end. A maker that waits is not waited for."""
        if paths and not job.is_alone:
            makers = set(map(self._graph.maker, paths))
            with self._changed:
                self._busy.difference_update(job.edges)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._busy.isdisjoint(makers))
                self._busy.update(job.edges)
        return set(filter(os.path.lexists, paths))

    def _awaiting(self, job: Job, run: Seen, used: set[str]) -> Outcome | None:
        """Reports its unordered inputs. The outcome, if it failed for want of one."""
        graph, edge = self._graph, job.edge
        lacked = job.lacked(run) if run.code else {}
        makers = {
            p: m for p in (*used, *lacked) if (m := graph.maker(p)) and m not in self._settled
        }
        self._findings.unordered(edge, [*used, *filter(lacked.get, makers)])
        if run.code and (awaited := set(filter(self._is_wanted, makers.values()))):
            return Outcome(
                run.code, run.output, awaited=sorted(each.outputs[0] for each in awaited)
            )
        return None

    def _succeeded(self, job: Job, opened: set[str], written: set[str], used: set[str]) -> None:
        self._findings.succeeded(job.edge, job.before, opened, written)
        for path in used:
            self._borrowed[job.edge.outputs[0], path] = (job.edge, stamp_of(path))

    def settle(self, spellings: Collection[str]) -> None:
        """Ninja has been asked for these targets."""
        self._settled.update(self._graph.makers_of(spellings))

    def withdraw_stale(self) -> bool:
        """Removes the outputs made from an unordered input that Ninja then rebuilt.

        True if there were any. Each pair is redone once, as some inputs change in every run.
        """
        stale = {
            key: edge
            for key, (edge, seen) in self._borrowed.items()
            if key not in self._redone and stamp_of(key[1]) != seen
        }
        self._redone.update(stale)
        for path in {path for edge in stale.values() for path in self._graph.outputs(edge)}:
            if os.path.isfile(path):
                os.unlink(path)
        return bool(stale)

    @abc.abstractmethod
    def clear_doubts(self) -> list[str]:
        """Call at the end. An edge that passed without an output may have taken another file in
        its place, such as the system's header. Returns the first outputs of those left in doubt.
        """
