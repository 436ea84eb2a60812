"""What happens to one of Ninja's commands.

It first runs *strictly*: it sees no output but its own and those of the edges that it waits for. If
it then looked for another, it may run *leniently*, with every output that exists. That second run
counts only if it used one of those, so it cannot turn a failure into a pass for any other reason.

A command also runs again if a file changed under it: one that it read, or an undeclared one that it
wrote and whose other version would be lost.
"""

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import replace

from spawnfs.execution.pipeline import InputFaultError
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.graph import as_one
from spawnfs.frontends.ninja.landing import Landing
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.sandbox import Run, Sandboxes
from spawnfs.staging.disk import status_of
from spawnfs.vfs.freshness import Stamp, stamp

_REMOVES = re.compile(r"\b(rm|remove|delete|unlink|\w*clean)\b")


class Outcome(Struct):
    code: int
    output: bytes
    kept: Collection[str] = ()
    """As in `Landed`."""
    awaited: Collection[str] = ()
    """The spellings of the targets that Ninja must build before the command is tried again."""


class _OvertakenError(Exception):
    pass


class _Job(Struct):
    edge: Edge
    before: set[Edge]
    """With the edge itself."""
    shown: set[str]
    console: bool = False
    is_alone: bool = False
    """Whether no other command can land an undeclared file until this one has."""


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
        self._doubts: dict[Edge, tuple[_Job, set[str]]] = {}
        self._borrowed: dict[tuple[str, str], tuple[Edge, Stamp | None]] = {}
        self._redone: set[tuple[str, str]] = set()

    def run(self, edges: list[Edge], *, console: bool) -> Outcome:
        graph, edge = self._graph, as_one(edges)
        before = graph.before(edge).union(edges)
        shown = {path for each in before if not each.is_phony for path in graph.outputs(each)}
        job = _Job(edge, before, shown, console)
        self._findings.forget(edge)
        with self._changed:
            self._busy.update(edges)
        try:
            try:
                outcome = self._run(job, edges)
            except (InputFaultError, _OvertakenError):
                with self._littering:
                    outcome = self._run(replace(job, is_alone=True), edges)
            if not outcome.awaited:
                self._settled.update(edges)
            return outcome
        finally:
            with self._changed:
                self._busy.difference_update(edges)
                self._changed.notify_all()

    def _run(self, job: _Job, edges: list[Edge]) -> Outcome:
        with self._boxes.run(job.edge, job.shown, console=job.console) as strict:
            landing = self._landing(job, strict)
            # Such as `ninja -t clean`, or `rm *.o`, which would find nothing to remove.
            is_chore = bool(
                (strict.missed or strict.listed)
                and not any(map(os.path.lexists, self._graph.outputs(job.edge)))
                and _REMOVES.search(job.edge.get("command"))
            )
            sought = self._sought(job, strict, widely=strict.code != 0 or is_chore)
            if sought and (strict.code or not job.console):
                self._wait_for(() if job.is_alone else sought, edges)
                if any(map(os.path.lexists, sought)):
                    with self._boxes.run(job.edge, self._all(job), console=job.console) as lenient:
                        other, used = self._landing(job, lenient), self._used(job, strict, lenient)
                        cleans = is_chore and other.removals() > landing.removals()
                        if (used or cleans) and (strict.code or not lenient.code):
                            return self._conclude(job, lenient, other, used)
            if not strict.code and (
                unbuilt := set(itertools.filterfalse(os.path.lexists, self._sought(job, strict)))
            ):
                self._doubts[job.edge] = (job, unbuilt)
            return self._conclude(job, strict, landing, set())

    def _landing(self, job: _Job, run: Run) -> Landing:
        graph = self._graph
        declared = [*graph.outputs(job.edge), *filter(None, [graph.file(job.edge, "depfile")])]
        return Landing(run, dict.fromkeys(declared), graph, self._boxes.project)

    def _is_unordered(self, job: _Job, path: str) -> bool:
        """False too if its maker waits for this edge, which can therefore never need it."""
        maker = self._graph.maker(path)
        return (
            maker is not None
            and maker not in job.before
            and job.edge not in self._graph.before(maker)
        )

    def _sought(self, job: _Job, run: Run, *, widely: bool = False) -> set[str]:
        """The hidden outputs that the command asked for, or `widely` might have found."""
        sought = {path for path in run.missed if self._is_unordered(job, path)}
        absent = tuple(f"{path}/" for path in run.missed if not self._graph.maker(path))
        if widely and (absent or run.listed):
            for path in (*self._graph.generated, *self._graph.discovered):
                if path not in job.shown and (
                    path.startswith(absent) or path.rpartition("/")[0] in run.listed
                ):
                    sought.add(path)
        return sought

    def _wait_for(self, paths: Collection[str], edges: list[Edge]) -> None:
        """For those of their makers that are running. One that waits itself is not waited for."""
        makers = set(map(self._graph.maker, paths))
        with self._changed:
            self._busy.difference_update(edges)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._busy.isdisjoint(makers))
            self._busy.update(edges)

    def _all(self, job: _Job) -> set[str]:
        outputs = {**self._graph.generated, **self._graph.discovered}
        return job.shown | {path for path, maker in outputs.items() if maker not in self._busy}

    def _used(self, job: _Job, strict: Run, lenient: Run) -> set[str]:
        """The outputs that the lenient run opened, or whose mere presence made it pass."""
        used = set(lenient.opened)
        if strict.code and not lenient.code and not any(self._is_unordered(job, p) for p in used):
            used = set(filter(os.path.lexists, strict.missed))
        return {path for path in used if self._is_unordered(job, path)}

    def _lacked(self, job: _Job, run: Run) -> dict[str, bool]:
        """After a failure, the unbuilt outputs that it may have needed, and whether each is sure.

        A tool that lists a directory never asks for what is missing, but its message names that.
        """
        said = os.fsdecode(run.output)
        names = set(re.findall(r"[\w.+-]+", f"{said} {job.edge.get('command')}"))
        stems, lacked = set(re.findall(r"[\w+-]+", said)), {}
        for path in self._sought(job, run, widely=True):
            stem = (name := os.path.basename(path)).partition(".")[0]
            is_module = name.endswith(".py") and f"No module named '{stem}'" in said
            is_sure = (
                path in run.missed
                or is_module
                or (name in names and "." in name and os.path.dirname(path) not in run.listed)
            )
            is_awaited = self._graph.maker(path) not in self._settled and not os.path.lexists(path)
            if (
                (is_sure or stem in stems or name in names)
                and is_awaited
                and self._is_unordered(job, path)
            ):
                lacked[path] = is_sure
        return lacked

    def _conclude(self, job: _Job, run: Run, landing: Landing, used: set[str]) -> Outcome:
        graph, edge = self._graph, job.edge
        lacked = self._lacked(job, run) if run.code else {}
        self._findings.unordered(edge, [*used, *filter(lacked.get, lacked)])
        makers = {m for p in (*used, *lacked) if (m := graph.maker(p)) and m not in self._settled}
        if run.code and (awaited := set(filter(self._is_wanted, makers))):
            return Outcome(run.code, run.output, awaited=[each.outputs[0] for each in awaited])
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
        """Removes the outputs made from an unordered input that Ninja then rebuilt. If any were,
        Ninja has work again. Each pair is redone once, as some inputs change in every run."""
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
        while self._doubts:
            edge, (job, sought) = self._doubts.popitem()
            if not any(map(os.path.lexists, sought)):
                continue
            with self._boxes.run(edge, self._all(job), again=True) as run:
                if not run.code:
                    used = (path for path in run.opened if self._is_unordered(job, path))
                    self._findings.unordered(edge, used)


def _stamp(path: str) -> Stamp | None:
    status = status_of(path)
    return status and stamp(status)
