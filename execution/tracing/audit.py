"""`--audit` and `--discover`: what a view saw and a launcher heard, made into a result."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from spawnfs.base.paths import is_within, is_within_any
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.launcher.protocol import LISTED, OVERWRITTEN, READ, WRITTEN
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import Audit
from spawnfs.execution.tracing.accesses import Accesses, Paths, view_paths
from spawnfs.execution.tracing.discovery import Discovery
from spawnfs.execution.tracing.views import accesses_in
from spawnfs.staging.disk import is_directory, status_of
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, Found, OnDisk
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.walk import walk


def root_as_seen(view: View) -> str:
    """The view's path, for its command."""
    placed = [place.host_path for place in view.layout.exposure.places]
    return next(iter([*placed, *view.seen_at]), view.root)


def conclude(
    attempt: Attempt, view: View, report: ViewReport, opened: Mapping[str, int], discovers: bool
) -> None:
    """Fills in the result. `opened` is the launcher's, as a view sees no absolute path or flag."""
    task, result, root = attempt.task, attempt.result, root_as_seen(view).rstrip("/")
    top, in_view, on_host = task.execroot.rstrip("/"), {}, {}
    for path, uses in opened.items():
        if is_within(path, root):
            in_view[top + path[len(root) :]] = uses
        elif not is_within_any(path, view.area.off_limits):
            on_host[path] = uses
    inside = accesses_in(view, report, top, leaving_out=set(task.layout.outputs.all))
    unread = _unread(_with(OVERWRITTEN, in_view), inside.written, top, view.written)
    inside = replace(inside, read=inside.read - unread, listed=_with(LISTED, in_view))
    outside = Accesses(read=_with(READ, on_host), written=_with(WRITTEN, on_host))

    declared = dict(walk(task.layout.inputs.tree, Resolver(view.area.off_limits)))
    result.audit = _audit(task, declared, inside, outside)
    if discovers:
        discovery = Discovery(task, declared, inside, outside, result.audit)
        result.details["flags"], attempt.caveats = discovery.flags(), list(discovery.caveats())


def _audit(task: Task, declared: dict[str, Found], inside: Accesses, outside: Accesses) -> Audit:
    """`inside` is what it did in its view, and `outside` what it did in the execroot itself.

    `declared` has the task's inputs by view path. Under `--discover` the view shows more.
    """
    layout, top = task.layout, task.execroot.rstrip("/")
    inputs = {path for path, each in declared.items() if not isinstance(each, Folder)}
    backed = {path: each.path for path, each in declared.items() if isinstance(each, OnDisk)}
    read, missed = view_paths(inside.read, top), view_paths(inside.missed, top)
    used = (inputs & read).union(path for path, source in backed.items() if source in outside.read)
    beyond = (read - declared.keys()) | view_paths(outside.read.difference(backed.values()), top)
    outputs = tuple(f"{path}/" for path in layout.outputs.all)
    undeclared = {
        path
        for path in (
            *(each for each in beyond if not is_directory(f"{top}/{each}")),
            *(missed - inputs - set(layout.outputs.directories)),
        )
        if not f"{path}/".startswith(outputs) and os.path.lexists(f"{top}/{path}")
    }
    discarded = view_paths(inside.written, top)
    return Audit(sorted(used), sorted(inputs - used), sorted(undeclared), sorted(discarded))


def _with(use: int, opened: Mapping[str, int]) -> Paths:
    return frozenset(path for path, uses in opened.items() if uses & use)


def _unread(overwritten: Paths, written: Paths, top: str, scratch: str) -> Paths:
    """Files whose old bytes were of no use: `a` after `echo > a`, unless `mv a b` came first."""

    def version(path: str) -> object:
        return (status := status_of(path)) and (status.st_size, status.st_mtime_ns)

    left = {version(scratch + path[len(top) :]) for path in written}
    return frozenset(p for p in overwritten if os.path.lexists(p) and version(p) not in left)
