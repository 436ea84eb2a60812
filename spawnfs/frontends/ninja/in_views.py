"""A command's runs, each in a view of the project.

It first runs *strictly*: it sees no output but its own and those of the edges that it waits for. If
it then looked for another, it may run *leniently*, with every output that exists. That second run
counts only if it used one of those, so it cannot turn a failure into a pass for any other reason.

A command also runs again if a file changed under it: one that it read, or an undeclared one that it
wrote and whose other version would be lost.
"""

import contextlib
import os
import threading
from collections.abc import Callable

from spawnfs.execution.pipeline import InputFaultError
from spawnfs.frontends.ninja.edges import Edges, Outcome
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.job import Job
from spawnfs.frontends.ninja.landing import Landing
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.sandbox import Run, Sandboxes


class _OvertakenError(Exception):
    pass


class EdgesInViews(Edges):
    def __init__(
        self, boxes: Sandboxes, findings: Findings, is_wanted: Callable[[Edge], bool]
    ) -> None:
        super().__init__(boxes.project, findings, is_wanted, boxes.cancel)
        self._boxes = boxes
        self._littering = threading.RLock()
        self._doubts: list[tuple[Job, set[str]]] = []

    def _run(self, job: Job) -> Outcome:
        try:
            return self._try(job)
        except (InputFaultError, _OvertakenError):
            with self._littering:
                job.is_alone = True
                return self._try(job)

    def _try(self, job: Job) -> Outcome:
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

    def _all(self, job: Job) -> set[str]:
        outputs = {**self._graph.generated, **self._graph.discovered}
        return job.shown | {path for path, maker in outputs.items() if maker not in self._busy}

    def _conclude(self, job: Job, run: Run, landing: Landing, used: set[str]) -> Outcome:
        if awaiting := self._awaiting(job, run, used):
            return awaiting
        self._cancel.check()
        with self._littering if landing.undeclared() else contextlib.nullcontext():
            if not (job.is_alone or job.console) and landing.is_overtaken():
                raise _OvertakenError
            landed = landing.land()
        self._graph.take_in(landed.written)
        if not run.code:
            self._succeeded(job, run.opened, landed.written, used)
        return Outcome(run.code, run.output, landed.kept)

    def clear_doubts(self) -> list[str]:
        """Now that the output exists, a run that lands nothing shows it."""
        for job, sought in self._doubts:
            if any(map(os.path.lexists, sought)):
                with self._boxes.run(job.edge, self._all(job), again=True) as run:
                    if not run.code:
                        self._findings.unordered(job.edge, filter(job.is_unordered, run.opened))
        return []
