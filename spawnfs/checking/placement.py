"""Where a view of a project appears, and what else a command in it is given."""

import os
import re
from collections.abc import Iterable

from spawnfs.base.errors import InputError
from spawnfs.checking.project import Project
from spawnfs.staging.layout import Place
from spawnfs.vfs.tree import Dir, Node

_IN_TMP = re.compile(r"""(/tmp/[^/\s:;,"'$|&)]+)(/?)""")
_BEFORE_AN_OUTPUT = (">", "> ", "-o ")


class Placement:
    """Where a view of a project appears, and what else its commands are given."""

    def __init__(self, project: Project) -> None:
        if "/" in project.roots:
            raise InputError("a view cannot cover all of /; build in a directory below it")
        self._project = project
        self.top = os.path.commonpath(project.roots).rstrip("/")
        self.places = [Place(self.view_path(root), root) for root in project.roots]
        # A replay has no use for a compiler cache, nor a way to a jobserver.
        self.env = {**project.env, "CCACHE_DISABLE": "1"}
        self.env.pop("MAKEFLAGS", None)

    def view_path(self, path: str) -> str:
        return path[len(self.top) + 1 :]

    def tree_of(self, nodes: Iterable[tuple[str, Node]]) -> Dir:
        """An input tree with each node at its path. None of the paths may lie in another."""
        directories: dict[str, Dir] = {"": {}}

        def directory(view_path: str) -> Dir:
            if view_path not in directories:
                above, _, name = view_path.rpartition("/")
                directory(above)[name] = directories[view_path] = {}
            return directories[view_path]

        for path, node in nodes:
            if self._project.covers(path) and path not in self._project.roots:
                above, _, name = self.view_path(path).rpartition("/")
                directory(above)[name] = node
        return directories[""]

    def named_in_tmp(self) -> list[str]:
        """What to mount, read-only, in a view's private /tmp: each entry that a command or the
        environment names, as `/tmp/sdk/bin/gcc` names `/tmp/sdk`, unless a command writes it."""
        commands = (step.command or "" for step in self._project.graph.commands)
        text, named, written = "\n".join([*commands, *self.env.values()]), set(), set()
        for found in _IN_TMP.finditer(text):
            named.add(found[1])
            if not found[2] and text.endswith(_BEFORE_AN_OUTPUT, 0, found.start()):
                written.add(found[1])
        # A mount in place of a link would lead past the view.
        shown = (p for p in named - written if os.path.exists(p) and not os.path.islink(p))
        return sorted(path for path in shown if not self._project.covers(path))
