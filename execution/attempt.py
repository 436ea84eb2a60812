"""One try at running a task: its result so far, its clock, and the means to stop it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from spawnfs.execution.cancel import Cancel, CancelledError
from spawnfs.execution.plan import Task
from spawnfs.execution.result import TIMEOUT_EXIT, Result
from spawnfs.staging.collect import Collected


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
    """Asked once, before any output reaches the execroot. Only a race's winner gets True."""
    spans: list[Span] = field(default_factory=list)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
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

    def collected(self, collected: Collected) -> None:
        """Call after `exited`. Exit 0 with an output missing is a failure."""
        result = self.result
        result.outputs = collected.outputs
        if collected.problems and result.status == "ok":
            result.status, result.exit_code = "failed", 1
            result.error = "; ".join(collected.problems[:10])
