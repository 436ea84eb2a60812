"""Serving the commands that Ninja starts: which edge each is for, where it runs, what it prints."""

import contextlib
import functools
import gc
import os
import signal
import subprocess
import threading
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from spawnfs.base.cancel import Cancel, CancelledError
from spawnfs.base.errors import SpawnfsError, UnavailableError, describe, quote
from spawnfs.execution.command import shell_code
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja.choice import Choice
from spawnfs.frontends.ninja.edges import Edges, Outcome
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.graph import Graph
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.report import shown
from spawnfs.frontends.ninja.request import Request, Summary
from spawnfs.frontends.ninja.shell import Call

_REFUSED = 125
_REFUSED_WRITE = {True: b"Read-only file system", False: b"Permission denied"}


class _Loaded(Struct):
    """All that follows from one version of the manifest."""

    project: Project
    findings: Findings
    edges: Edges


class Commands:
    def __init__(self, request: Request, runtime: Runtime, cancel: Cancel) -> None:
        self._request = request
        self._runtime = runtime
        self._cancel = cancel
        self._summary = Summary()
        self._loaded: list[_Loaded] = []
        self._may_be_outdated = True
        self._loading = threading.Lock()
        self._choice = Choice(runtime, cancel, self._is_wanted)
        self._refusal: UnavailableError | None = None

    def begin(self, targets: Sequence[str], no_views: str) -> None:
        """Ninja starts, for the first time or again. `no_views` is a reason, if one is known."""
        self._choice.no_views = self._choice.no_views or no_views
        self.awaited: set[str] = set()
        self.failures = 0
        self._wanted = functools.cache(lambda: set(self._request.lines("commands", *targets)))

    def serve(self, call: Call) -> int | None:
        """Its exit code, or None if the build is to stop."""
        console = False
        try:
            loaded = self._load()
            graph = loaded.project.graph
            edges = graph.edges_of(call.command)
            console = any(edge.get("pool") == "console" for edge in edges)
            if edges and not loaded.project.runs_outside(edges[0]):
                outcome = self._run_inside(loaded, edges, console)
            else:
                outcome = self._run_outside(call, edges, graph, console)
        except CancelledError:
            return None
        except UnavailableError as error:  # No other command would fare better.
            self._refusal = error
            self._cancel.set()
            return None
        except (SpawnfsError, OSError) as error:
            outcome = Outcome(_REFUSED, os.fsencode(f"spawnfs: {describe(error)}\n"))
        self.awaited.update(outcome.awaited)
        self.failures += bool(outcome.code and not outcome.awaited)
        remarks = _remarks(outcome, in_a_view=not self._choice.no_views)
        if said := outcome.output + os.fsencode("".join(remarks)):
            pipe = contextlib.nullcontext(2) if console else call.output()
            with pipe as descriptor, open(descriptor, "wb", closefd=False) as stream:
                stream.write(said)
        return outcome.code

    def _run_inside(self, loaded: _Loaded, edges: list[Edge], console: bool) -> Outcome:
        way = loaded.edges
        try:
            outcome = way.run(edges, console=console)
        except UnavailableError:  # The command has not begun.
            with self._loading:
                if loaded.edges is way:
                    choice = self._choice
                    if choice.no_views or self._summary.checked or not choice.blames_the_host():
                        raise
                    loaded.edges = choice.edges(loaded.project, loaded.findings)
            outcome = loaded.edges.run(edges, console=console)
        output = loaded.project.graph.path(edges[0].outputs[0])
        if outcome.is_checked:
            self._summary.checked.add(output)
        else:
            self.note_unchecked(
                f"{shown(output)} is not checked: its command ran a program that cannot be "
                "watched, such as a 32-bit or unreadable one"
            )
        return outcome

    def note_unchecked(self, why: str) -> None:
        self._summary.unchecked += 1
        self._runtime.warn(why)

    def _load(self) -> _Loaded:
        """Only once Ninja has something to do, so that a build with nothing to do costs little."""
        with self._loading:
            if self._may_be_outdated:
                if not (self._loaded and self._loaded[-1].project.graph.manifest.is_current()):
                    self._loaded.append(self._read_manifest())
                    gc.freeze()
                    gc.enable()
                self._may_be_outdated = False
            return self._loaded[-1]

    def _read_manifest(self) -> _Loaded:
        project = Project(self._request)
        if "sccache " in project.text:
            self._runtime.warn("sccache's server compiles outside the sandbox, and is not checked")
        findings = Findings(project)
        return _Loaded(project, findings, self._choice.edges(project, findings))

    def _is_wanted(self, edge: Edge) -> bool:
        return edge.get("command") in self._wanted()

    def _run_outside(self, call: Call, edges: list[Edge], graph: Graph, console: bool) -> Outcome:
        """Just as Ninja would run it."""
        if not edges:
            self.note_unchecked(
                f"no edge has this command, so it is not sandboxed: {quote(call.command)}"
            )
        elif not graph.configures(edges[0]):
            self._summary.outside.add(edges[0].outputs[0])
        with contextlib.nullcontext(None) if console else call.output() as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", call.command], cwd=self._request.directory, env=self._request.env,
                stdin=None if console else subprocess.DEVNULL, stdout=output, stderr=output,
                process_group=None if console else 0,
            )  # fmt: skip

        def stop() -> None:
            with contextlib.suppress(OSError):
                os.kill(process.pid if console else -process.pid, signal.SIGTERM)

        with self._cancel.calling(stop):
            code = process.wait()
        self._may_be_outdated = True
        self._cancel.check()
        graph.take_in(path for edge in edges for path in graph.outputs(edge))
        return Outcome(shell_code(code), b"")

    def settle(self, spellings: Collection[str]) -> None:
        self._loaded[-1].edges.settle(spellings)

    def withdraw_stale(self) -> bool:
        return bool(sum(each.edges.withdraw_stale() for each in self._loaded))

    def clear_doubts(self) -> None:
        for each in self._loaded[-1:]:
            if undecided := each.edges.clear_doubts():
                more = f" (or {len(undecided) - 1} more)" * (len(undecided) > 1)
                self.note_unchecked(
                    f"cannot tell whether {shown(min(undecided))}{more} needs an unordered output "
                    "that its command looked for, but did not open; that takes a view"
                )

    def summary(self, code: int) -> Summary:
        if self._refusal:
            raise self._refusal
        self._summary.code = code
        for each in self._loaded:
            self._summary.findings |= each.findings.all()
            self._summary.generator = each.project.generator
        return self._summary


def _remarks(outcome: Outcome, *, in_a_view: bool) -> Iterator[str]:
    for path in sorted(outcome.kept):
        yield f"spawnfs: {shown(path)} stays as it was, since it is no output of this command\n"
    if outcome.awaited:
        awaited = ", ".join(map(shown, outcome.awaited))
        yield f"spawnfs: this ran before {awaited} was built, and will be tried again\n"
    elif outcome.code and _REFUSED_WRITE[in_a_view] in outcome.output:
        yield "spawnfs: to let commands write outside the project, use --sandbox_writable_path\n"
