"""A command's runs where no view can be mounted: in the project itself, and watched.

Nothing can be hidden from it, and nothing undone. So it runs a second time only if an unordered
output that it read or lacked was built while it ran. And where only a run with other outputs in
sight could show whether it needs one, the question is left open, aloud.
"""

import dataclasses
import os
from collections.abc import Callable, Collection

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.backends.policy import holding_none_of
from spawnfs.execution.command import Command
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.watching import Sightings, watching
from spawnfs.frontends.ninja import reach
from spawnfs.frontends.ninja.edges import Edges, Outcome
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.guard import Claims, Guard
from spawnfs.frontends.ninja.job import Job, Seen
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.running import own_umask, run_as_ninja_would
from spawnfs.staging.disk import status_of
from spawnfs.staging.in_place import Execroot


class _Run(Seen):
    began_ns: int
    """By the clock that stamps files."""
    sightings: Sightings

    def is_late(self, path: str) -> bool:
        status = status_of(path)
        return status is None or status.st_ctime_ns >= self.began_ns


def require_watching(runtime: Runtime) -> None:
    """Raises UnavailableError unless a trial command is seen to open a file."""
    trial = Command(["/bin/sh", "-c", ": <."], {}, runtime.area.path)
    with watching(trial, [runtime.area.path], [], lambda *_: 0) as sightings:
        runtime.launchers.run(trial, Cancel())
    if not (sightings.is_whole and sightings.listed):
        raise UnavailableError("cannot look into a command through /proc")


class EdgesInPlace(Edges):
    def __init__(
        self, project: Project, findings: Findings, is_wanted: Callable[[Edge], bool],
        runtime: Runtime, cancel: Cancel,
    ) -> None:  # fmt: skip
        super().__init__(project, findings, is_wanted, cancel)
        self._runtime = runtime
        self._backend: Backend = runtime.prober.backend_without_mounts()
        runtime.warn_of_shortfalls(self._backend, {})
        given = [*runtime.policy.writable, *reach.cache_directories(project)]
        # /tmp is shared, but what the build names there is as read-only as it would be in a view.
        free = [*given, *runtime.area.off_limits, project.request.env.get("TMPDIR") or "/tmp"]
        free = [path for path in map(os.path.realpath, free) if path != "/tmp" or path in given]
        named = reach.named_in_tmp(project)
        self._watched = [
            *project.roots,
            *(p for p in named if not any(is_within(p, f) for f in free)),
        ]
        self._unwatched = holding_none_of(project.roots, *free)
        writable = [*given, *project.roots, "/tmp"]
        self._policy = dataclasses.replace(runtime.policy, writable=writable)
        self._claims = Claims(project, runtime.area.ledger)
        self._umask = own_umask()
        self._doubts: list[tuple[Edge, set[str], set[str]]] = []
        """With the unordered outputs that each failed to open, and those that it may need."""

    def _run(self, job: Job) -> Outcome:
        guard, overtaken = Guard(job.edge, self._claims), set[str]()
        try:
            run = self._watch(job, guard)
            while late := self._built_meanwhile(job, run, overtaken):
                overtaken |= late
                missed, run = run.missed, self._watch(job, guard)
                if not run.code:
                    self._findings.unordered(job.edge, late & missed)
        finally:
            written = guard.written()
        self._graph.take_in(written)
        opened = {path for path in filter(self._project.covers, run.opened) if not guard.made(path)}
        used, is_chore = set(filter(job.is_unordered, opened)), job.is_chore(written)
        if is_chore:  # One that reads whatever it comes upon needs none of that.
            used = {path for path in used if os.path.dirname(path) not in run.listed}
        if awaiting := self._awaiting(job, run, used):
            return awaiting
        if not run.code:
            makers = {None, *job.before}
            ordered = {path for path in opened if self._graph.maker(path) in makers}
            attempted = {path for path, deed in guard.refused.items() if deed == "alter"}
            self._succeeded(job, ordered, written | attempted, used)
            tried = set(filter(job.is_unordered, run.sightings.tried - written))
            unsure = {
                *filter(run.is_late, job.sought(run, by_listing=not is_chore)),
                *filter(job.is_unordered, run.sightings.found & self._graph.generated.keys()),
            }
            self._doubts.append((job.edge, tried, unsure - tried - opened - written))
        return Outcome(run.code, run.output, guard.refused, is_checked=run.sightings.is_whole)

    def _watch(self, job: Job, guard: Guard) -> _Run:
        runtime, project = self._runtime, self._project
        with Execroot(runtime.area, self._graph.directory) as view:
            began_ns = os.lstat(view.new_directory()).st_ctime_ns
            argv = ["/bin/sh", "-c", job.edge.get("command")]
            command = self._backend.command(
                Invocation(argv, project.request.env, view, self._policy, view.root)
            )
            with watching(command, self._watched, self._unwatched, guard.judge) as seen:
                ended = run_as_ninja_would(runtime, command, self._umask, job.console, self._cancel)
        return _Run(
            ended.code, ended.stdout + os.fsencode(ended.error or ""), seen.read,
            seen.missed | seen.tried, seen.listed, began_ns, seen,
        )  # fmt: skip

    def _built_meanwhile(self, job: Job, run: _Run, known: Collection[str]) -> set[str]:
        lacked = job.lacked(run, run.is_late) if run.code else ()
        wanted = {*filter(job.is_unordered, run.opened), *lacked}.difference(known)
        return set(filter(run.is_late, self._once_built(job, wanted)))

    def clear_doubts(self) -> list[str]:
        project, undecided = self._project, []
        for edge, tried, unsure in self._doubts:
            self._findings.unordered(edge, filter(os.path.isfile, tried))
            matters = (p for p in unsure if os.path.lexists(p) and not project.is_no_concern(p))
            if any(matters) and not project.is_exempt(edge):
                undecided.append(self._graph.path(edge.outputs[0]))
        return undecided
