"""Depfiles: the makefiles that a compiler writes, with the headers that it read.

One counts only if the Makefile includes it, and only for the targets that it names.
"""

import functools
import os
import re
from collections.abc import Iterator, Set

from msgspec import Struct

from spawnfs.frontends.generators.generator import text_of
from spawnfs.frontends.make.makefiles import Makefiles
from spawnfs.frontends.make.memory import Memory
from spawnfs.frontends.make.rules import Rule
from spawnfs.frontends.make.runs import MakeRun
from spawnfs.frontends.watched.depfile_words import depfile_paths
from spawnfs.staging.disk import status_of

_SUFFIXES = (".d", ".dep", ".deps", ".P", ".Po", ".Plo")
_RULE = re.compile(r"^([^\t#=\n][^#=\n]*?):[ \t]+([^=\n].*)", re.MULTILINE)
# Before a target's compiles, CMake gathers their last depfiles into this file.
_GATHERED = "/compiler_depend.make"
# A file's time can be behind the clock by this much.
_CLOCK_TICK_NS = 10_000_000


class Depfile(Struct):
    path: str
    named: Set[str]
    """The prerequisites that it gives the step."""
    all_named: Set[str]
    """Those of any target, which may be a misspelling of the step's."""
    is_included: bool


class Depfiles:
    def __init__(self, memory: Memory, texts: Makefiles) -> None:
        self._memory, self._texts = memory, texts
        self._read = functools.cache(_prerequisites)
        self._later = functools.cache(self._written_since)

    def _left_by(self, make: MakeRun, rule: Rule) -> Iterator[str]:
        own = set(map(make.path, rule.targets))
        for path in self._memory.left(make.path(rule.targets[0])) - own:
            if path in make.opened or path.endswith(_SUFFIXES):
                yield path

    def learnt(self, make: MakeRun, rule: Rule) -> list[str]:
        """The prerequisites that this Make had from the rule's own depfile of an earlier build."""
        if rule.recipe is None or not rule.prerequisites:
            return []
        target, found = make.path(rule.targets[0]), list[str]()
        for path in (*self._left_by(make, rule), *self._gathered(make, rule)):
            if time := make.opened.get(path):
                is_as_then = (now := status_of(path)) and now.st_mtime_ns == time
                then = self._read(make, path) if is_as_then else self._memory.depfile(path, time)
                found += then.get(target, ())
        return found

    def _gathered(self, make: MakeRun, rule: Rule) -> list[str]:
        path = os.path.dirname(make.path(rule.makefile)) + _GATHERED
        return [path] * (path in make.opened)

    def of(self, make: MakeRun, rule: Rule, made: Set[str]) -> Iterator[Depfile]:
        """Those that the recipe wrote. What they say of files in `made` is kept for `learnt`."""
        targets = list(map(make.path, rule.targets))
        for path in self._left_by(make, rule):
            if not (now := status_of(path)):
                continue
            by_target = self._read(make, path)
            named = [each for target in targets for each in by_target.get(target, ())]
            kept = {targets[0]: [each for each in named if each in made]}
            self._memory.keep_depfile(path, now.st_mtime_ns, kept)
            is_new = now.st_ctime_ns >= make.began_ns - _CLOCK_TICK_NS
            is_included = bool(
                path in make.opened
                or self._gathered(make, rule)
                or (is_new and not self._memory.gathering.isdisjoint(make.makefiles))
                or (is_new and self._texts.may_yet_include(make, os.path.splitext(path)[1]))
            )
            all_named = {each for listed in by_target.values() for each in listed}
            if all_named or path in make.opened:
                yield Depfile(path, set(named), all_named, is_included)

    def from_other_steps(self, make: MakeRun, rule: Rule) -> list[str]:
        """Prerequisites in makefiles that were written too late for this Make, as by `depend`."""
        return self._later(make).get(make.path(rule.targets[0]), [])

    def _written_since(self, make: MakeRun) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path, time in make.opened.items():
            if (now := status_of(path)) and now.st_mtime_ns != time:
                for target, named in self._read(make, path).items():
                    found.setdefault(target, []).extend(named)
        return found


def _prerequisites(make: MakeRun, path: str) -> dict[str, list[str]]:
    """By each target's path."""
    found: dict[str, list[str]] = {}
    for targets, listed in _RULE.findall(text_of(path).replace("\\\n", " ")):
        named = list(map(make.path, depfile_paths(listed)))
        for target in depfile_paths(targets):
            found.setdefault(make.path(target), []).extend(named)
    return found
