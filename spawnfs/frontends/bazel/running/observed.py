"""What our sandbox saw of one action, and what is kept of that for later builds."""

import posixpath
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from spawnfs.base.paths import is_within
from spawnfs.base.reapi import pb
from spawnfs.checking.exemptions import is_a_revision, source_of
from spawnfs.daemon.merkle import input_at
from spawnfs.execution.spawns.result import Result
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.running.places import workspaces_in
from spawnfs.frontends.bazel.running.sorting import Why
from spawnfs.frontends.reapi.blob_source import BlobSource
from spawnfs.vfs.tree import Dir, leaves


class ActionRecord(Struct, omit_defaults=True, gc=False):
    output: tuple[int, int, int] | None = None
    """The inode, size and time of the action's first output. It holds while those do."""
    why: Why | None = None
    """If it went unchecked."""
    is_internal: bool = False
    has_failed: bool = False
    read: set[str] = set()
    """The undeclared files that it read in the workspace itself, by paths from there."""
    lacked: dict[str, str] = {}
    """The files for want of which it failed: by view path, each one's path in the execroot."""
    touched: set[str] | None = None
    """The view paths of the inputs that it looked up. None unless it was audited."""
    untouched: set[str] = set()


class Failure(NamedTuple):
    """All that it takes to run a command again."""

    action: pb.Action
    source: BlobSource
    requirements: Collection[str]
    result: Result


def _is_a_source(path: str, survey: Survey) -> bool:
    """Of all that git reads in a repository, one file stands for the commit."""
    is_gits = "/.git/" in f"/{path}" and not is_a_revision(f"/{path}")
    return not (is_gits or is_within(f"{survey.workspace}/{path}", survey.output_base))


class Observed:
    def __init__(self) -> None:
        self.record = ActionRecord()
        self.failure: Failure | None = None

    def add(self, inputs: Dir, read: set[str], found: set[str] | None, survey: Survey) -> None:
        """Of one command. `read` is from the workspace itself, and `found` from the view."""
        read = {source_of(f"/{path}")[1:] for path in read if _is_a_source(path, survey)}
        record, tops = self.record, list(workspaces_in(inputs, survey.execroot)) if read else []
        shown = {path: {posixpath.join(top, path) for top in tops} for path in read}
        record.read |= {
            path for path in read if all(input_at(inputs, each) is None for each in shown[path])
        }
        if found is not None:
            declared = {path for path, _ in leaves(inputs)}
            used = declared & found.union(*shown.values())
            record.touched = used.union(record.touched or ())
            record.untouched = (record.untouched | declared) - record.touched
