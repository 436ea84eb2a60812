"""The memory of `spawnfs serve` under many uploads at once, and under one very large blob."""

import contextlib
import hashlib
import os
import subprocess
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from spawnfs import SpawnfsError
from spawnfs.base.limits import MIB
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.bench import interrupts
from spawnfs.bench.lab.sampler import Sample
from spawnfs.bench.lab.suite import SuiteRun, peak_megabytes, timed
from spawnfs.bench.programs import spawnfs_command
from spawnfs.bench.scratch import temporary_home

if TYPE_CHECKING:
    from spawnfs.execution.remote.channel import Channel

_CALLS_PER_CONNECTION = 100
"""As Bazel has them."""


def measure(run: SuiteRun) -> None:
    count, size = run.scaled(20_000), run.scaled(2048)
    _compare(run, "1kB", f"{count:,} uploads at once", lambda url: _many(url, count, 1000))
    _compare(run, "100kB", f"{count:,} uploads at once", lambda url: _many(url, count, 100_000))
    _compare(run, "large", f"a blob of {size:,} MiB, up and down", lambda url: _large(url, size))


def _compare(run: SuiteRun, name: str, title: str, load: Callable[[str], None]) -> None:
    def take(_: str) -> Sample:
        """With a server of its own, since a peak never falls."""
        with (
            # The server's socket needs a short path, and its blobs a disk.
            temporary_home("/var/tmp", "spawnfs-bench-") as home,
            open(log := run.scratch / "serve.log", "wb") as errors,
            # In a session of its own, so that after Ctrl-C the client can hang up first.
            subprocess.Popen(
                [*spawnfs_command(home), "serve"],
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            ) as server,
        ):
            try:
                assert server.stdout is not None
                if not (url := server.stdout.readline().decode().strip().partition("=")[2]):
                    raise SpawnfsError(f"`spawnfs serve` did not start: {log.read_text().strip()}")
                idle, sample = peak_megabytes(server.pid), timed(lambda: load(url), home)
                sample.metrics = {"idle, MB": idle, "peak, MB": peak_megabytes(server.pid)}
                return sample
            finally:
                server.terminate()

    run.compare(f"uploads/{name}", title, ["spawnfs serve"], take, rounds=1)


def _connect(url: str) -> contextlib.closing["Channel"]:
    # Imported late, so that no other workload runs with gRPC in the process.
    from spawnfs.execution.remote.channel import Channel, Endpoint

    return contextlib.closing(Channel(Endpoint(url)))


def _many(url: str, count: int, size: int) -> None:
    with contextlib.ExitStack() as stack:
        calls, filler = [], os.urandom(size)
        for number in range(count):
            if number % _CALLS_PER_CONNECTION == 0:
                channel = stack.enter_context(_connect(url))
            interrupts.current().check()
            data = b"%d" % number + filler
            name = f"uploads/{number}/blobs/{digest_of(data)}"
            request = pb.WriteRequest(resource_name=name, data=data, finish_write=True)
            calls.append((channel.start(messages.WRITE, request, None), len(data)))
        for call, sent in calls:
            interrupts.current().check()
            if call.result().committed_size != sent:
                raise SpawnfsError("an upload was cut short")


def _large(url: str, mebibytes: int) -> None:
    chunk, sent, received = os.urandom(MIB), hashlib.sha256(), hashlib.sha256()
    for _ in range(mebibytes):
        sent.update(chunk)
    name = f"blobs/{sent.hexdigest()}/{mebibytes * MIB}"

    def requests() -> Iterator[pb.WriteRequest]:
        for at in range(mebibytes):
            yield pb.WriteRequest(
                resource_name=f"uploads/0/{name}", write_offset=at * MIB, data=chunk
            )
        yield pb.WriteRequest(write_offset=mebibytes * MIB, finish_write=True)

    with _connect(url) as channel:
        channel.start(messages.WRITE, requests(), None).result()
        for each in channel.stream(messages.READ, pb.ReadRequest(resource_name=name), None):
            interrupts.current().check()
            received.update(each.data)
    if received.digest() != sent.digest():
        raise SpawnfsError("the blob came back changed")
