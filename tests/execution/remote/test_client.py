"""What the client sends, and what it does when the server misbehaves."""

import os
import subprocess
import uuid

import grpc
import pytest

from spawnfs import Batch
from spawnfs.base.cancel import Cancel
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_field, digest_of
from spawnfs.execution.remote.blobs import Transfer, get_capabilities
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from tests.support.project import sh, snapshot
from tests.support.reapi.raw import Raw
from tests.support.reapi.servers import Proxy, edit, edit_response, refuse

LARGE = 5 << 20


def copying(project, size=100):
    """A spawn that no cache knows, and the output that it must give."""
    data = os.urandom(size)
    project.write({"in": data})
    return sh("cat in > o; echo ok > z", inputs=["in"], outputs=["z", "o"]), data


def sent(proxy):
    return [each.data for batch in proxy.requests("BatchUpdateBlobs") for each in batch.requests]


def test_uploads_only_what_is_missing_and_only_once(remote, proxy):
    old, new = os.urandom(20), os.urandom(20)
    remote.write({"set/old": old})
    spawns = [sh(f"echo {n}", input_sets=["s"]) for n in range(4)]
    remote.run(Batch(spawns, {"s": ["set"]}), jobs=4)
    assert sent(proxy).count(old) == 1
    asked = [d.hash for request in proxy.requests("FindMissingBlobs") for d in request.digests]
    assert len(asked) == len(set(asked))
    remote.write({"set/new": new})
    remote.output(sh(":", inputs=["set"]))
    assert (sent(proxy).count(old), sent(proxy).count(new)) == (1, 1)


def test_keeps_to_the_batch_limit_and_streams_the_rest(remote, proxy):
    def limit(capabilities):
        capabilities.cache_capabilities.max_batch_total_size_bytes = 4000

    proxy.always["GetCapabilities"] = edit(limit)
    files = {f"in/{n}": os.urandom(900) for n in range(20)} | {"in/big": os.urandom(4001)}
    remote.write(files)
    remote.output(sh("cp in/* out", inputs=["in"], output_dirs=["out"]))
    assert snapshot(remote.root / "out") == snapshot(remote.root / "in")
    assert max(each.ByteSize() for each in proxy.requests("BatchUpdateBlobs")) <= 4000
    reads = [sum(d.size_bytes for d in r.digests) for r in proxy.requests("BatchReadBlobs")]
    assert max(reads) <= 4000
    assert [each.data for each in proxy.requests("Write")] == [files["in/big"]]


def test_large_blobs_survive_broken_streams(remote, proxy):
    spawn, data = copying(remote, LARGE)
    proxy.once = {"Write": refuse("UNAVAILABLE"), "Read": refuse("UNAVAILABLE", after=1)}
    result = remote.one(spawn)
    assert (remote.root / "o").read_bytes() == data
    assert [each["call"] for each in result.details["attempts"]] == ["Write", "Execute", "Read"]
    assert proxy.requests("Read")[-1].read_offset > 0


@pytest.mark.parametrize(
    ("method", "code"),
    [
        ("GetCapabilities", "UNAVAILABLE"),
        ("GetActionResult", "INTERNAL"),
        ("FindMissingBlobs", "RESOURCE_EXHAUSTED"),
        ("BatchUpdateBlobs", "ABORTED"),
        ("Execute", "UNAVAILABLE"),
        ("BatchReadBlobs", "DEADLINE_EXCEEDED"),
    ],
)
def test_retries_and_reports_what_may_pass(remote, proxy, method, code):
    proxy.once[method] = refuse(code)
    result = remote.one(copying(remote)[0])
    assert result.status == "ok"
    assert {"call": method, "status": code, "error": "injected"} in result.details["attempts"]


@pytest.mark.parametrize(("code", "calls"), [("INVALID_ARGUMENT", 1), ("UNAVAILABLE", 3)])
def test_gives_up(remote, proxy, code, calls):
    proxy.always["Execute"] = refuse(code)
    result = remote.one(copying(remote)[0], remote_retries=2)
    assert result.status == "error" and code in result.error
    assert len(proxy.requests("Execute")) == calls


@pytest.mark.parametrize("forgotten", [False, True])
def test_rejoins_an_operation(remote, proxy, forgotten):
    proxy.once["Execute"] = refuse("UNAVAILABLE", after=1)
    if forgotten:
        proxy.once["WaitExecution"] = refuse("NOT_FOUND")
    assert remote.output(sh(f"sleep 0.3; echo done # {uuid.uuid4()}")) == "done\n"
    assert len(proxy.requests("WaitExecution")) == 1
    assert len(proxy.requests("Execute")) >= 1 + forgotten


def test_streams_that_end_early_and_well_cost_pauses_and_no_retry(
    remote, proxy, server, monkeypatch
):
    def answer(*_):
        if len(pauses) < 8:
            return [pb.Operation(name="running")] if len(pauses) != 3 else []
        with Raw(server.url) as raw:
            return raw.stream(messages.EXECUTE, *proxy.requests("Execute"))

    pauses = []
    monkeypatch.setattr(Cancel, "sleep", lambda _, seconds: pauses.append(seconds))
    proxy.always = dict.fromkeys(["Execute", "WaitExecution"], answer)
    result = remote.one(copying(remote)[0], remote_retries=0)
    assert result.details["attempts"] == [{"call": "Execute", "status": "OK"}]
    assert [each.name for each in proxy.requests("WaitExecution")] == ["running"] * 8
    assert (result.status, pauses) == ("ok", [0.05, 0.1, 0.2, 0.4, 0.8, 1, 1, 1])


def test_a_stream_that_names_no_operation_is_a_failure(remote, proxy):
    proxy.always["Execute"] = lambda *_: ()
    assert "after 2 attempts" in remote.one(copying(remote)[0], remote_retries=1).error


def test_uploads_again_what_the_server_lost(remote, proxy):
    spawn, data = copying(remote)

    def deny_the_input(reply):
        kept = [d for d in reply.digests if d.hash != digest_of(data).hash]
        reply.CopyFrom(pb.BlobList(digests=kept))

    proxy.once["FindMissingBlobs"] = edit(deny_the_input)
    result = remote.one(spawn)
    assert [each["status"] for each in result.details["attempts"]] == ["FAILED_PRECONDITION", "OK"]
    assert (remote.root / "o").read_bytes() == data


def lose_first(reply):
    reply.responses[0].status.code = 5


def test_a_cached_result_whose_blob_is_gone_runs_again(remote, proxy):
    spawn, _ = copying(remote)
    remote.output(spawn)
    proxy.once["BatchReadBlobs"] = edit(lose_first)
    result = remote.one(spawn)
    assert (result.status, result.details["cache_hit"]) == ("ok", False)


def spoil(message):
    message.data = bytes(len(message.data))


@pytest.mark.parametrize(
    ("size", "method", "fault", "message"),
    [
        (100, "BatchReadBlobs", edit(lambda reply: spoil(reply.responses[-1])), "is corrupt"),
        (100, "BatchReadBlobs", edit(lose_first), "is missing"),
        (LARGE, "Read", edit(spoil), "is corrupt"),
        (LARGE, "Read", refuse("NOT_FOUND"), "is missing"),
    ],
)
def test_a_bad_blob_lands_nothing(remote, proxy, size, method, fault, message):
    spawn, _ = copying(remote, size)
    remote.write({"o": "earlier"})
    before = snapshot(remote.root)
    proxy.always[method] = fault
    result = remote.one(spawn)
    assert result.status == "error" and message in result.error
    assert snapshot(remote.root) == before


def run_with_result(remote, proxy, change):
    proxy.always["Execute"] = edit_response(lambda response: change(response.result))
    before = snapshot(remote.root.parent)
    result = remote.one(sh(f"echo {uuid.uuid4()} > o", outputs=["o"], output_dirs=["d"]))
    assert result.status == "error" and "sent a bad result" in result.error
    assert snapshot(remote.root.parent) == before
    return result.error


@pytest.mark.parametrize("path", ["../outside", "{top}/outside", "d/../../outside", "other", ""])
def test_a_result_cannot_name_an_undeclared_path(remote, proxy, path):
    def rename(result):
        result.output_files[0].path = path.format(top=remote.root.parent)

    assert "not a declared output" in run_with_result(remote, proxy, rename)


def test_a_result_cannot_put_a_link_where_it_also_writes(remote, proxy):
    def add(result):
        result.output_symlinks.add(path="o", target=f"{remote.root.parent}/outside")

    assert "listed twice" in run_with_result(remote, proxy, add)


EMPTY = digest_field(digest_of(b""))


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ({"files": [{"name": "../outside", "digest": EMPTY}]}, "not a file name"),
        ({"directories": [{"name": "..", "digest": EMPTY}]}, "not a file name"),
        ({"files": [{"name": "f", "digest": {"hash": "../x", "size_bytes": 1}}]}, "not a SHA-256"),
        ({"directories": [{"name": "d", "digest": digest_field(digest_of(b"?"))}]}, "lacks its"),
        (
            {
                "symlinks": [{"name": "x", "target": ".."}],
                "directories": [{"name": "x", "digest": EMPTY}],
            },
            "two entries",
        ),
    ],
)
def test_a_tree_in_a_result_is_checked(remote, proxy, server, root, message):
    tree = pb.Tree(root=pb.Directory(**root).SerializeToString()).SerializeToString()
    caller = Caller(Channel(Endpoint(server.url)))
    Transfer(caller, get_capabilities(caller)).upload({digest_of(tree): tree})
    caller.channel.close()

    def swap(result):
        result.output_directories[0].tree_digest.CopyFrom(digest_field(digest_of(tree)))

    assert message in run_with_result(remote, proxy, swap)


def test_an_old_server_gets_the_old_output_fields(remote, proxy):
    proxy.always["GetCapabilities"] = edit(lambda reply: reply.ClearField("high_api_version"))
    spawn = sh(f"ln -s {uuid.uuid4()} l; touch o d/x", outputs=["l", "o"], output_dirs=["d"])
    remote.output(spawn)
    assert sorted(snapshot(remote.root)) == ["d", "d/x", "l", "o"]
    (command,) = [pb.Command.FromString(data) for data in sent(proxy) if b"ln -s" in data]
    assert (command.output_files, command.output_paths) == (["l", "o"], [])


def test_the_instance_name_is_sent(remote, proxy):
    result = remote.one(sh(":"), remote_instance_name="main/one")
    assert proxy.requests("GetCapabilities")[0].name == "main/one"
    assert result.status == "ok"


def test_tls_with_a_client_certificate_and_headers(remote, server, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}".split(),
        check=True,
        capture_output=True,
    )
    pair = [(tmp_path / name).read_bytes() for name in ("key.pem", "certificate.pem")]
    with Proxy(server.url, grpc.ssl_server_credentials([pair], pair[1], True)) as proxy:
        remote.defaults.update(remote_executor=proxy.url, remote_retries=0)
        identity = {"tls_client_certificate": certificate, "tls_client_key": key}
        assert remote.one(sh(":"), **identity).status == "error"
        assert remote.one(sh(":"), tls_certificate=certificate).status == "error"
        assert proxy.calls == []
        options = {"tls_certificate": certificate, "remote_header": ["X-Key=a=b"], **identity}
        assert remote.output(sh("echo hi"), **options) == "hi\n"
        assert {headers["x-key"] for headers in proxy.headers} == {"a=b"}
