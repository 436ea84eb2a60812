"""Which of a session's spawns may begin. Unlike a batch's, they come one by one, and may leave."""

import collections
import threading
from collections.abc import Callable

from msgspec import Struct, field

from spawnfs.base.errors import InputError, SpawnfsError, quote
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.submission import Submission


class _Place(Struct, eq=False):
    """A spawn that has not ended."""

    submission: Submission
    begin: Callable[[], None]
    awaited: int = 0
    """How many of the spawns in its `after` have yet to succeed."""
    followers: list["_Place"] = field(default_factory=list)
    """The spawns that have this one in their `after`."""


class Turns:
    """Spawns begin in the order in which they become ready. One that waits needs no thread."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs
        self._places: dict[Submission, _Place] = {}
        self._ready = collections.OrderedDict[_Place, None]()
        self._running: set[_Place] = set()
        self._latest: dict[str, _Place | bool] = {}
        """By id, the last spawn to have it. Of one that has ended, only whether it succeeded."""
        self._closed = False
        self._lock = threading.RLock()

    def add(self, submission: Submission, begin: Callable[[], None]) -> None:
        """`begin` is called at its turn, on any thread, and must not block. `end` must follow."""
        with self._lock:
            if self._closed:
                raise SpawnfsError("the session is closed")
            if unknown := [name for name in submission.after if name not in self._latest]:
                raise InputError(
                    f"'after': no earlier spawn of this session has the id {quote(unknown[0])}"
                )
            needs = {name: self._latest[name] for name in submission.after}
            place = self._places[submission] = _Place(submission, begin)
            if submission.id is not None:
                self._latest[submission.id] = place
            for name, need in needs.items():
                if need is False:
                    self._finish(place, _lacking(place, name))
                    return
                if isinstance(need, _Place):
                    need.followers.append(place)
                    place.awaited += 1
            if not place.awaited:
                self._ready[place] = None
                self._begin_next()

    def end(self, submission: Submission, outcome: Result | BaseException) -> None:
        """Only the first outcome counts."""
        with self._lock:
            if place := self._places.get(submission):
                self._finish(place, outcome)
                self._begin_next()

    def cancel(self, submission: Submission) -> None:
        """One that waits ends now. One that has begun ends once its own thread has cleaned up."""
        with self._lock:
            place = self._places.get(submission)
            if place and place not in self._running:
                self._finish(place, submission.skipped())
        submission.cancel.set()

    def close(self) -> list[Submission]:
        """Refuses further spawns, and returns those that have not ended, oldest first."""
        with self._lock:
            self._closed = True
            return list(self._places)

    def cancel_all(self) -> None:
        """Newest first, so that each says "cancelled", and does not blame one that it waits for."""
        with self._lock:
            for submission in reversed(self.close()):
                self.cancel(submission)

    def _begin_next(self) -> None:
        while self._ready and len(self._running) != self._jobs:
            place, _ = self._ready.popitem(last=False)
            self._running.add(place)
            try:
                place.begin()
            except RuntimeError as error:  # The process may have no more threads.
                self._finish(place, SpawnfsError(f"cannot begin a spawn: {error}"))

    def _finish(self, place: _Place, outcome: Result | BaseException) -> None:
        pending = [(place, outcome)]  # A chain of followers can be too long for recursion.
        while pending:
            place, outcome = pending.pop()
            if self._places.pop(place.submission, None) is None:
                continue
            self._running.discard(place)
            self._ready.pop(place, None)
            succeeded = isinstance(outcome, Result) and outcome.status == "ok"
            if (name := place.submission.id) is not None and self._latest[name] is place:
                self._latest[name] = succeeded
            place.submission.end(outcome)
            for follower in place.followers:
                follower.awaited -= 1
                if not succeeded:
                    pending.append((follower, _lacking(follower, place.submission.name)))
                elif not follower.awaited and follower.submission in self._places:
                    self._ready[follower] = None


def _lacking(place: _Place, need: str) -> Result:
    return place.submission.skipped(f"it needs {need!r}, which did not succeed")
