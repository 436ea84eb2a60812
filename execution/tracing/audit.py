"""Sorting accesses into inputs used and unused, undeclared paths and discarded writes."""

import os
from collections.abc import Iterable

from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import Audit
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.staging.disk import is_directory
from spawnfs.vfs.folder import Folder, Found, OnDisk


def audit(task: Task, declared: dict[str, Found], inside: Accesses, outside: Accesses) -> Audit:
    """`inside` is what it did in its view, and `outside` what it did in the execroot itself.

    `declared` has the task's inputs by view path. Under `--discover` the view shows more.
    """
    layout, top = task.layout, task.execroot.rstrip("/")
    inputs = {path for path, each in declared.items() if not isinstance(each, Folder)}
    backed = {path: each.path for path, each in declared.items() if isinstance(each, OnDisk)}
    read, missed = view_paths(inside.read, top), view_paths(inside.missed, top)
    used = (inputs & read).union(path for path, source in backed.items() if source in outside.read)
    beyond = (read - declared.keys()) | view_paths(outside.read.difference(backed.values()), top)
    outputs = tuple(f"{path}/" for path in layout.all_outputs)
    undeclared = {
        path
        for path in (
            *(each for each in beyond if not is_directory(f"{top}/{each}")),
            *(missed - inputs - set(layout.directories)),
        )
        if not f"{path}/".startswith(outputs) and os.path.lexists(f"{top}/{path}")
    }
    discarded = view_paths(inside.written, top)
    return Audit(sorted(used), sorted(inputs - used), sorted(undeclared), sorted(discarded))


def view_paths(paths: Iterable[str], top: str) -> set[str]:
    return {path[len(top) + 1 :] for path in paths}
