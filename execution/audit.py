"""Sorting the lookups that a view saw into inputs used, inputs unused and undeclared paths."""

import os

from spawnfs.execution.plan import Task
from spawnfs.execution.result import Audit
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder
from spawnfs.vfs.report import Report
from spawnfs.vfs.walk import walk


def audit(task: Task, report: Report, off_limits: frozenset[str]) -> Audit:
    layout, found = task.layout, report.found or set()
    shown = walk(layout.tree, Resolver(off_limits))
    inputs = {path for path, each in shown if not isinstance(each, Folder)}
    outputs = tuple(f"{path}/" for path in layout.all_outputs)
    undeclared = [
        path
        for path in (report.missed or set()) - inputs - set(layout.directories)
        if not f"{path}/".startswith(outputs) and os.path.lexists(f"{task.execroot}/{path}")
    ]
    return Audit(sorted(inputs & found), sorted(inputs - found), sorted(undeclared))
