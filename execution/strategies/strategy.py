"""The interface of a strategy."""

import abc
from typing import TYPE_CHECKING

from spawnfs.execution.attempt import Attempt
from spawnfs.execution.plan import Task

if TYPE_CHECKING:
    from spawnfs.execution.session import Session


class Strategy(abc.ABC):
    """One instance serves a whole session, from many threads. Making one must cost little."""

    def __init__(self, name: str, session: "Session") -> None:
        self.name = name
        self.session = session

    def declines(self, task: Task) -> str | None:
        """Why this strategy does not take `task`, so that the next in the list is asked."""
        return None

    def prepare(self, task: Task) -> None:  # noqa: B027 (some strategies need nothing)
        """Called for each task that it takes, before any runs. Raises if it cannot work."""

    @abc.abstractmethod
    def run(self, attempt: Attempt) -> None:
        """Fills in the result. Raises SpawnfsError if spawnfs could not run the spawn."""

    def close(self) -> None:  # noqa: B027 (some strategies hold nothing)
        """The session is over."""
