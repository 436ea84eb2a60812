"""The limits and surroundings of the client that starts a daemon bind no other."""

import os

import psutil
import pytest

import spawnfs
from tests.support.host import PYTHON
from tests.support.project import eventually, processes_of, sh
from tests.support.routes import Route

HOLD = "import sys; held = [open(name, sys.argv[1]) for name in sys.argv[2:]]; print(len(held))"


@pytest.mark.user
@pytest.mark.parametrize("busy", [False, True])
def test_the_first_clients_descriptors_do_not_bind_the_others(alone, busy):
    alone.needs("fuse")
    spawnfs.stop_daemon(home=alone.home)
    names = [f"in/{n}" for n in range(500)]
    alone.write(dict.fromkeys(names, "x"))
    first = ["view", "create", "v", "-"] if busy else ["daemon", "start"]
    assert alone.cli(*first, stdin=[], prefix=["prlimit", "--nofile=256"]).returncode == 0
    reading = "import sys; print(len(''.join(f.read() for f in [*map(open, sys.argv[1:])])))"
    spawn = spawnfs.Spawn([PYTHON, "-ISc", reading, *names], inputs=["in"])
    assert alone.output(spawn, stager="fuse") == "500\n"
    if not busy:
        spawn = spawnfs.Spawn([PYTHON, "-ISc", HOLD, "w", *names], writable_dirs=["in"])
        assert alone.output(spawn, stager="fuse") == "500\n"
    assert list(spawnfs.list_views(home=alone.home)) == ["v"] * busy


@pytest.mark.user
def test_the_first_clients_surroundings_do_not_bind_the_others(alone, request, room):
    route = Route(alone, "sandboxed-worker", request)
    spawnfs.stop_daemon(home=alone.home)
    confined = ["prlimit", "--fsize=100000", "--cpu=600", "nice", "-n5", "taskset", "-c", "0"]
    confined += ["env", "--block-signal=TERM", "--ignore-signal=CHLD", f"TMPDIR={room}"]
    confined += ["setpriv", "--no-new-privs"]
    spawn = route.spawn("true")
    document = {name: getattr(spawn, name) for name in ("argv", "inputs", "requirements")}
    assert alone.cli("run", "-", stdin=document, prefix=confined).returncode == 0
    room.rmdir()
    script = "head -c 200000 /dev/zero > out; ulimit -t; nice; nproc"
    expected = ["unlimited", str(os.nice(0)), str(os.cpu_count())]
    assert route.said(script, outputs=["out"]).split() == expected
    daemon = psutil.Process(alone.status()["pid"])
    daemon.terminate()
    eventually(lambda: not processes_of(alone.home))


def test_a_daemon_in_a_namespace_that_has_gone_is_replaced(alone):
    alone.needs("fuse-cached")
    spawnfs.stop_daemon(home=alone.home)
    elsewhere = ["unshare", "--map-root-user", "--mount"]
    assert alone.cli("run", "--", "true", prefix=elsewhere).returncode == 0
    assert alone.one(sh("true")).stager == "fuse-cached"
