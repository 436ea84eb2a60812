"""The undeclared files for want of which an action failed, as replays show them.

A replay has no network, and writes only to its view, of which nothing lands. The first is shown the
whole workspace. If it touches no undeclared file there, the failure is the action's own.
"""

import dataclasses
import os
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from spawnfs.base.cancel import Cancel
from spawnfs.base.paths import is_within_any
from spawnfs.daemon.merkle import input_at
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command
from spawnfs.execution.spawns.result import Result
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.bazel.running.action import BazelRun, Surroundings
from spawnfs.frontends.bazel.running.observed import Failure
from spawnfs.frontends.bazel.running.places import origins, workspaces_in
from spawnfs.staging.layout import Layout
from spawnfs.vfs.tree import ABSENT, BASE, Dir, Node, Tree, merge, nest

_MOST_ROUNDS = 8
_SPARE_SECONDS, _SLOWER = 10, 5
"""With its files, a command gets further than it did, and a recording view is slow."""
_NARROWING_SECONDS = 20


class _Replayed(NamedTuple):
    outcome: object
    found: set[str]
    missed: set[str]
    read: set[str]


def _outcome(result: Result) -> object:
    """A success is the same as any other, whatever it prints."""
    return result.status == "ok" or (result.exit_code, result.stdout, result.stderr)


class _Replay(BazelRun):
    def __init__(self, around: Surroundings, failure: Failure, shown: Dir, cancel: Cancel) -> None:
        super().__init__(around, failure.source, failure.action, failure.requirements, cancel)
        self._shown = shown
        seconds = _SPARE_SECONDS + _SLOWER * failure.result.timings["run"]
        self.task.spawn = dataclasses.replace(self.task.spawn, timeout=seconds)

    def _own_policy(self) -> Policy:
        policy = self._around.policy
        return dataclasses.replace(
            policy, network=False, writable=(),
            mounts=[pair for pair in policy.mounts if pair[1] != "/tmp"],
            tmpfs=[*policy.tmpfs, *self._scratch_outside()],
        )  # fmt: skip

    def _layout(self) -> Layout:
        layout, shown = super()._layout(), self._shown
        for path in layout.outputs.all:
            shown = merge(shown, nest(path, ABSENT))
        inputs = replace(layout.inputs, own=merge(layout.inputs.own, shown))
        return replace(layout, inputs=inputs, tracing="reads")

    def _confined(self, invocation: Invocation) -> Command:
        command = super()._confined(invocation)
        command.local_sockets = False
        return command

    def replayed(self) -> _Replayed:
        with self.checked() as (_, report):
            seen = (each or set() for each in (report.found, report.missed, report.read))
            return _Replayed(_outcome(self.attempt.result), *seen)


class Search:
    def __init__(
        self, survey: Survey, around: Surroundings, failure: Failure, inputs: Dir, cancel: Cancel
    ) -> None:
        self._survey, self._around, self._failure = survey, around, failure
        self._inputs, self._cancel = inputs, cancel
        self._origins: dict[str, str] = {}

    def lacked(self) -> dict[str, str]:
        """By view path, each file's path in the execroot."""
        generous = self._with_all_that_it_asks_for()
        undeclared = (p for p in generous.found if input_at(self._inputs, p) is None)
        suspects = sorted(p for p in undeclared if os.path.isfile(self._on_disk(p)))
        if not suspects:
            return {}
        self._goal, bare = generous.outcome, self._replay({}).outcome
        is_steady = bare == _outcome(self._failure.result)
        if bare is True or bare == self._goal or not (self._goal is True or is_steady):
            return {}  # The files change nothing, or there is no telling.
        if not self._suffice(suspects):
            return {}
        self._deadline, self._read = time.monotonic() + _NARROWING_SECONDS, generous.read
        return {path: self._origins[path] for path in self._needed(suspects, [])}

    def _with_all_that_it_asks_for(self) -> _Replayed:
        """Generated and fetched files are added as it misses them, with their neighbours."""
        whole = Tree(self._survey.workspace)
        tops = workspaces_in(self._inputs, self._survey.execroot)
        shown: dict[str, Node] = {os.path.join(top, BASE): whole for top in tops}
        for _ in range(_MOST_ROUNDS):
            replayed = self._replay(shown)
            more = {
                p: on_disk for p in replayed.missed - shown.keys() if (on_disk := self._on_disk(p))
            }
            if replayed.outcome is True or not more:
                break
            shown |= more
        return replayed

    def _on_disk(self, view_path: str) -> str:
        """The file or directory that it would show if it were declared, or ''."""
        survey = self._survey
        for origin in origins(view_path, survey.execroot):
            path = survey.on_disk(origin)
            if os.path.exists(path) and not view_path.endswith((".runfiles/MANIFEST", "_manifest")):
                self._origins[view_path] = origin
                return path
        return ""

    def _replay(self, shown: dict[str, Node]) -> _Replayed:
        tree: Dir = {}
        for path, node in shown.items():
            if not is_within_any(os.path.dirname(path), shown.keys()):
                tree = merge(tree, nest(path, node))
        return _Replay(self._around, self._failure, tree, self._cancel).replayed()

    def _suffice(self, paths: Iterable[str]) -> bool:
        return self._replay({path: self._on_disk(path) for path in paths}).outcome == self._goal

    def _needed(self, paths: list[str], others: Collection[str]) -> list[str]:
        """`paths` and `others` together suffice, and `others` alone do not.

        Once time is up, the files that it read count, and those that it only looked for do not.
        """
        if len(paths) == 1:
            return paths
        if time.monotonic() > self._deadline:
            return [path for path in paths if path in self._read] or paths
        first, second = paths[: len(paths) // 2], paths[len(paths) // 2 :]
        for half in (first, second):
            if self._suffice([*others, *half]):
                return self._needed(half, others)
        first = self._needed(first, [*others, *second])
        return first + self._needed(second, [*others, *first])
