"""Reading a spawn's output as it comes."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from spawnfs import Session
from spawnfs.base import limits
from tests.support.project import eventually, sh
from tests.support.routes import WORKERS, only, wait_for

MUCH = "seq 100000 & seq 100000 200000 >&2; wait"


def joined(chunks):
    streams = {"stdout": b"", "stderr": b""}
    for stream, data in chunks:
        assert data
        streams[stream] += data
    return streams["stdout"], streams["stderr"]


def numbers(first, last):
    return b"".join(b"%d\n" % number for number in range(first, last + 1))


def test_each_stream_comes_before_the_command_ends(each, host):
    script = f"printf out; {wait_for(host / 'a')}; printf err >&2; {wait_for(host / 'b')}; echo"
    with Session(each.options()) as session:
        handle = session.start(sh(script))
        output = handle.output()
        assert next(output) == ("stdout", b"out")
        (host / "a").touch()
        assert (next(output), handle.done()) == (("stderr", b"err"), False)
        (host / "b").touch()
        assert (list(output), handle.done()) == ([("stdout", b"\n")], True)


async def test_trio_reads_it_too(sandbox, host):
    async with Session(sandbox.options()) as session:
        handle, chunks = session.start(sh(f"printf a; {wait_for(host / 'go')}; printf b >&2")), []
        async for chunk in handle.output():
            chunks.append(chunk)
            (host / "go").touch()
        assert chunks == [("stdout", b"a"), ("stderr", b"b")]
        assert (await handle.result_async()).status == "ok"


@only("fuse-cached", "local", *WORKERS, "remote", "dynamic")
def test_every_reader_gets_just_what_the_result_has(route):
    # A worker's protocol has one stream, so there the two must not race.
    is_worker, expected = route.name in WORKERS, (numbers(1, 100000), numbers(100000, 200000))
    script = MUCH.replace(" & ", "; ") if is_worker else MUCH
    with Session(route.project.options()) as session, ThreadPoolExecutor(2) as pool:
        handle = session.start(route.spawn(script))
        read = list(pool.map(joined, [handle.output(), handle.output()]))
        results = [handle.result(), session.run(route.spawn(script))]
    read += [joined(handle.output()), *((each.stdout, each.stderr) for each in results)]
    assert read == [(b"", b"".join(expected)) if is_worker else expected] * 5


def test_a_reader_that_stops_or_raises_holds_nothing_up(sandbox):
    with Session(sandbox.options(jobs=1)) as session:
        handle = session.start(sh(MUCH))
        slow = handle.output()
        first = next(slow)
        with pytest.raises(KeyError):
            for _ in handle.output():
                raise KeyError
        assert session.run(sh("true")).status == handle.result().status == "ok"
    assert joined([first, *slow]) == (numbers(1, 100000), numbers(100000, 200000))


def test_a_cancelled_spawn_s_result_has_what_it_printed(sandbox):
    with Session(sandbox.options()) as session:
        handle = session.start(sh("printf so-far; sleep 600"))
        for _ in handle.output():
            handle.cancel()
    assert (handle.result().error, handle.result().stdout) == ("cancelled", b"so-far")


def test_endless_output_stops_at_the_limit(sandbox, monkeypatch):
    monkeypatch.setattr(limits, "CAPTURED_BYTES", limits.MIB)
    with Session(sandbox.options()) as session:
        handle = session.start(sh("yes"))
        stdout, _ = joined(handle.output())
    assert "printed more than 1 MiB" in handle.result().error
    assert stdout == handle.result().stdout and len(stdout) < 2 * limits.MIB


def test_output_is_held_once_and_goes_with_its_handle(sandbox):
    size = 8 * limits.MIB
    with Session(sandbox.options()) as session:
        session.run(sh("true"))
        gc.disable()
        tracemalloc.start()
        try:
            handle = session.start(sh(f"head -c {size} /dev/zero", id="large"))
            assert sum(len(data) for _, data in handle.output()) == size
            assert tracemalloc.get_traced_memory()[0] // size == 1
            del handle
            eventually(lambda: tracemalloc.get_traced_memory()[0] < size)
        finally:
            tracemalloc.stop()
            gc.enable()
