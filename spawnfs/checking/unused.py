"""Declared inputs that a step never touched.

A false finding would have someone remove a dependency that the build needs. Tests for a file go
unheard, and an input may be there only to run the step again or to stand for other files. So an
input counts as used at any sign of these.
"""

import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator

from spawnfs.base.paths import with_ancestors
from spawnfs.checking.evidence import Evidence
from spawnfs.checking.exemptions import Exemptions, is_git_or_ccache, source_of
from spawnfs.checking.graph import Step, grouped
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import Accesses

_SCRIPTS = (".sh", ".bash", ".py", ".pl", ".rb", ".js", ".cmake")
_MOST_OF_A_SCRIPT = 1 << 20
_STAMP = re.compile(r"(?i)(\b|_|dir|time)stamp(\b|_)[^/]*$")
_PRECOMPILED = (".gch", ".pch")


def unused_inputs(evidence: Evidence) -> Iterator[Finding]:
    search = _Search(evidence)
    for step in evidence.steps:
        for path in search.unused_by(step):
            yield Finding("unused-input", step.id, path)


def _status(path: str) -> os.stat_result | None:
    """Of the file that `path` leads to, if that is a regular one."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found if stat.S_ISREG(found.st_mode) else None


def _is_a_stamp(path: str) -> bool:
    """Whether an output matters only for its time."""
    found = _status(path)
    return not (found and found.st_size) or bool(_STAMP.search(path))


def _script(path: str) -> str:
    """Its text, or nothing if it is no script."""
    if not _status(path):
        return ""
    try:
        with open(path, "rb") as file:
            is_a_script = file.read(2) == b"#!" or path.endswith(_SCRIPTS)
            file.seek(0)
            return os.fsdecode(file.read(_MOST_OF_A_SCRIPT)) if is_a_script else ""
    except OSError:
        return ""


def _touched(accesses: Accesses) -> set[str]:
    """`m.pyc` counts as `m.py`, which Python then only tests for."""
    used = accesses.read | accesses.missed | accesses.followed | accesses.written | accesses.removed
    return {*used, *map(source_of, used)}


class _Search:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._project = evidence, evidence.project
        self._graph = graph = evidence.project.graph
        self._runs = {step: record.accesses for step, record in evidence.known.items()}
        self._exempt = Exemptions(self._project, self._runs, evidence.tool_dirs)
        self._touched = {s: _touched(r.accesses) | r.needs for s, r in evidence.known.items()}
        self._callers = {step.caller for step in graph.commands}
        self._aliases = {p for step in graph.steps if step.command is None for p in step.outputs}
        self._configuring = {
            path
            for step in filter(self._project.configures, graph.commands)
            for path in step.inputs
        }
        self._configuring |= self._project.included
        self._status, self._script = functools.cache(_status), functools.cache(_script)

    def unused_by(self, step: Step) -> Iterator[str]:
        if not self._shows_all_it_uses(step) or all(map(_is_a_stamp, step.outputs)):
            return
        touched = self._touched[step] | step.own
        if not (left := list(filter(self._may_be_removed, set(step.inputs) - touched))):
            return
        if step.has_depfile:  # Records leave out the sources that it names.
            touched |= self._project.in_depfile(step)
        files, texts = set(map(self._identity, touched)), self._texts(step)
        # Links to one file are used together or not at all, and are one finding.
        for file, paths in grouped((self._identity(p), p) for p in step.inputs).items():
            is_unused = file not in files and all(path in left for path in paths)
            if is_unused and not any(self._has_a_purpose(step, path, texts) for path in paths):
                yield paths[0]

    def _is_heard(self, step: Step) -> bool:
        accesses = self._runs.get(step)
        return bool(
            accesses
            and accesses.is_complete
            and step not in self._evidence.built.failed
            and not self._project.is_opaque(step, accesses)
        )

    def _shows_all_it_uses(self, step: Step) -> bool:
        """A tool that keeps state, such as ccache, git or an inner build, skips what is unchanged.
        The signs are a lock, a file that it reads and then rewrites, or no output written."""
        if step.always_runs or step.is_utility or step in self._callers or not self._is_heard(step):
            return False
        accesses = self._runs[step]
        return not (
            accesses.locked
            or (accesses.read & accesses.left).difference(step.outputs)
            or accesses.written.isdisjoint(step.outputs)
            or any(is_git_or_ccache(p) or self._exempt.in_a_tool_dir(p) for p in accesses.left)
            or any(map(is_git_or_ccache, accesses.read))
        )

    def _may_be_removed(self, path: str) -> bool:
        """False for directories and aliases, for what no record would show, and for what the build
        files are made from, whose contents may be in the command."""
        return bool(
            self._project.covers(path)
            and self._status(path)
            and self._project.covers(os.path.realpath(path))
            and not self._exempt.is_exempt(path)
            and not (path in self._aliases or path in self._configuring)
            and not path.endswith(_PRECOMPILED)
        )

    def _identity(self, path: str) -> tuple[int, int] | None:
        found = self._status(path)
        return (found.st_dev, found.st_ino) if found else None

    def _texts(self, step: Step) -> list[str]:
        """Its command, its response file, and the project's scripts that it ran."""
        given = map(os.fsdecode, self._project.given_files(step).values())
        return [step.command or "", *given, *map(self._script, self._runs[step].read)]

    def _has_a_purpose(self, step: Step, path: str, texts: Iterable[str]) -> bool:
        if self._may_test_for(step, path, texts):
            return True
        # A later step may rely on this one to run it again when the file changes.
        if any(step in self._graph.causes(each) for each in self._undeclared_users.get(path, ())):
            return True
        maker = self._graph.maker(path)
        return maker is not None and self._stands_for_more(step, path, maker)

    def _may_test_for(self, step: Step, path: str, texts: Iterable[str]) -> bool:
        """`test -e`, `ln -s` and `ls -l` use a file without opening it. A name in the step's texts
        is the sign of that, unless it read an undeclared file of that name in its place."""
        (directory, name), accesses = os.path.split(path), self._runs[step]
        is_named = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)").search
        undeclared = accesses.read.difference(step.inputs, step.outputs)
        means_another = name in map(os.path.basename, undeclared)
        return directory in accesses.listed or (not means_another and any(map(is_named, texts)))

    def _stands_for_more(self, step: Step, path: str, maker: Step) -> bool:
        """Whether `step` may depend on this output for the sake of something else: another file
        of its maker's or of an earlier step's, or a record of flags that each build checks."""
        if maker.always_runs or _is_a_stamp(path) or not self._is_heard(maker):
            return True
        if not self._touched[step].isdisjoint([*maker.outputs, *self._runs[maker].left]):
            return True
        earlier = self._graph.before(maker) | self._graph.only(maker)
        wanted = self._taken_on_trust(step)
        return any(each in earlier for p in wanted for each in self._suppliers.get(p, ()))

    def _taken_on_trust(self, step: Step) -> set[str]:
        """The files and directories that it, or a step after it, uses and does not declare."""
        users = [each for each in (step, *self._graph.after(step)) if each in self._touched]
        files = {p for e in users for p in self._touched[e].difference(e.inputs, e.outputs)}
        return files | with_ancestors({os.path.dirname(p) for e in users for p in self._touched[e]})

    @functools.cached_property
    def _undeclared_users(self) -> dict[str, list[Step]]:
        touched = self._touched.items()
        return grouped((p, step) for step, paths in touched for p in paths.difference(step.inputs))

    @functools.cached_property
    def _suppliers(self) -> dict[str, list[Step]]:
        """By each file or directory, the steps that declare it or make it."""
        declared = ((p, step) for step in self._graph.steps for p in (*step.inputs, *step.outputs))
        made = ((p, step) for step, each in self._runs.items() for p in each.left | each.created)
        return grouped([*declared, *made])
