"""Turns what the listener heard into records, which keep only what a judge could need."""

import functools
import os
import zlib
from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from msgspec.structs import replace

from spawnfs.base.paths import Locator, is_within_any
from spawnfs.checking.exemptions import is_git_or_ccache, is_temporary
from spawnfs.checking.graph import Step
from spawnfs.checking.headers import Headers
from spawnfs.checking.project import Project
from spawnfs.checking.records import StepRecord
from spawnfs.execution.tracing.accesses import NONE, Accesses, Paths
from spawnfs.execution.tracing.spool import HeardCommand
from spawnfs.staging.disk import status_of


class Intake:
    """Updates `records`. `also_written` has what no command will be heard to write, and
    `also_made` the outputs that the graph lacks."""

    def __init__(
        self, project: Project, spool: Iterable[HeardCommand], records: dict[str, StepRecord],
        also_written: Iterable[str] = (), also_made: Iterable[str] = (),
    ) -> None:  # fmt: skip
        self._project, self._records, self._locate = project, records, Locator("/")
        self._written = {path for heard in spool for path in heard.paths("written")}
        self._written.update(also_written)
        earlier = (record.accesses.written for record in records.values())
        made = self._made = self._written.union(project.graph.generated, also_made, *earlier)
        self._names = {"packed-refs", *(p[p.rfind("/") + 1 :] for p in made | project.graph.dirs)}
        self._headers = Headers(project, made)

    def accesses(self, step: Step, heard: HeardCommand) -> Accesses:
        accesses = heard.accesses(self._locate, self._names)
        if heard.lacks_headers:
            accesses = self._headers.restored(step, accesses, heard)
        return trimmed(self._project, step, accesses, self._made)

    def keep(self, step: Step, runs: Sequence[Accesses], began_ns: int, has_failed: bool) -> None:
        """`runs` are of the step's commands, in the order in which they ended."""
        accesses, earlier = functools.reduce(_followed_by, runs), self._records.get(step.id)
        record = new_record(self._project, step, accesses, began_ns, earlier)
        if has_failed:
            record.runs = []
        elif step.name not in self._written and _was_made_unheard(self._project, step, record):
            record.accesses = replace(record.accesses, is_complete=False)
            record.trouble = "another process wrote its output, as a compiler server does"
        self._records[step.id] = record


def update_records(
    project: Project, spool: Iterable[HeardCommand], records: dict[str, StepRecord]
) -> set[Step]:
    """For a tool whose steps are known by their commands. Returns the steps that failed."""
    graph, failed = project.graph, set[Step]()
    shared = (s.name for s in graph.commands if len(graph.with_command(s.command or "")) > 1)
    intake = Intake(project, spool, records, shared)
    runs: dict[str, list[tuple[HeardCommand, Accesses]]] = {}
    for heard in spool:
        if steps := graph.with_command(heard.command):
            accesses = intake.accesses(steps[0], heard)
            runs.setdefault(heard.command, []).append((heard.without_paths(), accesses))
    for command, each in runs.items():
        began_ns = min(heard.began_ns for heard, _ in each)
        has_failed = any(heard.has_failed for heard, _ in each)
        for step in graph.with_command(command):
            intake.keep(step, [accesses for _, accesses in each], began_ns, has_failed)
            failed.update([step] * has_failed)
    return failed


def trimmed(
    project: Project, step: Step, accesses: Accesses, made: Container[str] | None
) -> Accesses:
    """`accesses`, without what lies outside the project, and the sources that a depfile names.

    `made` has all that any step writes, if that is known yet.
    """
    covers, graph = project.covers, project.graph

    def inside(paths: Paths) -> Paths:
        return frozenset(filter(covers, paths)) or NONE

    def shared(paths: Paths) -> Paths:
        return frozenset(path for path in paths if covers(path) or is_temporary(path)) or NONE

    read = inside(accesses.read)
    if step.has_depfile and made is not None:
        recorded = graph.recorded_inputs(step)
        read = frozenset(p for p in read if p not in recorded or p in made or graph.maker(p))
    missed = accesses.missed - accesses.written
    return replace(
        accesses,
        read=read.union(filter(is_git_or_ccache, accesses.read)),
        missed=frozenset(
            p for p in missed if (made and p in made and covers(p)) or is_git_or_ccache(p)
        ),
        listed=inside(accesses.listed | (missed & graph.dirs)),
        searched=inside(accesses.searched),
        followed=inside(accesses.followed),
        written=shared(accesses.written),
        removed=shared(accesses.removed),
        created=inside(accesses.created),
        reread=inside(accesses.reread),
    )


def _followed_by(first: Accesses, then: Accesses) -> Accesses:
    """As if one command had done both. What `then` finds of `first`'s files is no input."""
    changed = first.written | first.removed
    return Accesses(
        read=first.read | then.read - changed,
        missed=first.missed | then.missed - changed,
        listed=first.listed | then.listed,
        written=first.written | then.written,
        removed=first.removed - then.written | then.removed,
        is_complete=first.is_complete and then.is_complete,
        searched=first.searched | then.searched,
        followed=first.followed | then.followed,
        created=first.created | then.created - changed,
        reread=first.reread | then.reread | then.read & first.written,
        locked=(first.locked or NONE) | (then.locked or NONE),
    )


def new_record(
    project: Project, step: Step, accesses: Accesses, began_ns: int, earlier: StepRecord | None
) -> StepRecord:
    command = zlib.crc32(os.fsencode(step.command or ""))
    record = StepRecord(project.names_of_last_run(step), command, began_ns, accesses)
    if earlier is not None:
        before = earlier.accesses
        # A step that finds its undeclared output in place may leave it be, as a copy-if-different
        # does. The file is still that step's, unless the step has changed and does not look at it.
        left = {p for p in before.left - accesses.written - accesses.removed if os.path.lexists(p)}
        if left and (command != earlier.command or _any_newer(accesses.read - left, earlier)):
            left &= accesses.read | accesses.followed
        written = accesses.written | left
        created = {p for p in before.created if p in written or os.path.isdir(p)}
        record.accesses = replace(accesses, written=written, created=accesses.created | created)
        record.needs = earlier.needs  # Until a replay has shown otherwise.
    return record


def _any_newer(paths: Collection[str], record: StepRecord) -> bool:
    return any((now := status_of(path)) and now.st_ctime_ns > record.began_ns for path in paths)


def _was_made_unheard(project: Project, step: Step, record: StepRecord) -> bool:
    if not (record.accesses.is_complete and step.outputs and project.covers(step.name)):
        return False
    if not record.accesses.written.isdisjoint(step.outputs):
        return False
    now = status_of(step.name)
    if now is None or now.st_mtime_ns < record.began_ns or os.path.isdir(step.name):
        return False
    # The step may have written it through a link, or moved in a directory that held it.
    return not is_within_any(os.path.realpath(step.name), record.accesses.written)


def current(project: Project, records: Mapping[str, StepRecord]) -> dict[Step, StepRecord]:
    """The records that are of their step's last run."""
    found = ((step, records.get(step.id)) for step in project.graph.commands)
    return {step: each for step, each in found if each and project.last_run(step) in each.runs}
