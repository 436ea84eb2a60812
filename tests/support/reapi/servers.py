"""Real servers, and a proxy in front of one that records calls and injects faults."""

import contextlib
import os
import shlex
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psutil

from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import blob_path, digest_of
from spawnfs.frontends.reapi.address import Address
from spawnfs.frontends.reapi.runner.buildbox import find_engine
from tests.support.project import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def short_directory():
    """For sockets, whose paths are limited."""
    with tempfile.TemporaryDirectory(prefix="spawnfs-", dir="/tmp") as directory:
        yield Path(directory).resolve()


class Served:
    """`spawnfs serve`."""

    def __init__(self, project, listen, cache_base, *arguments, **how):
        self.cache = cache_base / "engine"
        where = ["--listen", listen] if listen else []
        self.process = project.start("serve", *where, "--cache_base", cache_base, *arguments, **how)
        self.lines = [self.process.stdout.readline().strip() for _ in range(2)]
        assert all(self.lines), self.process.communicate()[1]
        self.url = shlex.split(self.lines[0])[1].partition("=")[2]

    def engines(self):
        below = psutil.Process(self.process.pid).children(recursive=True)
        named = psutil.process_iter(["name"])
        return [each for each in named if each.info["name"] == "buildbox-casd" and each in below]

    def blob(self, data):
        return Path(blob_path(f"{self.cache}/cas/objects", digest_of(data).hash))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.said = self.process.communicate()[1]
        assert "Traceback" not in self.said, self.said


@contextlib.contextmanager
def bare_engine(directory, *arguments):
    """buildbox-casd as a farm would start it. Gives its URL."""
    address = Address.parse(f"unix:{directory}/casd.sock")
    command = [find_engine(), f"--bind={address}", *arguments, f"{directory}/cache"]
    env = {**os.environ, "TMPDIR": str(directory)}
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=env) as engine:
        try:
            eventually(address.answers)
            yield str(address)
        finally:
            engine.terminate()


METHODS = {m.name: m for m in vars(messages).values() if isinstance(m, messages.Method)}
_REQUESTS = {
    "FindMissingBlobs": pb.BlobList,
    "BatchReadBlobs": pb.BlobList,
    "BatchUpdateBlobs": pb.BatchUpdateBlobsRequest,
    "GetActionResult": pb.GetActionResultRequest,
    "Execute": pb.ExecuteRequest,
    "Read": pb.ReadRequest,
    "Write": pb.WriteRequest,
}


class Proxy(grpc.GenericRpcHandler):
    """A fault is a function of a call's context and an iterator over the engine's responses.

    It gives the responses to send. The engine is called only if the fault iterates.
    """

    def __init__(self, upstream, credentials=None):
        self.calls = []
        self.headers = []
        self.once = {}
        self.always = {}
        self._channel = grpc.insecure_channel(upstream.removeprefix("grpc://"))
        self._pool = ThreadPoolExecutor(16)
        self._server = grpc.server(self._pool, [self])
        if credentials:
            self.url = (
                f"grpcs://127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', credentials)}"
            )
        else:
            self.url = f"grpc://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def requests(self, method):
        return [each for name, requests in self.calls if name == method for each in requests]

    def service(self, details):
        name = details.method.rpartition("/")[2]

        def handle(stream, context):
            raw = list(stream)
            self.calls.append((name, [_REQUESTS.get(name, pb.Named).FromString(r) for r in raw]))
            self.headers.append(dict(context.invocation_metadata()))

            def forwarded():
                call = self._channel.stream_stream(details.method)(iter(raw))
                context.add_callback(call.cancel)
                try:
                    yield from map(METHODS[name].response.FromString, call)
                except grpc.RpcError as error:
                    context.abort(error.code(), error.details())

            fault = self.once.pop(name, None) or self.always.get(name)
            for response in fault(context, forwarded()) if fault else forwarded():
                yield response.SerializeToString()

        return grpc.stream_stream_rpc_method_handler(handle)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._channel.close()
        self._pool.shutdown()


def refuse(code, after=0):
    """A fault that ends the call with `code`, after so many responses."""

    def fault(context, responses):
        for _ in range(after):
            yield next(responses)
        context.abort(getattr(grpc.StatusCode, code), "injected")

    return fault


def edit(change):
    """A fault that changes each response in place."""

    def fault(_, responses):
        for response in responses:
            change(response)
            yield response

    return fault


def edit_response(change):
    """The same, for the ExecuteResponse inside an operation."""

    def in_operation(operation):
        if operation.done:
            response = pb.ExecuteResponse.FromString(operation.response.value)
            change(response)
            operation.response.value = response.SerializeToString()

    return edit(in_operation)
