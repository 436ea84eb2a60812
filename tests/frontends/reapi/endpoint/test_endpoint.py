"""The embedded endpoint, call by call."""

import json
import os
import threading

import pytest
import zstandard

from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.base.reapi.messages import Code
from tests.support.project import eventually, processes_of, sleep_marker
from tests.support.reapi.raw import Raw, asked_again, code_of, named
from tests.support.reapi.servers import Served
from tests.support.reapi.trees import Blobs, unique


@pytest.fixture
def raw(server):
    with Raw(server.url) as raw:
        yield raw


def upload(data, kind="blobs"):
    return f"some/instance/uploads/1234/{kind}/{digest_of(data)}"


def test_it_speaks_every_version_from_the_first(raw):
    found = raw.call(messages.GET_CAPABILITIES, pb.Named(name="any/name"))
    assert (found.low_api_version.major, found.low_api_version.minor) == (2, 0)
    assert found.execution_capabilities.exec_enabled
    result = raw.run("touch f; mkdir d", output_files=["f"], output_directories=["d"]).result
    assert [each.path for each in (*result.output_files, *result.output_directories)] == ["f", "d"]


@pytest.mark.parametrize("size", [0, 10, 3_000_000])
def test_blobs_travel_plain_and_compressed(raw, size):
    plain, packed, batched = (os.urandom(size // 2) + bytes(size // 2) for _ in range(3))
    assert raw.write(upload(plain), [plain[:3], plain[3:]]) == size
    frames = [zstandard.compress(packed[:4]), zstandard.compress(packed[4:])]
    sent = raw.write(f"{upload(packed, 'compressed-blobs/zstd')}/meta/data", frames)
    assert sent == sum(map(len, frames))
    one = pb.BlobUpload(digest=named(batched), data=zstandard.compress(batched), compressor=1)
    assert raw.put(one) == [Code.OK]
    for data in (plain, packed, batched):
        assert raw.call(messages.QUERY_WRITE_STATUS, pb.Named(name=upload(data))).complete
        assert raw.read(f"a/b/blobs/{digest_of(data)}") == data
        start = size // 3
        part = raw.read(f"blobs/{digest_of(data)}", read_offset=start, read_limit=start + 1)
        assert part == data[start : 2 * start + 1]
        stream = raw.read(f"compressed-blobs/zstd/{digest_of(data)}", read_offset=start)
        assert zstandard.ZstdDecompressor().decompressobj().decompress(stream) == data[start:]


def test_a_blob_that_does_not_match_is_never_stored(raw, server):
    data = unique()
    packed = upload(data, "compressed-blobs/zstd")
    for resource, chunks, finish in [
        (upload(data), [unique()], True),
        (upload(data), [data[:-1]], True),
        (upload(data), [data, b"more"], True),
        (upload(data), [data], False),
        (packed, [data], True),
        (packed, [zstandard.compress(data + bytes(200 << 20))], True),
        (upload(data, "compressed-blobs/deflate"), [data], True),
        (f"uploads/1/blobs/../{len(data)}", [data], True),
        ("", [], False),
    ]:
        refused = code_of(lambda: raw.write(resource, chunks, finish=finish))  # noqa: B023
        assert refused == Code.INVALID_ARGUMENT, (resource, chunks)
    good, bad = unique(), pb.BlobUpload(digest=named(data), data=unique())
    assert raw.put(bad, good) == [Code.INVALID_ARGUMENT, Code.OK]
    assert raw.missing(data, good) == [data] and not server.blob(data).exists()
    assert not raw.call(messages.QUERY_WRITE_STATUS, pb.Named(name=upload(data))).complete


def test_bad_reads(raw):
    raw.put(data := unique())
    resource = f"blobs/{digest_of(data)}"
    assert code_of(lambda: raw.read(f"blobs/{digest_of(unique())}")) == Code.NOT_FOUND
    assert code_of(lambda: raw.read(f"blobs/{digest_of(data).hash}/5")) == Code.NOT_FOUND
    assert code_of(lambda: raw.read(resource, read_offset=99)) == Code.OUT_OF_RANGE
    assert code_of(lambda: raw.read(resource, read_limit=-1)) == Code.INVALID_ARGUMENT
    for name in ("../x", "A" * 64, digest_of(b"").hash):
        asked = pb.BlobList(digests=[named(data), pb.Digest(hash=name, size_bytes=1)])
        refused = code_of(lambda: raw.call(messages.FIND_MISSING_BLOBS, asked))  # noqa: B023
        assert refused == Code.INVALID_ARGUMENT
    assert raw.read(resource) == data


def test_a_tree_comes_in_pages(raw):
    blobs = Blobs()
    root = blobs.tree({"a": {"b": {"f": unique()}}, "c": {"g": unique()}})
    raw.put(*blobs.values())
    pages = raw.stream(messages.GET_TREE, pb.GetTreeRequest(root_digest=root, page_size=3))
    assert [len(page.directories) for page in pages] == [3, 1]
    rest = pb.GetTreeRequest(root_digest=root, page_token=pages[0].next_page_token)
    assert raw.stream(messages.GET_TREE, rest) == pages[1:]


@pytest.mark.slow
def test_more_uploads_at_once_than_grpc_would_queue(raw):
    blobs = [unique() for _ in range(1500)]
    calls = [raw.start_write(upload(data), [data]) for data in blobs]
    assert {call.result().committed_size for call in calls} == {36}
    assert raw.missing(*blobs) == []


@pytest.mark.parametrize(
    ("how", "code", "message"),
    [
        ({"inputs": {"d": {"..": {"x": b"1"}}}}, Code.INVALID_ARGUMENT, "'..' is not a file name"),
        ({"output_paths": ["../out"]}, Code.INVALID_ARGUMENT, "not inside the input root"),
        ({"working_directory": "../up"}, Code.INVALID_ARGUMENT, "'..'"),
        ({"output_paths": ["pipe"]}, Code.FAILED_PRECONDITION, "not a file"),
        ({"action": {"timeout": {"nanos": 200_000_000}}}, Code.DEADLINE_EXCEEDED, "0.2 s"),
    ],
)
def test_statuses_and_their_lines_in_the_log(raw, server, how, code, message):
    request = raw.action(f"mkfifo pipe; sleep {600 * ('action' in how)} # {unique()}", **how)
    response = raw.execute(request)
    assert response.status.code == code and message in response.status.message
    assert response.HasField("result") == (code == Code.DEADLINE_EXCEEDED)
    log = (server.cache / "engine.log").read_text().splitlines()
    (line,) = [each for each in log if request.action_digest.hash in each]
    assert code.name in line and message in line


def test_missing_blobs_are_asked_for(raw):
    data = unique()
    request = raw.action("cat d/f", {"d": {"f": data}}, without=[data])
    assert asked_again(raw.execute(request)) == [f"blobs/{digest_of(data)}"]
    raw.put(data)
    assert raw.printed(raw.execute(request)) == data
    unsent = pb.ExecuteRequest(action_digest=named(data := unique()))
    assert asked_again(raw.execute(unsent)) == [f"blobs/{digest_of(data)}"]


DAMAGE = {
    "other bytes": lambda path: path.write_bytes(unique()),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("tree_is_known", [False, True])
def test_a_damaged_blob_is_dropped_and_sent_again(raw, server, damage, tree_is_known):
    inputs = {"d": {"f": (data := unique())}}
    request = raw.action("cat d/f || :", inputs)
    if tree_is_known:
        raw.output(":", inputs)
    server.blob(data).chmod(0o644)
    DAMAGE[damage](server.blob(data))
    assert asked_again(raw.execute(request)) == [f"blobs/{digest_of(data)}"]
    assert not server.blob(data).exists()
    assert raw.output("cat d/f || :", inputs) == data and raw.uploaded == [data]


def test_a_result_lasts_as_long_as_its_blobs(raw, server):
    request = raw.action(f"mkdir d; echo {(text := unique().decode())} > d/f", output_paths=["d"])
    assert [raw.execute(request).cached_result for _ in range(2)] == [False, True]
    DAMAGE["removed"](server.blob(f"{text}\n".encode()))
    lookup = pb.GetActionResultRequest(action_digest=request.action_digest)
    assert code_of(lambda: raw.call(messages.GET_ACTION_RESULT, lookup)) == Code.NOT_FOUND
    assert [raw.execute(request).cached_result for _ in range(2)] == [False, True]


def test_each_instance_has_results_of_its_own(raw):
    action, result = named(unique()), pb.ActionResult(stdout_raw=b"made elsewhere")
    update = pb.UpdateActionResultRequest(
        instance_name="a/b", action_digest=action, action_result=result.SerializeToString()
    )
    raw.call(messages.UPDATE_ACTION_RESULT, update)

    def cached(instance):
        request = pb.GetActionResultRequest(instance_name=instance, action_digest=action)
        return raw.call(messages.GET_ACTION_RESULT, request)

    assert cached("a/b") == result
    assert code_of(lambda: cached("")) == code_of(lambda: cached("a")) == Code.NOT_FOUND


@pytest.mark.user
def test_hanging_up_frees_the_job_and_the_queue_can_be_seen(project, sockets):
    def listed():
        done = project.cli("actions", "--json", f"unix:{sockets}/s")
        return [
            (each["state"], each["digest"]) for each in map(json.loads, done.stdout.splitlines())
        ]

    markers = [sleep_marker() for _ in range(3)]
    with Served(project, f"unix:{sockets}/s", sockets, "-j1") as served, Raw(served.url) as raw:
        requests = [raw.action(f"setsid sleep {each} & sleep {each}") for each in markers]
        digests = [f"{r.action_digest.hash}/{r.action_digest.size_bytes}" for r in requests]
        calls = []
        for request in requests:
            calls.append(raw.channel.stream(messages.EXECUTE, request, None))
            next(calls[-1])
        assert listed() == list(zip(["running", "queued", "queued"], digests, strict=True))
        calls[1].cancel()
        eventually(lambda: len(listed()) == 2)
        calls[0].cancel()
        eventually(lambda: processes_of(markers[2]))
        assert processes_of(markers[0]) == processes_of(markers[1]) == []
        calls[2].cancel()
        assert raw.output("echo free") == b"free\n"
        assert "no action" in project.cli("actions", served.url).stdout
    assert "failed" not in served.said


def test_an_action_runs_on_while_one_client_still_watches(raw):
    marker = sleep_marker()
    first = raw.channel.stream(messages.EXECUTE, raw.action(f"sleep {marker}"), None)
    operation = pb.Named(name=next(first).name)
    second = raw.channel.stream(messages.WAIT_EXECUTION, operation, None)
    next(second)
    first.cancel()
    assert raw.output(f"echo {marker}") and not raw.call(messages.GET_OPERATION, operation).done
    raw.call(messages.CANCEL_OPERATION, operation)
    (last,) = second
    assert pb.ExecuteResponse.FromString(last.response.value).status.code == Code.CANCELLED
    assert processes_of(marker) == []


def test_killed_in_mid_write_it_leaves_a_store_that_works(project, sockets):
    kept, cut, killed = unique(), os.urandom(1 << 20), threading.Event()
    caching = (project, f"unix:{sockets}/s", sockets, "--cache_results")

    def chunks():
        yield cut[:-1]
        killed.wait()

    with Served(*caching) as served, Raw(served.url) as raw:
        request = raw.action("cat f", {"f": kept})
        raw.execute(request)
        call = raw.start_write(upload(cut), chunks())
        partial = served.cache / "cas/tmp"
        eventually(lambda: any(each.stat().st_size > 1000 for each in partial.iterdir()))
        served.process.kill()
        killed.set()
        assert call.exception()
    with Served(*caching) as served, Raw(served.url) as raw:
        assert raw.missing(kept, cut) == [cut]
        assert not any(each.stat().st_size for each in partial.iterdir())
        assert raw.execute(request).cached_result
        assert raw.write(upload(cut), [cut]) == len(cut)


def test_the_blobs_used_longest_ago_go_first_and_none_may_pass_the_limit(project, sockets):
    blobs, whole = [os.urandom(300_000) for _ in range(4)], bytes((1 << 20) + 1)
    with (
        Served(project, f"unix:{sockets}/s", sockets, "--cache_size=1M") as served,
        Raw(served.url) as raw,
    ):
        raw.put(*blobs[:3])
        raw.missing(blobs[0])
        raw.put(blobs[3])
        assert raw.put(whole) == [Code.RESOURCE_EXHAUSTED]
        made = raw.run("head -c 2M /dev/zero > o", output_paths=["o"]).status
        assert made.code == Code.RESOURCE_EXHAUSTED and "whole cache" in made.message
        assert raw.missing(*blobs) == [blobs[1]]


def test_a_client_whose_deadline_passes_can_come_back_for_the_result(raw):
    first = raw.channel.stream(messages.EXECUTE, raw.action("sleep 1.5; echo late"), 0.7)
    operation = pb.Named(name=next(first).name)
    with pytest.raises(Exception, match=r"(?i)deadline"):
        list(first)
    *_, last = raw.stream(messages.WAIT_EXECUTION, operation)
    assert raw.printed(pb.ExecuteResponse.FromString(last.response.value)) == b"late\n"
