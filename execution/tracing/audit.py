"""Sorting what a view saw into inputs used and unused, undeclared paths and discarded writes."""

import os

from spawnfs.execution.plan import Task
from spawnfs.execution.result import Audit
from spawnfs.execution.tracing.views import accesses_in
from spawnfs.staging.disk import is_directory
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder
from spawnfs.vfs.report import Report
from spawnfs.vfs.walk import walk


def audit(task: Task, report: Report, view: View) -> Audit:
    """Under `--discover` the view shows more than the task declares."""
    layout = task.layout
    seen = accesses_in(view, report, "", leaving_out=set(layout.all_outputs))
    found, missed, discarded = (
        {path[1:] for path in each} for each in (seen.read, seen.missed, seen.written)
    )
    declared = dict(walk(layout.tree, Resolver(view.area.off_limits)))
    inputs = {path for path, each in declared.items() if not isinstance(each, Folder)}
    outputs = tuple(f"{path}/" for path in layout.all_outputs)
    beyond = found - declared.keys() if view.layout.discovers else ()
    undeclared = [
        path
        for path in (
            *(each for each in beyond if not is_directory(f"{task.execroot}/{each}")),
            *(missed - inputs - set(layout.directories)),
        )
        if not f"{path}/".startswith(outputs) and os.path.lexists(f"{task.execroot}/{path}")
    ]
    return Audit(
        sorted(inputs & found), sorted(inputs - found), sorted(undeclared), sorted(discarded)
    )
