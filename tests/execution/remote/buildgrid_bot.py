"""A worker for BuildGrid, which ships none. It hands each lease to a runner, as BuildBox's does.

Usage: python buildgrid_bot.py TARGET INSTANCE RUNNER [ARGUMENT...]

It runs in BuildGrid's environment, so every message that it touches has BuildGrid's definition.
"""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as reapi
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import bots_pb2 as bots
from buildgrid._protos.google.devtools.remoteworkers.v1test2.bots_pb2_grpc import BotsStub


class Bot:
    """Holds one lease at a time."""

    def __init__(self, channel, instance, runner):
        self._stub, self._runner = BotsStub(channel), runner
        session = bots.BotSession(bot_id=f"bot-of-{instance}", status=bots.OK)
        session.worker.devices.add(handle="host").properties.add(key="OSFamily", value="linux")
        request = bots.CreateBotSessionRequest(parent=instance, bot_session=session)
        self._session = self._stub.CreateBotSession(request, wait_for_ready=True)

    def serve(self):
        while True:
            if self._session.leases:
                with tempfile.TemporaryDirectory() as directory:
                    self._work(Path(directory))
            else:
                self._report()  # The server holds the call of an idle bot until it has work.

    def _report(self):
        request = bots.UpdateBotSessionRequest(name=self._session.name, bot_session=self._session)
        self._session = self._stub.UpdateBotSession(request)

    def _work(self, directory):
        (lease,) = self._session.leases
        action = reapi.Action()
        assert lease.payload.Unpack(action), lease.payload.type_url
        (directory / "action").write_bytes(action.SerializeToString())
        lease.state = bots.ACTIVE
        command = [*self._runner, "--action=action", "--action-result=result"]
        with subprocess.Popen(command, cwd=directory) as runner:
            try:
                while not _ends_soon(runner):
                    self._report()
                    # The server cancels a lease by leaving it out of its reply.
                    if [each.id for each in self._session.leases] != [lease.id]:
                        return
            finally:
                runner.terminate()
        (lease,) = self._session.leases
        lease.state = bots.COMPLETED
        if runner.returncode:
            lease.status.ParseFromString((directory / "result.error-status").read_bytes())
        if (directory / "result").exists():
            lease.result.Pack(reapi.ActionResult.FromString((directory / "result").read_bytes()))
        self._report()


def _ends_soon(process):
    try:
        process.wait(0.1)
    except subprocess.TimeoutExpired:
        return False
    return True


def main(target, instance, *runner):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The server may not listen yet, and gRPC would otherwise wait a second or more to try again.
    with grpc.insecure_channel(target, [("grpc.max_reconnect_backoff_ms", 100)]) as channel:
        Bot(channel, instance, [*runner, f"--remote={target}", f"--instance={instance}"]).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
