"""The interface of a strategy."""

import abc
from collections.abc import Callable

from spawnfs.base.cancel import CancelledError
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.runtime import Runtime


class Strategy(abc.ABC):
    """One instance serves a whole run, from many threads. Making one must cost little."""

    def __init__(self, name: str, runtime: Runtime, other: Callable[[str], "Strategy"]) -> None:
        self.other = other
        """Gives any strategy by its name."""
        self.name = name
        self.runtime = runtime

    def declines(self, task: Task) -> str | None:
        """Why this strategy does not take `task`, so that the next in the list is asked."""
        return None

    def prepare(self, task: Task) -> None:  # noqa: B027 (some strategies need nothing)
        """Called for each task that it takes, before any runs. Raises if it cannot work."""

    @abc.abstractmethod
    def run(self, attempt: Attempt) -> None:
        """Fills in the result. Raises SpawnfsError if spawnfs could not run the spawn."""

    def make(self, attempt: Attempt) -> None:
        """Leaves the outcome of `run` in `attempt.result`, whatever it is."""
        result = attempt.result
        try:
            self.run(attempt)
        except CancelledError:
            result.status, result.exit_code, result.error = "skipped", None, "cancelled"
        except (SpawnfsError, OSError) as error:
            result.status, result.exit_code, result.error = "error", None, describe(error)
        self.runtime.notices.tell_of(attempt)

    def close(self) -> None:  # noqa: B027 (some strategies hold nothing)
        """The run is over."""
