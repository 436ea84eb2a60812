"""The memory of `spawnfs serve` under many uploads at once, and under one very large blob.

Run it as `python -m spawnfs.bench.suites.uploads`.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from spawnfs.base.limits import MIB
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.messages import digest_of
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon.control import stop_daemon
from spawnfs.daemon.merkle import Digest
from spawnfs.execution.remote.channel import Channel, Endpoint

_CALLS_PER_CONNECTION = 100
"""As Bazel has them."""


def _many(url: str, count: int, size: int) -> None:
    with contextlib.ExitStack() as stack:
        calls, filler = [], os.urandom(size)
        for number in range(count):
            if number % _CALLS_PER_CONNECTION == 0:
                channel = stack.enter_context(contextlib.closing(Channel(Endpoint(url))))
            data = b"%d" % number + filler
            name = f"uploads/{number}/blobs/{digest_of(data)}"
            request = pb.WriteRequest(resource_name=name, data=data, finish_write=True)
            calls.append((channel.start(messages.WRITE, request, None), len(data)))
        if any(call.result().committed_size != sent for call, sent in calls):
            raise click.ClickException("an upload was cut short")


def _large(url: str, mebibytes: int) -> None:
    chunk, sent, received = os.urandom(MIB), hashlib.sha256(), hashlib.sha256()
    for _ in range(mebibytes):
        sent.update(chunk)
    name = f"blobs/{Digest(sent.hexdigest(), mebibytes * MIB)}"

    def requests() -> Iterator[pb.WriteRequest]:
        for at in range(mebibytes):
            yield pb.WriteRequest(
                resource_name=f"uploads/0/{name}", write_offset=at * MIB, data=chunk
            )
        yield pb.WriteRequest(write_offset=mebibytes * MIB, finish_write=True)

    with contextlib.closing(Channel(Endpoint(url))) as channel:
        channel.start(messages.WRITE, requests(), None).result()
        for each in channel.stream(messages.READ, pb.ReadRequest(resource_name=name), None):
            received.update(each.data)
    if received.digest() != sent.digest():
        raise click.ClickException("the blob came back changed")


def _measure(name: str, load: Callable[[str], None]) -> None:
    """With a server of its own, since a peak never falls."""
    with temporary_directory("/var/tmp", "spawnfs-bench-") as home:
        command = [sys.executable, "-m", "spawnfs", "serve"]
        env = {**os.environ, "SPAWNFS_HOME": str(home)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                url = server.stdout.readline().strip().partition("=")[2]
                idle, began = _peak(server.pid), time.perf_counter()
                load(url)
                seconds, peak = time.perf_counter() - began, _peak(server.pid)
            finally:
                server.terminate()
                server.wait()
                stop_daemon(home=home)
    click.echo(f"{name}: {seconds:.1f} s; peak {peak} MB, {peak / idle:.1f}x the idle {idle} MB")


def _peak(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1000


@click.command(context_settings={"show_default": True})
@click.option("--uploads", type=click.IntRange(min=1), default=20_000)
@click.option("--mebibytes", type=click.IntRange(min=1), default=2048, help="Of the large blob.")
def main(uploads: int, mebibytes: int) -> None:
    """Measure the peak memory of `spawnfs serve`. It needs Linux."""
    _measure(f"{uploads:,} uploads of 1 kB at once", lambda url: _many(url, uploads, 1000))
    _measure(f"{uploads:,} uploads of 100 kB at once", lambda url: _many(url, uploads, 100_000))
    _measure(f"a blob of {mebibytes:,} MiB, up and down", lambda url: _large(url, mebibytes))


if __name__ == "__main__":
    main()
