"""Deep trees, confined clients, paused readers and closed streams."""

import json
import os
import signal

import psutil
import pytest

import spawnfs
from spawnfs.staging.removal import remove
from spawnfs.staging.stagers.registry import STAGERS
from tests.daemon.test_daemon import Peer
from tests.support.host import PYTHON
from tests.support.project import eventually, processes_of, sh
from tests.support.routes import FUSE, Route, only


@pytest.fixture
def deep(tmp_path):
    def make(root, levels):
        path = root / "t"
        for _ in range(levels):
            path.mkdir()
            path /= "d"
        path.write_text("bottom")
        roots.append(root)

    roots = []
    yield make
    for root in roots:
        remove(str(root / "t"))


@pytest.mark.parametrize("name", [*STAGERS, "sandboxed-worker"])
def test_a_deep_tree_works_or_is_refused_by_its_limit(alone, request, deep, name):
    route = Route(alone, name, request)
    deep(route.root, 1100)
    result = route.run("find t", inputs=["t"])
    assert result.status == "error" and "more than 512 levels deep, the limit" in result.error
    for _ in range(2):
        lower = {"t": "t" + "/d" * (1100 - 512)}
        assert route.said("find t -type d | wc -l", inputs=lower) == "512\n"
    assert route.said("cat f", inputs={"f": {"content": "x"}}) == "x"


@only("remote")
def test_a_deep_tree_is_refused_for_remote_execution(route, deep):
    deep(route.root, 300)
    assert "more than 256 levels deep" in route.run("true", inputs=["t"]).error


def test_the_lab_refuses_a_deep_tree(project, deep):
    deep(project.root, 1100)
    project.write({"spawns.json": '{"argv": ["true"], "inputs": ["t"]}'})
    done = project.cli("bench", "spawns.json")
    assert done.returncode == 125 and "levels deep" in done.stderr


@only(*FUSE, "copy", "local")
def test_the_deepest_declared_paths(route):
    path = "/".join("d" * 256)
    route.write({path: "x"})
    route.said(f"printf y >> {path}", inputs=[path, "d"], outputs=[path])
    assert route.read(path) == "xy"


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


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_paused_reader_holds_the_spawns_back(project, room, flags):
    script = f"touch {room}/$0; yes | head -c 1000000"
    project.write({"s": json.dumps([{"argv": ["sh", "-c", script, str(n)]} for n in range(40)])})
    with project.start("run", "-j2", "--spawn_strategy=local", *flags, "s") as run:
        counts = []

        def is_at_rest():
            counts.append(len(os.listdir(room)))
            return counts[-1] and counts[-50:] == [counts[-1]] * 50

        eventually(is_at_rest)
        assert counts[-1] <= 6
        assert len(run.stdout.read()) >= 40_000_000
    assert run.returncode == 0


def test_a_signal_ends_a_run_whose_reader_has_paused(project):
    script = "yes | head -c 1000000"
    with project.start("run", "--json", "--", "sh", "-c", script, stderr=-2) as run:
        run.stdout.read(1)
        run.terminate()
        assert run.wait(40) == 128 + signal.SIGTERM


def redirected(project, redirection, *arguments):
    return project.cli(*arguments, prefix=["sh", "-c", f'exec "$@" {redirection}', "sh"])


@pytest.mark.parametrize(
    ("closed", "flags"), [(">&-", []), (">&-", ["--json"]), ("2>&-", []), ("<&- >&- 2>&-", [])]
)
def test_closed_streams(alone, closed, flags):
    script = "echo said; echo warned >&2; echo made > out"
    done = redirected(alone, closed, "run", *flags, "-o", "out", "--", "sh", "-c", script)
    assert (done.returncode, alone.read("out")) == (0, "made\n")
    assert redirected(alone, closed, "daemon", "status").returncode == 0
    assert redirected(alone, closed, "run", "--no-such-option").returncode == 125


@pytest.mark.parametrize(
    ("redirection", "arguments", "cause"),
    [
        ("<&-", ["run", "-"], "standard input: it is closed"),
        ("<&-", ["view", "create", "v", "-"], "standard input: it is closed"),
        (">/dev/full", ["run", "--", "echo"], "No space left"),
        ("1</dev/null", ["run", "--json", "--", "true"], "Bad file descriptor"),
        ("2>/dev/full", ["run", "missing.json"], ""),
    ],
)
def test_a_stream_that_is_needed_and_cannot_work(project, redirection, arguments, cause):
    done = redirected(project, redirection, *arguments)
    assert done.returncode == 125 and cause in done.stderr
    assert "Exception" not in done.stderr
