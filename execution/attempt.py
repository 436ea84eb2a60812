"""One try at running a task: its result so far, its clock, and the means to stop it."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spawnfs.daemon import patience
from spawnfs.execution.cancel import Cancel, CancelledError
from spawnfs.execution.plan import Task
from spawnfs.execution.result import TIMEOUT_EXIT, Result
from spawnfs.staging.area import DiskFullError
from spawnfs.staging.collect import Collected
from spawnfs.staging.landing import Landing


class Span(NamedTuple):
    phase: str
    start: float
    end: float


@dataclass(eq=False)
class Attempt:
    task: Task
    result: Result
    cancel: Cancel = field(default_factory=Cancel)
    may_land: Callable[[], bool] = lambda: True
    """Asked before any output reaches the execroot. Only a race's winner gets True."""
    spans: list[Span] = field(default_factory=list)
    has_landed: bool = False

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        patience.current().renew()
        start = time.perf_counter()
        try:
            yield
        finally:
            end = time.perf_counter()
            self.spans.append(Span(name, start, end))
            self.result.timings[name] += end - start

    def claim_outputs(self) -> None:
        """Call before touching the execroot."""
        self.cancel.check()
        if not self.may_land():
            raise CancelledError

    def exited(self, code: int, *, timed_out: bool = False, error: str | None = None) -> None:
        result = self.result
        if timed_out:
            result.status, result.exit_code = "timeout", TIMEOUT_EXIT
            result.error = f"timed out after {self.task.spawn.timeout or 0:g} s"
        else:
            result.status, result.exit_code, result.error = "failed" if code else "ok", code, error

    def land(self, landing: Landing, collected: Collected) -> None:
        """Call after `exited`. Exit 0 with an output missing is a failure."""
        self.claim_outputs()
        result = self.result
        if collected.problems and result.status == "ok":
            result.status, result.exit_code = "failed", 1
            result.error = "; ".join(collected.problems[:10])
        try:
            result.outputs = landing.land(collected, succeeded=result.status == "ok")
        except DiskFullError as error:
            if result.status == "ok":
                raise
            result.error = f"{result.error or f'exit code {result.exit_code}'}; {error}"
        self.has_landed = True

    def abandon(self, why: Exception, *, cancelled: bool) -> "Attempt":
        """Cancels an attempt whose thread is stuck, and returns one that this cannot change."""
        result = copy.deepcopy(self.result)
        if not self.has_landed and cancelled:
            result.status, result.exit_code, result.error = "skipped", None, "cancelled"
        elif not self.has_landed:
            earlier = result.error if result.status == "timeout" else "timed out"
            result.status, result.exit_code = "timeout", TIMEOUT_EXIT
            result.error = f"{earlier}: {why}"
        self.cancel.set()
        return Attempt(self.task, result, spans=self.spans.copy())
