"""Compiles whose search for headers need not be heard. It is nine tenths of gcc's opens.

The depfile names each header that was found. What it lacks are the places that were tried in vain,
and those matter only if a step puts a header there. So a compile is heard in full unless the graph
orders it with each generated header. A header that is not declared, or has an odd name, is left to
a replay.
"""

import functools
import os
from collections.abc import Collection

from msgspec.structs import replace

from spawnfs.checking.exemptions import HEADERS
from spawnfs.checking.graph import Step, grouped
from spawnfs.checking.project import Project
from spawnfs.checking.suspects import changed_since
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.execution.tracing.spool import HeardCommand


class Headers:
    def __init__(self, project: Project, made: Collection[str] = ()) -> None:
        """`made` has all that any step writes."""
        self._project, self._graph, self._made = project, project.graph, made
        self._name = functools.cache(os.path.basename)
        generated = self._graph.generated.items()
        self._makers = {step for path, step in generated if path.endswith(HEADERS)}
        # A depfile names no precompiled header.
        self._is_off = any(p.endswith(".gch") and not s.has_depfile for p, s in generated)

    def may_pass(self, step: Step) -> bool:
        """Whether the listener may let this step open headers unheard."""
        return (
            not self._is_off
            and self._project.lists_all_headers(step)
            and all(self._graph.are_ordered(maker, step) for maker in self._makers)
        )

    def restored(self, step: Step, accesses: Accesses, heard: HeardCommand) -> Accesses:
        """`accesses`, with the unheard headers put back from the depfile."""
        if heard.has_failed or not self.may_pass(step):  # The build files may have changed since.
            return replace(accesses, is_complete=False)
        found = self._project.in_depfile(step)
        # gcc may have found `system/config.h` only because `build/config.h` was not yet made. That
        # counts as a listing of `build`, which a replay then looks into.
        names = self._made_by_name.keys() & map(self._name, found)
        others = {path for name in names for path in self._made_by_name[name]} - found
        listed = {path.rpartition("/")[0] for path in others if changed_since(path, heard.began_ns)}
        return replace(accesses, read=accesses.read | found, listed=accesses.listed | listed)

    @functools.cached_property
    def _made_by_name(self) -> dict[str, list[str]]:
        return grouped((path.rpartition("/")[2], path) for path in self._made)
