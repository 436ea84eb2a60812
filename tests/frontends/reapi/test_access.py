"""Who gets in to `spawnfs serve`."""

import contextlib
import os
import socket
import stat
import sys
import threading

import pytest

from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.base.reapi.messages import Code
from spawnfs.frontends.reapi import peers
from tests.support.project import eventually, processes_of, sh, sleep_marker
from tests.support.reapi.raw import Raw, code_of
from tests.support.reapi.servers import METHODS, Served, free_port

NOBODY = 65534
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a peer's user")
two_users = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")


def strangers_socket(family=socket.AF_INET):
    """A socket belongs to whoever made it."""
    os.seteuid(NOBODY)
    try:
        return socket.socket(family)
    finally:
        os.seteuid(0)


@contextlib.contextmanager
def as_a_stranger(port):
    """Gives a URL whose connections reach `port` through sockets of another user's."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            for far in spare:
                near = stack.enter_context(listener.accept()[0])
                far.connect(("127.0.0.1", port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        spare = [stack.enter_context(strangers_socket()) for _ in range(8)]
        threading.Thread(target=accept, daemon=True).start()
        yield f"grpc://127.0.0.1:{listener.getsockname()[1]}"


@two_users
def test_another_user_needs_the_token_for_every_call(project, sockets, engine):
    port, kept = free_port(), project.home / "state/serve.token"
    with (
        Served(project, f"127.0.0.1:{port}", sockets, engine) as served,
        as_a_stranger(port) as url,
    ):
        token = kept.read_text().strip()
        assert stat.S_IMODE(kept.stat().st_mode) == 0o600
        assert project.output(sh("echo owner"), remote_executor=served.url) == "owner\n"
        for headers in ((), (("authorization", f"Bearer {token[:-1]}"),)):
            with Raw(url, headers=headers) as raw:
                for method in METHODS.values():
                    refused = code_of(lambda: raw.stream(method, pb.Named()))  # noqa: B023
                    assert refused == Code.UNAUTHENTICATED, method
        assert "--remote_header" in project.one(sh(":"), remote_executor=url).error

        data = os.urandom(5 << 20)
        project.write({"in": data, "headers": f"authorization=Bearer {token}\n"})
        options = {"remote_executor": url, "remote_header": [f"@{project.root}/headers"]}
        project.output(sh("cat in in > o", inputs=["in"], outputs=["o"]), **options)
        assert (project.root / "o").read_bytes() == data * 2
        with Raw(url, headers=(("authorization", f"Bearer {token}"),)) as raw:
            assert code_of(lambda: raw.read(f"blobs/{digest_of(b'absent')}")) == Code.NOT_FOUND
        assert processes_of(token) == []
    assert token not in served.said + str(served.lines) + (served.cache / "engine.log").read_text()


@two_users
def test_a_token_holder_who_hangs_up_ends_the_action(server, shared_home):
    token, marker = (shared_home / "state/serve.token").read_text().strip(), sleep_marker()
    with (
        as_a_stranger(int(server.url.rpartition(":")[2])) as url,
        Raw(url, headers=(("authorization", f"Bearer {token}"),)) as raw,
    ):
        call = raw.channel.stream(messages.EXECUTE, raw.action(f"sleep {marker}"), None)
        eventually(lambda: processes_of(marker))
        call.cancel()
        assert processes_of(marker, patience=30) == []


@pytest.mark.user
@pytest.mark.parametrize("name", ["localhost", "[::1]", "[::ffff:127.0.0.1]"])
def test_the_owner_needs_no_token(project, sockets, name):
    if ":" in name and not socket.has_dualstack_ipv6():
        pytest.skip("this host has no IPv6")
    with Served(project, f"{name}:{free_port()}", sockets) as served:
        assert project.output(sh("echo 1"), remote_executor=served.url) == "1\n"
        assert "no action" in project.cli("actions", served.url).stdout


def test_a_token_that_others_could_read_is_not_used(alone, sockets):
    listen, token = f"127.0.0.1:{free_port()}", alone.home / "state/serve.token"
    seen = set()
    for _ in range(2):
        with Served(alone, listen, sockets):
            seen.add(token.read_text())
    assert len(seen) == 1
    token.chmod(0o644)
    done = alone.cli("serve", f"--listen={listen}", f"--cache_base={sockets}")
    assert done.returncode == 125 and "remove it" in done.stderr


@two_users
@pytest.mark.parametrize(
    ("listening", "calling"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "::ffff:127.0.0.1"),
        ("::ffff:127.0.0.1", "127.0.0.1"),
        ("::1", "::1"),
    ],
)
def test_a_peer_is_known_only_while_it_holds_its_socket(listening, calling):
    """A closed socket shows as root's, and so as ours here."""

    def family(host):
        return socket.AF_INET6 if ":" in host else socket.AF_INET

    if ":" in listening + calling and not socket.has_dualstack_ipv6():
        pytest.skip("this host has no IPv6")
    how = {"family": family(listening), "dualstack_ipv6": "ffff" in listening}
    with socket.create_server((listening, 0), **how) as listener:
        for make in (socket.socket, strangers_socket):
            with make(family(calling)) as client:
                client.connect((calling, listener.getsockname()[1]))
                accepted = listener.accept()[0]
                assert peers.is_ours(accepted) == (make is socket.socket)
            with accepted:
                assert accepted.recv(1) == b"" and not peers.is_ours(accepted)


@two_users
def test_a_stranger_cannot_pass_for_the_owner_by_its_port():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as owner,
        strangers_socket() as stranger,
    ):
        stranger.bind(("127.0.0.2", owner.getsockname()[1]))
        stranger.connect(listener.getsockname())
        with listener.accept()[0] as first, listener.accept()[0] as second:
            assert (peers.is_ours(first), peers.is_ours(second)) == (True, False)


@two_users
def test_a_unix_socket_is_closed_to_others_under_any_umask(project, sockets, engine):
    sockets.chmod(0o755)
    with (
        Served(project, f"unix:{sockets}/s", sockets, engine, umask=0),
        socket.socket(socket.AF_UNIX) as s,
    ):
        os.seteuid(NOBODY)
        try:
            assert os.path.exists(sockets / "s")
            with pytest.raises(PermissionError):
                s.connect(f"{sockets}/s")
        finally:
            os.seteuid(0)


def test_no_address_makes_an_abstract_socket(project, sockets):
    """Those have no mode, so anyone could connect."""
    done = project.cli("serve", "--listen=unix-abstract:name", f"--cache_base={sockets}")
    assert done.returncode == 125 and "not unix:PATH or HOST:PORT" in done.stderr
    done = project.cli("serve", "--listen=unix-abstract:1234", f"--cache_base={sockets}")
    assert done.returncode == 125 and "not unix:PATH or HOST:PORT" in done.stderr
    project.root = sockets
    with Served(project, "unix:@name", sockets):
        assert (sockets / "@name").stat().st_mode == stat.S_IFSOCK | 0o600
