"""Decides by replays what accesses alone cannot.

A step is replayed with every output that exists, and again without those that it came upon and does
not wait for. If the results differ, halving finds the ones that matter. Two replays that fail alike
are no evidence.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeAlias

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.paths import is_within_any
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.checking.replay import Replayed, Replayer
from spawnfs.checking.suspects import Suspects
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.accesses import Paths
from spawnfs.vfs.tree import Content

Measure: TypeAlias = Callable[[Replayed], object]

_MOST_NEEDS = 8
# A command with two results at random, such as `make -j`, passes each with a chance of 1 in 4.
_CONFIRMATIONS = 4
_PATIENCE_SECONDS, _SLOWDOWN = 60, 10
# A user who has just seen a command fail is waiting for the prompt.
_AFTER_A_FAILURE_SECONDS = 10
_STAND_IN = Content(b"\n")


class NoEvidenceError(SpawnfsError):
    """A replay ran, and proved nothing. Another would do no better until the step changes."""


def _exactly(run: Replayed) -> object:
    return run.result.exit_code, run.made, run.accesses.removed


def _roughly(run: Replayed) -> object:
    """Compares only sizes, for a step that puts the time, say, in what it makes."""
    return run.result.exit_code, {path: each.size for path, each in run.made.items()}


def _passes(run: Replayed) -> object:
    return run.result.status == "ok"


def _in_time(run: Replayed) -> Replayed:
    if run.result.status == "timeout":
        raise NoEvidenceError("its replay took too long")
    return run


def _require_success(run: Replayed) -> Replayed:
    if not _passes(_in_time(run)):
        said = os.fsdecode(run.result.stderr.strip() or run.result.stdout.strip())
        last_line = said.rpartition("\n")[2][:200] or f"exit code {run.result.exit_code}"
        raise NoEvidenceError(
            f"its replay fails, with no network and a read-only host: {last_line}"
        )
    return run


class Prover:
    """Raises UnavailableError if this host allows no views."""

    def __init__(self, project: Project, options: Options, warn: Callable[[str], None]) -> None:
        self._project, self._cancel = project, Cancel()
        with contextlib.ExitStack() as held:
            self._runtime = held.enter_context(Runtime(options, warn))
            self._replayer = Replayer(project, self._runtime, self._cancel)
            self.close = held.pop_all().close
        for step in project.graph.steps:
            project.graph.before(step)  # So that threads only read what the graph remembers.
        self._first: dict[Step, tuple[set[str], Replayed]] = {}

    def each(self, steps: Iterable[Step], work: Callable[[Step], None]) -> dict[Step, SpawnfsError]:
        """Calls `work` for the steps in parallel, and returns the error of each that had one."""
        troubles: dict[Step, SpawnfsError] = {}

        def attempt(step: Step) -> None:
            try:
                work(step)
            except NoEvidenceError as error:
                troubles[step] = error
            except (SpawnfsError, OSError) as error:
                troubles[step] = SpawnfsError(f"it could not be replayed: {describe(error)}")

        with ThreadPoolExecutor(self._runtime.jobs) as pool:
            try:
                list(pool.map(attempt, steps))
            except BaseException:
                self._cancel.set()
                pool.shutdown(cancel_futures=True)
                raise
        return troubles

    def _run(self, step: Step, hidden: Collection[str]) -> Replayed:
        timeout = _PATIENCE_SECONDS + _SLOWDOWN * self._project.seconds(step)
        return self._replayer.run(step, hidden, {}, timeout)

    def observe(self, step: Step, suspects: Suspects) -> Replayed:
        """Replays the step with every output that it could meet in a clean build."""
        hidden = suspects.not_yet_made(step)
        first = self._first.get(step)
        if first is None or not hidden <= first[0] | first[1].accesses.created:
            self._first[step] = hidden, self._run(step, hidden)
        return _require_success(self._first[step][1])

    def needs(self, step: Step, suspects: Suspects) -> Paths:
        """The outputs that it does not wait for, and whose absence would change its result."""
        full = self.observe(step, suspects)
        hidden, _ = self._first.pop(step)
        search = _Bisection(
            step, suspects, hidden, full, lambda more: self._run(step, [*hidden, *more])
        )
        if not search.differs_without_any():
            return search.opened
        again = self._run(step, hidden)
        for measure in (_exactly, _roughly):
            if measure(again) == measure(full) and (found := search.culprits(measure)):
                return search.opened | found
        if search.opened:
            return search.opened
        raise NoEvidenceError("what it makes differs from one replay to the next")

    def missing_at_failure(self, step: Step, suspects: Suspects, late: Collection[str]) -> Paths:
        """For a step that failed: which of the outputs that came `late` it wanted. Those that are
        still unbuilt get a stand-in."""
        hidden = suspects.not_yet_made(step)
        shown = {path: _STAND_IN for path in late if not os.path.lexists(path)}

        def run(more: Collection[str]) -> Replayed:
            return self._replayer.run(step, [*hidden, *more], shown, _AFTER_A_FAILURE_SECONDS)

        search = _Bisection(step, suspects, hidden, full := run(()), run, shown)
        _in_time(full)
        return search.opened or (search.culprits(_passes) if _passes(full) else frozenset())

    def writes(self, step: Step, suspects: Suspects, paths: Collection[str]) -> Paths:
        """Which of `paths`, all of which it reads, the step makes if they are missing."""
        hidden = suspects.not_yet_made(step)
        run = self._run(step, [*hidden, *paths])
        found = run.accesses.left.intersection(paths)
        if not _passes(run) and len(paths) > 1:  # A true input may have stopped it early.
            for path in sorted(set(paths) - found)[:_MOST_NEEDS]:
                found |= self._run(step, [*hidden, path]).accesses.left & {path}
        return found


class _Bisection:
    """The suspects that one replay came upon, and the step's results without some of them."""

    def __init__(
        self, step: Step, suspects: Suspects, hidden: set[str], full: Replayed,
        run: Callable[[Collection[str]], Replayed], shown: Collection[str] = (),
    ) -> None:  # fmt: skip
        self._full, self._run = full, run
        self._runs: dict[tuple[str, ...], Replayed] = {}
        listed, seen = full.accesses.listed, set(full.looked_up)
        for directory in filter(os.path.isdir, listed):
            seen.update(f"{directory}/{name}" for name in os.listdir(directory))
        seen.update(path for path in shown if os.path.dirname(path) in listed)
        seen = {path for path in seen - full.accesses.written if not is_within_any(path, hidden)}
        files = set(suspects.unordered(step, seen))
        self.opened = full.accesses.read & files
        self._files = sorted(files - self.opened)
        directories = suspects.output_only_dirs(step, seen, hidden)
        self._directories = sorted(
            each for each in directories if not any(p.startswith(f"{each}/") for p in self.opened)
        )

    def _differs(self, paths: list[str], measure: Measure) -> bool:
        if not paths:
            return False
        if (key := tuple(paths)) not in self._runs:
            self._runs[key] = self._run(paths)
        return measure(_in_time(self._runs[key])) != measure(self._full)

    def differs_without_any(self) -> bool:
        return self._differs(self._files + self._directories, _exactly)

    def culprits(self, measure: Measure) -> Paths:
        """A directory is named only if no file explains the difference."""
        for group in (self._files, self._directories):
            if found := frozenset(islice(self._halve(group, measure), _MOST_NEEDS)):
                return found if self._confirms(found, measure) else frozenset()
        return frozenset()

    def _confirms(self, culprits: Paths, measure: Measure) -> bool:
        """Whether hiding `culprits` changes the result time after time, and not by chance."""
        # If any one of several files will do for the step, hiding just one changes nothing.
        named = sorted(culprits)
        absent = named if self._differs(named, measure) else self._files + self._directories
        usual = measure(self._full)
        return all(
            measure(self._run(())) == usual != measure(self._run(absent))
            for _ in range(_CONFIRMATIONS)
        )

    def _halve(self, paths: list[str], measure: Measure) -> Iterator[str]:
        if not self._differs(paths, measure):
            return
        halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
        if len(paths) == 1 or not any(self._differs(half, measure) for half in halves):
            yield paths[0]  # Of several, any one will do for the step.
            return
        for half in halves:
            yield from self._halve(half, measure)
