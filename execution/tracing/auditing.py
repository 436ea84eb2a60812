"""`--audit` and `--discover`: what a view saw and a launcher heard, made into a result."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from spawnfs.base.paths import is_within, is_within_any
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.launcher.protocol import LISTED, OVERWRITTEN, READ, WRITTEN
from spawnfs.execution.tracing.accesses import Accesses, Paths
from spawnfs.execution.tracing.audit import audit
from spawnfs.execution.tracing.discovery import Discovery
from spawnfs.execution.tracing.views import accesses_in
from spawnfs.staging.disk import status_of
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.walk import walk


def root_as_seen(view: View) -> str:
    """The view's path, for its command."""
    placed = [place.host_path for place in view.layout.places]
    return next(iter([*placed, *view.seen_at]), view.root)


def conclude(attempt: Attempt, view: View, report: ViewReport, opened: Mapping[str, int]) -> None:
    """`opened` is as in an Exit. A view alone sees no absolute path, and no open's flags."""
    task, result, root = attempt.task, attempt.result, root_as_seen(view).rstrip("/")
    top, in_view, on_host = task.execroot.rstrip("/"), {}, {}
    for path, uses in opened.items():
        if is_within(path, root):
            in_view[top + path[len(root) :]] = uses
        elif not is_within_any(path, view.area.off_limits):
            on_host[path] = uses
    inside = accesses_in(view, report, top, leaving_out=set(task.layout.all_outputs))
    unread = _unread(_with(OVERWRITTEN, in_view), inside.written, top, view.written)
    inside = replace(inside, read=inside.read - unread, listed=_with(LISTED, in_view))
    outside = Accesses(read=_with(READ, on_host), written=_with(WRITTEN, on_host))

    declared = dict(walk(task.layout.tree, Resolver(view.area.off_limits)))
    result.audit = audit(task, declared, inside, outside)
    if view.layout.discovers:
        discovery = Discovery(task, declared, inside, outside, result.audit)
        result.details["flags"], attempt.caveats = discovery.flags(), list(discovery.caveats())


def _with(use: int, opened: Mapping[str, int]) -> Paths:
    return frozenset(path for path, uses in opened.items() if uses & use)


def _unread(overwritten: Paths, written: Paths, top: str, scratch: str) -> Paths:
    """Those whose old bytes were of no use. After `mv a b; echo > a`, they are in `b`."""

    def version(path: str) -> object:
        return (status := status_of(path)) and (status.st_size, status.st_mtime_ns)

    left = {version(scratch + path[len(top) :]) for path in written}
    return frozenset(p for p in overwritten if os.path.lexists(p) and version(p) not in left)
