"""One command that Ninja wants run, and what its runs say about the outputs that it may not see."""

import functools
import os
import re
from collections.abc import Callable

from msgspec import Struct

from spawnfs.frontends.ninja.graph import Graph, as_one
from spawnfs.frontends.ninja.manifest import Edge

_REMOVES = re.compile(r"\b(rm|remove|delete|unlink|\w*clean)\b")


class Seen(Struct):
    """A run that has ended."""

    code: int
    output: bytes
    opened: set[str]
    missed: set[str]
    """The outputs that it looked for in vain, and directories for them that do not exist yet."""
    listed: set[str]
    """Directories."""


def _is_absent(path: str) -> bool:
    return not os.path.lexists(path)


class Job:
    def __init__(self, graph: Graph, edges: list[Edge], *, console: bool) -> None:
        self._graph = graph
        self.edges, self.edge = edges, as_one(edges)
        self.console = console
        self.before = graph.before(self.edge).union(edges)
        """With its own edges."""
        self.shown = {
            path for each in self.before if not each.is_phony for path in graph.outputs(each)
        }
        self.is_alone = False
        """Whether no other command can land an undeclared file until this one has."""

    @functools.cached_property
    def _ordered(self) -> set[Edge]:
        return self.before.union(*map(self._graph.after, self.edges))

    def is_unordered(self, path: str) -> bool:
        """False too if its maker waits for this edge, which can therefore never need it."""
        maker = self._graph.maker(path)
        return maker is not None and maker not in self.before and maker not in self._ordered

    def is_chore(self, written: set[str]) -> bool:
        """Whether its outputs are names for no file, as a custom target's are."""
        return not any(p in written or os.path.lexists(p) for p in self._graph.outputs(self.edge))

    def may_remove(self) -> bool:
        return bool(_REMOVES.search(self.edge.get("command")))

    def sought(self, run: Seen, *, by_listing: bool = True) -> set[str]:
        """The unordered outputs that the command asked for, or might have come upon."""
        graph, sought = self._graph, set(run.missed)
        listed = run.listed & graph.holders if by_listing else ()
        # Each compile looks in include directories that do not exist yet, so only a failure counts.
        absent = tuple(f"{path}/" for path in run.missed & graph.holders if run.code)
        for path in (*graph.generated, *graph.discovered) if listed or absent else ():
            if path.startswith(absent) or path.rpartition("/")[0] in listed:
                sought.add(path)
        return set(filter(self.is_unordered, sought))

    def used(self, strict: Seen, lenient: Seen) -> set[str]:
        """The outputs that the lenient run opened, or whose mere presence made it pass."""
        used = set(filter(self.is_unordered, lenient.opened))
        if strict.code and not (lenient.code or used):
            return set(filter(os.path.lexists, self.sought(strict) & strict.missed))
        return used

    def lacked(self, run: Seen, was_absent: Callable[[str], bool] = _is_absent) -> dict[str, bool]:
        """After a failure, the unbuilt outputs that it may have needed, and whether each is sure.

        A tool that lists a directory never asks for what is missing, but its message may name that.
        """
        said, lacked = os.fsdecode(run.output), {}
        names = set(re.findall(r"[\w.+-]+", f"{said} {self.edge.get('command')}"))
        stems = set(re.findall(r"[\w+-]+", said))
        for path in self.sought(run):
            directory, _, name = path.rpartition("/")
            stem, _, suffix = name.partition(".")
            is_sure = (
                path in run.missed
                or (suffix == "py" and f"No module named '{stem}'" in said)
                or (name in names and directory not in run.listed)
            )
            is_likely = (
                stem in stems
                or f"*.{suffix}" in said
                or f"{directory.rpartition('/')[2]}/*" in said
            )
            if (is_sure or is_likely) and was_absent(path):
                lacked[path] = is_sure
        return lacked
