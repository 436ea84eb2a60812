"""One try at running a task: its result so far, its clock, and the means to stop it."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import asdict

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel, CancelledError
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.launcher.transcript import Echo
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import TIMEOUT_EXIT, Result
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.outputs.landing import Landing
from spawnfs.staging.outputs.state import DiskFullError


class Span(NamedTuple):
    phase: str
    start: float
    end: float


class Attempt(Struct, eq=False):
    task: Task
    result: Result
    cancel: Cancel = field(default_factory=Cancel)
    may_land: Callable[[], bool] = lambda: True
    """Asked before any output reaches the execroot. Only a race's winner gets True."""
    echo: Echo = ()
    """Where to write a command's output and errors as they come, if its strategy can."""
    hand_over: "Callable[[Attempt, Collected], None] | None" = None
    """In a job process, this has the client land the outputs."""
    spans: list[Span] = field(default_factory=list)
    has_landed: bool = False
    caveats: Sequence[str] = ()
    """What the flags that `--discover` found may still lack."""
    replaced_in: set[str] = field(default_factory=set)
    """The folders below `replaced/` in the home that keep what its outputs replaced."""

    @classmethod
    def first(cls, task: Task, cancel: Cancel, echo: Echo = ()) -> "Attempt":
        attempt = cls(task, Result(task.id), cancel, echo=echo)
        attempt.result.timings["map"] = task.map_seconds
        return attempt

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        stalls.current().renew()
        start = time.perf_counter()
        try:
            yield
        finally:
            self.record(Span(name, start, time.perf_counter()))

    def record(self, span: Span) -> None:
        self.spans.append(span)
        self.result.timings[span.phase] += span.end - span.start

    def claim_outputs(self) -> None:
        """Call before touching the execroot."""
        self.cancel.check()
        if not self.may_land():
            raise CancelledError

    def exited(self, ended: Exit) -> None:
        result, timeout = self.result, self.task.spawn.timeout
        result.stdout, result.stderr, result.error = ended.stdout, ended.stderr, ended.error
        result.status, result.exit_code = "failed" if ended.code else "ok", ended.code
        if ended.timed_out:
            result.status, result.exit_code = "timeout", TIMEOUT_EXIT
            after = f"timed out after {timeout:g} s" if timeout else None
            result.error = "; ".join(filter(None, (after, ended.error)))

    def land(self, landing: Landing, collected: Collected) -> None:
        """Call after `exited`. Exit 0 with an output missing is a failure."""
        self.claim_outputs()
        result, collected = self.result, landing.outputs_among(collected)
        optional = set(self.task.spawn.optional_outputs)
        unmade = optional.intersection(collected.missing)
        collected.missing = [path for path in collected.missing if path not in optional]
        if collected.problems and result.status == "ok":
            result.status, result.exit_code = "failed", 1
            result.error = "; ".join(collected.problems[:10])
        try:
            result.outputs = landing.land(collected, succeeded=result.status == "ok")
            for output in unmade if result.status == "ok" else ():
                landing.withdraw(output)
        except DiskFullError as error:
            if result.status == "ok":
                raise
            result.error = f"{result.error or f'exit code {result.exit_code}'}; {error}"
        finally:
            if landing.replaced:
                self.replaced_in = {folder for folder, _ in landing.replaced.values()}
                result.details["replaced"] = {o: at for o, (_, at) in landing.replaced.items()}
        self.note_dropped(collected.dropped)
        self.has_landed = True

    def note_dropped(self, dropped: Dropped) -> None:
        """Only after success: a failed command leaves half-made files that nobody wants named."""
        if dropped and self.result.status == "ok":
            kinds = asdict(dropped).items()
            self.result.details["dropped"] = {k: sorted(set(paths)) for k, paths in kinds if paths}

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
