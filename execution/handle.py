"""`spawnfs.Handle`: what a program holds of a spawn that it has started."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal, TypeAlias

from spawnfs.execution.spawns.result import Result
from spawnfs.execution.submission import Submission
from spawnfs.execution.turns import Turns

Stream: TypeAlias = Literal["stdout", "stderr"]
Chunk: TypeAlias = tuple[Stream, bytes]
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
_CHUNK_BYTES = 1 << 16


class Handle:
    """`Session.start` makes one. Any thread may use it, even after the session has closed."""

    def __init__(self, submission: Submission, turns: Turns) -> None:
        self._submission = submission
        self._turns = turns

    def cancel(self) -> None:
        """Stops the spawn, and does not wait for that: `result` does.

        Its processes are killed, its view is released, and none of its outputs lands. Its result
        is `skipped`, with the error `cancelled`. It is too late once the outputs have begun to
        land: then all of them do, and the result is the usual one.

        A worker that supports cancellation is asked to stop the request. Any other is killed, and
        the other requests that it had are sent again. A server is asked too, and a warning says so
        if it does not agree.
        """
        self._turns.cancel(self._submission)

    def done(self) -> bool:
        """Whether `result` would return, or raise, at once."""
        return self._submission.has_ended()

    def result(self, timeout: float | None = None) -> Result:
        """Waits until the spawn has ended. Raises SpawnfsError where `Session.run` would.

        After `timeout` seconds it raises TimeoutError, and the spawn goes on.
        """
        self._submission.wait(self.done, timeout)
        return self._submission.result()

    async def result_async(self) -> Result:
        """`result` for trio. Cancelling this wait leaves the spawn running."""
        await self._submission.wait_async(self.done)
        return self._submission.result()

    def output(self) -> "Output":
        """What the command prints, for `for` or `async for`, until the spawn has ended.

        Each item is "stdout" or "stderr", and some bytes, which may end within a line or a
        character. Each call starts from the first byte, and a stream's chunks add up to that field
        of the result. The command never waits for a reader. A worker, a server and the `dynamic`
        strategy give all of the output at the end.
        """
        return Output(self._submission)


class Output(Iterator[Chunk], AsyncIterator[Chunk]):
    """One reader's place in both streams. Unlike a generator, it may be dropped at any point."""

    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        self._transcript = submission.transcript
        self._offsets = [0, 0]
        self._order = [0, 1]

    def __next__(self) -> Chunk:
        self._submission.wait(self._has_news)
        if chunk := self._take():
            return chunk
        raise StopIteration

    async def __anext__(self) -> Chunk:
        await self._submission.wait_async(self._has_news)
        if chunk := self._take():
            return chunk
        raise StopAsyncIteration

    def _has_news(self) -> bool:
        unread = any(self._transcript.size(n) > at for n, at in enumerate(self._offsets))
        return unread or self._submission.has_ended()

    def _take(self) -> Chunk | None:
        """The streams take turns, so that a flood on one does not hold the other back."""
        for stream in self._order:
            if data := self._transcript.read(stream, self._offsets[stream], _CHUNK_BYTES):
                self._offsets[stream] += len(data)
                self._order = [1 - stream, stream]
                return _STREAMS[stream], data
        return None
