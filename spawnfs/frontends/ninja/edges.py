"""What happens to one of Ninja's commands.

It first runs *strictly*: it sees no output but its own and those of the edges that it waits for. If
it then looked for another, it may run *leniently*, with every output that exists. That second run
counts only if it used one of those, so it cannot turn a failure into a pass for any other reason.

A command also runs again if a file changed under it: one that it read, or an undeclared one that it
wrote and whose other version would be lost.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Collection

from msgspec import Struct

from spawnfs.execution.pipeline import InputFaultError
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.job import Job
from spawnfs.frontends.ninja.landing import Landing
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.sandbox import Run, Sandboxes
from spawnfs.staging.disk import status_of
from spawnfs.vfs.freshness import Stamp, stamp


class Outcome(Struct):
    code: int
    output: bytes
    kept: Collection[str] = ()
    """As in `Landed`."""
    awaited: Collection[str] = ()
    """The spellings of the targets that Ninja must build before the command is tried again."""


class _OvertakenError(Exception):
    pass


class Edges:
    def __init__(
        self, boxes: Sandboxes, findings: Findings, is_wanted: Callable[[Edge], bool]
    ) -> None:
        self._boxes = boxes
        self._graph = boxes.graph
        self._findings = findings
        self._is_wanted = is_wanted
        self._changed = threading.Condition()
        self._littering = threading.RLock()
        self._busy: set[Edge] = set()
        self._settled: set[Edge] = set()
        """Those that have run in this build, or that Ninja was asked for: no use waiting."""
        self._doubts: list[tuple[Job, set[str]]] = []
        self._borrowed: dict[tuple[str, str], tuple[Edge, Stamp | None]] = {}
        self._redone: set[tuple[str, str]] = set()

    def run(self, edges: list[Edge], *, console: bool) -> Outcome:
        job = Job(self._graph, edges, console=console)
        self._findings.forget(job.edge)
        with self._changed:
            self._busy.update(edges)
        try:
            try:
                outcome = self._run(job)
            except (InputFaultError, _OvertakenError):
                with self._littering:
                    job.is_alone = True
                    outcome = self._run(job)
            if not outcome.awaited:
                self._settled.update(edges)
            return outcome
        finally:
            with self._changed:
                self._busy.difference_update(edges)
                self._changed.notify_all()

    def _run(self, job: Job) -> Outcome:
        with self._boxes.run(job.edge, job.shown, console=job.console) as strict:
            landing = Landing(strict, job.edge, self._boxes.project)
            if not (strict.code or strict.missed or strict.listed):
                return self._conclude(job, strict, landing, set())
            is_chore = job.is_chore(landing.writes())
            cleans = is_chore and job.may_remove()  # With outputs hidden, it found none to remove.
            is_idle = (is_chore and not cleans) or self._boxes.project.is_exempt(job.edge)
            sought = job.sought(strict, by_listing=bool(strict.code) or not is_idle)
            tried: set[str] = set()
            fresh = self._once_built(job, sought) if strict.code or not job.console else set()
            while fresh:
                tried |= fresh
                with self._boxes.run(job.edge, self._all(job), console=job.console) as lenient:
                    # What it lacks next may have been built in the meantime.
                    more = job.sought(lenient) - tried if strict.code and lenient.code else set()
                    if fresh := self._once_built(job, more):
                        continue
                    other, used = (
                        Landing(lenient, job.edge, self._boxes.project),
                        job.used(strict, lenient),
                    )
                    counts = used or (cleans and other.removals() > landing.removals())
                    if counts and (strict.code or not lenient.code):
                        return self._conclude(job, lenient, other, used)
            if not strict.code and (unbuilt := sought - tried):
                self._doubts.append((job, unbuilt))
            return self._conclude(job, strict, landing, set())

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

    def _all(self, job: Job) -> set[str]:
        outputs = {**self._graph.generated, **self._graph.discovered}
        return job.shown | {path for path, maker in outputs.items() if maker not in self._busy}

    def _conclude(self, job: Job, run: Run, landing: Landing, used: set[str]) -> Outcome:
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
        self._boxes.cancel.check()
        with self._littering if landing.undeclared() else contextlib.nullcontext():
            if not (job.is_alone or job.console) and landing.is_overtaken():
                raise _OvertakenError
            landed = landing.land()
        graph.take_in(landed.written)
        if not run.code:
            self._findings.succeeded(edge, job.before, run.opened, landed.written)
            for path in used:
                self._borrowed[edge.outputs[0], path] = (edge, _stamp(path))
        return Outcome(run.code, run.output, landed.kept)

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
            if key not in self._redone and _stamp(key[1]) != seen
        }
        self._redone.update(stale)
        for path in {path for edge in stale.values() for path in self._graph.outputs(edge)}:
            if os.path.isfile(path):
                os.unlink(path)
        return bool(stale)

    def clear_doubts(self) -> None:
        """An edge that passed without an output may have taken another file in its place, such as
        the system's header. Now that the output exists, a run that lands nothing shows it."""
        for job, sought in self._doubts:
            if any(map(os.path.lexists, sought)):
                with self._boxes.run(job.edge, self._all(job), again=True) as run:
                    if not run.code:
                        self._findings.unordered(job.edge, filter(job.is_unordered, run.opened))


def _stamp(path: str) -> Stamp | None:
    status = status_of(path)
    return status and stamp(status)
