"""Accesses and a graph go in, and findings come out. No I/O, and no knowledge of a build tool.

A false finding costs more than a missed one, so whatever might be in order counts as in order.
"""

import re
from collections.abc import Iterator, Mapping, Set

from spawnfs.checking.exemptions import Exemptions, is_temporary, source_of
from spawnfs.checking.graph import Step, StepSet
from spawnfs.checking.makers import Makers
from spawnfs.checking.project import Project
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import NONE, Accesses

Runs = Mapping[Step, Accesses]
_GIT_HEAD = re.compile(r"(.*/\.git)(/(worktrees|modules)/.+?)?(?<!/logs)/HEAD")
# Each writer of a file is compared with this many of its neighbours in the build's order.
_NEIGHBOURS = 16


def judge(
    project: Project, runs: Runs, failed: Set[Step] = frozenset(), tool_dirs: Set[str] = NONE
) -> set[Finding]:
    """A step in `failed` may have stopped anywhere, so it is judged only for losing a race."""
    return set(_Judge(project, runs, failed, tool_dirs).findings())


class _Judge:
    def __init__(
        self, project: Project, runs: Runs, failed: Set[Step], tool_dirs: Set[str]
    ) -> None:
        self._project, self._graph, self._runs, self._failed = project, project.graph, runs, failed
        self._makers = Makers(project, runs)
        self._exempt = Exemptions(project, runs, tool_dirs)
        self._judged = {
            step: accesses
            for step, accesses in runs.items()
            if step.name not in project.ignored and not project.is_opaque(step, accesses)
        }

    def findings(self) -> Iterator[Finding]:
        conflicts = list(self._conflicts())
        yield from conflicts
        yield from self._undeclared_outputs({(each.output, each.path) for each in conflicts})
        yield from self._project.own_findings(self._judged, self._failed)
        unexplained: dict[Step, set[str]] = {}
        for step, accesses in self._judged.items():
            used = self._used(step, accesses.read)
            for path in used | self._used(step, accesses.missed | accesses.followed):
                if maker := self._makers.unordered(step, path):
                    used.discard(path)
                    if not self._exempt.shares_a_tool_dir(step, path):
                        yield Finding("unordered-input", step.id, path, maker.id)
            for path in accesses.missed & self._graph.dirs:
                if maker := self._makers.unordered_within(step, path):
                    yield Finding("unordered-input", step.id, path, maker.id)
            # An edit rebuilds a step of a sub-make only if it also makes that Make run.
            for each in (step, *step.callers()):
                if each in self._judged and not (each.always_runs or each in self._failed):
                    read = (
                        {*used, *self._revisions(accesses)}
                        if each is step
                        else self._used(each, used)
                    )
                    if read := self._not_declared(each, read):
                        unexplained.setdefault(each, set()).update(read)
        yield from self._undeclared_inputs(unexplained)

    def _used(self, step: Step, paths: Set[str]) -> set[str]:
        """The project's files among `paths`, but for the step's own. `m.pyc` counts as `m.py`."""
        found = set(map(source_of, paths))
        found.difference_update(self._runs[step].written, step.outputs, step.own)
        return {p for p in found if self._project.covers(p) and not self._exempt.is_exempt(p)}

    def _revisions(self, accesses: Accesses) -> Iterator[str]:
        """The HEAD of each repository in which the step asked for a revision, as `git describe`
        does. Every git command reads HEAD, so the sign is that it read a branch or a tag too."""
        for head in filter(None, map(_GIT_HEAD.fullmatch, accesses.read)):
            refs = re.compile(rf"{re.escape(head[1])}/(.*/)?(refs/|packed-refs$)").match
            asked = any(map(refs, accesses.read | accesses.missed))
            changed = any(map(refs, accesses.written))
            # cargo asks which files are tracked, to keep its own directory up to date.
            is_exempt = changed or accesses.locked or head[0] in self._project.ignored
            if asked and not is_exempt and (self._project.covers(head[0]) or head[3]):
                yield head[0]

    def _not_declared(self, step: Step, read: set[str]) -> set[str]:
        read.difference_update(step.inputs)
        if read and step.has_depfile:
            read.difference_update(self._graph.recorded_inputs(step))
        if not read:
            return read
        causes = self._graph.causes(step)

        def is_explained(path: str) -> bool:
            if not (makers := self._makers.of(path)):
                return self._exempt.in_a_tool_dir(path)
            return (
                any(each in causes or step in (each, *each.callers()) for each in makers)
                or all(step in self._graph.before(each) for each in makers)
                or self._exempt.shares_a_tool_dir(step, path)
            )

        return self._exempt.without_tools(step, {path for path in read if not is_explained(path)})

    def _undeclared_inputs(self, unexplained: Mapping[Step, set[str]]) -> Iterator[Finding]:
        """A step need not declare a file that one of its causes declares. A link may read `a.c`
        if it depends on `a.o`: an edit to `a.c` rebuilds `a.o`, and so runs the link again."""
        graph, wanted = self._graph, set().union(*unexplained.values())
        causes = {step: graph.causes(step) | graph.only(step) for step in unexplained}
        all_causes = StepSet({})
        for each in causes.values():
            all_causes = each | all_causes
        heads = [path for path in wanted if _GIT_HEAD.fullmatch(path)]
        declarers: dict[str, StepSet] = {}
        for cause in all_causes:
            recorded = graph.recorded_inputs(cause) if cause.has_depfile else ()
            declared = {*cause.inputs, *cause.outputs, *recorded}
            # A commit leaves HEAD as it is, so a step must declare another file, such as logs/HEAD.
            moving = {h for h in heads for p in declared if p != h and p.startswith(h[:-4])}
            for path in (declared & wanted).difference(heads) | moving:
                declarers[path] = graph.only(cause) | declarers.get(path, StepSet({}))
        for step, read in unexplained.items():
            for path in read:
                if not (path in declarers and causes[step].intersects(declarers[path])):
                    yield Finding("undeclared-input", step.id, path)

    def _undeclared_outputs(self, conflicting: Set[tuple[str, str]]) -> Iterator[Finding]:
        project, exempt, leftovers = self._project, self._exempt, self._makers.leftovers
        read_by_others = {
            path
            for step, accesses in self._runs.items()
            for path in accesses.read - accesses.written
            if path in leftovers
        }
        for path, steps in leftovers.items():
            if not project.covers(path) or self._graph.maker(path) or exempt.allows_any_write(path):
                continue
            for step in steps:
                if (
                    step in self._judged
                    and step not in self._failed
                    and project.must_declare_outputs(step)
                    and (step.id, path) not in conflicting
                    and not exempt.is_side_file(step, path, read_by_others)
                ):
                    other = next((each.id for each in steps if each is not step), "")
                    yield Finding("undeclared-output", step.id, path, other)

    def _conflicts(self) -> Iterator[Finding]:
        graph = self._graph
        for path, writers in self._makers.writers.items():
            declarer = [graph.generated[path]] if path in graph.generated else []
            if len(writers) + len(declarer) < 2 or self._exempt.allows_any_write(path):
                continue
            if not (self._project.covers(path) or is_temporary(path)):
                continue
            in_order = sorted(writers, key=lambda each: len(graph.before(each)))
            for at, step in enumerate(in_order):
                rivals = [*declarer, *in_order[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]]
                rival = next((each for each in rivals if self._may_meet(step, each, path)), None)
                if rival and step in self._judged:
                    yield Finding("conflicting-output", step.id, path, rival.id)

    def _may_meet(self, step: Step, other: Step, path: str) -> bool:
        """Whether both may write the file at once: no order, pool or lock keeps them apart."""
        if self._graph.are_one_command(step, other) or (step.pool and step.pool == other.pool):
            return False
        ours, theirs = self._runs[step], self._runs.get(other, Accesses())
        if ours.locked is None or theirs.locked is None:
            # Locks are unknown. To overwrite a file is a conflict with or without one.
            if path in ours.read or path in theirs.read:
                return False
        elif ours.locked & theirs.locked:
            return False
        return not self._graph.are_ordered(step, other)
