"""Whether commands run in views or in place. Views are presumed, as a trial would cost time."""

from collections.abc import Callable

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import UnavailableError
from spawnfs.execution.not_started import in_brief
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja.edges import Edges
from spawnfs.frontends.ninja.findings import Findings
from spawnfs.frontends.ninja.in_views import EdgesInViews
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.request import CannotCheckError
from spawnfs.frontends.ninja.sandbox import Sandboxes


class Choice:
    def __init__(self, runtime: Runtime, cancel: Cancel, is_wanted: Callable[[Edge], bool]) -> None:
        self._runtime = runtime
        self._cancel = cancel
        self._is_wanted = is_wanted
        self.no_views = ""
        """Why, once that is known."""

    def blames_the_host(self) -> bool:
        """After a view has failed. If not, the fault is in an option, and is the user's to mend."""
        prober = self._runtime.prober
        try:
            prober.stager("fuse-cached", prober.backend("linux-sandbox"))
        except UnavailableError as error:
            self.no_views = in_brief(error)
        return bool(self.no_views)

    def edges(self, project: Project, findings: Findings) -> Edges:
        runtime = self._runtime
        try:
            if not self.no_views:
                boxes = Sandboxes(project, runtime, self._cancel)
                return EdgesInViews(boxes, findings, self._is_wanted)
        except UnavailableError:
            if not self.blames_the_host():
                raise
        from spawnfs.frontends.ninja.in_place import EdgesInPlace, require_watching

        try:
            require_watching(runtime)
        except UnavailableError as error:
            raise CannotCheckError(self.no_views, error.reason) from None
        runtime.warn(
            f"running commands in place, since views are unavailable ({self.no_views}): they are "
            "watched, but see all outputs and share /tmp. See `spawnfs doctor`"
        )
        return EdgesInPlace(project, findings, self._is_wanted, runtime, self._cancel)
