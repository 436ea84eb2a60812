"""Reads the build directory when it must, and has a finished build checked.

After a build with nothing to do, the last verdict stands, and not even the manifest is read.
"""

import contextlib
import dataclasses
import glob
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

import spawnfs
from spawnfs.base.errors import describe
from spawnfs.base.home import Home
from spawnfs.checking.records import LastVerdict, RecordFile, Situation
from spawnfs.checking.verdict import Unchecked, Verdict
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.listening import Listening
from spawnfs.execution.tracing.spool import Spool
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.staging.disk import stamp_of

if TYPE_CHECKING:
    from spawnfs.frontends.ninja.project import NinjaProject

# Ninja has its own words for a manifest that is missing or malformed.
_UNREADABLE = (OSError, ValueError, LookupError, RecursionError)
# Making a graph of this many costs as much as hearing one compile's headers.
_EDGES_FOR_A_COMPILE = 150


class AfterBuild:
    def __init__(self, request: NinjaRequest, options: Options, say: Callable[[str], None]) -> None:
        self._request = dataclasses.replace(
            request,
            ignored=[*request.ignored, f"{glob.escape(Home().state)}/*"],
            private=[os.path.realpath(each) for each in options.sandbox_tmpfs_path],
        )
        self._options, self._say = options, say
        self._manifest: Manifest | None = None
        self._early: NinjaProject | None = None
        self._asked_about: set[str] = set()
        self._is_prepared = False

    def _current_manifest(self) -> Manifest:
        if self._manifest is None or not self._manifest.is_current():
            self._early = None
            self._manifest = Manifest(self._request.directory, self._request.manifest)
        return self._manifest

    def _project(self) -> "NinjaProject":
        from spawnfs.frontends.ninja.project import NinjaProject

        return NinjaProject(self._request, self._current_manifest())

    def prepare(self, listening: Listening) -> None:
        """While Ninja runs, and once it proves to have work."""
        if self._is_prepared or not listening.spool:
            return
        import spawnfs.checking.check
        import spawnfs.frontends.ninja.project  # noqa: F401
        from spawnfs.checking.headers import Headers

        self._is_prepared = True
        with contextlib.suppress(*_UNREADABLE):
            edges = (self._manifest or self._current_manifest()).edges
            if self._request.generator.name not in ("cmake", "meson"):
                return
            if len(listening.spool) * _EDGES_FOR_A_COMPILE < len(edges):
                self._is_prepared = False
                return
            project = self._project()
            passing = filter(Headers(project).may_pass, project.graph.commands)
            listening.pass_headers_of(step.command or "" for step in passing)

    def role_of(self, command: str) -> Literal["configures", "apart", "unwatched", "usual"]:
        """Of a command that is about to run."""
        from spawnfs.checking.project import Globs

        self._asked_about.add(command)
        try:
            self._current_manifest()
            project = self._early = self._early or self._project()
        except _UNREADABLE:
            return "usual"
        steps, unwatched = project.graph.with_command(command), Globs(self._request.unwatched)
        if steps and all(map(project.configures, steps)):
            return "configures"
        if steps and all(map(project.stands_apart, steps)):
            return "apart"
        return "unwatched" if any(step.id in unwatched for step in steps) else "usual"

    def _situation(self, files: Iterable[str], *, has_no_listener: bool) -> Situation:
        request = self._request
        asked = [request.targets, request.source_dirs, request.ignored, request.unwatched]
        asked.append(request.private)
        return Situation(
            ascii([spawnfs.__version__, *asked, has_no_listener]), {p: stamp_of(p) for p in files}
        )

    def verdict(
        self, spool: Spool, *, has_failed: bool, was_interrupted: bool, has_no_listener: bool
    ) -> Verdict:
        request = self._request
        manifest = os.path.join(request.directory, request.manifest)
        stored = RecordFile(Home(), manifest, self._say)
        last, has_run = stored.last, bool(spool or self._asked_about)
        now = self._situation(
            last.situation.stamps if last else (), has_no_listener=has_no_listener
        )
        if last and last.situation == now and not (has_run or request.proves):
            return last.verdict
        try:
            project = self._project()
        except _UNREADABLE as error:
            why = f"spawnfs cannot read it: {describe(error)}"
            return Verdict(unchecked=[] if has_failed else [Unchecked(manifest, why)])

        from spawnfs.checking import intake
        from spawnfs.checking.check import BuildOutcome, Check
        from spawnfs.checking.project import Globs

        graph, unwatched = project.graph, Globs(request.unwatched)
        files = [*graph.manifest.files, graph.log_path, graph.deps_path]
        situation = self._situation(files, has_no_listener=has_no_listener)
        ids = {step.id for step in graph.commands}
        records = {name: each for name, each in stored.records().items() if name in ids}
        failed = intake.take_in(project, spool, records)
        wanted = graph.wanted_for(request.targets) | failed
        asked_about = {step for each in self._asked_about for step in graph.with_command(each)}
        left_out = {
            step
            for step in graph.commands
            if step in wanted
            and (step.id in unwatched or project.stands_apart(step))
            and (step.id in unwatched or not request.confines or project.configures(step))
        }
        built = BuildOutcome(
            wanted=wanted, failed=failed, unheard=wanted if has_no_listener else asked_about,
            left_out=left_out, was_interrupted=was_interrupted,
        )  # fmt: skip
        check = Check(project, records, built, self._options, self._say, proves=request.proves)
        try:
            verdict = check.verdict()
        except BaseException:  # Ctrl-C in a replay is no reason to lose what was heard.
            stored.save(records)
            raise
        lasts = (
            check.is_final and not (has_failed or request.proves) and graph.manifest.is_current()
        )
        stored.save(records, LastVerdict(situation, verdict) if lasts else None)
        return verdict
