"""Sorting the lookups that a view saw into inputs used, inputs unused and undeclared paths."""

import os

from spawnfs.execution.plan import Task
from spawnfs.execution.result import Audit
from spawnfs.staging.listing import Lister
from spawnfs.vfs.report import Report


def audit(task: Task, report: Report, lister: Lister) -> Audit:
    layout, found = task.layout, report.found or set()
    listing = lister.read(layout.tree, layout.batch)
    inputs = {path for path, entry in listing.entries() if entry is not None}
    outputs = tuple(f"{path}/" for path in layout.all_outputs)
    undeclared = [
        path
        for path in (report.missed or set()) - inputs - set(layout.directories)
        if not f"{path}/".startswith(outputs) and os.path.lexists(f"{task.execroot}/{path}")
    ]
    return Audit(sorted(inputs & found), sorted(inputs - found), sorted(undeclared))
