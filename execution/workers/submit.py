"""A run's side of one job."""

import contextlib
import socket
from collections.abc import Callable, Sequence

import msgspec

from spawnfs.daemon import patience, wire
from spawnfs.daemon.client import ConnectionLostError, receive
from spawnfs.daemon.service import Service
from spawnfs.execution.cancel import Cancel
from spawnfs.execution.workers.job import BEAT, VERSION, Job, Outcome, fields_of
from spawnfs.staging.layout import InputSet
from spawnfs.vfs.errors import SpawnfsError

_WHOM = "the process that hosts the workers"


def submit(
    host: Service,
    job: Job,
    sets: Sequence[InputSet],
    cancel: Cancel,
    answered: Callable[[Outcome], None],
) -> Outcome:
    """`answered` is called when the worker is done, while its view still holds the outputs.

    Cancelling returns only once the worker has let go of the request.
    """
    for attempts_left in (2, 1, 0):
        with host.connect_or_start() as connection:
            call = _Call(host, connection, cancel)
            with cancel.calling(call.hang_up):
                try:
                    missing = call.exchange({"version": VERSION, "job": fields_of(job)})
                except ConnectionLostError:
                    if attempts_left:
                        continue  # That host was just stopping with its daemon.
                    raise
                wanted = {each.id: each.tree for each in sets if each.id in missing["missing_sets"]}
                answered(msgspec.convert(call.exchange(wanted), Outcome))
            # Once outputs have landed, the result must say so, cancelled or not.
            landed = call.exchange({"landed": True} if job.recipe.stager else None)
            break
    return msgspec.convert(landed, Outcome)


class _Call:
    def __init__(self, host: Service, connection: socket.socket, cancel: Cancel) -> None:
        self._host = host
        self._connection = connection
        self._cancel = cancel

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def exchange(self, message: wire.Message | None) -> wire.Message:
        data, reply = b"" if message is None else wire.frame(message), BEAT
        try:
            while reply == BEAT:
                with patience.awaiting(_WHOM):
                    if data:
                        self._connection.sendall(data)
                    data, reply = b"", receive(self._connection)
        except (OSError, EOFError):
            self._cancel.check()
            raise ConnectionLostError(f"lost {_WHOM}; its log is {self._host.log_path}") from None
        if "refusal" in reply:
            raise SpawnfsError(reply["refusal"])
        return reply
