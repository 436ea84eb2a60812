"""The host process and a client of another release."""

import marshal

import pytest

from spawnfs.base import framing
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.execution.host_process import codec
from spawnfs.execution.host_process.messages import host_service


def test_a_message_of_another_version_is_refused_with_the_remedy(alone):
    with host_service(Home(alone.home)).connect_or_start() as connection:
        connection.sendall(framing.frame(marshal.dumps((codec.VERSION - 1, {"type": "Job"}))))
        reply = codec.decode(framing.receive(connection))
    assert reply["type"] == "Refusal" and "spawnfs daemon stop" in reply["cause"]


def test_a_reply_of_another_version_is_refused_with_the_remedy():
    with pytest.raises(SpawnfsError, match="spawnfs daemon stop"):
        codec.decode(marshal.dumps((codec.VERSION + 1, {"type": "Freed"})))
