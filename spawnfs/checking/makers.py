"""Which step makes a file, whether it declares that or not."""

import functools
from collections.abc import Mapping, Sequence

from spawnfs.base.paths import by_directory
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.execution.tracing.accesses import Accesses


class Makers:
    """`runs` has the steps that succeeded."""

    def __init__(self, project: Project, runs: Mapping[Step, Accesses]) -> None:
        self._project, self._graph = project, project.graph
        self.writers: dict[str, list[Step]] = {}
        """By each file that steps write without declaring it, those steps."""
        self.leftovers: dict[str, list[Step]] = {}
        """The same, for just the files that are left behind and that no step declares."""
        for step, accesses in runs.items():
            for path in accesses.written.difference(step.outputs, step.own):
                if self._is_an_edit(step, accesses, path):
                    continue
                self.writers.setdefault(path, []).append(step)
                if path not in accesses.removed and path not in self._graph.generated:
                    self.leftovers.setdefault(path, []).append(step)

    def _is_an_edit(self, step: Step, accesses: Accesses, path: str) -> bool:
        """A utility such as `format` edits sources as a user does, and is not their maker."""
        return (
            step.is_utility
            and path not in accesses.created
            and path not in accesses.removed
            and self._project.may_be_a_source(path)
        )

    def of(self, path: str) -> Sequence[Step]:
        """The steps that make the file, or a directory that holds it, as an unpacked archive."""
        graph = self._graph
        while path:
            if maker := graph.generated.get(path):
                return (maker,)
            if leftovers := self.leftovers.get(path):
                return leftovers
            if path in graph.dirs:
                break
            path = path.rpartition("/")[0]
        return ()

    def unordered(self, step: Step, path: str) -> Step | None:
        """The file's maker, if it may run at the same time as `step`."""
        return self._unless_ordered(step, self.of(path))

    def unordered_within(self, step: Step, directory: str) -> Step | None:
        """A step that makes a file in `directory`, if none that does is ordered with `step`."""
        outputs = self._outputs_below.get(directory, ())
        return self._unless_ordered(step, [self._graph.generated[path] for path in outputs])

    @functools.cached_property
    def _outputs_below(self) -> dict[str, list[str]]:
        return by_directory(self._graph.generated)

    def _unless_ordered(self, step: Step, makers: Sequence[Step]) -> Step | None:
        if not makers or any(self._graph.are_ordered(each, step) for each in makers):
            return None
        return makers[0]
