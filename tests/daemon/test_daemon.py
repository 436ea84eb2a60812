"""The daemon's protocol and life, through a client written from docs/protocol.md alone."""

import contextlib
import logging
import os
import socket
import stat
import struct
import subprocess
import sys
import threading
from pathlib import Path

import msgpack
import psutil
import pytest

import spawnfs
from spawnfs.base import framing, limits
from spawnfs.base.home import Home
from spawnfs.base.services.service import Service, short_address
from spawnfs.daemon import wire
from tests.daemon.peer import Peer
from tests.support.host import mounts_under
from tests.support.project import eventually, has_ended, sh

CACHED = "fuse-cached" if sys.platform == "linux" else "fuse"


@pytest.mark.user
@pytest.mark.parametrize("filesystem", sorted({CACHED, "fuse"}))
def test_views_are_served_and_go_with_their_connection(alone, tmp_path, filesystem):
    alone.needs(filesystem)
    alone.write({"d/f": "file"})
    tree = {"inline": ["content", b"x"], "dir": {".": ["tree", f"{alone.root}/d"]}}
    request = {"op": "create_view", "filesystem": filesystem, "tree": tree, "sets": ["s"]}
    request["scratch"] = str(alone.root.resolve() / "d")
    with Peer(alone) as peer, Peer(alone) as other:
        assert peer.ask(**request) == {"missing_sets": ["s"]}
        assert peer.ask(op="define_set", id="s", tree={"a": f"{alone.root}/d/f"}) == {}
        view = peer.ask(**request)
        path = Path(view["path"])
        assert [(path / n).read_text() for n in ("a", "dir/f", "inline")] == ["file", "file", "x"]
        assert peer.ask(op="check_view", view=view["view"]) == {"faults": []}
        assert "no view" in other.ask(op="destroy_view", view=view["view"])["error"]
        assert alone.status()["views"] == 1
    eventually(lambda: alone.status()["views"] == 0 and not path.exists())


def test_only_the_owner_may_enter_the_state(alone):
    spawnfs.start_daemon(home=alone.home)
    paths = (alone.home / "state", alone.status()["socket"])
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in paths] == [0o700, 0o600]


def view_of(tree):
    return msgpack.packb({"op": "create_view", "filesystem": CACHED, "tree": tree})


def nested(depth):
    return {"d": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"\xc1", "not valid msgpack"),
        (b"\x91" * 5000, "not valid msgpack"),
        (msgpack.packb([1]), "must be a map"),
        (msgpack.packb({"op": "format"}), "unknown op 'format'"),
        (msgpack.packb({"op": "check_view", "view": 1}), "Expected `str`"),
        (view_of({"..": "/etc/hosts"}), "not a file name"),
        (view_of({"a/b": "/etc/hosts"}), "not a file name"),
        (view_of({"a": "relative"}), "not absolute"),
        (view_of({"a": ["socket"]}), "not an input"),
        (view_of({"a": ["file", "/etc/hosts", None, None, True]}), "writable"),
        (view_of(nested(300)), "deeper than 256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_and_the_connection_lives(project, body, message):
    with Peer(project) as peer:
        assert message in peer.raw(body)["error"]
        assert "pid" in peer.ask(op="status")


def test_an_oversized_message_is_refused_unread(project):
    with Peer(project) as peer:
        peer.sendall(struct.pack(">I", limits.MESSAGE_BYTES + 1))
        assert "over the limit" in peer.reply()["error"]


def test_a_small_message_cannot_unpack_into_unbounded_memory(monkeypatch):
    monkeypatch.setattr(limits, "INPUTS", 100)
    with pytest.raises(spawnfs.SpawnfsError, match="more than 100 inputs"):
        wire.decode_request(msgpack.packb({"op": "status", "x": [[{}] * 100] * 100}))


@pytest.mark.slow
def test_the_limit_on_views(alone):
    alone.needs(CACHED)
    request = {"op": "create_view", "filesystem": CACHED, "tree": {}, "scratch": str(alone.root)}
    with Peer(alone) as peer:
        replies = [peer.ask(**request) for _ in range(limits.VIEWS + 1)]
        assert [index for index, reply in enumerate(replies) if "error" in reply] == [limits.VIEWS]
        assert "4,096 views" in replies[-1]["error"]
    eventually(lambda: alone.status()["views"] == 0)


def test_the_limit_on_captured_output(project):
    result = project.one(sh("yes"))
    assert result.status == "error"
    assert "more than 64 MiB" in result.error


def test_slow_silent_and_deaf_clients_stall_nobody(project):
    project.using(CACHED)
    with Peer(project, hello=False), Peer(project) as slow, Peer(project) as deaf:
        slow.sendall(struct.pack(">I", 1 << 28) + b"\x81")
        deaf.setblocking(False)
        request = msgpack.packb({"op": "hello", "version": 1})
        with pytest.raises(BlockingIOError):
            while True:
                deaf.sendall(struct.pack(">I", len(request)) + request)
        assert project.output(sh("cat f", inputs={"f": {"content": "x"}})) == "x"


def test_another_version_is_told_so_and_may_only_stop_it(project):
    with Peer(project, hello=False) as peer:
        refusal = peer.ask(op="hello", version=99, future=True)
        assert (refusal["version"], "error" in refusal) == (1, True)
        assert "hello" in peer.ask(op="list_views")["error"]


@pytest.mark.parametrize("idle", [True, False])
@pytest.mark.parametrize(
    "greeting",
    [{"error": "no", "version": 99, "pid": 1}, {"version": 1, "pid": 1, "room": {}}],
    ids=["protocol", "release"],
)
def test_meeting_a_daemon_of_another_version(alone, idle, greeting):
    alone.home.joinpath("state").mkdir(parents=True)
    listener = socket.socket(socket.AF_UNIX)
    with short_address(str(alone.home / "state/daemon.sock")) as address:
        listener.bind(address)
    listener.listen()
    replies = {"hello": greeting, "stop": {"stopping": idle}}

    def pretend():
        with listener, contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, contextlib.suppress(EOFError):
                    while True:
                        op = wire.unpack(framing.receive(connection))["op"]
                        reply = replies.get(op, {"error": "no module", "kind": "fault"})
                        if reply.get("stopping"):
                            listener.close()
                        connection.sendall(wire.frame(reply))

    thread = threading.Thread(target=pretend, daemon=True)
    thread.start()
    done = alone.cli("run", "--stager", CACHED, "--", "true")
    if not idle:
        listener.shutdown(socket.SHUT_RDWR)
    thread.join()
    assert done.returncode == (0 if idle else 125)
    assert idle or ("another release" in done.stderr and "spawnfs daemon stop" in done.stderr)


@pytest.mark.slow
def test_ten_first_clients_share_one_daemon(alone):
    runs = [alone.start("run", "--stager", CACHED, "--", "echo", n) for n in range(10)]
    assert [run.communicate()[0] for run in runs] == [f"{n}\n" for n in range(10)]
    assert alone.home.joinpath("state/daemon.log").read_text().count("listening") == 1


@pytest.mark.slow
def test_it_stops_when_idle_but_not_while_it_has_a_view(alone):
    pid = spawnfs.start_daemon(home=alone.home, idle_timeout=1)
    daemon = psutil.Process(pid)
    with spawnfs.view({"f": {"content": "x"}}, home=alone.home) as path:
        with pytest.raises(psutil.TimeoutExpired):
            daemon.wait(1.6)
        assert (path / "f").read_text() == "x"
    eventually(lambda: has_ended(daemon))
    assert mounts_under(alone.home) == []


def test_a_second_daemon_leaves_a_live_mount_alone(alone):
    with spawnfs.view({"f": {"content": "x"}}, home=alone.home) as path:
        script = "from spawnfs.daemon import __main__; from spawnfs.base.services import service; "
        script += "service._WAIT_SECONDS = 0.2; __main__.main()"
        second = subprocess.run([sys.executable, "-c", script, alone.home], capture_output=True)
        assert b"another daemon holds" in second.stderr
        assert (path / "f").read_text() == "x"


def test_the_log_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(logging, "root", logging.RootLogger(logging.INFO))
    monkeypatch.setattr(logging, "raiseExceptions", True)
    home = Home(tmp_path)
    home.create()
    Service(home, "test", "")._start_log()
    for _ in range(500):
        logging.root.error("x" * 10_000)
    logging.root.handlers[0].close()
    assert 1 << 20 < sum(path.stat().st_size for path in tmp_path.glob("state/*")) <= 2 << 20


def test_a_refused_change_leaves_the_view_as_it_was(project, room):
    project.needs("fuse")
    with Peer(project) as peer:
        tree = {"d": {"f": ["content", b"x"]}}
        view = peer.ask(op="create_view", filesystem="fuse", tree=tree, scratch=str(room))
        os.unlink(f"{view['path']}/d/f")
        assert "error" in peer.ask(op="change_view", view=view["view"], tree={".": ["tree", "/no"]})
        os.mkdir(f"{view['path']}/new")
        assert sorted(os.listdir(view["path"])) == ["d", "new"]
        assert os.listdir(f"{view['path']}/d") == []
