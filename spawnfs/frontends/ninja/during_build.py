"""What spawnfs decides while Ninja runs. It reads the build directory only when it must."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spawnfs.execution.tracing.listening import Listening, Treatment
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.request import NinjaRequest

if TYPE_CHECKING:
    from spawnfs.frontends.ninja.project import NinjaProject

# Ninja has its own words for a manifest that is missing or malformed.
UNREADABLE = (OSError, ValueError, LookupError, RecursionError)
# Making a graph of this many edges costs as much as hearing one compile's headers.
_EDGES_FOR_A_COMPILE = 150


class DuringBuild:
    def __init__(self, request: NinjaRequest) -> None:
        self.request = request
        self.asked_about: set[str] = set()
        """The commands that were given a `treatment`."""
        self._manifest: Manifest | None = None
        self._early: NinjaProject | None = None
        self._is_prepared = False

    def _current_manifest(self) -> Manifest:
        if self._manifest is None or not self._manifest.is_current():
            self._early = None
            self._manifest = Manifest(self.request.directory, self.request.manifest)
        return self._manifest

    def read_project(self) -> "NinjaProject":
        from spawnfs.frontends.ninja.project import NinjaProject

        return NinjaProject(self.request, self._current_manifest())

    def prepare(self, listening: Listening) -> None:
        """Once Ninja proves to have work, loads the check, and lists the compiles whose search for
        headers need not be heard."""
        if self._is_prepared or not listening.spool:
            return
        import spawnfs.checking.check
        import spawnfs.frontends.ninja.project  # noqa: F401
        from spawnfs.checking.headers import Headers

        self._is_prepared = True
        with contextlib.suppress(*UNREADABLE):
            edges = (self._manifest or self._current_manifest()).edges
            if self.request.generator.name not in ("cmake", "meson"):
                return
            if len(listening.spool) * _EDGES_FOR_A_COMPILE < len(edges):
                self._is_prepared = False
                return
            project = self.read_project()
            passing = filter(Headers(project).may_pass, project.graph.commands)
            listening.pass_headers_of(step.command or "" for step in passing)

    def treatment(self, command: str, wrapper: Sequence[str]) -> Treatment:
        """How a command that is about to start must run. `wrapper` is that of the usual one."""
        from spawnfs.checking.project import Globs

        self.asked_about.add(command)
        try:
            self._current_manifest()
            project = self._early = self._early or self.read_project()
        except UNREADABLE:
            return Treatment(wrapper=wrapper)
        steps, unwatched = project.graph.with_command(command), Globs(self.request.unwatched)
        if steps and all(map(project.configures, steps)):
            return Treatment(is_watched=False)
        if steps and all(map(project.is_outside_the_build, steps)):
            return Treatment(is_watched=self.request.confines)
        is_unwatched = any(step.id in unwatched for step in steps)
        return Treatment(self.request.confines or not is_unwatched, wrapper)
