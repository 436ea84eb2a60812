"""What is known of each recipe before there is a graph: from this build, and from earlier ones.

Make has no log. So a record holds for as long as its target has the same time and size, and what a
recipe expanded to is kept beside it.
"""

import functools
import os
from collections.abc import Mapping, Set

from msgspec import Struct

from spawnfs.checking.graph import name_in
from spawnfs.checking.records import StepRecord
from spawnfs.frontends.make.rules import Rule
from spawnfs.frontends.make.runs import MakeRun, Recipe, Report, is_unchanged
from spawnfs.staging.disk import status_of

NO_FILE = "none"


class Kept(Struct):
    """Stored with the records."""

    recipes: dict[str, Recipe] = {}
    """By the step's id, as is the next."""
    calls: dict[str, list[MakeRun]] = {}
    """The sub-makes of a step that is not run in every build. Their findings last too."""
    depfiles: dict[str, tuple[int, dict[str, list[str]]]] = {}
    """Each one's time, and by target the generated files that it then named."""
    compare_first: set[str] = set()
    """The targets whose recipes look at the old file, as `cmp -s new $@ || mv new $@` does."""
    written: set[str] = set()
    """The files that Make itself has written, with `$(file)`."""


def step_id(make: MakeRun, rule: Rule) -> str:
    """A file can have two rules: one that calls a sub-make, and the sub-make's own."""
    return f"{make.path(rule.targets[0])}\0{make.path(rule.makefile)}"


def _run_of(path: str) -> str:
    """A name for the run that made the file."""
    now = status_of(path)
    return f"{now.st_mtime_ns} {now.st_size}" if now and not os.path.isdir(path) else NO_FILE


class Memory:
    """It adds to `report` the sub-makes that had no cause to run."""

    def __init__(self, report: Report, records: Mapping[str, StepRecord], kept: Kept) -> None:
        self.report, self.records, self.kept = report, records, kept
        self.run_of = functools.cache(_run_of)
        self._earlier_depfiles = dict(kept.depfiles)
        self._left: dict[str, set[str]] = {}
        self.created: set[str] = set()
        self.written_now: set[str] = set()
        self.gathering: set[str] = set()
        """Those that the build may append its depfiles to: a recipe read them, or `depend` ran."""
        for name, record in records.items():
            self._left.setdefault(name_in(name), set()).update(record.accesses.left)
            self.created |= record.accesses.created
        self.makes = [make for top in report.tops for make in top.with_calls()]
        """Those that ran in this build."""
        for make in self.makes:
            self.written_now.update(make.written)
            kept.written.update(make.written)
            for rule in (each for each in make.rules if each.recipe is not None):
                if rule in report.lines:
                    self._hear(make, rule)
                elif rule.was_considered and (calls := kept.calls.get(step_id(make, rule))):
                    make.calls[rule.targets[0]] = list(filter(is_unchanged, calls))

    def _hear(self, make: MakeRun, rule: Rule) -> None:
        target = make.path(rule.targets[0])
        left, name = self._left.setdefault(target, set()), f"/{os.path.basename(target)}"
        for heard in (heard for line in self.report.lines[rule] for heard in line.heard):
            left.update(written := heard.paths("written"))
            left.difference_update(heard.paths("removed"))
            self.written_now.update(written)
            self.created.update(heard.paths("created"))
            read = heard.paths("read")
            self.gathering.update(p for p in make.makefiles[:1] if p in read or name == "/depend")
            if target in read or any(p.endswith(name) for p in heard.paths("missed")):
                self.kept.compare_first.add(target)

    def left(self, target: str) -> Set[str]:
        """The files that a recipe for the target has left."""
        return self._left.get(target, frozenset())

    def has_record(self, name: str) -> bool:
        """Whether there is one of the step's last run. A later step may have changed its file."""
        record, path = self.records.get(name), name_in(name)
        if record and record.runs and path in self.written_now:
            record.runs = [self.run_of(path)]
        return bool(record and self.run_of(path) in record.runs)

    def depfile(self, path: str, time: int) -> Mapping[str, list[str]]:
        then, named = self._earlier_depfiles.get(path, (0, {}))
        return named if then == time else {}

    def keep_depfile(self, path: str, time: int, named: dict[str, list[str]]) -> None:
        if any(named.values()):
            self.kept.depfiles[path] = time, named
        else:
            self.kept.depfiles.pop(path, None)
