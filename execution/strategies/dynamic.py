"""`dynamic`: the sandbox here and the server race, and only the winner's outputs land."""

import dataclasses
import functools
import threading

from spawnfs.base import stalls
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.stalls import TICK_SECONDS, BackgroundCall, StalledError, StallTimer
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.strategies.sandboxed import Sandboxed
from spawnfs.execution.strategies.strategy import Strategy

# Not `local`, which writes in place and so could not lose.
_BRANCHES = ("sandboxed", "remote")


class _Race:
    """A branch wins by having a command's outcome ready to land, be it success or failure."""

    def __init__(self, attempt: Attempt, names: list[str]) -> None:
        self._attempt = attempt
        self._lock = threading.Lock()
        self.winner: str | None = None
        self.stalled: set[str] = set()
        self.branches = {
            name: Attempt(
                attempt.task, Result(attempt.task.id), may_land=functools.partial(self._claim, name)
            )
            for name in names
        }

    def _claim(self, name: str) -> bool:
        with self._lock:
            if self.winner not in (None, name) or not self._attempt.may_land():
                return False
            self.winner = name
        self.cancel(but_for=name)
        return True

    def cancel(self, but_for: str | None = None) -> None:
        for name, branch in self.branches.items():
            if name != but_for:
                branch.cancel.set()

    def run(self, takers: dict[str, Strategy]) -> None:
        """Until each branch has ended or stalled. A branch that stalls drops out."""
        timeout, news = self._attempt.task.spawn.timeout, threading.Event()
        running = {
            name: BackgroundCall(
                functools.partial(self._run_branch, name, each), StallTimer(timeout), news
            )
            for name, each in takers.items()
        }
        while running:
            news.wait(TICK_SECONDS)
            news.clear()
            for name, call in list(running.items()):
                if call.is_done():
                    running.pop(name).result()
                    continue
                branch = self.branches[name]
                cancelled = branch.cancel.is_set()
                try:
                    call.timer.tick(cancelled=cancelled)
                except StalledError as error:
                    self.branches[name] = branch.abandon(error, cancelled=cancelled)
                    if not cancelled:
                        self.stalled.add(name)
                    del running[name]

    def _run_branch(self, name: str, strategy: Strategy) -> None:
        try:
            strategy.make(self.branches[name])
        except BaseException:
            self.cancel()
            raise


class Dynamic(Strategy):
    def _why_not(self, name: str, task: Task) -> str | None:
        """A branch that would leave a restriction undone stays out, as it might win."""
        branch, policy = self.other(name), self.runtime.policy.for_spawn(task.spawn.requirements)
        reason = branch.declines(task)
        if reason is None and isinstance(branch, Sandboxed):
            return next(iter(branch.pair[0].unmet(policy)), None)
        return reason

    def _takers(self, task: Task) -> dict[str, Strategy]:
        return {name: self.other(name) for name in _BRANCHES if self._why_not(name, task) is None}

    def declines(self, task: Task) -> str | None:
        if not self.runtime.options.remote_executor:
            return "--remote_executor is not set"
        reasons = [self._why_not(name, task) for name in _BRANCHES]
        return ", and ".join(dict.fromkeys(map(str, reasons))) if all(reasons) else None

    def prepare(self, task: Task) -> None:
        for strategy in self._takers(task).values():
            strategy.prepare(task)

    def run(self, attempt: Attempt) -> None:
        takers = self._takers(attempt.task)
        race = _Race(attempt, list(takers))
        with attempt.cancel.calling(race.cancel), stalls.excused():
            race.run(takers)
        errors = {
            name: branch.result.error
            for name, branch in race.branches.items()
            if branch.result.status == "error" or name in race.stalled
        }
        if race.winner is None:
            attempt.cancel.check()
            attempt.result.strategy = "dynamic"
            raise SpawnfsError("; ".join(f"{name}: {error}" for name, error in errors.items()))
        for name in errors.keys() - {race.winner}:
            self.runtime.warn(f"the {name} branch of dynamic dropped out: {errors[name]}")
        winner = race.branches[race.winner]
        winner.result.timings["map"] = attempt.result.timings["map"]
        winner.result.details["race"] = {
            name: "won" if name == race.winner else errors.get(name, "cancelled")
            for name in race.branches
        }
        for field in dataclasses.fields(Result):
            setattr(attempt.result, field.name, getattr(winner.result, field.name))
        attempt.spans += winner.spans
