"""In a directory that it is given, spawnfs removes and re-modes only what it made."""

import os
import socket
import stat
import threading
import time

import pytest

from spawnfs.base.framing import receive
from spawnfs.base.services.service import short_address
from spawnfs.daemon import wire
from tests.support.bystanders import furnish
from tests.support.host import require_engine
from tests.support.project import sh
from tests.support.routes import Route


@pytest.mark.user
def test_a_home_and_a_base_that_are_in_use(alone, request):
    is_as_it_was = furnish(alone.home)
    for name in ("fuse-cached", "fuse", "symlink-reuse", "sandboxed-worker"):
        for options in ({}, {"sandbox_base": str(alone.home / "base")}):
            Route(alone, name, request).said("echo 1 > o", options, outputs=["o"])
    made = [path for path in (alone.home / "state").iterdir() if not path.is_dir()]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in made if path.name != "todo"}
    is_as_it_was()
    assert modes == {0o600}


def test_the_runner_leaves_what_else_is_in_fetched(alone):
    require_engine()
    from spawnfs.base.home import Home
    from spawnfs.frontends.reapi.runner.store import _own_directory

    is_as_it_was = furnish(alone.home)
    dead, lock = _own_directory(Home(alone.home))
    os.close(lock)
    os.close(_own_directory(Home(alone.home))[1])
    is_as_it_was()
    assert not os.path.exists(dead)


@pytest.mark.parametrize("name", ["daemon.log", "daemon.stderr", "daemon.sock", "slots/mine"])
def test_a_name_that_spawnfs_needs_is_refused_if_the_user_has_it(alone, name):
    is_as_it_was = furnish(alone.home, [f"state/{name}"])
    done = alone.cli("run", "--stager=fuse-cached", "--", "true")
    is_as_it_was()
    assert done.returncode == 125
    assert f"needs the name {alone.home}/state/{name.removesuffix('/mine')}" in done.stderr


def test_serve_refuses_a_users_own_engine_directory(project, room):
    require_engine()
    is_as_it_was = furnish(room, ["engine/tmp/a.c", "engine/engine.log"])
    flags = ["--listen=127.0.0.1:1", f"--cache_base={room}", "--engine_arg=--no-such-option"]
    done = project.cli("serve", *flags)
    is_as_it_was()
    assert done.returncode == 125 and f"needs the name {room}/engine" in done.stderr


def test_a_home_that_the_first_release_left(alone):
    """With a killed run's sandbox and partial copy, and a daemon that is idle."""
    alone.needs("copy")
    state, partial = alone.home / "state", alone.root / ".spawnfs-partial-0123456789abcdef"
    dead = state / f"sandboxes/run-{time.time_ns():x}"
    dead.mkdir(0o700)
    (dead / "0/execroot").mkdir(parents=True)
    (dead / partial.name).symlink_to(partial)
    partial.write_text("half")
    for name, text in {"starting": "", "lock": "", "stderr": "", "log": "earlier\n"}.items():
        (state / f"daemon.{name}").write_text(text)
    listener = socket.socket(socket.AF_UNIX)
    with short_address(str(state / "daemon.sock")) as address:
        listener.bind(address)
    listener.listen()
    heard = []

    def pretend():
        with listener, listener.accept()[0] as connection:
            listener.close()
            for reply in ({"version": 1, "pid": 1}, {"stopping": True}):
                heard.append(wire.unpack(receive(connection)))
                connection.sendall(wire.frame(reply))

    threading.Thread(target=pretend, daemon=True).start()
    assert alone.output(sh("echo 1"), stager="fuse-cached") == "1\n"
    assert heard[1] == {"op": "stop", "if_idle": True}
    assert (os.listdir(alone.root), dead.exists()) == ([], False)
    assert (state / "daemon.log").read_text().startswith("earlier\n")
